//! A word of rank 0's shared memory, such as the shared file pointer. Changing it needs nothing of rank 0's program.

use super::together::agree;
use crate::coll::{Team, plain};
use crate::error::Result;
use crate::memory::Place;
use crate::rma::{AtomicWord, Host};
use crate::sync::Shared;

pub(super) struct SharedWord(AtomicWord);

impl SharedWord {
    /// Collective. It starts at rank 0's `value`. `name` tells it from the team's other words.
    pub async fn new(team: &Team, host: &Shared<Host>, name: u64, value: usize) -> Result<Self> {
        let own = (team.rank() == 0).then(|| AtomicWord::new(host, team, name, value as u64));
        let own = agree(team, own.transpose()).await?;
        let place = plain::broadcast(team.begin(), own.as_ref().map_or(Place::default(), |own| own.1), 0).await?;
        // SAFETY: rank 0 keeps its word until the team closes the file together.
        let word = own.map_or_else(|| unsafe { AtomicWord::join(host, team, name, place) }, |own| Ok(own.0));
        agree(team, word.map(Self)).await
    }

    /// Returns the value from before.
    pub fn advance(&self, bytes: usize) -> Result<usize> {
        self.0.fetch_add(bytes as u64).map(|before| before as usize)
    }

    pub fn get(&self) -> Result<usize> {
        self.advance(0)
    }

    pub fn swap(&self, value: usize) -> Result<usize> {
        self.0.swap(value as u64).map(|before| before as usize)
    }
}
