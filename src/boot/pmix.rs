//! PMIx, which Open MPI's launcher and `srun --mpi=pmix` offer, through the system's libpmix.

use std::ffi::{CStr, CString, c_int};
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use libloading::os::unix::{self, RTLD_GLOBAL, RTLD_NOW};
use tercet_sys::pmix::*;

use super::control::Place;
use super::launcher::Launcher;
use crate::error::Result;
use crate::platform::{loader, process};
use crate::{ensure, error};

const SONAME: &str = "libpmix.so.2";

pub struct Pmix {
    /// Never unloaded: its threads and exit handlers would be left without code.
    library: ManuallyDrop<Library>,
    me: pmix_proc_t,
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

/// The nearest first, without the rank's own wrappers.
fn ancestors_outside_rank() -> impl Iterator<Item = u32> {
    let ancestors =
        std::iter::successors(Some(std::os::unix::process::parent_id()), |&pid| Some(process::lineage(pid)?.parent));
    let mark = format!("PMIX_RANK={}", std::env::var("PMIX_RANK").unwrap_or_default());
    ancestors.filter(move |&pid| !process::was_started_with(pid, &mark))
}

/// The nearest ancestor that has libpmix loaded, which is the launcher, and its copy of the library.
fn server() -> Option<(u32, PathBuf)> {
    ancestors_outside_rank().find_map(|pid| {
        let mut files = loader::mapped_files(pid).into_iter().map(|(_, path)| path);
        Some((pid, files.find(|path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SONAME)))?))
    })
}

fn load() -> Result<Library> {
    // SAFETY: libpmix's initialisers have no preconditions. Its plug-ins need its symbols to be global.
    let open =
        |path: PathBuf| unsafe { Library::from_library(unix::Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL)?) };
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
        let mut me = pmix_proc_t::default();
        // SAFETY: `me` is writable.
        check("PMIx_Init", unsafe { library.PMIx_Init(&mut me, null_mut(), 0) })?;
        Ok(Self { library, me })
    }

    /// A string or a 32-bit number, as text.
    fn fetch(&self, rank: u32, key: &CStr) -> Result<String> {
        let (owner, mut value) = (pmix_proc_t { rank, ..self.me }, null_mut());
        // SAFETY: on success the value is ours, made by malloc, as is its string.
        unsafe {
            check("PMIx_Get", self.library.PMIx_Get(&owner, key.as_ptr(), null(), 0, &mut value))?;
            ensure!(!value.is_null(), Other, "PMIx_Get gave no value for {key:?}");
            let text = match (*value).type_.into() {
                PMIX_UINT32 => (*value).data.uint32.to_string(),
                PMIX_STRING if !(*value).data.string.is_null() => {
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
        let number = |rank, key: &[u8]| self.fetch(rank, CStr::from_bytes_with_nul(key).ok()?).ok()?.parse().ok();
        let size = number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE).filter(|&size| self.me.rank < size);
        Ok(Place {
            rank: self.me.rank,
            size: size
                .ok_or_else(|| error!(Other, "the PMIx launcher does not tell the job's size; use Tercet's mpiexec"))?,
            app_number: number(self.me.rank, PMIX_APPNUM),
            universe_size: number(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE).unwrap_or(0),
            ..Place::default()
        })
    }

    fn put(&self, key: &str, value: &str) -> Result<()> {
        let (key, text) = (c_string(key), c_string(value));
        let mut value = pmix_value_t { type_: PMIX_STRING as _, ..Default::default() };
        value.data.string = text.as_ptr().cast_mut();
        // SAFETY: PMIx copies the key and the value.
        unsafe {
            check("PMIx_Put", self.library.PMIx_Put(PMIX_GLOBAL as _, key.as_ptr(), &mut value))?;
            check("PMIx_Commit", self.library.PMIx_Commit())
        }
    }

    fn fence(&self) -> Result<()> {
        // Not every server finds a rank's later values when asked for them on demand.
        let mut collect = pmix_info_t::default();
        collect.key[..PMIX_COLLECT_DATA.len()].copy_from_slice(&PMIX_COLLECT_DATA.map(|letter| letter as _));
        (collect.value.type_, collect.value.data.flag) = (PMIX_BOOL as _, true);
        // SAFETY: no list of processes means the whole job.
        check("PMIx_Fence", unsafe { self.library.PMIx_Fence(null(), 0, &collect, 1) })
    }

    fn get(&self, rank: u32, key: &str) -> Result<String> {
        self.fetch(rank, &c_string(key))
    }

    fn abort(&self, status: u8) {
        // SAFETY: no list of processes means the whole job.
        unsafe { self.library.PMIx_Abort(status.into(), c"".as_ptr(), null_mut(), 0) };
    }

    fn finalize(&self) {
        // SAFETY: the list is empty.
        unsafe { self.library.PMIx_Finalize(null(), 0) };
    }

    fn local_ancestor(&self) -> u32 {
        // slurmstepd belongs to root, so what it has loaded cannot be seen.
        let launcher = server().map(|(pid, _)| pid).or_else(|| ancestors_outside_rank().next());
        launcher.unwrap_or_else(std::os::unix::process::parent_id)
    }
}
