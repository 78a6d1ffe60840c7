//! Answering the ranks.

use std::collections::btree_map::Entry;
use std::os::fd::AsFd;

use tercet::boot::control::{Message, Place};
use tercet::error::Error;
use tercet::platform::process;

use super::state::{Run, Supervisor};
use crate::connections::{ConnectionId, Heard};
use crate::process_table::{Cause, REMOTE};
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
                    let (world, run) = (&self.worlds[proc.world], proc.joins - 1);
                    let place = Place { id: world.job(run), ..Place::default() };
                    connection.answer(Message::Welcome(place), Some(world.runs[&run].segment.as_fd()));
                }
                (Heard::Message(Message::Watch { alarm, .. }), Some(proc)) => {
                    let proc = &self.table.procs[proc];
                    let segment = &self.worlds[proc.world].runs[&(proc.joins - 1)].segment;
                    self.connections.watch(id, alarm, segment).unwrap_or_else(|error| self.fail(error.into()));
                }
                (Heard::Message(Message::Unreachable { rank, cause }), Some(proc)) => {
                    self.hear_of_unreachable(proc, rank, cause)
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
                (Heard::Message(Message::Abort { status }), Some(proc)) => {
                    self.table.blame(proc, Cause::Aborted(status))
                }
                (Heard::Message(Message::Spawn { programs, parent_port, directory }), Some(proc)) => {
                    // A job that is ending starts nothing; the caller waits to be killed.
                    if self.ending.is_none() {
                        self.spawn(id, proc, programs, parent_port, directory);
                    }
                }
                (Heard::Message(Message::Publish(address)), Some(proc)) => {
                    let proc = &self.table.procs[proc];
                    self.set_address(proc.world, proc.joins - 1, proc.rank, Some(address));
                }
                (Heard::Message(Message::LookUp { rank }), Some(proc)) => {
                    let proc = &self.table.procs[proc];
                    let Some(run) = self.worlds[proc.world].runs.get_mut(&(proc.joins - 1)) else { continue };
                    match run.addresses.get(&rank) {
                        Some(address) => connection.answer(Message::Address(address.clone()), None),
                        None => run.seekers.entry(rank).or_default().push(id),
                    }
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
        let proc = &self.table.procs[proc];
        self.leave_run(proc.world, proc.joins - 1, proc.rank);
    }

    pub(super) fn leave_run(&mut self, world: usize, run: usize, rank: u32) {
        self.set_address(world, run, rank, None);
        let Entry::Occupied(mut entry) = self.worlds[world].runs.entry(run) else { return };
        entry.get_mut().ranks_to_leave -= 1;
        if entry.get().ranks_to_leave == 0 {
            entry.remove();
            self.tell_proxies(&Frame::Release { job: self.worlds[world].job(run) });
        }
    }

    fn set_address(&mut self, world: usize, run: usize, rank: u32, address: Option<Vec<u8>>) {
        let Some(run) = self.worlds[world].runs.get_mut(&run) else { return };
        let seekers = run.seekers.remove(&rank).into_iter().flatten().filter_map(|id| self.connections.open.get(&id));
        seekers.for_each(|seeker| seeker.answer(Message::Address(address.clone()), None));
        run.addresses.insert(rank, address);
    }

    fn begin_run(&mut self, world: usize, run: usize) -> Result<(), Error> {
        let (segment, (addresses, seekers)) = (tercet::boot::new_segment()?, Default::default());
        let ranks_to_leave = self.table.worlds[world].len();
        self.worlds[world].runs.insert(run, Run { segment, ranks_to_leave, addresses, seekers });
        for rank in self.worlds[world].dead.clone() {
            self.omit_from_run(world, run, rank);
        }
        Ok(())
    }

    fn join(&mut self, id: ConnectionId, index: usize) -> Result<(), Error> {
        self.hear_last_words(index);
        let pid = self.connections.open[&id].pid;
        if self.table.procs[index].member.is_some() {
            self.connections.open[&id].answer(Message::Taken, None);
            return Ok(());
        } else if self.table.procs[index].death.is_some() {
            self.connections.open[&id].answer(Message::Dead, None);
            return Ok(());
        }
        if pid != REMOTE && self.table.procs[index].child != Some(pid) {
            self.node.ensure_watchdog();
        }
        let proc = &self.table.procs[index];
        if !self.worlds[proc.world].runs.contains_key(&proc.joins) {
            self.begin_run(proc.world, proc.joins)?;
        }
        let proc = &self.table.procs[index];
        let world = &self.worlds[proc.world];
        let run = &world.runs[&proc.joins];
        let place = Place {
            id: world.job(proc.joins),
            rank: proc.rank,
            size: self.table.worlds[proc.world].len() as u32,
            app_number: Some(proc.app_number),
            universe_size: world.universe_size,
            ranks_per_core: self.node.ranks_per_core(index),
            parent_port: world.parent_port.clone().filter(|_| proc.joins == 0),
            nodes: world.nodes.clone(),
            awaits_debugger: self.mpir.holds_ranks() && proc.world == 0,
            is_fault_tolerant: self.options.is_fault_tolerant,
        };
        self.connections.open[&id].answer(Message::Welcome(place), Some(run.segment.as_fd()));
        self.connections.open.entry(id).and_modify(|it| it.proc = Some(index));
        self.table.joined(index, pid);
        Ok(())
    }
}
