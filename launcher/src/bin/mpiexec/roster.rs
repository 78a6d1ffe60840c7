//! What mpiexec knows about each rank, and which events are faults. Makes no system call.

use std::ops::Range;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use tercet::platform::signals;

/// Stands for the id of a process on another host. No signal is ever sent to it.
pub const REMOTE: u32 = 0;

/// The place of one rank. A wrapper script may run several MPI programs in it, one after another.
#[derive(Default)]
pub struct Seat {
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
}

impl Seat {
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
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    pub seat: usize,
    cause: Cause,
}

#[derive(Default)]
pub struct Roster {
    pub seats: Vec<Seat>,
    /// The seats of each world.
    pub worlds: Vec<Range<usize>>,
    /// The first one; later ones are its consequences.
    pub fault: Option<Fault>,
}

impl Roster {
    fn blame(&mut self, seat: usize, cause: Cause) {
        self.fault.get_or_insert(Fault { seat, cause });
    }

    pub fn joined(&mut self, seat: usize, pid: u32) {
        self.seats[seat].member = Some(pid);
        self.seats[seat].joins += 1;
        self.look_for_absentee(seat);
    }

    pub fn set_active(&mut self, seat: usize, active: bool) {
        self.seats[seat].active = active;
        if active {
            self.seats[seat].starts += 1;
            self.look_for_absentee(seat);
        }
    }

    pub fn aborted(&mut self, seat: usize, status: u8) {
        self.blame(seat, Cause::Aborted(status));
    }

    pub fn left(&mut self, seat: usize) {
        self.seats[seat].member = None;
        if std::mem::take(&mut self.seats[seat].active) {
            self.blame(seat, Cause::Unfinalized);
        }
        self.look_for_absentee(seat);
    }

    pub fn child_ended(&mut self, index: usize, status: ExitStatus) {
        let seat = &mut self.seats[index];
        (seat.child, seat.ended) = (None, Some(status));
        if status.signal().is_some() || seat.has_failed() && (seat.joins == 0 || seat.active) {
            self.blame(index, Cause::Failed);
        } else if seat.joins == 0 && seat.world > 0 {
            self.blame(index, Cause::Absent);
        }
        self.look_for_absentee(index);
    }

    /// A rank that is gone for good, while others of its world went further in MPI and will wait for it.
    fn look_for_absentee(&mut self, of_seat: usize) {
        let world = self.worlds[self.seats[of_seat].world].clone();
        let most = |count: fn(&Seat) -> usize| self.seats[world.clone()].iter().map(count).max().unwrap_or(0);
        let (joins, starts) = (most(|seat| seat.joins), most(|seat| seat.starts));
        let fault = world.into_iter().find_map(|index| match &self.seats[index] {
            seat if seat.ended.is_none() || seat.member.is_some() => None,
            seat if seat.joins < joins => Some((index, Cause::Absent)),
            seat => (seat.has_failed() && seat.starts < starts).then_some((index, Cause::Failed)),
        });
        fault.inspect(|&(seat, cause)| self.blame(seat, cause));
    }

    pub fn living(&self) -> usize {
        self.seats.iter().filter(|seat| seat.is_living()).count()
    }

    /// The fault, or else the lowest rank that finalized and then exited with a failure status.
    pub fn verdict(&self) -> Option<(u8, String)> {
        let failed = || self.seats.iter().position(Seat::has_failed).map(|seat| Fault { seat, cause: Cause::Failed });
        let Fault { seat, cause } = self.fault.or_else(failed)?;
        let (seat, status) = (&self.seats[seat], self.seats[seat].status());
        let ending = if seat.ended.is_some() { format!("exited with status {status}") } else { "ended".into() };
        let how = match (cause, seat.ended.and_then(|status| status.signal())) {
            (Cause::Aborted(status), _) => {
                return Some((status, format!("{} aborted the job with status {status}", seat.name())));
            }
            (_, Some(signal)) => format!("was killed by {}", signals::describe(signal)),
            (Cause::Unfinalized, _) => format!("{ending} without calling MPI_Finalize"),
            (Cause::Absent, _) => format!("{ending} without calling MPI_Init, which other ranks called"),
            (Cause::Failed, _) => ending,
        };
        Some((status.max(1), format!("{} {how}", seat.name())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays a story of two ranks: j joins, s starts, f finalizes, l leaves, 0 and 3 exit so, k is killed.
    fn verdict(story: &str) -> (bool, Option<(u8, String)>) {
        let seats = (0..2).map(|rank| Seat::new(0, rank, 0, "p".into())).collect();
        let mut roster = Roster { seats, worlds: std::iter::once(0..2).collect(), fault: None };
        for (seat, events) in story.split(' ').map(|turn| turn.split_once(':').unwrap()) {
            let seat = seat.parse().unwrap();
            events.chars().for_each(|event| match event {
                'j' => roster.joined(seat, 1),
                's' | 'f' => roster.set_active(seat, event == 's'),
                'l' => roster.left(seat),
                'k' => roster.child_ended(seat, ExitStatus::from_raw(9)),
                code => roster.child_ended(seat, ExitStatus::from_raw((code.to_digit(10).unwrap() as i32) << 8)),
            });
        }
        (roster.fault.is_some(), roster.verdict())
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
