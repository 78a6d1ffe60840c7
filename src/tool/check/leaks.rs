//! Where each of the program's objects was made.

use std::collections::BTreeMap;

use super::findings::{self, Site};
use crate::object::Handle;
use crate::sync::ProcessLock;

/// Freed handles stay until they are given out again, which the tables soon do.
static MADE: ProcessLock<BTreeMap<Handle, (&str, Site)>> = ProcessLock::new(BTreeMap::new());

#[cold]
pub fn note_made(noun: &'static str, handle: Handle) {
    let site = Site::here();
    let function = site.name.as_str();
    // What these give counts as predefined, and cannot be freed.
    if function.starts_with("MPI_Type_create_f90_") || function == "MPI_Type_get_value_index" {
        MADE.lock().remove(&handle);
    } else {
        MADE.lock().insert(handle, (noun, site));
    }
}

pub fn note_leaks(is_alive: impl Fn(Handle) -> bool) {
    let made = std::mem::take(&mut *MADE.lock());
    for (_, (noun, site)) in made.into_iter().filter(|(handle, _)| is_alive(*handle)) {
        let by = if site.name.as_str().is_empty() { "" } else { " by " };
        findings::note(format!("not freed before MPI_Finalize: {noun} made{by}{site}"), String::new);
    }
}

pub fn release() {
    *MADE.lock() = BTreeMap::new();
}
