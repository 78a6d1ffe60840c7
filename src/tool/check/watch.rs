//! Seeing the program's own loads and stores of one byte. Optimised code may read more than its source says, so only
//! unoptimised code is watched.

use std::collections::BTreeMap;

use super::findings::Site;
use super::regions::is_unoptimised;
use crate::platform::watchpoint::Watchpoint;
use crate::platform::{loader, sanitizer};
use crate::sync::ProcessLock;
use crate::tool::state;

/// Each costs several system calls.
const MOST_FOR_A_CALL: u8 = 8;

/// By the address of the call.
static STARTED: ProcessLock<BTreeMap<usize, u8>> = ProcessLock::new(BTreeMap::new());

pub struct Watch {
    point: Watchpoint,
    call: usize,
}

impl Watch {
    pub fn start(site: &Site, address: usize, only_stores: bool) -> Option<Self> {
        let call = Some(site.frame.address).filter(|_| state::checks() && sanitizer::present().is_none())?;
        let started = *STARTED.lock().entry(call).and_modify(|count| *count = count.saturating_add(1)).or_default();
        (started < MOST_FOR_A_CALL && is_unoptimised(call)).then_some(())?;
        Some(Self { point: Watchpoint::new(address, only_stores)?, call })
    }

    /// The program's instructions that have touched the byte, unlike this library's and the C library's.
    pub fn hits(&self) -> impl Iterator<Item = usize> {
        let object = |address| loader::with_object_at(address, |_, bias, _| bias);
        self.point.hits().into_iter().filter(move |&hit| object(hit) == object(self.call) && is_unoptimised(hit))
    }
}

pub fn release() {
    *STARTED.lock() = BTreeMap::new();
}
