//! The compiler wrappers. One program is mpicc, mpicxx and mpifort, by the name it is called under.

mod modules;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use tercet_launcher::install::{Install, VERSION, shell_word};

const LIBRARY: &str = "mpi_abi";

struct Language {
    name: &'static str,
    compilers: &'static [&'static str],
    /// Each follows `TERCET_`, `MPICH_`, `OMPI_` or `I_MPI_` in a variable, and is a flag in small letters.
    overrides: &'static [&'static str],
}

const C: Language = Language { name: "C", compilers: &["cc", "gcc", "clang"], overrides: &["CC"] };
const CXX: Language = Language { name: "C++", compilers: &["c++", "g++", "clang++"], overrides: &["CXX"] };
const FORTRAN: Language = Language { name: "Fortran", compilers: &["gfortran"], overrides: &["FC", "F90", "F77"] };

impl Language {
    fn of(wrapper: &str) -> &'static Self {
        match wrapper.split('.').next().unwrap_or_default() {
            name if name.ends_with("cxx") || name.ends_with("++") || name.ends_with("CC") => &CXX,
            name if name.starts_with("mpif") => &FORTRAN,
            _ => &C,
        }
    }

    fn compiler(&self) -> String {
        let families = ["TERCET", "MPICH", "OMPI", "I_MPI"].into_iter();
        let mut variables = families.flat_map(|family| self.overrides.iter().map(move |end| format!("{family}_{end}")));
        let chosen = variables.find_map(|name| std::env::var(name).ok().filter(|value| !value.trim().is_empty()));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let is_installed = |name: &&&str| std::env::split_paths(&path).any(|folder| folder.join(name).is_file());
        chosen.unwrap_or_else(|| (*self.compilers.iter().find(is_installed).unwrap_or(&self.compilers[0])).into())
    }
}

/// What is asked instead of a compilation.
#[derive(Clone, Copy, PartialEq)]
enum Query {
    Whole,
    CompileCommand,
    Compiler,
    CompileFlags,
    LinkFlags,
    IncludeFolders,
    LibraryFolders,
    Libraries,
    Version,
}

impl Query {
    fn of(flag: &str) -> Option<Self> {
        Some(match flag.strip_prefix("--").or_else(|| flag.strip_prefix('-'))? {
            "show" | "showme" | "link-info" | "link_info" => Query::Whole,
            "compile-info" | "compile_info" => Query::CompileCommand,
            "showme:command" => Query::Compiler,
            "showme:compile" | "show-compile-info" => Query::CompileFlags,
            "showme:link" | "show-link-info" => Query::LinkFlags,
            "showme:incdirs" => Query::IncludeFolders,
            "showme:libdirs" => Query::LibraryFolders,
            "showme:libs" => Query::Libraries,
            "showme:version" => Query::Version,
            _ => return None,
        })
    }
}

fn joined(flag: &str, path: &Path) -> OsString {
    [OsStr::new(flag), path.as_os_str()].into_iter().collect()
}

