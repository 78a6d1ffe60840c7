//! mpiexec's agent on another host. If it loses mpiexec, it kills its ranks.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Instant;

use tercet::boot::control::Message;
use tercet::error::Error;
use tercet::platform::memory_file::MemoryFile;
use tercet::platform::poll::{self, Watch};
use tercet::platform::process;
use tercet::platform::signals::Signals;

use super::parcel::Parcel;
use super::relay::{Loss, Outbox, Relay};
use crate::node::{Batch, Node, Plumbing, Slot};
use crate::switchboard::{Heard, LineId, Switchboard};
use crate::{Failure, other_mpi};

/// Followed by TERCET_NODE_TIMEOUT's value, since ssh passes on no variables.
pub const AGENT_FLAG: &str = "--agent";
/// Output that may be on its way. Past it ranks wait, and control messages still get through.
const OUTPUT_WINDOW: usize = 512 << 10;
/// Variables that describe a host or a login, and so are not taken from mpiexec's.
const OWN_VARIABLES: [&str; 3] = ["HOSTNAME", "SSH_", "SLURM"];

enum Event {
    Output((usize, usize)),
    Call(Option<LineId>),
    Decoy,
    Other,
}

/// The ranks' standard streams.
struct Pipes {
    outbox: Outbox,
    input: Option<PipeWriter>,
    unwritten_input: Vec<u8>,
    outputs: BTreeMap<(usize, usize), PipeReader>,
    output_under_way: usize,
}

fn pipe() -> Result<(PipeReader, PipeWriter), Error> {
    io::pipe().map_err(|cause| Error::from_os("make a pipe", &cause))
}

impl Plumbing for Pipes {
    fn input(&mut self) -> Result<Stdio, Error> {
        let (reader, writer) = pipe()?;
        self.input = Some(writer);
        Ok(reader.into())
    }

    fn output(&mut self, slot: Slot, stream: usize) -> Result<PipeWriter, Error> {
        let (reader, writer) = pipe()?;
        self.outputs.insert((slot.seat, stream), reader);
        Ok(writer)
    }

    fn note(&mut self, text: String) {
        self.outbox.send(&Parcel::Note { text, of_other_mpi: false });
    }
}

impl Pipes {
    fn forward_output(&mut self, (seat, stream): (usize, usize)) {
        let Some(pipe) = self.outputs.get_mut(&(seat, stream)) else { return };
        let mut piece = [0; 64 << 10];
        if let Ok(length @ 1..) = pipe.read(&mut piece) {
            self.output_under_way += length;
            self.outbox.send(&Parcel::Output { seat, stream, bytes: piece[..length].into() });
        } else {
            self.outputs.remove(&(seat, stream));
            self.outbox.send(&Parcel::StreamClosed { seat, stream });
        }
    }

    fn write_input(&mut self) {
        while let Some(pipe) =
            self.input.as_mut().filter(|pipe| !self.unwritten_input.is_empty() && poll::is_writable(pipe))
        {
            match pipe.write(&self.unwritten_input[..self.unwritten_input.len().min(libc::PIPE_BUF)]) {
                Ok(written) => drop(self.unwritten_input.drain(..written)),
                Err(_) => self.input = None,
            }
            if self.unwritten_input.is_empty() {
                self.outbox.send(&Parcel::InputTaken);
            }
        }
    }
}

pub struct Agent {
    relay: Relay,
    node: Node,
    switchboard: Switchboard,
    signals: Signals,
    pipes: Pipes,
    /// This node's memory for each job.
    segments: BTreeMap<u64, MemoryFile>,
    /// The seat that each line asked for; it has it once it is welcomed.
    claims: BTreeMap<LineId, usize>,
    joined: BTreeSet<usize>,
    is_finishing: bool,
}

impl Agent {
    pub fn new() -> io::Result<Self> {
        let own = |stream: &dyn AsFd| stream.as_fd().try_clone_to_owned();
        let relay = Relay::new(own(&io::stdin())?.into(), own(&io::stdout())?.into());
        let switchboard = Switchboard::new()?;
        let (outbox, (input, unwritten_input, outputs, output_under_way)) = (relay.outbox.clone(), Default::default());
        Ok(Self {
            pipes: Pipes { outbox, input, unwritten_input, outputs, output_under_way },
            relay,
            node: Node::new(&switchboard.name)?,
            switchboard,
            signals: Signals::catch(&[libc::SIGHUP, libc::SIGINT, libc::SIGTERM])?,
            segments: BTreeMap::new(),
            claims: BTreeMap::new(),
            joined: BTreeSet::new(),
            is_finishing: false,
        })
    }

    pub fn run(mut self) -> u8 {
        self.node.ensure_watchdog();
        while !(self.is_finishing && self.relay.outbox.is_empty()) {
            if self.serve().is_err() {
                self.node.close(false);
                return 1;
            }
        }
        0
    }

