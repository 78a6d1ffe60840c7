//! Where each of the program's objects was made.

use std::collections::BTreeMap;

use super::findings::{self, Site};
use super::ordering;
use crate::object::Handle;
use crate::platform::caller;
use crate::sync::ProcessLock;
use crate::tool::state;

/// Freed handles stay until they are given out again, which the tables soon do.
static MADE: ProcessLock<BTreeMap<Handle, (&str, Site)>> = ProcessLock::new(BTreeMap::new());
/// The latest receive that was freed while active, and the informative calls before that.
static ABANDONED: ProcessLock<Option<(Site, u64)>> = ProcessLock::new(None);

pub fn note_abandoned(receive: Site) {
    *ABANDONED.lock() = state::checks().then(|| (receive, ordering::informative_calls()));
}

#[cold]
pub fn note_made(noun: &'static str, handle: Handle) {
    let site = Site { name: state::current_call(), frame: caller::frame_without_top() };
    let function = site.name.as_str();
    // What these give counts as predefined, and cannot be freed.
    if function.starts_with("MPI_Type_create_f90_") || function == "MPI_Type_get_value_index" {
        MADE.lock().remove(&handle);
    } else {
        MADE.lock().insert(handle, (noun, site));
    }
}

pub fn note_leaks(is_alive: impl Fn(Handle) -> bool) {
    if let Some((site, _)) = ABANDONED.lock().take().filter(|(_, calls)| ordering::is_next_after(*calls)) {
        findings::note(
            format!("the request of {site} is freed, and nothing tells that the receive is complete"),
            String::new,
        );
    }
    let made = std::mem::take(&mut *MADE.lock());
    for (_, (noun, site)) in made.into_iter().filter(|(handle, _)| is_alive(*handle)) {
        let by = if site.name.as_str().is_empty() { "" } else { " by " };
        findings::note(format!("not freed before MPI_Finalize: {noun} made{by}{site}"), String::new);
    }
}

pub fn release() {
    *MADE.lock() = BTreeMap::new();
}