fn link_flags(install: &Install) -> Vec<OsString> {
    let lib = install.lib();
    // -Wl splits at commas.
    let run_path = match lib.as_os_str().as_bytes().iter().any(|byte| b", ".contains(byte)) {
        true => vec!["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), lib.clone().into()],
        false => vec![joined("-Wl,-rpath,", &lib)],
    };
    let last = ["-Wl,--enable-new-dtags".into(), format!("-l{LIBRARY}").into()];
    [joined("-L", &lib)].into_iter().chain(run_path).chain(last).collect()
}

/// Build systems look for the quotes after `-I` and `-L`, not before.
fn shown(words: &[OsString]) -> String {
    let quoted = words.iter().map(|word| word.to_string_lossy()).map(|word| match word.split_at_checked(2) {
        Some((flag @ ("-I" | "-L"), path)) if !path.is_empty() => format!("{flag}{}", shell_word(path)),
        _ => shell_word(&word),
    });
    quoted.collect::<Vec<_>>().join(" ")
}

fn help(wrapper: &str, language: &Language) -> String {
    let (name, end) = (language.name, language.overrides[0]);
    let flag = format!("-{}=COMPILER", end.to_lowercase());
    format!(
        "Usage: {wrapper} [COMPILER ARGUMENT]...
Runs the {name} compiler with the flags that a program needs to use Tercet.

  -show, --showme, -link-info      print the command instead of running it
  -compile-info                    the same, without the flags for linking
  --showme:compile, --showme:link  print only Tercet's flags; also -show-compile-info, -show-link-info
  --showme:command, :incdirs, :libdirs, :libs, :version
  {flag:32} use this compiler; also TERCET_{end}, MPICH_{end}, OMPI_{end}, I_MPI_{end}

All other arguments go to the compiler, --version too."
    )
}

fn run(wrapper: &str, given: impl Iterator<Item = OsString>) -> Result<String, (u8, String)> {
    let language = Language::of(wrapper);
    let install = Install::of_this_program().map_err(|cause| (1, format!("cannot find its own folder: {cause}")))?;
    let (mut compiler, mut query, mut arguments) = (None, None, Vec::new());
    for argument in given {
        let text = argument.to_str().unwrap_or_default();
        let chosen = language.overrides.iter().find_map(|end| text.strip_prefix(&format!("-{}=", end.to_lowercase())));
        match (Query::of(text), chosen) {
            (Some(asked), _) => query = Some(asked),
            (_, Some(chosen)) => compiler = Some(chosen.to_owned()),
            _ => arguments.push(argument),
        }
    }
    let compiler = compiler.filter(|chosen| !chosen.trim().is_empty()).unwrap_or_else(|| language.compiler());
    let compiler: Vec<OsString> = match Path::new(&compiler).is_file() {
        true => vec![compiler.into()],
        false => compiler.split_whitespace().map(OsString::from).collect(),
    };

    let is_wide_flag =
        |word: &OsString| language.name == FORTRAN.name && modules::WIDE_FLAGS.iter().any(|flag| word == flag);
    let wide = compiler.iter().chain(&arguments).any(is_wide_flag);
    arguments
        .iter_mut()
        .filter(|word| is_wide_flag(word))
        .for_each(|word| *word = modules::wide_flag(&compiler).into());
    let has = |flags: &[&str]| arguments.iter().any(|argument| flags.iter().any(|flag| argument == flag));
    // With nothing to work on, as in `mpicc -v`, a library would make the compiler try to link.
    let has_input = arguments
        .iter()
        .any(|word| word == "-" || !word.as_bytes().starts_with(b"-") || word.as_bytes().starts_with(b"-l"));
    let links = (has_input || query.is_some()) && !has(&["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"]);
    let mut include_folders = vec![install.include()];
    if language.name == FORTRAN.name && (has_input || query.is_some()) {
        include_folders.splice(..0, modules::header_variant(&install, compiler.iter().chain(&arguments), wide));
        match modules::for_compiler(&install, &compiler, wide) {
            Ok(folder) => _ = include_folders.splice(..0, folder),
            // Programs that include mpif.h need no module.
            Err(cause) => _ = writeln!(io::stderr(), "{wrapper}: cannot build the modules for this compiler: {cause}"),
        }
    }
    let compile: Vec<OsString> = include_folders.iter().map(|folder| joined("-I", folder)).collect();
    let mut link = link_flags(&install);
    if wide {
        link.insert(link.len() - 1, format!("-l{LIBRARY}_i8").into());
    }
    let compile_command = [&compiler[..], &compile, &arguments].concat();
    let whole = [&compile_command[..], if links { &link } else { &[] }].concat();
    let version = format!("{wrapper}: Tercet {VERSION} (Language: {})", language.name);
    Ok(match query {
        Some(Query::Whole) => shown(&whole),
        Some(Query::CompileCommand) => shown(&compile_command),
        Some(Query::Compiler) => shown(&compiler),
        Some(Query::CompileFlags) => shown(&compile),
        Some(Query::LinkFlags) => shown(&link),
        Some(Query::IncludeFolders) => shown(&include_folders.into_iter().map(OsString::from).collect::<Vec<_>>()),
        Some(Query::LibraryFolders) => shown(&[install.lib().into()]),
        Some(Query::Libraries) => LIBRARY.into(),
        Some(Query::Version) => version,
        None if arguments == ["--help"] || arguments == ["-help"] || arguments == ["-h"] => help(wrapper, language),
        None if arguments.is_empty() => return Err((2, "no input files; try --help".into())),
        None if links && has(&["-static"]) => {
            return Err((2, "Tercet is a shared library; link without -static".into()));
        }
        None => {
            // Build systems know a compiler by the first line of its --version, so ours comes last.
            if arguments == ["--version"] && Command::new(&whole[0]).args(&whole[1..]).status().is_ok() {
                return Ok(version);
            }
            let cause = Command::new(&whole[0]).args(&whole[1..]).exec();
            let (name, end) = (whole[0].display(), language.overrides[0]);
            return Err((127, format!("cannot run {name}: {cause}; install it, or name a compiler in TERCET_{end}")));
        }
    })
}

fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let called = arguments.next().unwrap_or_default();
    let wrapper = Path::new(&called).file_name().unwrap_or_default().to_string_lossy();
    match run(&wrapper, arguments) {
        Ok(answer) => ExitCode::from(u8::from(writeln!(io::stdout(), "{answer}").is_err())),
        Err((status, message)) => {
            _ = writeln!(io::stderr(), "{wrapper}: {message}");
            ExitCode::from(status)
        }
    }
}
