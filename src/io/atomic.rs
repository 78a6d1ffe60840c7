//! Atomic mode: keeps apart the accesses of the processes that opened a file together.

use std::ops::Range;
use std::time::Duration;

use super::shared_word::SharedWord;
use super::together::agree;
use crate::coll::{Team, plain};
use crate::error::Result;
use crate::platform::disk_file::DiskFile;
use crate::rma::Host;
use crate::sync::Shared;

pub(super) enum Exclusion {
    /// The file system's byte-range locks.
    Ranges,
    /// One lock for the whole file, in rank 0's memory.
    Whole(Box<SharedWord>),
}

impl Exclusion {
    /// Collective. A mount may have no locks, or keep each host's to itself, so all must see one that rank 0 holds.
    pub async fn choose(team: &Team, host: &Shared<Host>, disk: &DiskFile) -> Result<Self> {
        // Beyond any data, and another byte for each opening of the file.
        let name = team.channel().id().0;
        let place = (1 << 62) + (name >> 3) as usize;
        let held = (team.rank() == 0).then(|| disk.try_lock(place..place + 1));
        agree(team, Ok(())).await?;
        let is_seen = held.as_ref().map_or_else(|| disk.is_locked(place..place + 1), Option::is_some);
        let [all_see] = plain::min(team.begin(), [i64::from(is_seen)]).await?;
        drop(held);
        if all_see == 1 {
            Ok(Self::Ranges)
        } else {
            SharedWord::new(team, host, !name, 0).await.map(Box::new).map(Self::Whole)
        }
    }

    /// Runs `access` while no other process writes the range, nor reads it if `writing`.
    pub fn run<T>(
        &self, team: &Team, disk: &DiskFile, range: Range<usize>, writing: bool, access: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Self::Whole(taken) = self else { return disk.locked(range, writing, access) };
        let (mut pause, mut troubled_since) = (Duration::from_micros(20), None);
        while taken.swap(1)? != 0 {
            // Its holder may have died.
            team.endpoint().progress();
            team.channel().check_patience(&mut troubled_since)?;
            std::thread::sleep(pause);
            pause = (2 * pause).min(Duration::from_millis(50));
        }
        let outcome = access();
        taken.swap(0).and(outcome)
    }
}
