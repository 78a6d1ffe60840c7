//! Finding the programs that would deadlock if no send were buffered and every collective waited for all ranks.
//!
//! Each rank logs what it waits for, and rank 0 replays the logs under those rules. A rank's step is the number of
//! waits behind it. Its log ends at the first call whose outcome depends on timing, since the rest might have differed.

use std::sync::MutexGuard;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::findings::{Finding, Site};
use crate::platform::process;
use crate::sync::ProcessLock;

/// Rank 0 holds the logs of all ranks.
const WAITS_OF_ALL: usize = 1 << 20;
const MOST_FINDINGS: usize = 100;
const MOST_NAMED: usize = 4;
const DEPEND_ON_TIMING: [&str; 12] = [
    "MPI_Test",
    "MPI_Waitany",
    "MPI_Waitsome",
    "MPI_Probe",
    "MPI_Iprobe",
    "MPI_Improbe",
    "MPI_Cancel",
    "MPI_Request_get_status",
    "MPI_Parrived",
    "MPI_Win_test",
    "MPI_Win_lock",
    "MPI_Session",
];

static LOG: ProcessLock<Option<Log>> = ProcessLock::new(None);
static IS_OPEN: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Awaited {
    /// World ranks, and the number of the message's note.
    Send {
        from: u32,
        to: u32,
        number: u64,
    },
    Receive {
        rank: u32,
        number: u64,
    },
    Collective {
        context: u64,
    },
}

/// A rank and one of its steps.
type Moment = (usize, usize);

/// An operation, and the call that started it.
pub type Wait = (Awaited, Site);

#[derive(Default, Serialize, Deserialize)]
pub struct Log {
    /// Each with the place of its call in `calls`.
    waits: Vec<(Awaited, usize)>,
    calls: Vec<String>,
    /// For an operation of a message, the rank and the step at which its other half started.
    needs: Vec<(Awaited, Moment)>,
    #[serde(skip)]
    call_at: FxHashMap<usize, usize>,
    #[serde(skip)]
    room: usize,
    #[serde(skip)]
    thread: Option<usize>,
}

pub fn start(ranks: u32) {
    *LOG.lock() = Some(Log { room: (WAITS_OF_ALL / ranks as usize).clamp(8, 1 << 15), ..Log::default() });
    IS_OPEN.store(true, Relaxed);
}

pub fn close() {
    IS_OPEN.store(false, Relaxed);
}

pub fn take() -> Log {
    close();
    LOG.lock().take().unwrap_or_default()
}

pub fn call_began(name: &str) {
    if IS_OPEN.load(Relaxed) && DEPEND_ON_TIMING.iter().any(|start| name.starts_with(start)) {
        close();
    }
}

/// One thread's waits do not hold up another's calls, so a second thread voids the log.
fn of_one_thread() -> MutexGuard<'static, Option<Log>> {
    let mut log = LOG.lock();
    log.take_if(|log| *log.thread.get_or_insert(process::thread_id()) != process::thread_id());
    log
}

/// The step at which an operation starts.
pub fn step() -> usize {
    of_one_thread().as_ref().map_or(0, |log| log.waits.len())
}

pub fn waited((awaited, site): Wait) {
    if let Some(log) = of_one_thread().as_mut().filter(|_| IS_OPEN.load(Relaxed)) {
        let call = *log.call_at.entry(site.frame.address).or_insert_with(|| {
            log.calls.push(site.to_string());
            log.calls.len() - 1
        });
        log.waits.push((awaited, call));
        if log.waits.len() >= log.room {
            close();
        }
    }
}

/// A send and a receive have met. Each comes with its rank and its step.
pub fn matched([send, receive]: [(Awaited, Moment); 2]) {
    if let Some(log) = LOG.lock().as_mut().filter(|log| log.needs.len() < 2 * log.room) {
        log.needs.extend([(send.0, receive.1), (receive.0, send.1)]);
    }
}

/// For each rank and wait, its place in a list of the ranks and steps that it needs.
fn needs_of(logs: &[Log]) -> (Vec<Vec<usize>>, Vec<Vec<Moment>>) {
    let of_messages: FxHashMap<_, _> = logs.iter().flat_map(|log| log.needs.iter().copied()).collect();
    let (mut lists, mut collectives) = (Vec::<Vec<_>>::new(), FxHashMap::default());
    let places = logs.iter().enumerate().map(|(rank, log)| {
        let mut counts = FxHashMap::<_, usize>::default();
        let place = |(step, (awaited, _)): (usize, &(Awaited, usize))| {
            let Awaited::Collective { context } = awaited else {
                lists.push(of_messages.get(awaited).copied().into_iter().collect());
                return lists.len() - 1;
            };
            let count = *counts.entry(*context).and_modify(|count| *count += 1).or_default();
            let place = *collectives.entry((*context, count)).or_insert(lists.len());
            lists.resize_with(lists.len().max(place + 1), Vec::new);
            lists[place].push((rank, step));
            place
        };
        log.waits.iter().enumerate().map(place).collect()
    });
    (places.collect(), lists)
}

/// The logs are those of all ranks.
pub fn replay(logs: &[Log]) -> Vec<Finding> {
    let ((places, mut lists), mut findings) = (needs_of(logs), Vec::new());
    let (mut steps, mut is_blocked) = (vec![0; logs.len()], vec![false; logs.len()]);
    for first in 0..logs.len() {
        // Ranks that each wait for the next, and the steps that they have to reach.
        let mut chain = vec![(first, usize::MAX)];
        while let Some(&(rank, goal)) = chain.last().filter(|_| findings.len() < MOST_FINDINGS) {
            is_blocked[rank] = steps[rank] < goal.min(places[rank].len());
            if !is_blocked[rank] {
                chain.pop();
                continue;
            }
            let needs = &mut lists[places[rank][steps[rank]]];
            match needs.last().copied() {
                None => steps[rank] += 1,
                Some((other, step)) if steps.get(other).is_none_or(|&at| at >= step.min(places[other].len())) => {
                    _ = needs.pop()
                }
                Some((other, _)) if is_blocked[other] => {
                    let cycle = chain.iter().map(|link| link.0).skip_while(|&rank| rank != other);
                    findings
                        .push(describe(cycle.map(|rank| (rank, &logs[rank].calls[logs[rank].waits[steps[rank]].1]))));
                    steps[rank] += 1;
                }
                Some(need) => chain.push(need),
            }
        }
    }
    findings
}

fn describe<'a>(cycle: impl Iterator<Item = (usize, &'a String)>) -> Finding {
    let cycle: Vec<_> = cycle.collect();
    let mut calls: Vec<_> = cycle.iter().map(|(_, call)| call.as_str()).collect();
    calls.sort_unstable();
    calls.dedup();
    calls.truncate(MOST_NAMED);
    let links: Vec<_> = cycle.iter().take(MOST_NAMED).map(|(rank, call)| format!("rank {rank} in {call}")).collect();
    let rest = if cycle.len() > MOST_NAMED { "..., which waits for " } else { "" };
    Finding {
        text: format!("a deadlock unless MPI buffers the data of {}", calls.join(" or ")),
        example: format!("{} waits for {rest}rank {}", links.join(" waits for "), cycle[0].0),
        rank: cycle[0].0 as u64,
        times: 1,
    }
}
