//! PMIx, which Open MPI's launcher and `srun --mpi=pmix` offer, through the system's libpmix.

use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use super::control::Place;
use super::foreign::Launcher;
use crate::error::Result;
use crate::platform::{loader, process};
use crate::{ensure, error};

const SONAME: &str = "libpmix.so.2";
const RANK_WILDCARD: u32 = u32::MAX - 1;
const BOOL: u16 = 1;
const STRING: u16 = 3;
const UINT32: u16 = 14;
const GLOBAL: u8 = 3;
const JOB_SIZE: &CStr = c"pmix.job.size";
const UNIV_SIZE: &CStr = c"pmix.univ.size";
const COLLECT_DATA: &CStr = c"pmix.collect";
const APPNUM: &CStr = c"pmix.appnum";

#[derive(Clone, Copy)]
#[repr(C)]
struct Proc {
    namespace: [c_char; 256],
    rank: u32,
}

#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
union Data {
    string: *mut c_char,
    flag: bool,
    uint32: u32,
    largest: [usize; 3],
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

type Infos = *const Info;

pub struct Pmix {
    /// Never unloaded: its threads and exit handlers would be left without code.
    library: ManuallyDrop<Library>,
    me: Proc,
}

/// Calls a function of libpmix whose parameters have the given types, and checks its status.
macro_rules! call {
    ($library:expr, $name:literal, $($argument:expr => $kind:ty),*) => {
        match $library.get::<unsafe extern "C" fn($($kind),*) -> c_int>(concat!($name, "\0").as_bytes()) {
            Ok(function) => check($name, function($($argument),*)),
            Err(cause) => Err(error!(Other, "{cause}; install a libpmix of version 2 or later")),
        }
    };
}

fn check(function: &str, status: c_int) -> Result<()> {
    ensure!(
        status == 0,
        Other,
        "{function} failed with status {status}; check that every rank runs on Tercet and that TERCET_PMIX_LIBRARY \
         names the launcher's libpmix, or use Tercet's mpiexec"
    );
    Ok(())
}

/// The nearest ancestor that has libpmix loaded, which is the launcher, and its copy of the library.
fn server() -> Option<(u32, PathBuf)> {
    let ancestors =
        std::iter::successors(Some(std::os::unix::process::parent_id()), |&pid| Some(process::lineage(pid)?.parent));
    let mark = format!("PMIX_RANK={}", std::env::var("PMIX_RANK").unwrap_or_default());
    ancestors.filter(|&pid| !process::was_started_with(pid, &mark)).find_map(|pid| {
        let mut files = loader::mapped_files(pid).into_iter().map(|(_, path)| path);
        Some((pid, files.find(|path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SONAME)))?))
    })
}

fn load() -> Result<Library> {
    // SAFETY: libpmix's initialisers have no preconditions. Its plug-ins need its symbols to be global.
    let open = |path: PathBuf| unsafe { Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL) };
    let library = match crate::config::PMIX_LIBRARY.text() {
        chosen if !chosen.is_empty() => open(chosen.into()),
        _ => server().and_then(|(_, path)| open(path).ok()).map_or_else(|| open(SONAME.into()), Ok),
    };
    library.map_err(|cause| {
        error!(
            Other,
            "the launcher offers only PMIx, but {cause}; install libpmix (Debian: libpmix2), name it in \
             TERCET_PMIX_LIBRARY, or use Tercet's mpiexec"
        )
    })
}

/// Whether a libpmix can be loaded here.
pub fn is_available() -> bool {
    load().map(ManuallyDrop::new).is_ok()
}

fn c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

impl Pmix {
    pub fn connect() -> Result<Self> {
        let library = ManuallyDrop::new(load()?);
        let mut me = Proc { namespace: [0; 256], rank: 0 };
        // SAFETY: the types are those of pmix.h, and `me` is writable.
        unsafe { call!(library, "PMIx_Init", &mut me => *mut Proc, null() => Infos, 0 => usize) }?;
        Ok(Self { library, me })
    }

    /// A string or a 32-bit number, as text.
    fn fetch(&self, rank: u32, key: &CStr) -> Result<String> {
        let (owner, mut value) = (Proc { rank, ..self.me }, null_mut::<Value>());
        // SAFETY: the types are those of pmix.h. On success the value is ours, made by malloc, as is its string.
        unsafe {
            call!(self.library, "PMIx_Get", &owner => *const Proc, key.as_ptr() => *const c_char, null() => Infos,
                0 => usize, &mut value => *mut *mut Value)?;
            ensure!(!value.is_null(), Other, "PMIx_Get gave no value for {key:?}");
            let text = match (*value).kind {
                UINT32 => (*value).data.uint32.to_string(),
                STRING if !(*value).data.string.is_null() => {
                    let text = CStr::from_ptr((*value).data.string).to_string_lossy().into_owned();
                    libc::free((*value).data.string.cast());
                    text
                }
                _ => String::new(),
            };
            libc::free(value.cast());
            Ok(text)
        }
    }
}

impl Launcher for Pmix {
    fn place(&self) -> Result<Place> {
        let number = |rank, key| self.fetch(rank, key).ok()?.parse::<u32>().ok();
        let size = number(RANK_WILDCARD, JOB_SIZE).filter(|&size| self.me.rank < size);
        Ok(Place {
            rank: self.me.rank,
            size: size
                .ok_or_else(|| error!(Other, "the PMIx launcher does not tell the job's size; use Tercet's mpiexec"))?,
            app_number: number(self.me.rank, APPNUM),
            universe_size: number(RANK_WILDCARD, UNIV_SIZE).unwrap_or(0),
            ..Place::default()
        })
    }

