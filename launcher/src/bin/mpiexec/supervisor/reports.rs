//! Saying what the ranks are doing: in a deadlock, at the time limit, and when asked.

use std::time::Instant;

use tercet::boot::stall::Stall;
use tercet::config;
use tercet::platform::caller::source_line;

use super::Supervisor;
use crate::Failure;
use crate::roster::REMOTE;
use crate::stalls::Picture;

const TIME_LIMIT_STATUS: u8 = 124;
const DEADLOCK_STATUS: u8 = 125;
const MOST_PROCESS_IDS: usize = 16;

impl Supervisor {
    pub(super) fn picture(&self) -> String {
        let now = Instant::now();
        Picture::new(&self.roster, |seat| self.stalls.waiting_at(seat, now)).draw(source_line)
    }

    pub(super) fn reach_time_limit(&mut self) {
        let seconds = self.options.timeout.unwrap_or_default().as_secs_f64();
        let mut message = format!("the job reached its time limit of {seconds} s");
        if self.roster.seats.iter().any(|seat| seat.joins > 0) {
            message += &format!("\n{}", self.picture());
        }
        self.fail(Failure { status: TIME_LIMIT_STATUS, message });
    }

    pub(super) fn hear_of_stall(&mut self, seat: usize, stall: Stall) {
        let seats = &self.roster.seats;
        let living = || (0..seats.len()).filter(|&seat| seats[seat].is_living()).collect();
        if !self.stalls.hear(seat, stall, Instant::now(), living) || self.ending.is_some() {
            return;
        }
        let picture = Picture::new(&self.roster, |seat| self.stalls.last_at(seat));
        let listener = (0..seats.len()).find(|&seat| self.stalls.last_at(seat).iter().any(|stall| stall.awaits_signal));
        let headline = listener.map_or("deadlock: no rank can go on".into(), |seat| {
            format!("all ranks wait, and only a signal or timer can change that; {} has a handler", seats[seat].name())
        });
        let mut message = format!("{headline}\n{}", picture.draw(source_line));
        message.extend(picture.causes().iter().map(|cause| format!("\n  likely cause: {cause}")));
        if listener.is_some() {
            return self.output.say(&message);
        } else if config::END_DEADLOCKS.is_on() {
            return self.fail(Failure { status: DEADLOCK_STATUS, message });
        }
        // A rank's own word is good only in its PID namespace.
        let process = |seat: usize| {
            let pid = seats[seat].member.filter(|&pid| pid != REMOTE).or(Some(self.stalls.last_at(seat).first()?.pid));
            Some(format!("rank {}: {}", seats[seat].rank, pid?))
        };
        let processes: Vec<_> = (0..seats.len()).filter_map(process).take(MOST_PROCESS_IDS).collect();
        self.output.say(&format!("{message}\n  left waiting for a debugger; process ids of {}", processes.join(", ")));
    }
}
