//! Saying what the ranks are doing: in a deadlock, at the time limit, and when asked.

use std::time::Instant;

use tercet::boot::stall::Stall;
use tercet::config;
use tercet::platform::symbols::source_line;

use super::state::Supervisor;
use crate::failure::Failure;
use crate::process_table::REMOTE;
use crate::stalls::Snapshot;

const TIME_LIMIT_STATUS: u8 = 124;
const DEADLOCK_STATUS: u8 = 125;
const MOST_PROCESS_IDS: usize = 16;

impl Supervisor {
    pub(super) fn snapshot(&self) -> String {
        let now = Instant::now();
        Snapshot::new(&self.table, |proc| self.stalls.waiting_at(proc, now)).render(source_line)
    }

    pub(super) fn reach_time_limit(&mut self) {
        let seconds = self.options.timeout.unwrap_or_default().as_secs_f64();
        let mut message = format!("the job reached its time limit of {seconds} s");
        if self.table.procs.iter().any(|proc| proc.joins > 0) {
            message += &format!("\n{}", self.snapshot());
        }
        self.fail(Failure { status: TIME_LIMIT_STATUS, message });
    }

    pub(super) fn hear_of_stall(&mut self, proc: usize, stall: Stall) {
        let procs = &self.table.procs;
        let living = || (0..procs.len()).filter(|&proc| procs[proc].is_living()).collect();
        if !self.stalls.hear(proc, stall, Instant::now(), living) || self.ending.is_some() {
            return;
        }
        let snapshot = Snapshot::new(&self.table, |proc| self.stalls.last_at(proc));
        let listener = (0..procs.len()).find(|&proc| self.stalls.last_at(proc).iter().any(|stall| stall.awaits_signal));
        let headline = listener.map_or("deadlock: no rank can go on".into(), |proc| {
            format!("all ranks wait, and only a signal or timer can change that; {} has a handler", procs[proc].name())
        });
        let mut message = format!("{headline}\n{}", snapshot.render(source_line));
        message.extend(snapshot.causes().iter().map(|cause| format!("\n  likely cause: {cause}")));
        if listener.is_some() {
            return self.output.say(&message);
        } else if config::END_DEADLOCKS.is_on() && self.options.debugged.is_none() && !crate::debugger::is_attached() {
            return self.fail(Failure { status: DEADLOCK_STATUS, message });
        }
        // A rank's own word is good only in its PID namespace.
        let process = |proc: usize| {
            let pid = procs[proc].member.filter(|&pid| pid != REMOTE).or(Some(self.stalls.last_at(proc).first()?.pid));
            Some(format!("rank {}: {}", procs[proc].rank, pid?))
        };
        let processes: Vec<_> = (0..procs.len()).filter_map(process).take(MOST_PROCESS_IDS).collect();
        self.output.say(&format!("{message}\n  left waiting for a debugger; process ids of {}", processes.join(", ")));
    }
}