    fn put(&self, key: &str, value: &str) -> Result<()> {
        let (key, text) = (c_string(key), c_string(value));
        let mut value = Value { kind: STRING, data: Data { largest: [0; 3] } };
        value.data.string = text.as_ptr().cast_mut();
        // SAFETY: the types are those of pmix.h; PMIx copies the key and the value.
        unsafe {
            call!(self.library, "PMIx_Put", GLOBAL => u8, key.as_ptr() => *const c_char, &mut value => *mut Value)?;
            call!(self.library, "PMIx_Commit",)
        }
    }

    fn fence(&self) -> Result<()> {
        // Not every server finds a rank's later values when asked for them on demand.
        let mut collect = Info { key: [0; 512], flags: 0, value: Value { kind: BOOL, data: Data { largest: [0; 3] } } };
        collect.key[..COLLECT_DATA.count_bytes()].copy_from_slice(COLLECT_DATA.to_bytes());
        collect.value.data.flag = true;
        // SAFETY: the types are those of pmix.h; no list of processes means the whole job.
        unsafe { call!(self.library, "PMIx_Fence", null() => *const Proc, 0 => usize, &collect => Infos, 1 => usize) }
    }

    fn get(&self, rank: u32, key: &str) -> Result<String> {
        self.fetch(rank, &c_string(key))
    }

    fn abort(&self, status: u8) {
        // SAFETY: the types are those of pmix.h; no list of processes means the whole job.
        _ = unsafe {
            call!(self.library, "PMIx_Abort", status.into() => c_int, c"".as_ptr() => *const c_char,
                null() => *const Proc, 0 => usize)
        };
    }

    fn finalize(&self) {
        // SAFETY: the types are those of pmix.h.
        _ = unsafe { call!(self.library, "PMIx_Finalize", null() => Infos, 0 => usize) };
    }

    fn local_ancestor(&self) -> u32 {
        server().map_or_else(std::os::unix::process::parent_id, |(pid, _)| pid)
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;
    use std::process::Command;

    use super::*;

    #[test]
    fn layouts_constants_and_prototypes_match_the_headers() {
        let flags = Command::new("pkg-config").args(["--cflags-only-I", "pmix"]).output();
        let Some(flags) = flags.ok().filter(|found| found.status.success()) else {
            return eprintln!("skipped: no PMIx headers (Debian: libpmix-dev, pkg-config)");
        };
        let numbers = [
            ("sizeof(pmix_proc_t)", size_of::<Proc>()),
            ("offsetof(pmix_proc_t, rank)", offset_of!(Proc, rank)),
            ("sizeof(pmix_value_t)", size_of::<Value>()),
            ("offsetof(pmix_value_t, data)", offset_of!(Value, data)),
            ("sizeof(pmix_data_type_t)", size_of_val(&STRING)),
            ("sizeof(pmix_scope_t)", size_of_val(&GLOBAL)),
            ("PMIX_RANK_WILDCARD", RANK_WILDCARD as usize),
            ("sizeof(pmix_info_t)", size_of::<Info>()),
            ("offsetof(pmix_info_t, flags)", offset_of!(Info, flags)),
            ("offsetof(pmix_info_t, value)", offset_of!(Info, value)),
            ("PMIX_BOOL", BOOL.into()),
            ("PMIX_STRING", STRING.into()),
            ("PMIX_UINT32", UINT32.into()),
            ("PMIX_GLOBAL", GLOBAL.into()),
        ];
        let keys = [
            ("PMIX_JOB_SIZE", JOB_SIZE),
            ("PMIX_UNIV_SIZE", UNIV_SIZE),
            ("PMIX_APPNUM", APPNUM),
            ("PMIX_COLLECT_DATA", COLLECT_DATA),
        ];
        let mut source = String::from(
            "#include <stddef.h>\n#include <pmix.h>
            int PMIx_Init(pmix_proc_t *, pmix_info_t *, size_t);
            int PMIx_Get(const pmix_proc_t *, const char *, const pmix_info_t *, size_t, pmix_value_t **);
            int PMIx_Put(uint8_t, const char *, pmix_value_t *);
            int PMIx_Commit(void);
            int PMIx_Fence(const pmix_proc_t *, size_t, const pmix_info_t *, size_t);
            int PMIx_Abort(int, const char *, pmix_proc_t *, size_t);
            int PMIx_Finalize(const pmix_info_t *, size_t);\n",
        );
        source.extend(numbers.map(|(theirs, ours)| format!("_Static_assert(({theirs}) == {ours}, \"{theirs}\");\n")));
        source.extend(
            keys.map(|(theirs, ours)| format!("_Static_assert(!__builtin_strcmp({theirs}, {ours:?}), \"\");\n")),
        );
        let file = std::env::temp_dir().join(format!("tercet-pmix-{}.c", std::process::id()));
        std::fs::write(&file, source).unwrap();
        let flags = String::from_utf8(flags.stdout).unwrap();
        let compiled =
            Command::new("cc").args(flags.split_whitespace()).arg("-fsyntax-only").arg(&file).output().unwrap();
        std::fs::remove_file(file).unwrap();
        assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
    }
}
