//! Some programs make millions of calls that take less time than reading the clock. Of a function that cannot wait and
//! is called that often, most calls are only counted.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::sync::Counter;

/// A function is timed in full up to here.
pub const CALLS_BEFORE_SAMPLING: u64 = 10_000;
/// One less than a prime, so that a program's own rhythm does not pick the samples.
const UNTIMED_IN_A_ROW: u64 = 250;
const SLOTS: usize = 256;

/// Belongs to the first function that claims it.
pub struct Slot {
    owner: AtomicUsize,
    untimed: Counter,
}

static TABLE: [Slot; SLOTS] = [const { Slot { owner: AtomicUsize::new(0), untimed: Counter::new(0) } }; SLOTS];

/// A name is known by its address and length.
#[inline(always)]
fn find(name: &str) -> (&'static Slot, usize) {
    let key = name.as_ptr() as usize ^ name.len().rotate_right(8);
    (&TABLE[name.as_ptr() as usize % SLOTS], key)
}

/// A flush has nothing to wait for on one node.
pub fn cannot_wait(function: &str, is_on_one_node: bool) -> bool {
    let local = ["MPI_Type_", "MPI_Group_", "MPI_Comm_rank", "MPI_Comm_size", "MPI_Win_get_", "MPI_Win_sync"];
    local.iter().any(|start| function.starts_with(start)) || (is_on_one_node && function.starts_with("MPI_Win_flush"))
}

pub fn claim(name: &str) -> Option<&'static Slot> {
    let (slot, key) = find(name);
    slot.owner.compare_exchange(0, key, Relaxed, Relaxed).ok().map(|_| slot)
}

/// Returns whether this call has been counted, and needs nothing more.
#[inline(always)]
pub fn count_untimed(name: &str) -> bool {
    let (slot, key) = find(name);
    let is_untimed = slot.owner.load(Relaxed) == key && slot.untimed.get() < UNTIMED_IN_A_ROW;
    if is_untimed {
        slot.untimed.add(1);
    }
    is_untimed
}

impl Slot {
    pub fn take_untimed(&self) -> u64 {
        let untimed = self.untimed.get();
        self.untimed.subtract(untimed);
        untimed
    }
}
