//! Answering the ranks.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd};

use tercet::boot::control::{Message, Place};
use tercet::error::Error;
use tercet::os::memory_file::MemoryFile;
use tercet::os::process;

use super::Supervisor;
use crate::switchboard::{Heard, LineId};

/// One MPI job. If a wrapper script runs several programs in a row, the n-th of each rank make the n-th.
struct Run {
    id: u64,
    segment: MemoryFile,
    ranks_to_leave: usize,
}

pub struct World {
    parent_port: Option<String>,
    /// How many CPUs its ranks have between them.
    cpus: usize,
    runs: BTreeMap<usize, Run>,
}

impl World {
    pub fn new(parent_port: Option<String>, cpus: usize) -> Self {
        Self { parent_port, cpus, runs: BTreeMap::new() }
    }
}

impl Supervisor {
    pub(super) fn accept(&mut self) {
        match self.switchboard.accept() {
            Ok(line) => line.into_iter().for_each(|line| self.listen(line)),
            Err(cause) => self.fail(Error::from_os("accept a rank's connection", &cause).into()),
        }
    }

    /// Handles all that has come on a line.
    pub(super) fn listen(&mut self, id: LineId) {
        while let Some(line) = self.switchboard.lines.get_mut(&id) {
            match (line.hear(), line.seat) {
                (Heard::Nothing, _) => return,
                (Heard::Message(Message::Join { seat }), None) if (seat as usize) < self.roster.seats.len() => {
                    self.join(id, seat as usize).unwrap_or_else(|error| self.fail(error.into()));
                }
                (Heard::Message(Message::Active(active)), Some(seat)) => self.roster.set_active(seat, active),
                (Heard::Message(Message::Abort { status }), Some(seat)) => self.roster.aborted(seat, status),
                (Heard::Message(Message::Spawn { programs, parent_port, directory }), Some(_)) => {
                    // A job that is ending starts nothing; the caller waits to be killed.
                    if self.ending.is_none() {
                        let failure =
                            self.spawn(programs, parent_port, &directory).err().map(|failure| failure.message);
                        self.switchboard.lines[&id].answer(&Message::Spawned { failure }, None);
                    }
                }
                _ => self.hang_up(id),
            }
        }
    }

    /// Brings a seat up to date before it is judged. Children that a rank forked may keep its line open.
    pub(super) fn hear_last_words(&mut self, seat: usize) {
        let Some(id) = self.switchboard.line_of(seat) else { return };
        self.listen(id);
        if self.roster.seats[seat].member.is_some_and(|pid| process::lineage(pid).is_none_or(|facts| facts.has_ended)) {
            self.hang_up(id);
        }
    }

    pub(super) fn hang_up(&mut self, id: LineId) {
        let Some(seat) = self.switchboard.lines.remove(&id).and_then(|line| line.seat) else { return };
        self.roster.left(seat);
        let seat = &self.roster.seats[seat];
        let runs = &mut self.worlds[seat.world].runs;
        runs.entry(seat.joins - 1).and_modify(|run| run.ranks_to_leave -= 1);
        runs.retain(|_, run| run.ranks_to_leave > 0);
    }

    fn join(&mut self, id: LineId, index: usize) -> Result<(), Error> {
        self.hear_last_words(index);
        let pid = self.switchboard.lines[&id].pid;
        if self.roster.seats[index].member.is_some() {
            self.switchboard.lines[&id].answer(&Message::Taken, None);
            return Ok(());
        }
        if self.roster.seats[index].child != Some(pid) {
            self.ensure_watchdog();
        }
        let seat = &self.roster.seats[index];
        let size = self.roster.worlds[seat.world].len();
        if !self.worlds[seat.world].runs.contains_key(&seat.joins) {
            let run = Run { id: process::random(), segment: tercet::boot::new_segment()?, ranks_to_leave: size };
            self.worlds[seat.world].runs.insert(seat.joins, run);
        }
        let world = &self.worlds[seat.world];
        let run = &world.runs[&seat.joins];
        let place = Place {
            id: run.id,
            rank: seat.rank,
            size: size as u32,
            app_number: Some(seat.app_number),
            universe_size: self.universe_size(size as u32),
            crowded: size > world.cpus || self.roster.living().max(size) > self.usable_cpus() as usize,
            segment_holder: Some((std::process::id(), run.segment.as_raw_fd())),
            parent_port: world.parent_port.clone().filter(|_| seat.joins == 0),
            nodes: Default::default(),
        };
        self.switchboard.lines[&id].answer(&Message::Welcome(place), Some(run.segment.as_fd()));
        self.switchboard.lines.entry(id).and_modify(|line| line.seat = Some(index));
        self.roster.joined(index, pid);
        Ok(())
    }
}
