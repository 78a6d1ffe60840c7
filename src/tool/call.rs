//! The MPI call that a thread is in. Calls made from callbacks count as part of it.

use super::state::{self, BYTES, HAS_NESTED, INSIDE};
use super::{check, profile};

/// Lasts as long as the call.
pub struct Call<'a> {
    name: &'a str,
    /// Zero if the call is not measured.
    began: u64,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn enter(name: &'a str) -> Self {
        Self { name, began: if state::is_on() { begin(name) } else { 0 } }
    }
}

impl Drop for Call<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.began != 0 {
            end(self.name, self.began);
        }
    }
}

#[cold]
#[inline(never)]
fn begin(name: &str) -> u64 {
    if !INSIDE.get() && !state::checks() && profile::count_untimed(name) { 0 } else { begin_timed(name) }
}

#[inline(never)]
fn begin_timed(name: &str) -> u64 {
    if INSIDE.replace(true) {
        HAS_NESTED.set(true);
        return 0;
    }
    if state::follows_buffers() {
        state::set_current_call(name);
    }
    if state::checks() {
        check::call_began(name);
    }
    if state::profiles() { profile::now() } else { 1 }
}

#[cold]
#[inline(never)]
fn end(name: &str, began: u64) {
    let bytes = BYTES.take();
    if state::profiles() {
        profile::record_call(name, began, bytes);
    }
    check::buffers::call_ended();
    if state::checks() {
        check::call_ended();
    }
    INSIDE.set(false);
}
