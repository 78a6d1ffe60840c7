//! The profile: each rank keeps a record of bounded size, and rank 0 turns them into a table, a page and a trace.

mod page;
mod record;
mod sampling;
mod summary;
mod timeline;
mod trace;

use std::io::Write;

pub use record::now;
use record::{Record, Recorder};
pub use sampling::count_untimed;
use summary::Summary;

use crate::boot::Job;
use crate::comm::Communicator;
use crate::config;
use crate::group::Peer;
use crate::sync::Lock;

static RECORDER: Lock<Option<Recorder>> = Lock::new(None);

pub fn start(job: &Job) {
    RECORDER.lock().get_or_insert_with(|| Recorder::new(job.size(), !job.nodes().are_several(), now()));
}

pub fn record_call(name: &str, began: u64, bytes: u64) {
    let ended = now();
    if let Some(recorder) = &mut *RECORDER.lock() {
        recorder.call(name, began..ended, bytes);
    }
}

/// A collective has no one `target`, and a one-sided operation no communicator.
pub fn record_traffic(comm: Option<&Communicator>, target: Option<Peer>, bytes: usize) {
    if let Some(recorder) = &mut *RECORDER.lock() {
        recorder.traffic(comm, target, bytes as u64);
    }
}

/// Ends the recording.
pub fn take() -> Option<Record> {
    Some(RECORDER.try_lock()?.take()?.finish(now()))
}

/// `records` are those of the first ranks.
pub fn report(job: &Job, records: &[Record]) {
    let words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let summary = Summary::new(words.join(" "), job.size(), records);
    // A spawned job must not overwrite its parent's files.
    let stem = config::PROFILE_PATH.text() + &job.parent_port().map_or("".into(), |_| format!("-{:x}", job.id()));
    let mut text = summary.table();
    for (ending, contents) in [("html", page::render(&summary)), ("json", trace::render(&summary))] {
        let path = format!("{stem}.{ending}");
        text += &match std::fs::write(&path, contents) {
            Ok(()) => format!("tercet: wrote {path}\n"),
            Err(cause) => format!("tercet: cannot write {path}: {cause}; TERCET_PROFILE_PATH names another place\n"),
        };
    }
    _ = std::io::stderr().write_all(text.as_bytes());
}
