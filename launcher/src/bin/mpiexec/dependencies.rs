//! Which MPI libraries an ELF file needs, by itself or through other libraries.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use elf::abi::{DF_STATIC_TLS, DT_FLAGS, DT_NEEDED, DT_RPATH, DT_RUNPATH, PT_TLS, SHT_DYNAMIC};
use elf::{ElfStream, endian::NativeEndian};
use once_cell::unsync::OnceCell;
use tercet::boot::abi::Abi;

/// Libraries that nearly every program has and that never lead to MPI.
const RUNTIME: [&str; 8] =
    ["libc.", "libm.", "ld-", "libgcc_s.", "libstdc++.", "libgfortran.", "libpthread.", "libdl."];

#[derive(Debug, Default)]
pub struct Needs {
    pub abis: BTreeSet<Abi>,
    /// Some DT_RPATH is searched before LD_LIBRARY_PATH.
    pub has_rpath: bool,
    /// AddressSanitizer's runtime, which insists on being loaded first.
    pub sanitizer: Option<String>,
    /// The thread-local bytes of libraries that need them in the static block.
    pub static_tls: u64,
}

#[derive(Default)]
struct Dynamic {
    needed: Vec<String>,
    rpath: Vec<PathBuf>,
    runpath: Vec<PathBuf>,
    static_tls: u64,
}

fn open(path: &Path) -> Option<ElfStream<NativeEndian, File>> {
    ElfStream::open_stream(File::open(path).ok()?).ok()
}

fn read_dynamic(path: &Path) -> Option<Dynamic> {
    let mut file = open(path)?;
    let tls = file.segments().iter().find(|segment| segment.p_type == PT_TLS).map_or(0, |segment| segment.p_memsz);
    let sections = file.section_headers();
    let names = *sections.get(sections.iter().find(|section| section.sh_type == SHT_DYNAMIC)?.sh_link as usize)?;
    let entries: Vec<_> = file.dynamic().ok()??.iter().collect();
    let names = file.section_data_as_strtab(&names).ok()?;
    let folders = |list: &str| -> Vec<PathBuf> {
        let real = list.contains("ORIGIN").then(|| fs::canonicalize(path).ok()).flatten().unwrap_or_default();
        let origin = real.parent().unwrap_or(&real).to_string_lossy();
        list.split(':').map(|folder| folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin).into()).collect()
    };
    let mut dynamic = Dynamic::default();
    for entry in entries {
        let (tag, text) = (entry.d_tag, || names.get(entry.d_val() as usize).ok());
        match tag {
            DT_NEEDED => dynamic.needed.push(text()?.into()),
            DT_RPATH => dynamic.rpath = folders(text()?),
            DT_RUNPATH => dynamic.runpath = folders(text()?),
            DT_FLAGS if entry.d_val() as i64 & DF_STATIC_TLS != 0 => dynamic.static_tls = tls,
            _ => {}
        }
    }
    if !dynamic.runpath.is_empty() {
        dynamic.rpath.clear();
    }
    Some(dynamic)
}

/// Whether Open MPI is linked into the file itself. A linked-in MPICH shows itself when it calls for Hydra.
pub fn contains_open_mpi(path: &Path) -> bool {
    let Some(mut file) = open(path) else { return false };
    let Ok(Some((symbols, names))) = file.symbol_table() else { return false };
    let is_init = |name: u32| names.get_raw(name as usize).is_ok_and(|name| name == b"ompi_mpi_init");
    symbols.iter().any(|symbol| !symbol.is_undefined() && is_init(symbol.st_name))
}

/// Finds libraries as the dynamic loader would.
pub struct Loader {
    library_path: Vec<PathBuf>,
    cache: OnceCell<Vec<u8>>,
}

impl Loader {
    pub fn new(library_path: &OsStr) -> Self {
        Self { library_path: std::env::split_paths(library_path).collect(), cache: OnceCell::new() }
    }

    fn locate(&self, name: &str, rpath: &[PathBuf], runpath: &[PathBuf]) -> Option<PathBuf> {
        if name.contains('/') {
            return Some(name.into());
        }
        let listed = rpath.iter().chain(&self.library_path).chain(runpath).map(|folder| folder.join(name));
        // The cache ends in a table of C strings that has every library's path.
        let cached =
            std::iter::once_with(|| self.cache.get_or_init(|| fs::read("/etc/ld.so.cache").unwrap_or_default()))
                .flat_map(|cache| cache.split(|&byte| byte == 0))
                .filter(|path| path.strip_suffix(name.as_bytes()).is_some_and(|folder| folder.ends_with(b"/")))
                .map(|path| PathBuf::from(OsStr::from_bytes(path)));
        let usual = ["/usr/lib64", "/usr/lib"].into_iter().map(|folder| Path::new(folder).join(name));
        listed.chain(cached).chain(usual).find(|path| path.is_file())
    }

    /// Nothing for a file that is not a dynamic ELF file.
    pub fn needs(&self, path: &Path) -> Needs {
        let (mut needs, mut seen) = (Needs::default(), HashSet::new());
        let mut unread = vec![(path.to_path_buf(), Vec::new())];
        while let Some((path, inherited_rpath)) = unread.pop() {
            let Some(Dynamic { needed, mut rpath, runpath, static_tls }) = read_dynamic(&path) else { continue };
            needs.has_rpath |= !rpath.is_empty();
            needs.static_tls = needs.static_tls.saturating_add(static_tls);
            rpath.extend(inherited_rpath);
            for name in needed.into_iter().filter(|name| seen.insert(name.clone())) {
                if let Some(abi) = Path::new(&name).file_name().and_then(Abi::of_library) {
                    needs.abis.insert(abi);
                } else if name.starts_with("libasan.") {
                    needs.sanitizer = Some(name);
                } else if !RUNTIME.iter().any(|start| name.starts_with(start)) {
                    unread.extend(self.locate(&name, &rpath, &runpath).map(|library| (library, rpath.clone())));
                }
            }
        }
        needs
    }
}
