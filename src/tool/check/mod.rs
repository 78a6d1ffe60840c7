//! Finding the mistakes that MPI need not notice. Only traffic within the job is checked.

mod buffers;
mod collectives;
mod exchange;
mod findings;
mod leaks;
mod messages;
mod operands;
mod signature;

pub use buffers::guard_send;
pub use collectives::agree;
pub use findings::{report, take_findings};
pub use leaks::{note_leaks, note_made};
pub use messages::{announce_send, call_ended, expect, note_unreceived};
pub use operands::Described;

use crate::engine::Engine;

pub fn start(engine: &Engine) {
    findings::start(&engine.job);
    messages::start(engine);
}

pub fn stop() {
    messages::stop();
}

pub fn release() {
    findings::release();
    leaks::release();
    messages::release();
}
