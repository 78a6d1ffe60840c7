//! Where each of the program's objects was made.

use std::collections::BTreeMap;

use super::findings::{self, here};
use crate::object::Handle;
use crate::sync::ProcessLock;
use crate::tool::state;

/// Freed handles stay until they are given out again, which the tables soon do.
static MADE: ProcessLock<BTreeMap<Handle, (&str, String)>> = ProcessLock::new(BTreeMap::new());

#[cold]
pub fn note_made(noun: &'static str, handle: Handle) {
    let function = state::current_call();
    // What these give counts as predefined, and cannot be freed.
    if function.starts_with("MPI_Type_create_f90_") || function == "MPI_Type_get_value_index" {
        MADE.lock().remove(&handle);
    } else {
        let by = if function.is_empty() { function } else { format!(" by {function}") };
        MADE.lock().insert(handle, (noun, format!("{by} at {}", here())));
    }
}

pub fn note_leaks(is_alive: impl Fn(Handle) -> bool) {
    let made = std::mem::take(&mut *MADE.lock());
    for (_, (noun, origin)) in made.into_iter().filter(|(handle, _)| is_alive(*handle)) {
        findings::note(format!("not freed before MPI_Finalize: {noun} made{origin}"), String::new);
    }
}

pub fn release() {
    MADE.lock().clear();
}
