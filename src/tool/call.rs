//! The MPI call that a thread is in. Calls made from callbacks count as part of it.

use std::cell::Cell;

use super::{check, profile};

const LONGEST_NAME: usize = 40;

thread_local! {
    // None of these has a destructor, which would leave memory behind at exit.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    static BYTES: Cell<u64> = const { Cell::new(0) };
    static NAME: Cell<([u8; LONGEST_NAME], usize)> = const { Cell::new(([0; LONGEST_NAME], 0)) };
}

/// Lasts as long as the call.
pub struct Call<'a> {
    name: &'a str,
    /// Zero if the call is not watched.
    began: u64,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn enter(name: &'a str) -> Self {
        Self { name, began: if super::is_on() { begin(name) } else { 0 } }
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
    if !INSIDE.get() && profile::count_untimed(name) { 0 } else { begin_watching(name) }
}

#[inline(never)]
fn begin_watching(name: &str) -> u64 {
    if INSIDE.replace(true) {
        return 0;
    }
    if super::checks() {
        let (mut letters, length) = ([0; LONGEST_NAME], name.len().min(LONGEST_NAME));
        letters[..length].copy_from_slice(&name.as_bytes()[..length]);
        NAME.set((letters, length));
    }
    profile::now()
}

#[cold]
#[inline(never)]
fn end(name: &str, began: u64) {
    let bytes = BYTES.take();
    if super::profiles() {
        profile::record_call(name, began, bytes);
    }
    if super::checks() {
        check::call_ended();
    }
    INSIDE.set(false);
}

pub(super) fn count_bytes(bytes: usize) {
    BYTES.set(BYTES.get() + bytes as u64);
}

/// Known only while checking.
pub(super) fn current_name() -> String {
    let (letters, length) = NAME.get();
    String::from_utf8_lossy(&letters[..if INSIDE.get() { length } else { 0 }]).into()
}
