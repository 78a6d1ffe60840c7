//! Finding the mistakes that MPI need not notice. Only traffic within the job is checked.
//!
//! The claims on buffers also serve a sanitizer, with the checks off.

pub mod buffering;
pub mod buffers;
pub mod claims;
pub mod collectives;
mod conflicts;
mod exchange;
mod findings;
mod fit;
mod footprint;
mod leaks;
pub mod messages;
mod operands;
mod ordering;
mod regions;
mod signature;
pub mod threads;
mod watch;
pub mod windows;

pub use findings::{Site, report, take_findings};
pub use fit::{check as check_fit, check_array};
pub use leaks::{note_leaks, note_made};
pub use operands::{Described, note_misapplied};
pub use windows::{Operands, Promises, Synchronisation};

use crate::engine::Engine;
use crate::platform::heap_blocks;

pub fn follow_heap() {
    heap_blocks::start(|block| claims::freeing(block, windows::barriers()));
}

pub fn start(engine: &Engine) {
    follow_heap();
    findings::start(&engine.job);
    messages::start(engine);
    buffering::start(engine.job.size());
}

pub fn call_began(name: &str) {
    threads::call_began();
    buffering::call_began(name);
    ordering::call_began(name);
}

pub fn call_ended() {
    messages::call_ended();
    threads::call_ended();
}

pub fn stop() {
    messages::stop();
    buffers::stop();
    windows::stop();
    regions::release();
}

pub fn release() {
    heap_blocks::stop();
    buffering::take();
    buffers::release();
    claims::release();
    findings::release();
    leaks::release();
    watch::release();
    messages::release();
}
