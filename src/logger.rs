//! The log that `TERCET_LOG` asks for. Unlike `env_logger`'s own, it can be freed when the library unloads.

use std::io::Write;

use log::{LevelFilter, Log, Metadata, Record};

use crate::config;
use crate::sync::ProcessLock;

struct Slot(ProcessLock<Option<env_logger::Logger>>);

static SLOT: Slot = Slot(ProcessLock::new(None));

impl Log for Slot {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        self.0.lock().as_ref().is_some_and(|logger| logger.enabled(metadata))
    }

    fn log(&self, record: &Record<'_>) {
        self.0.lock().as_ref().inspect(|logger| logger.log(record));
    }

    fn flush(&self) {}
}

pub fn start(rank: u32) {
    let filters = config::LOG.text();
    if filters.is_empty() || log::set_logger(&SLOT).is_err() {
        return;
    }
    let logger = env_logger::Builder::new()
        .parse_filters(&filters)
        .format(move |line, record| {
            writeln!(line, "tercet: rank {rank}: {} {}: {}", record.level(), record.target(), record.args())
        })
        .build();
    log::set_max_level(logger.filter());
    *SLOT.0.lock() = Some(logger);
}

pub fn stop() {
    log::set_max_level(LevelFilter::Off);
    *SLOT.0.lock() = None;
}
