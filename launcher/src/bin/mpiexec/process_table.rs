//! What mpiexec knows about each rank, and which events are faults. Makes no system call.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use tercet::platform::signals;

/// Stands for the id of a process on another host. No signal is ever sent to it.
pub const REMOTE: u32 = 0;

/// One rank, known everywhere by its index in the table. A wrapper script may run several MPI programs in it, one after another.
#[derive(Default)]
pub struct Proc {
    /// 0 for the job on the command line; spawned jobs follow.
    pub world: usize,
    pub rank: u32,
    pub app_number: u32,
    pub program: String,
    /// The number and name of its host, unless that is mpiexec's.
    pub host: Option<usize>,
    pub host_name: String,
    /// The process that mpiexec started, until it has ended.
    pub child: Option<u32>,
    ended: Option<ExitStatus>,
    /// The connected process: the child, or a descendant of it.
    pub member: Option<u32>,
    pub joins: usize,
    pub starts: usize,
    pub active: bool,
    /// It shares nothing with another job any more.
    pub is_disconnected: bool,
    /// mpiexec has given up its world alone, so its end is no fault.
    pub is_cancelled: bool,
    pub ran_out_of_memory: bool,
    /// In a fault-tolerant job, what has failed it for good.
    pub death: Option<Cause>,
}

impl Proc {
    pub fn new(world: usize, rank: u32, app_number: u32, program: String) -> Self {
        Self { world, rank, app_number, program, ..Self::default() }
    }

    pub fn place_on(&mut self, host: usize, name: &str) {
        (self.host, self.host_name) = (Some(host), name.into());
    }

    pub fn is_living(&self) -> bool {
        self.child.is_some() || self.member.is_some()
    }

    pub fn name(&self) -> String {
        let place = self.host.map_or_else(String::new, |_| format!(" on {}", self.host_name));
        match (self.world, self.program.as_str()) {
            (0, "") => "the process that called MPI_Comm_spawn".into(),
            (0, program) => format!("rank {} ({program}{place})", self.rank),
            (world, program) => format!("rank {} of spawned job {world} ({program}{place})", self.rank),
        }
    }

    fn has_failed(&self) -> bool {
        self.ended.is_some_and(|status| !status.success())
    }

    fn status(&self) -> u8 {
        self.ended.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal))).unwrap_or(0) as u8
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Aborted(u8),
    Unfinalized,
    Absent,
    Failed,
    /// It or its host is out of reach.
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    pub proc: usize,
    cause: Cause,
}

#[derive(Default)]
pub struct ProcessTable {
    pub procs: Vec<Proc>,
    /// The ranks of each world.
    pub worlds: Vec<Range<usize>>,
    /// For each world, the most joins and starts of any rank.
    furthest: BTreeMap<usize, (usize, usize)>,
    /// The first one; later ones are its consequences.
    pub fault: Option<Fault>,
    /// The ranks and verdict of each spawned job that has failed by itself, and has yet to be ended.
    pub isolated: Vec<(Range<usize>, (u8, String))>,
    /// Then only an abort is a fault.
    pub is_fault_tolerant: bool,
    /// The ranks that have just failed, or have just left after that.
    pub dying: BTreeSet<usize>,
    /// Where a living rank was last found.
    witness: Cell<usize>,
}

impl ProcessTable {
    pub fn blame(&mut self, proc: usize, cause: Cause) {
        if self.procs[proc].is_cancelled || self.procs[proc].death.is_some() || self.fault.is_some() {
            return;
        } else if self.is_fault_tolerant && !matches!(cause, Cause::Aborted(_)) {
            self.procs[proc].death = Some(cause);
            self.dying.insert(proc);
            return;
        }
        self.fault = Some(Fault { proc, cause });
        if let Some(isolated) = self.isolate_fault() {
            self.isolated.push(isolated);
        }
    }

    pub fn joined(&mut self, proc: usize, pid: u32) {
        self.procs[proc].member = Some(pid);
        self.procs[proc].joins += 1;
        self.look_for_absentee(proc);
    }

    pub fn set_active(&mut self, proc: usize, active: bool) {
        self.procs[proc].active = active;
        if active {
            self.procs[proc].starts += 1;
            self.look_for_absentee(proc);
        }
    }

    pub fn left(&mut self, proc: usize) {
        self.procs[proc].member = None;
        self.dying.extend(self.procs[proc].death.map(|_| proc));
        if std::mem::take(&mut self.procs[proc].active) {
            self.blame(proc, Cause::Unfinalized);
        }
        self.look_for_absentee(proc);
    }

    pub fn child_ended(&mut self, index: usize, status: ExitStatus) {
        let proc = &mut self.procs[index];
        (proc.child, proc.ended) = (None, Some(status));
        if status.signal().is_some() || proc.has_failed() && (proc.joins == 0 || proc.active) {
            self.blame(index, Cause::Failed);
        } else if proc.joins == 0 && proc.world > 0 {
            self.blame(index, Cause::Absent);
        }
        self.look_for_absentee(index);
    }

    /// A rank that is gone for good, while others of its world went further in MPI and will wait for it.
    fn look_for_absentee(&mut self, of_proc: usize) {
        let proc = &self.procs[of_proc];
        let furthest = self.furthest.entry(proc.world).or_default();
        let (joins, starts) = (furthest.0.max(proc.joins), furthest.1.max(proc.starts));
        // Only the first rank to go further can leave others behind.
        let is_first = std::mem::replace(furthest, (joins, starts)) != (joins, starts);
        let suspects = if is_first { self.worlds[proc.world].clone() } else { of_proc..of_proc + 1 };
        let faults = suspects.filter_map(|index| match &self.procs[index] {
            proc if proc.ended.is_none() || proc.member.is_some() => None,
            proc if proc.joins < joins => Some((index, Cause::Absent)),
            proc => (proc.has_failed() && proc.starts < starts).then_some((index, Cause::Failed)),
        });
        faults.collect::<Vec<_>>().into_iter().for_each(|(proc, cause)| self.blame(proc, cause));
    }

