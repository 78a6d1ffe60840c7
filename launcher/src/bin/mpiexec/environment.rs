//! A program's variables, and the search for its file.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::failure::Failure;

pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    pub fn new(variables: &[(OsString, OsString)]) -> Self {
        Self(variables.iter().cloned().collect())
    }

    /// Empty if it is not set.
    pub fn get(&self, name: &str) -> &OsStr {
        self.0.get(OsStr::new(name)).map_or(OsStr::new(""), OsString::as_os_str)
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn set_default(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.entry(name.into()).or_insert(value.into());
    }

    pub fn remove(&mut self, name: &str) -> OsString {
        self.0.remove(OsStr::new(name)).unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }
}

/// The variables by which both families tell a wrapper script who it is.
pub fn rank_variables((rank, size): (u32, u32), (local_rank, local_size): (u32, u32)) -> [(&'static str, u32); 10] {
    [
        ("PMI_RANK", rank),
        ("PMI_SIZE", size),
        ("MPI_LOCALRANKID", local_rank),
        ("MPI_LOCALNRANKS", local_size),
        ("OMPI_COMM_WORLD_RANK", rank),
        ("OMPI_COMM_WORLD_SIZE", size),
        ("OMPI_COMM_WORLD_LOCAL_RANK", local_rank),
        ("OMPI_COMM_WORLD_LOCAL_SIZE", local_size),
        ("OMPI_COMM_WORLD_NODE_RANK", local_rank),
        ("PMIX_RANK", rank),
    ]
}

pub struct Search {
    /// Where the program will run.
    pub directory: PathBuf,
    /// Where the command was given.
    pub origin: PathBuf,
    pub folders: OsString,
}

impl Search {
    pub fn candidates<'a>(&'a self, name: &'a OsStr) -> impl Iterator<Item = PathBuf> + 'a {
        let is_bare = !name.as_bytes().contains(&b'/');
        let listed =
            std::env::split_paths(&self.folders).filter(move |_| is_bare).map(|folder| self.origin.join(folder));
        listed.chain([self.directory.clone(), self.origin.clone()]).map(move |folder| folder.join(name))
    }

    pub fn program(&self, name: &OsStr) -> Result<PathBuf, Failure> {
        let can_run =
            |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        self.candidates(name).find(can_run).ok_or_else(|| {
            let (status, why) = match self.candidates(name).find(|path| path.exists()) {
                Some(path) if path.is_dir() => (126, "it is a directory"),
                Some(_) => (126, "it is not executable (chmod +x)"),
                None if Path::new(name).components().count() > 1 => (127, "no such file"),
                None => (127, "no such program in PATH or the working directory"),
            };
            Failure { status, message: format!("cannot run {}: {why}", name.display()) }
        })
    }
}
