//! Calls from more threads than the program's thread level allows.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::findings::{self, Site};
use crate::platform::process;
use crate::sync::{self, ProcessLock};

/// The level's name, and the one thread that may call, if there is one.
static LEVEL: ProcessLock<(&str, Option<usize>)> = ProcessLock::new(("", None));

static MAIN: AtomicUsize = AtomicUsize::new(0);
static INSIDE: AtomicUsize = AtomicUsize::new(0);

/// Called by the main thread.
pub fn set_level(name: &'static str, is_main_only: bool) {
    *LEVEL.lock() = (name, is_main_only.then(process::thread_id));
    MAIN.store(process::thread_id(), Relaxed);
}

pub fn call_began() {
    let (is_alone, thread) = (INSIDE.fetch_add(1, Relaxed) == 0, process::thread_id());
    // The library expects several threads at MPI_THREAD_MULTIPLE, and once there is a session.
    if is_alone && MAIN.load(Relaxed) == thread || sync::is_threaded() {
        return;
    }
    let (level, only) = *LEVEL.lock();
    let mistake = match only {
        Some(main) if main != thread => "by another thread than the main one",
        None if !is_alone => "while another thread is in MPI",
        _ => return,
    };
    findings::note(format!("{} is called {mistake}, at {level}", Site::here()), String::new);
}

pub fn call_ended() {
    INSIDE.fetch_sub(1, Relaxed);
}
