//! Works out which ABI a command needs, and whether LD_LIBRARY_PATH is enough to give it Tercet's.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use tercet::boot::abi::Abi;

use crate::dependencies::{self, Loader, Needs};
use crate::environment::{Environment, Search};

const SCRIPT_BYTES: u64 = 64 << 10;
/// How many words of a command and its scripts are looked up as programs.
const MOST_WORDS: usize = 500;

#[derive(Default)]
pub struct Finding {
    pub abi: Option<Abi>,
    pub needs_preload: bool,
    pub sanitizer: Option<String>,
    pub static_tls: u64,
}

fn script(path: &Path) -> Option<String> {
    let (mut file, mut start) = (File::open(path).ok()?, [0; 2]);
    file.read_exact(&mut start).ok()?;
    let mut text = Vec::new();
    (&start == b"#!" || path.extension().is_some_and(|extension| extension == "sh")).then_some(())?;
    start.chain(file.take(SCRIPT_BYTES)).read_to_end(&mut text).ok()?;
    Some(String::from_utf8_lossy(&text).into_owned())
}

fn entries(folder: &Path, start: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter(move |entry| entry.file_name().to_string_lossy().starts_with(start)).map(|entry| entry.path())
}

/// The MPI module of the mpi4py that this interpreter would import, if it was built for one ABI.
fn mpi4py_module(python: &Path, environment: &Environment) -> Option<PathBuf> {
    let libraries = entries(&python.parent()?.parent()?.join("lib"), "python3");
    let installed = libraries.flat_map(|library| ["site-packages", "dist-packages"].map(|name| library.join(name)));
    let folders = std::env::split_paths(environment.get("PYTHONPATH")).chain(installed);
    let package = folders.map(|folder| folder.join("mpi4py")).find(|package| package.is_dir())?;
    let modules = entries(&package, "MPI.").filter(|file| file.extension().is_some_and(|extension| extension == "so"));
    <[PathBuf; 1]>::try_from(modules.collect::<Vec<_>>()).ok().map(|[module]| module)
}

/// Looks at what a wrapper might run: the files that its arguments and its scripts name.
struct Guess<'a> {
    loader: &'a Loader,
    search: &'a Search,
    environment: &'a Environment,
    words: BTreeSet<String>,
    found: Needs,
    changes_library_path: bool,
}

impl Guess<'_> {
    fn file(&mut self, path: &Path) {
        let is_python = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"));
        let module = is_python.then(|| mpi4py_module(path, self.environment)).flatten();
        if let Some(text) = script(path).filter(|_| module.is_none()) {
            let lines = text.strip_prefix("#!").unwrap_or(&text).lines();
            return lines
                .filter(|line| !line.trim_start().starts_with('#'))
                .for_each(|line| self.text(line, path.parent()));
        }
        let needs = self.loader.needs(module.as_deref().unwrap_or(path));
        self.found.has_rpath |= needs.has_rpath && !needs.abis.is_empty();
        self.found.static_tls = self.found.static_tls.max(needs.static_tls);
        self.found.abis.extend(needs.abis);
        self.found.sanitizer = self.found.sanitizer.take().or(needs.sanitizer);
    }

    fn text(&mut self, text: &str, beside: Option<&Path>) {
        self.changes_library_path |= text.contains("LD_LIBRARY_PATH") || text.contains("module load");
        let quoted = text.split(['"', '\'']).skip(1).step_by(2);
        let bare = text.split(|letter: char| letter.is_whitespace() || "\"'`;&|<>()=".contains(letter));
        quoted.chain(bare).for_each(|word| self.word(word, beside));
    }

    fn word(&mut self, word: &str, beside: Option<&Path>) {
        if word.is_empty() || word.starts_with('-') || self.words.len() >= MOST_WORDS || !self.words.insert(word.into())
        {
            return;
        }
        // What is left of "$HERE/program" or "$(dirname $0)/program" is tried beside the script.
        let tail =
            if word.starts_with(['$', '/']) { word.split_once('/').map_or(word, |(_, tail)| tail) } else { word };
        let nearby = beside.into_iter().chain([&*self.search.directory]).map(|folder| folder.join(tail));
        let mut paths = self.search.candidates(word.as_ref()).chain(nearby);
        if let Some(path) = paths.find(|path| path.is_file()) {
            drop(paths);
            self.file(&path);
        }
    }
}

pub fn detect(
    program: &Path, args: &[OsString], search: &Search, environment: &Environment,
) -> Result<Finding, String> {
    let loader = Loader::new(environment.get("LD_LIBRARY_PATH"));
    let mut needs = loader.needs(program);
    // A preloaded tool may have a DT_RPATH of its own.
    let mut is_overridden = !environment.get("LD_PRELOAD").is_empty();
    if let [first, second, ..] = needs.abis.iter().collect::<Vec<_>>()[..] {
        let (program, first, second) = (program.display(), first.name(), second.name());
        return Err(format!(
            "{program} needs libraries of both the {first} and the {second} ABI; build all its parts for one"
        ));
    } else if needs.abis.is_empty() {
        if dependencies::contains_open_mpi(program) {
            let program = program.display();
            return Err(format!(
                "{program} has Open MPI linked in statically, so it cannot run on Tercet; relink it with mpicc"
            ));
        }
        let (words, found) = Default::default();
        let mut guess = Guess { loader: &loader, search, environment, words, found, changes_library_path: false };
        guess.file(program);
        for argument in args.iter().map(|argument| argument.to_string_lossy()) {
            guess.word(&argument, None);
            guess.text(&argument, None);
        }
        is_overridden |= guess.changes_library_path;
        needs = guess.found;
    }
    let abi = needs.abis.first().copied().filter(|_| needs.abis.len() == 1);
    Ok(Finding {
        abi,
        needs_preload: needs.has_rpath || is_overridden,
        sanitizer: needs.sanitizer,
        static_tls: needs.static_tls,
    })
}
