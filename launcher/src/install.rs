//! Where the parts of an installed Tercet are. The tree may have been moved, so nothing is built in.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use tercet::boot::abi::Abi;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub struct Install {
    pub prefix: PathBuf,
}

impl Install {
    /// The tree whose `bin/` holds the running program.
    pub fn of_this_program() -> io::Result<Self> {
        let program = std::env::current_exe()?;
        Ok(Self { prefix: program.ancestors().nth(2).unwrap_or(Path::new("/")).into() })
    }

    pub fn include(&self) -> PathBuf {
        self.prefix.join("include")
    }

    pub fn lib(&self) -> PathBuf {
        self.prefix.join("lib")
    }

    pub fn library(&self, abi: Abi) -> PathBuf {
        self.lib().join(abi.library())
    }

    /// The folder of libraries that have other MPIs' names.
    pub fn stand_ins(&self) -> PathBuf {
        self.prefix.join("lib/tercet")
    }

    /// For MPI4PY_LIBMPI. mpi4py's wheel has no module for the standard ABI, and left to itself it takes the
    /// environment's own MPI.
    pub fn library_for_mpi4py(&self, abi: Option<Abi>) -> PathBuf {
        let family = abi.filter(|&abi| abi != Abi::Standard).unwrap_or(Abi::Mpich);
        self.stand_ins().join(family.sonames()[0])
    }
}

/// Joins paths as the loader's variables want them. An empty entry would mean the working directory.
pub fn path_list<T: AsRef<OsStr>>(entries: impl IntoIterator<Item = T>) -> OsString {
    let mut list = OsString::new();
    for entry in entries.into_iter().filter(|entry| !entry.as_ref().is_empty()) {
        list.push(if list.is_empty() { "" } else { ":" });
        list.push(entry);
    }
    list
}

/// `word` as a shell reads it back: bare if it can be, else in double quotes, which build systems also parse.
pub fn shell_word(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./,=+:@%".contains(c)) {
        return word.into();
    }
    let escaped = word.chars().flat_map(|c| "\"$`\\".contains(c).then_some('\\').into_iter().chain([c]));
    format!("\"{}\"", escaped.collect::<String>())
}
