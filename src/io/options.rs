//! What a program chooses for a file: the name, the access mode, the hints, and each access's kind.

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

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

    pub(super) fn open_options(self, create: bool, info: &Info) -> OpenOptions {
        let mut options = OpenOptions::new();
        options.read(!self.has(Flag::WriteOnly)).write(!self.has(Flag::ReadOnly));
        options.create(create).create_new(create && self.has(Flag::Exclusive)).mode(permissions(info));
        options
    }
}

pub(super) fn permissions(info: &Info) -> u32 {
    info.get("file_perm").and_then(|octal| u32::from_str_radix(octal, 8).ok()).unwrap_or(0o666)
}

pub(super) fn number<T: FromStr>(info: &Info, key: &str) -> Option<T> {
    info.get(key)?.trim().parse().ok()
}

/// How a file is dealt out to servers: `unit` bytes to each of `factor` in turn.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Striping {
    pub unit: usize,
    pub factor: usize,
}

/// The hints that steer collective access. Rank 0's values count.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Hints {
    /// Without it, each access decides by its pattern.
    pub buffering: Option<bool>,
    /// Whole stripes, if the file has them.
    pub buffer_size: usize,
    pub aggregators: usize,
    pub striping: Option<Striping>,
}

impl Hints {
    const LARGEST_BUFFER: usize = 1 << 30;
    /// Writers of one file on one node take turns in the kernel, so more than these would gain nothing there.
    const FEWEST_AGGREGATORS: usize = 8;

    /// `known` is what the file system told. Without that, the program's hints at the opening describe the file.
    pub fn new(ranks: usize, nodes: usize, known: Option<Striping>, info: &Info) -> Self {
        let factor = positive(info, "striping_factor").unwrap_or(1);
        let striping = known.or(positive(info, "striping_unit").map(|unit| Striping { unit, factor }));
        let wanted = Self::FEWEST_AGGREGATORS.next_multiple_of(nodes).min(ranks);
        // With a multiple of the factor, each aggregator talks to one server.
        let factor = striping.map_or(1, |striping| striping.factor).min(ranks);
        let aggregators = wanted.next_multiple_of(factor).min(ranks / factor * factor);
        let aggregators = if aggregators < nodes { nodes } else { aggregators };
        let buffer_size = striping.map_or(1 << 20, |striping| striping.unit);
        let mut hints = Self { buffering: None, buffer_size, aggregators, striping };
        hints.update(info, ranks);
        hints
    }

    /// A value that makes no sense is ignored, as hints may be.
    pub fn update(&mut self, info: &Info, ranks: usize) {
        self.buffering = info.get("collective_buffering").map_or(self.buffering, |value| value.parse().ok());
        let size = positive(info, "cb_buffer_size").unwrap_or(self.buffer_size).min(Self::LARGEST_BUFFER);
        let unit = self.striping.map_or(1, |striping| striping.unit).min(Self::LARGEST_BUFFER);
        self.buffer_size = (size / unit).max(1) * unit;
        self.aggregators = positive(info, "cb_nodes").unwrap_or(self.aggregators).min(ranks);
    }

    pub fn report(&self, info: &mut Info) {
        if let Some(buffering) = self.buffering {
            info.set("collective_buffering", buffering.to_string());
        }
        info.set("cb_buffer_size", self.buffer_size.to_string());
        info.set("cb_nodes", self.aggregators.to_string());
        if let Some(Striping { unit, factor }) = self.striping {
            info.extend([("striping_unit", unit.to_string()), ("striping_factor", factor.to_string())]);
        }
    }
}

fn positive(info: &Info, key: &str) -> Option<usize> {
    number(info, key).filter(|&number| number > 0)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_node_gets_an_aggregator_and_buffers_are_whole_stripes() {
        let aggregators = |ranks, nodes, factor| {
            Hints::new(ranks, nodes, Some(Striping { unit: 1 << 20, factor }), &Info::new()).aggregators
        };
        assert_eq!([aggregators(256, 1, 1), aggregators(3, 1, 1), aggregators(384, 3, 1)], [8, 3, 9]);
        assert_eq!([aggregators(100_000, 1000, 48), aggregators(64, 2, 40), aggregators(5, 5, 4)], [1008, 40, 5]);
        let info = Info::from_iter([("striping_unit", "4096"), ("cb_buffer_size", "10000")]);
        assert_eq!(Hints::new(4, 1, None, &info).buffer_size, 8192);
        assert_eq!(Hints::new(4, 1, Some(Striping { unit: 65536, factor: 2 }), &info).buffer_size, 65536);
    }
}
