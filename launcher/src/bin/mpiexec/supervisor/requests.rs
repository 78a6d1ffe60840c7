//! Answering the ranks.

use std::os::fd::AsFd;

use tercet::boot::control::{Message, Place};
use tercet::error::Error;
use tercet::platform::process;

use super::state::{Run, Supervisor};
use crate::connections::{ConnectionId, Heard};
use crate::process_table::REMOTE;
use crate::remote::frame::Frame;

impl Supervisor {
    pub(super) fn accept(&mut self) {
        match self.connections.accept() {
            Ok(connection) => connection.into_iter().for_each(|connection| self.listen(connection)),
            Err(cause) => self.fail(Error::from_os("accept a rank's connection", &cause).into()),
        }
    }

    /// Handles all that has come on a connection.
    pub(super) fn listen(&mut self, id: ConnectionId) {
        while let Some(connection) = self.connections.open.get_mut(&id) {
            match (connection.hear(), connection.proc) {
                (Heard::Nothing, _) => return,
                (Heard::Message(Message::Join { proc, pid, executable }), None)
                    if (proc as usize) < self.table.procs.len() =>
                {
                    self.join(id, proc as usize).unwrap_or_else(|error| self.fail(error.into()));
                    self.show_to_debugger(proc as usize, pid, executable);
                }
                (Heard::Message(Message::Diagnosis(diagnosis)), proc) => self.diagnose(id, proc, diagnosis),
                (Heard::Message(Message::Segment), Some(proc)) => {
                    let proc = &self.table.procs[proc];
                    let run = &self.worlds[proc.world].runs[&(proc.joins - 1)];
                    connection
                        .answer(Message::Welcome(Place { id: run.id, ..Place::default() }), Some(run.segment.as_fd()));
                }
                (Heard::Message(Message::Active(active)), Some(proc)) => {
                    self.withdraw_all(proc);
                    self.table.set_active(proc, active);
                }
                (Heard::Message(Message::Advertise(listing, port)), Some(proc)) => {
                    connection.answer(Message::Noted, None);
                    self.advertise(proc, listing, port);
                }
                (Heard::Message(Message::Find(listing)), Some(proc)) => {
                    let port = self.find(proc, &listing);
                    self.connections.open[&id].answer(Message::Found(port), None);
                }
                (Heard::Message(Message::Disconnected(is)), Some(proc)) => self.table.procs[proc].is_disconnected = is,
                (Heard::Message(Message::Abort { status }), Some(proc)) => self.table.aborted(proc, status),
                (Heard::Message(Message::Spawn { programs, parent_port, directory }), Some(proc)) => {
                    // A job that is ending starts nothing; the caller waits to be killed.
                    if self.ending.is_none() {
                        self.spawn(id, proc, programs, parent_port, directory);
                    }
                }
                (Heard::Message(Message::Publish(address)), Some(proc)) => {
                    self.update_run(proc, |run, rank| _ = run.addresses.insert(rank, Some(address)));
                }
                (Heard::Message(Message::LookUp { rank }), Some(proc)) => {
                    self.update_run(proc, |run, _| run.seekers.push((id, rank)))
                }
                (Heard::Message(Message::Stalled(stall)), Some(proc)) => {
                    connection.answer(Message::Noted, None);
                    self.hear_of_stall(proc, stall);
                }
                (Heard::Message(Message::Status), None) => {
                    self.connections.open[&id].answer(Message::Snapshot(self.snapshot()), None);
                }
                _ => self.hang_up(id),
            }
        }
    }

    /// Brings a rank up to date before it is judged. Children that a rank forked may keep its connection open.
    pub(super) fn hear_last_words(&mut self, proc: usize) {
        let Some(id) = self.connections.of_proc(proc) else { return };
        self.listen(id);
        if self.table.procs[proc].member.is_some_and(|pid| pid != REMOTE && process::has_ended(pid)) {
            self.hang_up(id);
        }
    }

    pub(super) fn hang_up(&mut self, id: ConnectionId) {
        let Some(proc) = self.connections.open.remove(&id).and_then(|it| it.proc) else { return };
        self.table.left(proc);
        self.withdraw_all(proc);
        self.stalls.forget(proc);
        self.update_run(proc, |run, rank| {
            run.ranks_to_leave -= 1;
            run.addresses.insert(rank, None);
        });
    }

    /// Changes the run that `proc` last joined, given its rank; answers who can now be answered.
    fn update_run(&mut self, proc: usize, change: impl FnOnce(&mut Run, u32)) {
        let proc = &self.table.procs[proc];
        let runs = &mut self.worlds[proc.world].runs;
        let Some(run) = runs.get_mut(&(proc.joins - 1)) else { return };
        change(run, proc.rank);
        for (connection, rank) in run.seekers.extract_if(.., |(_, rank)| run.addresses.contains_key(rank)) {
            self.connections
                .open
                .get(&connection)
                .inspect(|it| it.answer(Message::Address(run.addresses[&rank].clone()), None));
        }
        if let (0, job) = (run.ranks_to_leave, run.id) {
            runs.remove(&(proc.joins - 1));
            self.tell_proxies(&Frame::Release { job });
        }
    }

    fn join(&mut self, id: ConnectionId, index: usize) -> Result<(), Error> {
        self.hear_last_words(index);
        let pid = self.connections.open[&id].pid;
        if self.table.procs[index].member.is_some() {
            self.connections.open[&id].answer(Message::Taken, None);
            return Ok(());
        }
        if pid != REMOTE && self.table.procs[index].child != Some(pid) {
            self.node.ensure_watchdog();
        }
        let proc = &self.table.procs[index];
        let size = self.table.worlds[proc.world].len();
        if !self.worlds[proc.world].runs.contains_key(&proc.joins) {
            let (segment, (addresses, seekers)) = (tercet::boot::new_segment()?, Default::default());
            let run = Run { id: process::random(), segment, ranks_to_leave: size, addresses, seekers };
            self.worlds[proc.world].runs.insert(proc.joins, run);
        }
        let world = &self.worlds[proc.world];
        let run = &world.runs[&proc.joins];
        let place = Place {
            id: run.id,
            rank: proc.rank,
            size: size as u32,
            app_number: Some(proc.app_number),
            universe_size: world.universe_size,
            ranks_per_core: self.node.ranks_per_core(index),
            parent_port: world.parent_port.clone().filter(|_| proc.joins == 0),
            nodes: world.nodes.clone(),
            awaits_debugger: self.mpir.holds_ranks() && proc.world == 0,
        };
        self.connections.open[&id].answer(Message::Welcome(place), Some(run.segment.as_fd()));
        self.connections.open.entry(id).and_modify(|it| it.proc = Some(index));
        self.table.joined(index, pid);
        Ok(())
    }
}