    /// Clears a fault that concerns only a spawned job, since that has disconnected. Returns its ranks and verdict.
    fn isolate_fault(&mut self) -> Option<(Range<usize>, (u8, String))> {
        let world = self.procs[self.fault?.proc].world;
        let procs = self.worlds[world].clone();
        let is_alone = world > 0 && self.procs[procs.clone()].iter().all(|proc| proc.is_disconnected);
        let verdict = self.verdict().filter(|_| is_alone)?;
        self.procs[procs.clone()].iter_mut().for_each(|proc| proc.is_cancelled = true);
        self.fault = None;
        Some((procs, verdict))
    }

    pub fn has_living(&self) -> bool {
        let mut all = (self.witness.get()..self.procs.len()).chain(0..self.witness.get());
        all.find(|&proc| self.procs[proc].is_living()).map(|proc| self.witness.set(proc)).is_some()
    }

    /// The fault, or else the lowest rank that finalized and then exited with a failure status. As in Open MPI, deaths
    /// that the job has survived do not count.
    pub fn verdict(&self) -> Option<(u8, String)> {
        let mut survivors = self.procs.iter().enumerate().filter(|(_, it)| it.death.is_none() && !it.is_cancelled);
        if let Some(Fault { proc, cause }) = self.fault {
            Some(self.describe(proc, cause))
        } else if let (Some(cause), None) = (self.procs.first()?.death, survivors.clone().next()) {
            Some((self.describe(0, cause).0, "no rank has survived".into()))
        } else {
            survivors.find(|(_, proc)| proc.has_failed()).map(|(proc, _)| self.describe(proc, Cause::Failed))
        }
    }

    /// An exit status, and who ended how.
    pub fn describe(&self, proc: usize, cause: Cause) -> (u8, String) {
        let (proc, status) = (&self.procs[proc], self.procs[proc].status());
        let ending = if proc.ended.is_some() { format!("exited with status {status}") } else { "ended".into() };
        let how = match (cause, proc.ended.and_then(|status| status.signal())) {
            (Cause::Aborted(status), _) => {
                return (status, format!("{} aborted the job with status {status}", proc.name()));
            }
            _ if proc.ran_out_of_memory => "was killed by the kernel for lack of memory".into(),
            (_, Some(signal)) => format!("was killed by {}", signals::describe(signal)),
            (Cause::Unfinalized, _) => format!("{ending} without calling MPI_Finalize"),
            (Cause::Absent, _) => format!("{ending} without calling MPI_Init, which other ranks called"),
            (Cause::Failed | Cause::Lost, _) => ending,
        };
        (status.max(1), format!("{} {how}", proc.name()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays a story of two ranks: j joins, s starts, f finalizes, l leaves, 0 and 3 exit so, k is killed.
    fn verdict(story: &str) -> (bool, Option<(u8, String)>) {
        let procs = (0..2).map(|rank| Proc::new(0, rank, 0, "p".into())).collect();
        let mut table = ProcessTable { procs, worlds: std::iter::once(0..2).collect(), ..ProcessTable::default() };
        for (proc, events) in story.split(' ').map(|turn| turn.split_once(':').unwrap()) {
            let proc = proc.parse().unwrap();
            events.chars().for_each(|event| match event {
                'j' => table.joined(proc, 1),
                's' | 'f' => table.set_active(proc, event == 's'),
                'l' => table.left(proc),
                'k' => table.child_ended(proc, ExitStatus::from_raw(9)),
                code => table.child_ended(proc, ExitStatus::from_raw((code.to_digit(10).unwrap() as i32) << 8)),
            });
        }
        (table.fault.is_some(), table.verdict())
    }

    #[test]
    fn orderly_ends_are_no_fault() {
        for story in
            ["0:0 1:0", "1:jsfl0 0:jsfl0", "0:jsfsfsfl0 1:jsfl0", "0:jsfljsfl0 1:jsfljsfl0", "0:js0 1:jsfl0 0:fl"]
        {
            assert_eq!(verdict(story), (false, None), "{story}");
        }
        assert_eq!(verdict("1:jsfl3 0:js"), (false, Some((3, "rank 1 (p) exited with status 3".into()))));
    }

    #[test]
    fn the_first_fault_is_blamed() {
        for (story, status, how) in [
            ("0:js 1:jslk 0:lk", 137, "was killed by signal 9 (Killed)"),
            ("0:js 1:jsl0", 1, "exited with status 0 without calling MPI_Finalize"),
            ("0:js 1:jsl", 1, "ended without calling MPI_Finalize"),
            ("1:0 0:j", 1, "exited with status 0 without calling MPI_Init, which other ranks called"),
            ("0:jsflj 1:jsfl0", 1, "exited with status 0 without calling MPI_Init, which other ranks called"),
            ("1:jsfl3 0:jsfs", 3, "exited with status 3"),
            ("1:3", 3, "exited with status 3"),
        ] {
            assert_eq!(verdict(story), (true, Some((status, format!("rank 1 (p) {how}")))), "{story}");
        }
    }
}
