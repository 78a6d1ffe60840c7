//! What a program chooses for a file: the name, the access mode, the hints, and each access's kind.

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::ensure;
use crate::error::Result;
use crate::object::Info;

/// Programs written for other MPIs may name the kind of file system in front of the path.
pub fn path_of(name: &[u8]) -> Result<&Path> {
    const FILE_SYSTEMS: [&str; 7] = ["ufs:", "nfs:", "lustre:", "gpfs:", "xfs:", "panfs:", "pvfs2:"];
    let path = FILE_SYSTEMS.iter().find_map(|prefix| name.strip_prefix(prefix.as_bytes())).unwrap_or(name);
    ensure!(!path.is_empty(), BadFile, "filename is empty");
    Ok(Path::new(OsStr::from_bytes(path)))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    ReadOnly,
    WriteOnly,
    ReadWrite,
    Create,
    Exclusive,
    DeleteOnClose,
    UniqueOpen,
    Sequential,
    Append,
}

/// A set of flags that the standard allows together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode(pub(super) u16);

impl Mode {
    pub fn new(flags: impl IntoIterator<Item = Flag>) -> Result<Self> {
        use Flag::*;
        let mode = Self(flags.into_iter().fold(0, |bits, flag| bits | 1 << flag as u16));
        let directions = [ReadOnly, WriteOnly, ReadWrite].into_iter().filter(|&flag| mode.has(flag)).count();
        ensure!(directions == 1, Amode, "amode needs exactly one of MPI_MODE_RDONLY, _WRONLY and _RDWR");
        let creates = mode.has(Create) || mode.has(Exclusive);
        ensure!(!(mode.has(ReadOnly) && creates), Amode, "amode has MPI_MODE_RDONLY with MPI_MODE_CREATE or _EXCL");
        ensure!(!(mode.has(ReadWrite) && mode.has(Sequential)), Amode, "amode has MPI_MODE_RDWR with _SEQUENTIAL");
        Ok(mode)
    }

    pub fn has(self, flag: Flag) -> bool {
        self.0 >> flag as u16 & 1 == 1
    }

    /// Only the first process to open the file creates it.
    pub(super) fn open_options(self, first: bool, info: &Info) -> OpenOptions {
        let create = first && self.has(Flag::Create);
        let permissions = info.get("file_perm").and_then(|octal| u32::from_str_radix(octal, 8).ok());
        let mut options = OpenOptions::new();
        options.read(!self.has(Flag::WriteOnly)).write(!self.has(Flag::ReadOnly));
        options.create(create).create_new(create && self.has(Flag::Exclusive)).mode(permissions.unwrap_or(0o666));
        options
    }
}

/// The hints that steer collective access. Rank 0's values count.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct Hints {
    /// Without it, each access decides by its pattern.
    pub buffering: Option<bool>,
    pub buffer_size: usize,
    pub aggregators: usize,
}

impl Hints {
    const LARGEST_BUFFER: usize = 1 << 30;

    pub fn new(ranks: usize) -> Self {
        // Writers of one file take turns in the kernel, so more aggregators would gain nothing.
        Self { buffering: None, buffer_size: 1 << 20, aggregators: ranks.min(8) }
    }

    /// A value that makes no sense is ignored, as hints may be.
    pub fn update(&mut self, info: &Info, ranks: usize) {
        let positive = |key| info.get(key)?.parse().ok().filter(|&number: &usize| number > 0);
        self.buffering = info.get("collective_buffering").map_or(self.buffering, |value| value.parse().ok());
        self.buffer_size = positive("cb_buffer_size").unwrap_or(self.buffer_size).min(Self::LARGEST_BUFFER);
        self.aggregators = positive("cb_nodes").unwrap_or(self.aggregators).min(ranks);
    }

    pub fn report(&self, info: &mut Info) {
        if let Some(buffering) = self.buffering {
            info.set("collective_buffering", buffering.to_string());
        }
        info.set("cb_buffer_size", self.buffer_size.to_string());
        info.set("cb_nodes", self.aggregators.to_string());
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// Where an access starts.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// In etypes.
    Offset(i64),
    OwnPointer,
    /// In a collective access, the processes follow one another by rank.
    SharedPointer,
}

/// Which split collective call is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Split(pub Direction, pub std::mem::Discriminant<Start>);
