//! Answering the ranks.

use std::collections::BTreeMap;
use std::os::fd::AsFd;

use tercet::boot::Nodes;
use tercet::boot::control::{Message, Place};
use tercet::error::Error;
use tercet::platform::memory_file::MemoryFile;
use tercet::platform::process;

use super::Supervisor;
use crate::layout::MOST_RANKS;
use crate::remote::parcel::Parcel;
use crate::roster::REMOTE;
use crate::switchboard::{Heard, LineId};

/// One MPI job. If a wrapper script runs several programs in a row, the n-th of each rank make the n-th.
struct Run {
    id: u64,
    segment: MemoryFile,
    ranks_to_leave: usize,
    /// Each rank's network address; `None` if it has left without giving one.
    cards: BTreeMap<u32, Option<Vec<u8>>>,
    /// Who waits for whose.
    seekers: Vec<(LineId, u32)>,
}

#[derive(Default)]
pub struct World {
    parent_port: Option<String>,
    nodes: Nodes,
    universe_size: u32,
    runs: BTreeMap<usize, Run>,
}

impl World {
    pub fn new(parent_port: Option<String>, nodes: Nodes, universe_size: u32) -> Self {
        Self { parent_port, nodes, universe_size, runs: BTreeMap::new() }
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
                (Heard::Message(Message::Segment), Some(seat)) => {
                    let seat = &self.roster.seats[seat];
                    let run = &self.worlds[seat.world].runs[&(seat.joins - 1)];
                    line.answer(Message::Welcome(Place { id: run.id, ..Place::default() }), Some(run.segment.as_fd()));
                }
                (Heard::Message(Message::Active(active)), Some(seat)) => self.roster.set_active(seat, active),
                (Heard::Message(Message::Abort { status }), Some(seat)) => self.roster.aborted(seat, status),
                (Heard::Message(Message::Spawn { programs, parent_port, directory }), Some(seat)) => {
                    // A job that is ending starts nothing; the caller waits to be killed.
                    if programs.iter().map(|program| u64::from(program.count)).sum::<u64>() > MOST_RANKS.into() {
                        self.confirm(Some(id), Some(format!("a job can have at most {MOST_RANKS} ranks").into()));
                    } else if self.ending.is_none() {
                        self.spawn(id, seat, programs, parent_port, directory);
                    }
                }
                (Heard::Message(Message::Publish(card)), Some(seat)) => {
                    self.update_run(seat, |run, rank| _ = run.cards.insert(rank, Some(card)));
                }
                (Heard::Message(Message::LookUp { rank }), Some(seat)) => {
                    self.update_run(seat, |run, _| run.seekers.push((id, rank)))
                }
                (Heard::Message(Message::Stalled(stall)), Some(seat)) => {
                    line.answer(Message::Noted, None);
                    self.hear_of_stall(seat, stall);
                }
                (Heard::Message(Message::Status), None) => {
                    self.switchboard.lines[&id].answer(Message::Picture(self.picture()), None);
                }
                _ => self.hang_up(id),
            }
        }
    }

    /// Brings a seat up to date before it is judged. Children that a rank forked may keep its line open.
    pub(super) fn hear_last_words(&mut self, seat: usize) {
        let Some(id) = self.switchboard.line_of(seat) else { return };
        self.listen(id);
        if self.roster.seats[seat].member.is_some_and(|pid| pid != REMOTE && process::has_ended(pid)) {
            self.hang_up(id);
        }
    }

    pub(super) fn hang_up(&mut self, id: LineId) {
        let Some(seat) = self.switchboard.lines.remove(&id).and_then(|line| line.seat) else { return };
        self.roster.left(seat);
        self.stalls.forget(seat);
        self.update_run(seat, |run, rank| {
            run.ranks_to_leave -= 1;
            run.cards.entry(rank).or_default();
        });
    }

    /// Changes the run that a seat last joined, given its rank; answers who can now be answered.
    fn update_run(&mut self, seat: usize, change: impl FnOnce(&mut Run, u32)) {
        let seat = &self.roster.seats[seat];
        let runs = &mut self.worlds[seat.world].runs;
        let Some(run) = runs.get_mut(&(seat.joins - 1)) else { return };
        change(run, seat.rank);
        for (line, rank) in run.seekers.extract_if(.., |(_, rank)| run.cards.contains_key(rank)) {
            self.switchboard
                .lines
                .get(&line)
                .inspect(|line| line.answer(Message::Card(run.cards[&rank].clone()), None));
        }
        if let (0, job) = (run.ranks_to_leave, run.id) {
            runs.remove(&(seat.joins - 1));
            self.tell_agents(&Parcel::Release { job });
        }
    }

    fn join(&mut self, id: LineId, index: usize) -> Result<(), Error> {
        self.hear_last_words(index);
        let pid = self.switchboard.lines[&id].pid;
        if self.roster.seats[index].member.is_some() {
            self.switchboard.lines[&id].answer(Message::Taken, None);
            return Ok(());
        }
        if pid != REMOTE && self.roster.seats[index].child != Some(pid) {
            self.node.ensure_watchdog();
        }
        let seat = &self.roster.seats[index];
        let size = self.roster.worlds[seat.world].len();
        if !self.worlds[seat.world].runs.contains_key(&seat.joins) {
            let (segment, (cards, seekers)) = (tercet::boot::new_segment()?, Default::default());
            let run = Run { id: process::random(), segment, ranks_to_leave: size, cards, seekers };
            self.worlds[seat.world].runs.insert(seat.joins, run);
        }
        let world = &self.worlds[seat.world];
        let run = &world.runs[&seat.joins];
        let place = Place {
            id: run.id,
            rank: seat.rank,
            size: size as u32,
            app_number: Some(seat.app_number),
            universe_size: world.universe_size,
            ranks_per_core: self.node.ranks_per_core(index),
            parent_port: world.parent_port.clone().filter(|_| seat.joins == 0),
            nodes: world.nodes.clone(),
        };
        self.switchboard.lines[&id].answer(Message::Welcome(place), Some(run.segment.as_fd()));
        self.switchboard.lines.entry(id).and_modify(|line| line.seat = Some(index));
        self.roster.joined(index, pid);
        Ok(())
    }
}