    fn serve(&mut self) -> Result<(), Loss> {
        let mut watch = Watch::default();
        let outputs = self.pipes.outputs.iter().filter(|_| self.pipes.output_under_way < OUTPUT_WINDOW);
        outputs.for_each(|(&key, pipe)| watch.readable(pipe, Event::Output(key)));
        self.switchboard.watch(&mut watch, true, Event::Call);
        self.node.decoy().inspect(|decoy| watch.readable(decoy, Event::Decoy));
        self.pipes
            .input
            .iter()
            .filter(|_| !self.pipes.unwritten_input.is_empty())
            .for_each(|pipe| watch.writable(pipe, Event::Other));
        watch.readable(&self.signals, Event::Other);
        self.relay.watch(&mut watch, || Event::Other);
        let deadline = self.node.next_patrol.into_iter().fold(self.relay.deadline(), Instant::min);
        for event in watch.wait(Some(deadline.saturating_duration_since(Instant::now()))) {
            match event {
                Event::Output(key) => self.pipes.forward_output(key),
                Event::Call(Some(line)) => self.listen(line),
                Event::Call(None) => self.accept(),
                Event::Decoy => {
                    self.node.drop_decoy();
                    self.fail(other_mpi::called_for_hydra());
                }
                Event::Other => {}
            }
        }
        while let Some(signal) = self.signals.take() {
            if signal.number != libc::SIGCHLD {
                return Err(Loss::Closed);
            }
            self.report_ended();
        }
        self.relay.receive()?.into_iter().for_each(|parcel| self.obey(parcel));
        if let Some(text) = self.node.patrol(|seat| self.joined.contains(&seat)) {
            self.relay.outbox.send(&Parcel::Note { text, of_other_mpi: true });
        }
        self.pipes.write_input();
        self.relay.flush();
        Ok(())
    }

    fn fail(&self, failure: Failure) {
        self.relay.outbox.send(&Parcel::Failed(failure));
    }

    fn accept(&mut self) {
        if let Err(cause) = self.switchboard.accept() {
            self.fail(Error::from_os("accept a rank's connection", &cause).into());
        }
    }

    fn listen(&mut self, id: LineId) {
        while let Some(line) = self.switchboard.lines.get_mut(&id) {
            match line.hear() {
                Heard::Nothing => return,
                Heard::HungUp | Heard::Message(Message::Leave) => self.hang_up(id),
                Heard::Message(message) => {
                    if let Message::Join { seat } = message {
                        self.hear_last_words(seat as usize);
                        self.claims.insert(id, seat as usize);
                    }
                    self.relay.outbox.send(&Parcel::Line { line: id, message });
                }
            }
        }
    }

    fn hang_up(&mut self, line: LineId) {
        self.claims.remove(&line);
        if self.switchboard.lines.remove(&line).is_some() {
            self.relay.outbox.send(&Parcel::HungUp { line });
        }
    }

    /// mpiexec must know what a seat's process last said before it judges the seat.
    fn hear_last_words(&mut self, seat: usize) {
        let Some(id) = self.switchboard.line_of(seat) else { return };
        self.listen(id);
        if self.switchboard.lines.get(&id).is_some_and(|line| process::has_ended(line.pid)) {
            self.hang_up(id);
        }
    }

    fn report_ended(&mut self) {
        while let Some((seat, status)) = self.node.reap() {
            self.hear_last_words(seat);
            self.relay.outbox.send(&Parcel::Ended { seat, raw_status: status.into_raw() });
        }
    }

    fn obey(&mut self, parcel: Parcel) {
        match parcel {
            Parcel::Start(batch) => self.start(batch),
            Parcel::Line { line, message } => {
                self.answer(line, message).unwrap_or_else(|error| self.fail(error.into()))
            }
            Parcel::StreamClosed { seat, stream } => drop(self.pipes.outputs.remove(&(seat, stream))),
            Parcel::Signal { number, ranks_only: false } => self.node.signal_all(number),
            Parcel::Signal { number, .. } => {
                self.node
                    .signal_ranks(number, |seat| Some(self.switchboard.lines[&self.switchboard.line_of(seat)?].pid));
            }
            Parcel::Input(bytes) if bytes.is_empty() => self.pipes.input = None,
            Parcel::Input(bytes) => self.pipes.unwritten_input = bytes,
            Parcel::OutputTaken { bytes } => {
                self.pipes.output_under_way = self.pipes.output_under_way.saturating_sub(bytes)
            }
            Parcel::Release { job } => drop(self.segments.remove(&job)),
            Parcel::Finish { went_well } => {
                self.node.close(went_well);
                // One read empties a pipe.
                let unread = self.pipes.outputs.iter().filter(|(_, pipe)| poll::is_readable(pipe)).map(|(&key, _)| key);
                unread.collect::<Vec<_>>().into_iter().for_each(|key| self.pipes.forward_output(key));
                self.pipes.outputs.clear();
                self.is_finishing = true;
            }
            _ => {}
        }
    }

    fn start(&mut self, mut batch: Batch) {
        let is_own =
            |name: &OsString| OWN_VARIABLES.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()));
        for app in &mut batch.apps {
            app.program.env.retain(|(name, _)| name != "HOSTNAME");
            app.program.env.extend(std::env::vars_os().filter(|(name, _)| is_own(name)));
        }
        let failure = self.node.start(&batch, &mut self.pipes).err();
        self.node.next_patrol = Some(Instant::now());
        self.relay.outbox.send(&Parcel::Started(failure));
    }

    /// Passes mpiexec's message on. A welcome gets this node's part.
    fn answer(&mut self, id: LineId, mut message: Message) -> Result<(), Error> {
        let (Some(line), Some(&seat)) = (self.switchboard.lines.get_mut(&id), self.claims.get(&id)) else {
            return Ok(());
        };
        let mut attached = None;
        if let Message::Welcome(place) = &mut message {
            let segment: &MemoryFile = match self.segments.entry(place.id) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(tercet::boot::new_segment()?),
            };
            place.ranks_per_core = self.node.ranks_per_core(seat);
            (attached, line.seat) = (Some(segment.as_fd()), Some(seat));
            self.joined.insert(seat);
        }
        line.answer(message, attached);
        Ok(())
    }
}
