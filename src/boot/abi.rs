//! The three ABIs, and the library names by which a binary shows which one it was built for.

use std::ffi::OsStr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error;
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Abi {
    Standard,
    Mpich,
    OpenMpi,
}

impl Abi {
    pub const ALL: [Abi; 3] = [Abi::Standard, Abi::Mpich, Abi::OpenMpi];

    /// As `--abi` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Abi::Standard => "standard",
            Abi::Mpich => "mpich",
            Abi::OpenMpi => "openmpi",
        }
    }

    /// Tercet's library of this ABI, in `lib/`.
    pub fn library(self) -> &'static str {
        match self {
            Abi::Standard => "libmpi_abi.so.1",
            Abi::Mpich => "libtercet-mpich.so",
            Abi::OpenMpi => "libtercet-openmpi.so",
        }
    }

    /// The names that binaries ask for, upstream's C library first. `lib/tercet/` has a stand-in for each.
    pub fn sonames(self) -> &'static [&'static str] {
        match self {
            Abi::Standard => &["libmpi_abi.so.1"],
            Abi::Mpich => &[
                "libmpi.so.12",
                "libmpifort.so.12",
                "libmpicxx.so.12",
                "libmpich.so.12",
                "libmpichfort.so.12",
                "libmpichcxx.so.12",
            ],
            Abi::OpenMpi => &[
                "libmpi.so.40",
                "libmpi_mpifh.so.40",
                "libmpi_usempi_ignore_tkr.so.40",
                "libmpi_usempif08.so.40",
                "libmpi_cxx.so.40",
            ],
        }
    }

    pub fn of_library(file_name: &OsStr) -> Option<Abi> {
        Self::ALL
            .into_iter()
            .find(|abi| file_name == abi.library() || abi.sonames().iter().any(|&name| file_name == name))
    }
}

impl std::str::FromStr for Abi {
    type Err = String;

    fn from_str(name: &str) -> std::result::Result<Self, String> {
        match name.to_ascii_lowercase().as_str() {
            "standard" => Ok(Abi::Standard),
            "mpich" | "intel" | "impi" => Ok(Abi::Mpich),
            "openmpi" | "ompi" => Ok(Abi::OpenMpi),
            _ => Err(format!("\"{name}\" is none of standard, mpich, openmpi")),
        }
    }
}

/// Refuses a process in which MPI libraries of two ABIs are loaded: one of them would get the other's handles.
pub fn require_one(loaded: &[PathBuf]) -> Result<()> {
    let mut libraries = loaded.iter().filter_map(|path| Some((path, Abi::of_library(path.file_name()?)?)));
    let Some((first, in_charge)) = libraries.next() else { return Ok(()) };
    let Some((second, wanted)) = libraries.find(|&(_, abi)| abi != in_charge) else { return Ok(()) };
    Err(error!(
        Abi,
        "{} has the {} ABI, but this program also loads {}, which has the {} ABI; if the first was preloaded, preload \
         {} instead (or give mpiexec --abi {3}); otherwise build all parts of the program for one ABI",
        first.display(),
        in_charge.name(),
        second.display(),
        wanted.name(),
        wanted.library()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_preload_of_the_other_family_is_refused_with_the_right_one() {
        let check = |paths: [&str; 3]| require_one(&paths.map(PathBuf::from));
        assert!(check(["", "/p/libtercet-mpich.so", "/usr/lib/libmpich.so.12"]).is_ok());
        let error = check(["", "/p/libtercet-mpich.so", "/usr/lib/libmpi.so.40"]).unwrap_err();
        assert!(error.message().contains("preload libtercet-openmpi.so instead (or give mpiexec --abi openmpi)"));
    }
}
