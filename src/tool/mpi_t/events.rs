//! Events, and their delivery to the callbacks that tools register. Delivery is at once, on the event's thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use super::Category;
use crate::platform::clock;
use crate::sync::{self, ProcessLock};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    ObjectCreated,
    ObjectFreed,
    ErrorRaised,
}

/// Every event carries two integers.
pub type Elements = [i32; 2];

#[derive(Clone, Copy, Debug)]
pub struct Occurrence {
    pub elements: Elements,
    pub time: Duration,
}

/// What a callback can put up with, from the least demanding context to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safety {
    None,
    MpiRestricted,
    Threads,
    Signals,
}

/// Takes the context's demand, the events dropped since the last call, and the occurrence.
pub type Callback = Arc<dyn Fn(Safety, u64, &Occurrence) + Send + Sync>;

pub struct Registration {
    event: Event,
    callbacks: ProcessLock<[Option<Callback>; 4]>,
    /// Occurrences for which no callback was safe enough.
    dropped: AtomicU64,
}

static LISTENING: AtomicBool = AtomicBool::new(false);
static OCCURRENCES: [AtomicU64; Event::ALL.len()] = [const { AtomicU64::new(0) }; _];
static REGISTRATIONS: ProcessLock<Vec<Arc<Registration>>> = ProcessLock::new(Vec::new());

impl Event {
    pub const ALL: [Self; 3] = [Self::ObjectCreated, Self::ObjectFreed, Self::ErrorRaised];

    pub fn name_and_help(self) -> (&'static str, &'static str) {
        match self {
            Self::ObjectCreated => (
                "object_created",
                "The program was given a communicator, group, datatype, operation, window, file or session. \
                 The kind is an MPI_T_BIND_* constant, and the handle is the integer one.",
            ),
            Self::ObjectFreed => ("object_freed", "The program freed an object; see object_created."),
            Self::ErrorRaised => ("error_raised", "A call failed, and is about to invoke its error handler."),
        }
    }

    pub fn element_names(self) -> [&'static str; 2] {
        if self == Self::ErrorRaised { ["class", "code"] } else { ["kind", "handle"] }
    }

    pub fn category(self) -> Category {
        if self == Self::ErrorRaised { Category::Errors } else { Category::Objects }
    }

    /// How often it has occurred while a tool listened.
    pub fn occurrences(self) -> u64 {
        OCCURRENCES[self as usize].load(Relaxed)
    }
}

impl Safety {
    pub const ALL: [Self; 4] = [Self::None, Self::MpiRestricted, Self::Threads, Self::Signals];

    /// What a callback that is made now has to put up with.
    pub fn demanded() -> Self {
        if sync::is_threaded() { Self::Threads } else { Self::None }
    }
}

impl Registration {
    pub fn open(event: Event) -> Arc<Self> {
        let registration =
            Arc::new(Self { event, callbacks: ProcessLock::new([const { None }; 4]), dropped: 0.into() });
        REGISTRATIONS.lock().push(registration.clone());
        registration
    }

    pub fn set_callback(&self, safety: Safety, callback: Option<Callback>) {
        self.callbacks.lock()[safety as usize] = callback;
    }

    /// Returns the dropped events that no callback has been told of.
    pub fn close(self: &Arc<Self>) -> u64 {
        REGISTRATIONS.lock().retain(|other| !Arc::ptr_eq(other, self));
        self.dropped.swap(0, Relaxed)
    }

    fn deliver(&self, demanded: Safety, occurrence: &Occurrence) {
        let callbacks = self.callbacks.lock().clone();
        match callbacks[demanded as usize..].iter().flatten().next() {
            Some(callback) => callback(demanded, self.dropped.swap(0, Relaxed), occurrence),
            None => _ = self.dropped.fetch_add(callbacks.iter().any(Option::is_some).into(), Relaxed),
        }
    }
}

#[inline(always)]
pub fn is_listening() -> bool {
    LISTENING.load(Relaxed)
}

pub fn listen() {
    LISTENING.store(true, Relaxed);
}

/// Also closes every registration.
pub fn stop_listening() {
    LISTENING.store(false, Relaxed);
    *REGISTRATIONS.lock() = Vec::new();
}

/// Callbacks may call MPI, so no lock may be held.
#[cold]
pub fn announce(event: Event, elements: Elements) {
    OCCURRENCES[event as usize].fetch_add(1, Relaxed);
    let occurrence = Occurrence { elements, time: clock::now() };
    let interested: Vec<_> = REGISTRATIONS.lock().iter().filter(|each| each.event == event).cloned().collect();
    interested.iter().for_each(|registration| registration.deliver(Safety::demanded(), &occurrence));
}
