//! Buffers between a file and the program's memory. A few are kept, since new pages cost more than the copy into them.

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error;
use crate::error::Result;

const MOST_KEPT: usize = 3;
const LARGEST_KEPT: usize = 16 << 20;

fn kept() -> MutexGuard<'static, Vec<Vec<u8>>> {
    static KEPT: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
    KEPT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Called whenever a file is closed, so nothing outlives the last.
pub(super) fn release() {
    *kept() = Vec::new();
}

pub(super) fn zeroed(bytes: usize) -> Result<Vec<u8>> {
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(bytes).map_err(|_| error!(NoMem, "no memory for a file buffer of {bytes} bytes"))?;
    buffer.resize(bytes, 0);
    Ok(buffer)
}

/// Bytes of any value.
pub(super) struct Stage(Vec<u8>, usize);

impl Stage {
    pub fn new(bytes: usize) -> Result<Self> {
        let spare = (bytes > 0).then(|| kept().pop()).flatten().filter(|spare| spare.len() >= bytes);
        Ok(Self(spare.map_or_else(|| zeroed(bytes), Ok)?, bytes))
    }
}

impl Deref for Stage {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

impl DerefMut for Stage {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0[..self.1]
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        let mut kept = kept();
        if (1..=LARGEST_KEPT).contains(&self.0.len()) && kept.len() < MOST_KEPT {
            kept.push(std::mem::take(&mut self.0));
        }
    }
}
