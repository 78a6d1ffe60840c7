//! What the checks have found, and its report. Like findings are counted, not repeated.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::boot::Job;
use crate::platform::caller;
use crate::sync::ProcessLock;

const MOST_KEPT: usize = 500;
/// Brackets a place in the program, which only the report turns into a line of source.
const PLACE_MARK: char = '\0';

static JOB: ProcessLock<Option<Arc<Job>>> = ProcessLock::new(None);
static FINDINGS: ProcessLock<Vec<Finding>> = ProcessLock::new(Vec::new());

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
    *FINDINGS.lock() = Vec::new();
}

/// The program's call into the library, for use in a finding.
pub fn here() -> String {
    format!("{PLACE_MARK}{}{PLACE_MARK}", caller::place())
}

pub fn note(text: String, example: impl FnOnce() -> String) {
    let mut findings = FINDINGS.lock();
    let is_known = findings.iter().any(|finding| finding.text == text);
    let text = if is_known || findings.len() < MOST_KEPT { text } else { "further findings, too many to list".into() };
    match findings.iter_mut().find(|finding| finding.text == text) {
        Some(finding) => finding.times += 1,
        None => {
            let rank = JOB.lock().as_ref().map_or(0, |job| job.rank().into());
            findings.push(Finding { text, example: example(), rank, times: 1 });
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
    job.inspect(|job| job.abort(1, &format!("check: {}", with_lines(why, &mut BTreeMap::new()))));
}

pub fn take_findings() -> Vec<Finding> {
    FINDINGS.try_lock().map(|mut findings| std::mem::take(&mut *findings)).unwrap_or_default()
}

fn with_lines(text: &str, known: &mut BTreeMap<String, String>) -> String {
    let mut resolve = |place: &str| known.entry(place.into()).or_insert_with(|| caller::source_line(place)).clone();
    text.split(PLACE_MARK)
        .enumerate()
        .map(|(index, part)| if index % 2 == 1 { resolve(part) } else { part.into() })
        .collect()
}

/// Such as "ranks 0-3, 7". Findings come in the order of their ranks.
fn in_words(mut ranks: Vec<u64>) -> String {
    ranks.dedup();
    let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!("rank{} {}", if ranks.len() > 1 { "s" } else { "" }, runs.collect::<Vec<_>>().join(", "))
}

/// `is_whole` says that these are the findings of all ranks, so that having none is worth saying.
pub fn report<'a>(findings: impl IntoIterator<Item = &'a Finding>, is_whole: bool) {
    let (mut folded, mut known) = (BTreeMap::<String, Vec<&Finding>>::new(), BTreeMap::new());
    for finding in findings {
        folded.entry(with_lines(&finding.text, &mut known)).or_default().push(finding);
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
            lines += &format!("    first: {}\n", with_lines(&alike[0].example, &mut known));
        }
    }
    _ = std::io::stderr().write_all(lines.as_bytes());
}
