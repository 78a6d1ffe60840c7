//! Requests whose work the program does itself.

use crate::error::Result;
use crate::p2p::{Endpoint, Outcome};
use crate::sync::Lock;

pub trait Callbacks: Send + Sync {
    fn query(&self) -> Outcome;
    fn free(&self) -> Result<()>;
    fn cancel(&self, is_complete: bool) -> Result<()>;
}

pub struct Generalized {
    callbacks: Box<dyn Callbacks>,
    marks: Lock<Marks>,
}

/// It ends with whichever of the two comes last.
#[derive(Default)]
struct Marks {
    is_complete: bool,
    is_freed: bool,
}

impl Generalized {
    pub fn new(callbacks: impl Callbacks + 'static) -> Self {
        Self { callbacks: Box::new(callbacks), marks: Lock::default() }
    }

    pub(super) fn is_complete(&self) -> bool {
        self.marks.lock().is_complete
    }

    pub(super) fn query(&self) -> Outcome {
        self.callbacks.query()
    }

    pub(super) fn cancel(&self) -> Result<()> {
        self.callbacks.cancel(self.is_complete())
    }

    /// Runs the free callback.
    pub fn release(&self) -> Result<()> {
        self.callbacks.free()
    }

    /// Returns whether it was freed before, and so has to be released now.
    pub fn complete(&self, endpoint: &Endpoint) -> bool {
        let mut marks = self.marks.lock();
        marks.is_complete = true;
        endpoint.transports().wake_threads();
        marks.is_freed
    }

    /// Returns whether it was complete before, and so has to be released now.
    pub fn free(&self) -> bool {
        let mut marks = self.marks.lock();
        marks.is_freed = true;
        marks.is_complete
    }
}
