//! What a process is waiting for. It is looked up only after a long sleep, so the fast paths record nothing.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

use once_cell::sync::OnceCell;
use rustix::thread::Pid;

use super::ContextId;
use super::packet::Lane;
use crate::boot::stall::Role;
use crate::group::Peer;
use crate::sync::Lock;

/// Internal tags below this belong to no collective.
const FIRST_COLLECTIVE_TAG: i32 = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Pending {
    pub role: Role,
    pub context: ContextId,
    pub peer: Option<Peer>,
    pub tag: Option<i32>,
}

impl Pending {
    /// An internal message counts only as a step of a collective.
    pub(super) fn on(self, lane: Lane) -> Option<Self> {
        if matches!(lane, Lane::User) {
            return Some(self);
        }
        let is_step = self.role != Role::Keeps && self.tag >= Some(FIRST_COLLECTIVE_TAG);
        is_step.then_some(Self { role: Role::Collective, tag: None, ..self })
    }
}

/// What the waits of a process's threads share.
#[derive(Default)]
pub(super) struct Waits {
    /// Gets the value of the doorbell, after each full sleep in which it did not ring.
    pub stall_listener: OnceCell<fn(u32)>,
    /// Those that no queue shows.
    pub noted: Lock<Vec<Pending>>,
    /// The threads that are in one in which they have slept, where there are several.
    pub sleepers: Lock<Vec<Pid>>,
    pub idle_polls: AtomicU32,
    /// When a poll last looked at what could keep it from ever succeeding.
    pub last_review: Lock<Duration>,
}
