//! How the survivors of a fault-tolerant job learn who has died.
//!
//! mpiexec keeps a log on each host, in a memory file. After adding to it, it sets a flag that each rank's progress
//! looks at anyway, and rings the rank's doorbell. So a rank needs no thread for this, and polls nothing more.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use memmap2::MmapRaw;
use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::platform::futex;
use crate::platform::memory_file::MemoryFile;

/// A rank of any job that mpiexec runs. Its process has ended, or its host is cut off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, FromBytes, IntoBytes, Immutable)]
#[repr(C, packed(4))]
pub struct Death {
    pub job: u64,
    pub rank: u32,
}

/// Where in its job's memory a rank wants to be told.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    /// The offset of the 64-bit word in which `flag` gets set.
    pub flags: u64,
    pub flag: u64,
    /// The offset of a futex that is odd while the rank sleeps on it. Adding one ends the sleep.
    pub doorbell: u64,
}

/// mpiexec's end of an [`Alarm`].
pub struct MappedAlarm {
    flags: MmapRaw,
    flag: u64,
    doorbell: MmapRaw,
}

impl Alarm {
    pub fn map(self, segment: &MemoryFile) -> io::Result<MappedAlarm> {
        let word =
            |offset: u64, bytes: u64| match offset.is_multiple_of(bytes) && offset / bytes < segment.size()? / bytes {
                true => segment.map(offset, bytes as usize),
                false => Err(io::ErrorKind::InvalidInput.into()),
            };
        Ok(MappedAlarm { flags: word(self.flags, 8)?, flag: self.flag, doorbell: word(self.doorbell, 4)? })
    }
}

impl MappedAlarm {
    pub fn raise(&self) {
        // SAFETY: both are aligned and within the file, which never shrinks. The rank uses them as atomics too.
        let (flags, doorbell) = unsafe {
            (
                AtomicU64::from_ptr(self.flags.as_mut_ptr().cast()),
                AtomicU32::from_ptr(self.doorbell.as_mut_ptr().cast()),
            )
        };
        flags.fetch_or(self.flag, SeqCst);
        if doorbell.fetch_update(SeqCst, SeqCst, |value| (value & 1 == 1).then(|| value.wrapping_add(1))).is_ok() {
            futex::wake_all(doorbell);
        }
    }
}

/// One host's log, for mpiexec to write or for a rank to read. All hosts have the same deaths in the same order.
pub struct DeathLog {
    file: MemoryFile,
    position: u64,
    /// Those that the reader had no use for yet.
    kept: Vec<Death>,
}

impl DeathLog {
    pub fn create() -> io::Result<Self> {
        MemoryFile::create(c"tercet-deaths").map(Self::from)
    }

    pub fn append(&mut self, deaths: &[Death]) -> io::Result<()> {
        self.file.as_file().write_all_at(deaths.as_bytes(), self.position)?;
        self.position += size_of_val(deaths) as u64;
        Ok(())
    }

    /// Whether it is one for which the reader had no use.
    pub fn keeps(&self, job: u64, rank: u32) -> bool {
        self.kept.iter().any(|death| (death.job, death.rank) == (job, rank))
    }

    /// What `recognise` makes of each new death. One for which it gives `None` is offered again at the next call.
    pub fn take<T>(&mut self, mut recognise: impl FnMut(Death) -> Option<T>) -> Vec<T> {
        let mut piece = [Death::default(); 64];
        while let Ok(bytes) = self.file.as_file().read_at(piece.as_mut_bytes(), self.position)
            && let whole @ [_, ..] = &piece[..bytes / size_of::<Death>()]
        {
            self.kept.extend(whole);
            self.position += size_of_val(whole) as u64;
        }
        let mut taken = Vec::new();
        self.kept.retain(|&death| recognise(death).map(|it| taken.push(it)).is_none());
        taken
    }
}

impl From<MemoryFile> for DeathLog {
    fn from(file: MemoryFile) -> Self {
        Self { file, position: 0, kept: Vec::new() }
    }
}

impl AsFd for DeathLog {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_gets_each_death_once_and_those_of_strangers_when_it_knows_them() {
        let mut log = DeathLog::create().unwrap();
        let mut reader = DeathLog::from(MemoryFile::duplicate(log.as_fd()).unwrap());
        log.append(&Vec::from_iter((0..200).map(|rank| Death { job: (rank % 2).into(), rank }))).unwrap();
        let mut of_job = |job| reader.take(|death| (death.job == job).then_some(death.rank));
        assert_eq!(of_job(0), Vec::from_iter((0..200).step_by(2)));
        assert_eq!((of_job(0).len(), of_job(1).len(), of_job(1).len()), (0, 100, 0));
    }
}
