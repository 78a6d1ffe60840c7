//! The fault-tolerant mode: a rank's death is told to the others, which go on.

use std::time::Instant;

use tercet::boot::deaths::Death;

use super::ending::LAST_WORDS;
use super::state::Supervisor;
use crate::disputes::Report;
use crate::process_table::Cause;
use crate::remote::frame::Frame;

impl Supervisor {
    pub(super) fn hear_of_unreachable(&mut self, by: usize, job: u64, rank: u32, cause: String) {
        let world = self.worlds.iter().position(|world| world.runs.keys().any(|&run| world.job(run) == job));
        let of = world.and_then(|world| self.table.worlds[world].clone().nth(rank as usize));
        of.into_iter().for_each(|of| self.disputes.add(Report { by, of, cause: cause.clone() }));
    }

    fn settle_disputes(&mut self) {
        let procs = &self.table.procs;
        for (loser, Report { by, of, cause }) in
            self.disputes.settle(|proc| procs[proc].host, |proc| procs[proc].death.is_some())
        {
            let [name, other] = [loser, by + of - loser].map(|proc| self.table.procs[proc].name());
            self.output.say(&format!("{name} is cut off from {other}, and so is ended: {cause}; the others go on"));
            self.table.blame(loser, Cause::Lost);
        }
    }

    /// When `tell_of_deaths` has to be called next.
    pub(super) fn next_death_notice(&self) -> Option<Instant> {
        self.unexplained.front().map(|&(_, time)| time).into_iter().chain(self.disputes.due).min()
    }

    pub(super) fn tell_of_deaths(&mut self) {
        let now = Instant::now();
        if self.disputes.due.take_if(|due| now >= *due).is_some() && self.ending.is_none() {
            self.settle_disputes();
        }
        for proc in std::mem::take(&mut self.table.dying) {
            // It must do nothing more once the others have heard, so they hear when it has left.
            if self.table.procs[proc].member.is_some() {
                self.kill(proc..proc + 1);
            } else if self.ending.is_none() {
                self.bury(proc);
                self.unexplained.push_back((proc, now + LAST_WORDS));
            }
        }
        let deaths = self.deaths[std::mem::replace(&mut self.deaths_told, self.deaths.len())..].to_vec();
        if !deaths.is_empty() {
            self.connections.announce(&deaths).unwrap_or_else(|error| self.fail(error.into()));
            self.tell_proxies(&Frame::Deaths(deaths));
        }
        // How it died is known a moment later, unless a wrapper outlives it.
        while let Some((proc, _)) =
            self.unexplained.pop_front_if(|&mut (proc, time)| now >= time || self.table.procs[proc].child.is_none())
        {
            if let Some(cause) = self.table.procs[proc].death.filter(|&cause| cause != Cause::Lost) {
                self.output.say(&format!("{}; the others go on", self.table.describe(proc, cause).1));
            }
        }
    }

    /// The rank is missing from the run that it was in, and from all later ones.
    fn bury(&mut self, index: usize) {
        let proc = &self.table.procs[index];
        let (world, rank, joins) = (proc.world, proc.rank, proc.joins);
        self.worlds[world].dead.push(rank);
        self.declare_dead(world, joins.saturating_sub(1), rank);
        let later: Vec<usize> = self.worlds[world].runs.range(joins..).map(|(&run, _)| run).collect();
        later.into_iter().for_each(|run| self.omit_from_run(world, run, rank));
    }

    /// For a dead rank that never joined the run. If that is the first, its ranks have been told.
    pub(super) fn omit_from_run(&mut self, world: usize, run: usize, rank: u32) {
        if run > 0 {
            self.declare_dead(world, run, rank);
        }
        self.leave_run(world, run, rank);
    }

    fn declare_dead(&mut self, world: usize, run: usize, rank: u32) {
        self.deaths.push(Death { job: self.worlds[world].job(run), rank });
    }
}
