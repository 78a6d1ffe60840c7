//! What another launcher has to offer: a key-value store with fences.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::control::Place;
use crate::error;
use crate::error::Result;

/// Launchers limit a value's length, and allow only text.
const PIECE_BYTES: usize = 450;

pub trait Launcher: Send + Sync {
    /// The rank, size, application number and universe size (0 if unknown).
    fn place(&self) -> Result<Place>;
    fn put(&self, key: &str, value: &str) -> Result<()>;
    /// Waits for all ranks, and makes what they put visible.
    fn fence(&self) -> Result<()>;
    fn get(&self, rank: u32, key: &str) -> Result<String>;
    fn abort(&self, status: u8);
    fn finalize(&self);
    /// The launcher's process that all ranks of this node descend from.
    fn local_ancestor(&self) -> u32;
}

impl dyn Launcher + '_ {
    /// Puts hexadecimal pieces, of which all but the last end in `+`.
    pub fn put_value(&self, rank: u32, key: &str, value: &impl Serialize) -> Result<()> {
        let bytes = postcard::to_allocvec(value).unwrap_or_default();
        bytes.chunks(PIECE_BYTES).enumerate().try_for_each(|(number, piece)| {
            let digits: String = piece.iter().map(|byte| format!("{byte:02x}")).collect();
            let end = if (number + 1) * PIECE_BYTES < bytes.len() { "+" } else { "" };
            self.put(&format!("tercet-{key}-{rank}-{number}"), &(digits + end))
        })
    }

    pub fn get_value<T: DeserializeOwned>(&self, rank: u32, key: &str) -> Result<T> {
        let mut text = String::new();
        for number in 0.. {
            text += &self.get(rank, &format!("tercet-{key}-{rank}-{number}"))?;
            let Some(so_far) = text.strip_suffix('+') else { break };
            text.truncate(so_far.len());
        }
        let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
        let bytes: Option<Vec<u8>> = (0..text.len()).step_by(2).map(byte).collect();
        let value = bytes.and_then(|bytes| postcard::from_bytes(&bytes).ok());
        value.ok_or_else(|| error!(Other, "rank {rank} does not run on Tercet; give every rank the same LD_PRELOAD"))
    }
}
