//! Which tools are on, and what they know of the MPI call that this thread is in.

use std::cell::Cell;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::config;
use crate::platform::caller::{self, Frame};
use crate::platform::sanitizer;

const LONGEST_NAME: usize = 40;

pub(super) static ON: AtomicBool = AtomicBool::new(false);

thread_local! {
    // None of these has a destructor, which would leave memory behind at exit.
    pub(super) static INSIDE: Cell<bool> = const { Cell::new(false) };
    pub(super) static BYTES: Cell<u64> = const { Cell::new(0) };
    static NAME: Cell<Name> = const { Cell::new(Name::NONE) };
    /// The program's frame, once it has been looked for.
    static CALLER: Cell<Option<Frame>> = const { Cell::new(None) };
    /// A callback has called MPI too, from another frame.
    pub(super) static HAS_NESTED: Cell<bool> = const { Cell::new(false) };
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

pub fn follows_buffers() -> bool {
    checks() || sanitizer::present().is_some()
}

/// The tools that watch buffers would take its accesses for the program's.
pub fn allows_progress_thread() -> bool {
    !follows_buffers() && !sanitizer::looks_for_races()
}

pub fn count_bytes(bytes: usize) {
    BYTES.set(BYTES.get() + bytes as u64);
}

/// An MPI function's.
#[derive(Clone, Copy)]
pub struct Name([u8; LONGEST_NAME], u8);

impl Name {
    pub const NONE: Self = Self([0; LONGEST_NAME], 0);

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0[..self.1.into()]).unwrap_or_default()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

pub fn set_current_call(name: &str) {
    let (mut letters, length) = ([0; LONGEST_NAME], name.len().min(LONGEST_NAME));
    letters[..length].copy_from_slice(&name.as_bytes()[..length]);
    NAME.set(Name(letters, length as u8));
    CALLER.set(None);
    HAS_NESTED.set(false);
}

/// Known only while buffers are followed.
pub fn current_call() -> Name {
    if INSIDE.get() { NAME.get() } else { Name::NONE }
}

/// The program's frame that has made the call.
pub fn caller() -> Frame {
    let frame = CALLER.get().filter(|_| INSIDE.get() && !HAS_NESTED.get()).unwrap_or_else(caller::frame);
    CALLER.set(Some(frame));
    frame
}
