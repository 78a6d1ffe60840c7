//! Answering the ranks.

use std::collections::btree_map::Entry;
use std::os::fd::AsFd;

use tercet::boot::control::{Message, Place};
use tercet::error::Error;
use tercet::platform::process;

use super::state::{Purpose, Run, Supervisor};
use crate::connections::ConnectionId;
use crate::process_table::{Cause, Proc, REMOTE};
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
        while let Some(message) = self.connections.hear(id) {
            self.handle(id, message);
        }
    }

    pub(super) fn handle(&mut self, id: ConnectionId, message: Message) {
        match (message, self.connections.open[&id].proc) {
            (Message::Join { proc, pid, executable }, None) if (proc as usize) < self.table.procs.len() => {
                self.join(id, proc as usize).unwrap_or_else(|error| self.fail(error.into()));
                self.show_to_debugger(proc as usize, pid, executable);
            }
            (Message::Diagnosis(diagnosis), proc) => self.diagnose(id, proc, diagnosis),
            (Message::Status, None) => self.survey(Purpose::Status(id)),
            (message, Some(proc)) => self.serve_rank(id, proc, message),
            _ => self.hang_up(id),
        }
    }

    fn serve_rank(&mut self, id: ConnectionId, proc: usize, message: Message) {
        let Proc { world, rank, joins, .. } = self.table.procs[proc];
        let (job, run) = (self.worlds[world].job(joins - 1), self.worlds[world].runs.get_mut(&(joins - 1)));
        match (message, run) {
            (Message::Segment, Some(run)) => {
                let place = Place { id: job, ..Place::default() };
                self.connections.open[&id].answer(Message::Welcome(place), Some(run.segment.as_fd()));
            }
            (Message::Watch { alarm, .. }, Some(run)) => {
                self.connections.watch(id, alarm, &run.segment).unwrap_or_else(|error| self.fail(error.into()))
            }
            (Message::LookUp { rank }, Some(run)) => match run.addresses.get(&rank) {
                Some(address) => self.connections.answer(id, Message::Address(address.clone())),
                None => run.seekers.entry(rank).or_default().push(id),
            },
            (Message::Publish(address), _) => self.set_address(world, joins - 1, rank, Some(address)),
            (Message::Unreachable { job, rank, cause }, _) => self.hear_of_unreachable(proc, job, rank, cause),
            (Message::Active(active), _) => {
                self.withdraw_all(proc);
                self.table.set_active(proc, active);
            }
            (Message::Advertise(listing, port), _) => {
                self.connections.answer(id, Message::Noted);
                self.advertise(proc, listing, port);
            }
            (Message::Find(listing), _) => {
                let port = self.find(proc, &listing);
                self.connections.answer(id, Message::Found(port));
            }
            (Message::Disconnected(is), _) => self.table.procs[proc].is_disconnected = is,
            (Message::Abort { status }, _) => self.table.blame(proc, Cause::Aborted(status)),
            // A job that is ending starts nothing; the caller waits to be killed.
            (Message::Spawn { .. }, _) if self.ending.is_some() => {}
            (Message::Spawn { programs, parent_port, directory }, _) => {
                self.spawn(id, proc, programs, parent_port, directory)
            }
            (Message::Stalled(stall), _) => {
                self.connections.answer(id, Message::Noted);
                self.hear_of_stall(proc, stall);
            }
            _ => self.hang_up(id),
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
        let Some(proc) = self.connections.close(id).and_then(|it| it.proc) else { return };
        self.table.left(proc);
        self.withdraw_all(proc);
        self.detector.has_news = true;
        if self.table.procs[proc].host.is_none() {
            self.stalls.forget(proc);
        }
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
        let seekers = run.seekers.remove(&rank).into_iter().flatten();
        seekers.for_each(|seeker| self.connections.answer(seeker, Message::Address(address.clone())));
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
            self.connections.answer(id, Message::Taken);
            return Ok(());
        } else if self.table.procs[index].death.is_some() {
            self.connections.answer(id, Message::Dead);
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
        let mut place = Place {
            id: world.job(proc.joins),
            rank: proc.rank,
            size: self.table.worlds[proc.world].len() as u32,
            app_number: Some(proc.app_number),
            universe_size: world.universe_size,
            parent_port: world.parent_port.clone().filter(|_| proc.joins == 0),
            awaits_debugger: self.mpir.holds_ranks() && proc.world == 0,
            is_fault_tolerant: self.options.is_fault_tolerant,
            ..Place::default()
        };
        self.node.complete(&mut place, index);
        self.connections.open[&id].answer(Message::Welcome(place), Some(run.segment.as_fd()));
        self.connections.assign(id, index);
        self.table.joined(index, pid);
        Ok(())
    }
}
