//! Performance variables, and a tool's measurement of one.

use super::{Category, Event};
use crate::engine::{Engine, Objects};
use crate::p2p::Gauges;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VariableClass {
    /// How much there is now. It is always on, and can only be read.
    Level,
    /// How often something has happened while the measurement ran.
    Counter,
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub help: String,
    source: Source,
}

#[derive(Clone, Copy)]
enum Source {
    Gauge(fn(Gauges) -> u64),
    /// A place in [`Objects::counts`].
    Table(usize),
    Occurrences(Event),
}

impl Variable {
    pub fn all() -> Vec<Self> {
        let gauge =
            |name: &str, help: &str, read| Self { name: name.into(), help: help.into(), source: Source::Gauge(read) };
        let counter = |name: &str, event: Event| Self {
            name: name.into(),
            help: format!("Occurrences of the event {}.", event.name_and_help().0),
            source: Source::Occurrences(event),
        };
        let mut all = vec![
            gauge("posted_receives", "Receives that no message has matched yet.", |now| now.posted_receives as u64),
            gauge("unexpected_messages", "Messages that wait for a receive.", |now| now.unexpected_messages as u64),
            gauge("unexpected_bytes", "Memory held by messages that wait for a receive.", |now| now.unexpected_bytes),
            gauge("pending_sends", "Sends that have not finished.", |now| now.pending_sends as u64),
            gauge("running_tasks", "Nonblocking operations of several steps under way.", |now| now.tasks as u64),
            counter("objects_created", Event::ObjectCreated),
            counter("objects_freed", Event::ObjectFreed),
            counter("errors_raised", Event::ErrorRaised),
        ];
        all.extend(Objects::default().counts().into_iter().enumerate().map(|(place, (table, _))| Self {
            name: format!("live_{table}"),
            help: format!("The {table} that the program has made and not yet freed."),
            source: Source::Table(place),
        }));
        all
    }

    pub fn class(&self) -> VariableClass {
        if matches!(self.source, Source::Occurrences(_)) { VariableClass::Counter } else { VariableClass::Level }
    }

    pub fn category(&self) -> Category {
        match self.source {
            Source::Gauge(_) => Category::Queues,
            Source::Table(_) => Category::Objects,
            Source::Occurrences(event) => event.category(),
        }
    }
}

/// A level, or a counter that starts at zero and stopped.
pub struct Measurement {
    source: Source,
    pub class: VariableClass,
    /// The count up to the last start or stop.
    counted: u64,
    /// The occurrences at the last start, while it runs.
    started_at: Option<u64>,
}

impl Measurement {
    pub fn of(variable: &Variable) -> Self {
        Self { source: variable.source, class: variable.class(), counted: 0, started_at: None }
    }

    /// Without an engine, every level is zero.
    pub fn read(&self, engine: Option<&Engine>) -> u64 {
        match self.source {
            Source::Gauge(read) => engine.map_or(0, |engine| read(engine.endpoint.gauges())),
            Source::Table(place) => engine.map_or(0, |engine| engine.objects.counts()[place].1 as u64),
            Source::Occurrences(event) => {
                self.counted.wrapping_add(self.started_at.map_or(0, |start| event.occurrences() - start))
            }
        }
    }

    pub fn set_running(&mut self, running: bool) {
        if let Source::Occurrences(event) = self.source {
            let now = event.occurrences();
            self.counted = self.counted.wrapping_add(self.started_at.map_or(0, |start| now - start));
            self.started_at = running.then_some(now);
        }
    }

    /// Returns the count from before. No occurrence is lost in between.
    pub fn replace(&mut self, count: u64) -> u64 {
        self.set_running(self.started_at.is_some());
        std::mem::replace(&mut self.counted, count)
    }
}
