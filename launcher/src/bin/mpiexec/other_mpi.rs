//! Notices ranks that run on another MPI, where each would silently be a job of its own.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use tercet::boot::abi::Abi;
use tercet::platform::{children, loader};

use crate::failure::Failure;

/// A socket offered as PMI_FD. Tercet never writes to it; MPICH and its relatives do, in MPI_Init.
pub struct Decoy {
    pub ours: UnixDatagram,
    pub theirs: OwnedFd,
}

impl Decoy {
    pub fn new() -> io::Result<Self> {
        // Clear of the numbers that scripts redirect, and that a program gets after closing everything.
        const LOWEST: i32 = 60;
        let (ours, theirs) = UnixDatagram::pair()?;
        Ok(Self { ours, theirs: children::inheritable_copy(theirs.as_fd(), LOWEST)? })
    }
}

pub fn called_for_hydra() -> Failure {
    let message = "a rank started MPICH or one of its relatives instead of Tercet, so the job cannot work; if a \
        wrapper hides the program or resets LD_LIBRARY_PATH, give --abi mpich; if MPI is linked statically or loaded \
        by its full path, relink the program with mpicc";
    Failure { status: 1, message: message.into() }
}

fn abi_of_file(path: &Path) -> Option<Abi> {
    let name = path.file_name()?.to_str()?;
    Abi::ALL.into_iter().find(|abi| abi.sonames().iter().chain([&abi.library()]).any(|soname| name.starts_with(soname)))
}

/// A warning, if the process has an MPI library loaded and none of Tercet's.
pub fn inspect(pid: u32) -> Option<String> {
    let mut files: Vec<PathBuf> = loader::mapped_files(pid).into_iter().map(|(_, path)| path).collect();
    files.dedup();
    let libraries: Vec<(&PathBuf, Abi)> = files.iter().filter_map(|path| Some((path, abi_of_file(path)?))).collect();
    // Whichever install it is from, a library of Tercet's is in or beside a folder of stand-ins.
    let is_ours =
        |path: &Path| path.parent().is_some_and(|folder| folder.ends_with("tercet") || folder.join("tercet").is_dir());
    let &(library, abi) = libraries.first().filter(|_| !libraries.iter().any(|(path, _)| is_ours(path)))?;
    let program = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    Some(format!(
        "{} has loaded another MPI, {}, instead of Tercet, so each rank runs as a job of its own; give --abi {}, and \
         let no wrapper clear LD_PRELOAD; a library that is loaded by its full path cannot be replaced",
        program.display(),
        library.display(),
        abi.name()
    ))
}
