//! Which tools are on, and what they know of the MPI call that this thread is in.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::config;

const LONGEST_NAME: usize = 40;

pub(super) static ON: AtomicBool = AtomicBool::new(false);

thread_local! {
    // None of these has a destructor, which would leave memory behind at exit.
    pub(super) static INSIDE: Cell<bool> = const { Cell::new(false) };
    pub(super) static BYTES: Cell<u64> = const { Cell::new(0) };
    static NAME: Cell<([u8; LONGEST_NAME], usize)> = const { Cell::new(([0; LONGEST_NAME], 0)) };
}

#[inline(always)]
pub fn is_on() -> bool {
    ON.load(Relaxed)
}

pub fn profiles() -> bool {
    config::PROFILE.is_on()
}

pub fn checks() -> bool {
    config::CHECK.is_on()
}

pub fn count_bytes(bytes: usize) {
    BYTES.set(BYTES.get() + bytes as u64);
}

pub fn set_current_call(name: &str) {
    let (mut letters, length) = ([0; LONGEST_NAME], name.len().min(LONGEST_NAME));
    letters[..length].copy_from_slice(&name.as_bytes()[..length]);
    NAME.set((letters, length));
}

/// Known only while checking.
pub fn current_call() -> String {
    let (letters, length) = NAME.get();
    String::from_utf8_lossy(&letters[..if INSIDE.get() { length } else { 0 }]).into()
}
