//! What the checks have found, and its report. Like findings are counted, not repeated.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::boot::Job;
use crate::boot::diagnosis::{self, Diagnosis};
use crate::platform::caller::{self, Frame};
use crate::platform::symbols::{PLACE_MARK, Symbols};
use crate::sync::ProcessLock;
use crate::tool::state::{self, Name};

const MOST_KEPT: usize = 500;

static JOB: ProcessLock<Option<Arc<Job>>> = ProcessLock::new(None);
static FINDINGS: ProcessLock<Vec<Finding>> = ProcessLock::new(Vec::new());
static PLACES: ProcessLock<BTreeMap<usize, String>> = ProcessLock::new(BTreeMap::new());

#[derive(Serialize, Deserialize)]
pub struct Finding {
    pub text: String,
    /// The particulars of the first time.
    pub example: String,
    pub rank: u64,
    pub times: u64,
}

pub fn start(job: &Arc<Job>) {
    *JOB.lock() = Some(job.clone());
}

pub fn release() {
    *JOB.lock() = None;
    *PLACES.lock() = BTreeMap::new();
    *FINDINGS.lock() = Vec::new();
}

/// A call of the program's. It is shown as its function and its place.
#[derive(Clone, Copy)]
pub struct Site {
    pub name: Name,
    pub frame: Frame,
}

impl Site {
    /// Empty unless checking.
    pub fn here() -> Self {
        Self { name: state::current_call(), frame: if state::checks() { state::caller() } else { Frame::default() } }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} at {}", self.name, marked(self.frame.address))
    }
}

/// Only the report turns it into a line of source.
pub fn marked(address: usize) -> String {
    format!("{PLACE_MARK}{}{PLACE_MARK}", PLACES.lock().entry(address).or_insert_with(|| caller::place_of(address)))
}

/// The place of the program's call into the library, for use in a finding.
pub fn here() -> String {
    marked(state::caller().address)
}

pub fn note(text: String, example: impl FnOnce() -> String) {
    let mut findings = FINDINGS.lock();
    let is_known = findings.iter().any(|finding| finding.text == text);
    let text = if is_known || findings.len() < MOST_KEPT { text } else { "further findings, too many to list".into() };
    match findings.iter_mut().find(|finding| finding.text == text) {
        Some(finding) => finding.times += 1,
        None => {
            let rank = JOB.lock().as_ref().map_or(0, |job| job.rank().into());
            let example = example();
            diagnosis::tell(Diagnosis::Found(&text, &example));
            findings.push(Finding { text, example, rank, times: 1 });
        }
    }
}

pub fn note_at(text: String, place: &str, example: impl FnOnce() -> String) {
    note(format!("{text}, at {place}"), example);
}

/// For a mistake after which the program could only hang or mix up its data.
pub fn end_job(why: &str) {
    report(&take_findings(), false);
    let job = JOB.lock().clone();
    job.inspect(|job| job.abort(1, &format!("check: {}", Symbols::default().with_lines(why))));
}

pub fn take_findings() -> Vec<Finding> {
    let findings = FINDINGS.try_lock().map(|mut findings| std::mem::take(&mut *findings)).unwrap_or_default();
    if !findings.is_empty() && JOB.lock().as_ref().is_some_and(|job| job.is_this_process()) {
        diagnosis::tell(Diagnosis::Withdrawn);
    }
    findings
}

/// Such as "ranks 0-3, 7".
fn in_words(mut ranks: Vec<u64>) -> String {
    ranks.sort_unstable();
    ranks.dedup();
    let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!("rank{} {}", if ranks.len() > 1 { "s" } else { "" }, runs.collect::<Vec<_>>().join(", "))
}

/// `is_whole` says that these are the findings of all ranks, so that having none is worth saying.
pub fn report<'a>(findings: impl IntoIterator<Item = &'a Finding>, is_whole: bool) {
    let (mut folded, mut symbols) = (BTreeMap::<String, Vec<&Finding>>::new(), Symbols::default());
    for finding in findings {
        folded.entry(symbols.with_lines(&finding.text)).or_default().push(finding);
    }
    let mut lines =
        String::from(if is_whole && folded.is_empty() { "tercet: check: found nothing wrong\n" } else { "" });
    for (text, alike) in folded {
        let times = match alike.iter().map(|finding| finding.times).sum() {
            1u64 => "once".into(),
            times => format!("{times} times"),
        };
        let ranks = in_words(alike.iter().map(|finding| finding.rank).collect());
        lines += &format!("tercet: check: {text} ({times}, on {ranks})\n");
        if !alike[0].example.is_empty() {
            lines += &format!("    first: {}\n", symbols.with_lines(&alike[0].example));
        }
    }
    _ = std::io::stderr().write_all(lines.as_bytes());
}
