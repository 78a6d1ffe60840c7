//! mpiexec's proxy on another host. It also carries the packets of the hosts below it. If it loses mpiexec, it
//! kills its ranks.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Instant;

use tercet::boot::control::Message;
use tercet::error::Error;
use tercet::platform::memory_file::MemoryFile;
use tercet::platform::poll::{self, PollSet};
use tercet::platform::signals::Signals;
use tercet::platform::{local_socket, process};

use super::frame::Frame;
use super::link::{Link, Outbox};
use super::logins::Logins;
use super::relay::{self, Loss, Packet, Relay};
use super::tunnel::{TunnelId, Tunnels};
use crate::connections::{ConnectionId, Connections};
use crate::failure::Failure;
use crate::input::InputPipes;
use crate::node::{Launch, Node, Streams};
use crate::other_mpi;
use crate::output::helper_proc;
use crate::stalls::Stalls;

/// Output that may be on its way. Past it ranks wait, and control messages still get through.
const OUTPUT_WINDOW: usize = 512 << 10;
/// Variables that describe a host or a login, and so are not taken from mpiexec's.
const OWN_VARIABLES: [&str; 3] = ["HOSTNAME", "SSH_", "SLURM"];

enum Event {
    Output((usize, usize)),
    Call(Option<ConnectionId>),
    Decoy,
    Tunnel(TunnelId),
    Parent,
    Child(Option<usize>),
    Other,
}

/// The ranks' standard streams.
struct Pipes {
    outbox: Outbox,
    input: InputPipes,
    outputs: BTreeMap<(usize, usize), PipeReader>,
    output_under_way: usize,
}

impl Streams for Pipes {
    fn input(&mut self) -> Result<Stdio, Error> {
        self.input.open()
    }

    fn output(&mut self, proc: usize, stream: usize) -> Result<PipeWriter, Error> {
        let (reader, writer) = io::pipe().map_err(|cause| Error::from_os("make a pipe", &cause))?;
        self.outputs.insert((proc, stream), reader);
        Ok(writer)
    }

    fn note(&mut self, text: String) {
        self.outbox.send(&Frame::Note { text, of_other_mpi: false });
    }
}

impl Pipes {
    fn forward_output(&mut self, (proc, stream): (usize, usize)) {
        let Some(pipe) = self.outputs.get_mut(&(proc, stream)) else { return };
        let mut piece = [0; 64 << 10];
        if let Ok(length @ 1..) = pipe.read(&mut piece) {
            self.output_under_way += length;
            self.outbox.send(&Frame::Output { proc, stream, bytes: piece[..length].into() });
        } else {
            self.outputs.remove(&(proc, stream));
            self.outbox.send(&Frame::StreamClosed { proc, stream });
        }
    }
}

pub struct Proxy {
    parent: Relay,
    /// Where mpiexec comes if the parent is lost.
    adoption: Option<UnixListener>,
    logins: Logins,
    link: Link,
    stalls: Stalls,
    node: Node,
    connections: Connections,
    signals: Signals,
    pipes: Pipes,
    tunnels: Tunnels,
    /// This node's memory for each job.
    segments: BTreeMap<u64, MemoryFile>,
    /// The rank that each connection asked for; it has it once it is welcomed.
    claims: BTreeMap<ConnectionId, usize>,
    joined: BTreeSet<usize>,
    is_finishing: bool,
}

impl Proxy {
    pub fn new() -> io::Result<Self> {
        let own = |stream: &dyn AsFd| stream.as_fd().try_clone_to_owned();
        let parent = Relay::new(own(&io::stdin())?.into(), own(&io::stdout())?.into());
        let (connections, link) = (Connections::new()?, Link::default());
        let (outbox, (input, outputs, output_under_way)) = (link.outbox.clone(), Default::default());
        Ok(Self {
            pipes: Pipes { outbox, input, outputs, output_under_way },
            parent,
            adoption: None,
            logins: Logins::default(),
            link,
            stalls: Stalls::default(),
            node: Node::new(&connections.name)?,
            connections,
            signals: Signals::catch(&[libc::SIGHUP, libc::SIGINT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2])?,
            tunnels: Tunnels::default(),
            segments: BTreeMap::new(),
            claims: BTreeMap::new(),
            joined: BTreeSet::new(),
            is_finishing: false,
        })
    }

    pub fn run(mut self) -> u8 {
        self.node.ensure_watchdog();
        while !(self.is_finishing && self.parent.is_flushed() && self.logins.is_empty()) {
            if self.serve().is_err() && !self.await_adoption() {
                self.node.close(false);
                return 1;
            }
        }
        0
    }

    /// Returns whether mpiexec has come.
    fn accept_adoption(&mut self) -> bool {
        let caller = self.adoption.as_ref().and_then(|it| local_socket::of_this_user(it.accept().ok()?.0).ok());
        let Some((Ok(input), output)) = caller.map(OwnedFd::from).map(|it| (it.try_clone(), it)) else { return false };
        (self.parent, self.adoption) = (Relay::new(input.into(), output.into()), None);
        true
    }

    /// The ranks are stopped meanwhile, since the others may have been told that they are dead.
    fn await_adoption(&mut self) -> bool {
        // mpiexec may first try the parent in vain.
        let give_up = Instant::now() + 2 * relay::timeout();
        self.adoption.iter().for_each(|_| self.node.signal_all(libc::SIGSTOP));
        while let Some(listener) = self.adoption.as_ref().filter(|_| Instant::now() < give_up) {
            let mut poll_set = PollSet::default();
            poll_set.readable(listener, ());
            _ = poll_set.wait(Some(relay::heartbeat_gap()));
            self.logins.flush();
            if self.accept_adoption() {
                self.node.signal_all(libc::SIGCONT);
                return true;
            }
        }
        false
    }

    fn serve(&mut self) -> Result<(), Loss> {
        let mut poll_set = PollSet::default();
        let outputs = self.pipes.outputs.iter().filter(|_| self.pipes.output_under_way < OUTPUT_WINDOW);
        outputs.for_each(|(&key, pipe)| poll_set.readable(pipe, Event::Output(key)));
        self.connections.register(&mut poll_set, true, Event::Call);
        self.node.decoy().inspect(|decoy| poll_set.readable(decoy, Event::Decoy));
        self.pipes.input.register(&mut poll_set, || Event::Other);
        self.tunnels.register(&mut poll_set, Event::Tunnel);
        poll_set.readable(&self.signals, Event::Other);
        self.adoption.iter().for_each(|listener| poll_set.readable(listener, Event::Other));
        let deadlines = [self.node.next_scan, self.logins.register(&mut poll_set, Event::Child)].into_iter().flatten();
        let deadline = deadlines.fold(self.parent.register(&mut poll_set, Event::Parent, Event::Other), Instant::min);
        let mut has_packets = false;
        for event in poll_set.wait(Some(deadline.saturating_duration_since(Instant::now()))) {
            match event {
                Event::Output(key) => self.pipes.forward_output(key),
                Event::Call(Some(connection)) => self.listen(connection),
                Event::Call(None) => self.accept(),
                Event::Decoy => {
                    self.node.drop_decoy();
                    self.fail(other_mpi::called_for_hydra());
                }
                Event::Tunnel(id) => {
                    self.tunnels.serve(id).into_iter().for_each(|it| self.link.outbox.send(&Frame::Tunnel(id, it)))
                }
                Event::Parent => has_packets = true,
                Event::Child(Some(host)) => self.logins.mark_readable(host),
                Event::Child(None) | Event::Other => {}
            }
        }
        while let Some(signal) = self.signals.take() {
            match signal.number {
                libc::SIGCHLD => self.report_ended(),
                // A scheduler signals every process on the node. The ranks need this one while they checkpoint.
                number => self.link.outbox.send(&Frame::Signal { number, ranks_only: false }),
            }
        }
        has_packets &= !self.accept_adoption();
        for packet in self.parent.receive(has_packets)? {
            match packet.host {
                Some(host) => self.logins.send(host, packet),
                None => {
                    let mut frames = self.link.accept(&packet)?;
                    // Logins take longer than forks, so they begin first.
                    frames.sort_by_key(|frame| !matches!(frame, Frame::LogIn { .. }));
                    frames.into_iter().for_each(|frame| self.obey(frame));
                }
            }
        }
        for (host, news) in self.logins.receive() {
            match news {
                Ok(packet) => self.parent.send(&Packet { host: Some(host), ..packet }),
                Err(loss) => self.link.outbox.send(&Frame::Lost(host, loss)),
            }
        }
        if let Some(text) = self.node.scan(|proc| self.joined.contains(&proc)) {
            self.link.outbox.send(&Frame::Note { text, of_other_mpi: true });
        }
        self.pipes.input.advance().inspect(|&is_wanted| self.link.outbox.send(&Frame::InputTaken { is_wanted }));
        self.link.take_packet().inspect(|packet| self.parent.send(packet));
        self.parent.flush();
        self.logins.flush();
        Ok(())
    }

    fn fail(&self, failure: Failure) {
        self.link.outbox.send(&Frame::Failed(failure));
    }

    fn accept(&mut self) {
        if let Err(cause) = self.connections.accept() {
            self.fail(Error::from_os("accept a rank's connection", &cause).into());
        }
    }

    fn listen(&mut self, id: ConnectionId) {
        while let Some(message) = self.connections.hear(id) {
            match (message, self.connections.open[&id].proc) {
                (Message::Leave, _) => self.hang_up(id),
                (Message::Watch { job, alarm }, Some(_)) if self.segments.contains_key(&job) => {
                    let watched = self.connections.watch(id, alarm, &self.segments[&job]);
                    watched.unwrap_or_else(|error| self.fail(error.into()));
                }
                (Message::Stalled(stall), Some(proc)) => {
                    self.connections.answer(id, Message::Noted);
                    let members = self.connections.members_here();
                    let living = || members.chain(self.node.children().map(|(_, proc)| proc)).collect();
                    let quiet = self.stalls.hear(proc, stall, Instant::now(), living);
                    quiet.into_iter().for_each(|quiet| self.link.outbox.send(&Frame::Quiet(quiet)));
                }
                (message, _) => {
                    if let Message::Join { proc, .. } = message {
                        self.hear_last_words(proc as usize);
                        self.claims.insert(id, proc as usize);
                    }
                    self.link.outbox.send(&Frame::Control { connection: id, message });
                }
            }
        }
    }

    fn hang_up(&mut self, connection: ConnectionId) {
        self.claims.remove(&connection);
        if let Some(closed) = self.connections.close(connection) {
            closed.proc.inspect(|&proc| self.stalls.forget(proc));
            self.link.outbox.send(&Frame::HungUp { connection });
        }
    }

    /// mpiexec must know what a rank's process last said before it judges the rank.
    fn hear_last_words(&mut self, proc: usize) {
        let Some(id) = self.connections.of_proc(proc) else { return };
        self.listen(id);
        if self.connections.open.get(&id).is_some_and(|connection| process::has_ended(connection.pid)) {
            self.hang_up(id);
        }
    }

    fn report_ended(&mut self) {
        while let Some((proc, status)) = self.node.reap() {
            self.hear_last_words(proc);
            let ran_out_of_memory = self.node.memory_kills.explain(status);
            self.link.outbox.send(&Frame::Ended { proc, raw_status: status.into_raw(), ran_out_of_memory });
        }
    }

    fn member(&self, proc: usize) -> Option<u32> {
        Some(self.connections.open[&self.connections.of_proc(proc)?].pid)
    }

    fn obey(&mut self, frame: Frame) {
        match frame {
            Frame::LogIn { host, words, directory, fanout } => {
                self.logins.fanout = fanout;
                if self.log_in(host, &words, directory).is_none() {
                    self.link.outbox.send(&Frame::Lost(host, Loss::Refused));
                }
            }
            Frame::AbandonLogins => self
                .logins
                .abandon(false)
                .into_iter()
                .for_each(|host| self.link.outbox.send(&Frame::Lost(host, Loss::Closed))),
            Frame::OutliveParent(socket) => self.adoption = local_socket::listen(&socket).ok(),
            Frame::LookAgain(wave) => self.stalls.look_again(wave),
            Frame::Survey => self.link.outbox.send(&Frame::Stalls(self.stalls.reports())),
            Frame::Start(launch) => self.start(launch),
            Frame::Control { connection, message } => {
                self.answer(connection, message).unwrap_or_else(|error| self.fail(error.into()))
            }
            Frame::StreamClosed { proc, stream } => drop(self.pipes.outputs.remove(&(proc, stream))),
            Frame::Signal { number, ranks_only: false } => {
                self.parent.is_suspended = number == libc::SIGSTOP;
                self.node.signal_all(number);
            }
            Frame::Signal { number, .. } => self.node.signal_ranks(number, |proc| self.member(proc)),
            Frame::Kill(procs) => self.node.kill(procs, |proc| self.member(proc)),
            Frame::Deaths(deaths) => self.connections.announce(&deaths).unwrap_or_else(|error| self.fail(error.into())),
            Frame::Input(bytes) => self.pipes.input.feed(bytes),
            Frame::Cancel(procs) => self.node.cancel(|proc| procs.contains(&proc)),
            Frame::Tunnel(id, traffic) => {
                self.tunnels.obey(id, traffic).into_iter().for_each(|it| self.link.outbox.send(&Frame::Tunnel(id, it)))
            }
            Frame::OutputTaken { bytes } => {
                self.pipes.output_under_way = self.pipes.output_under_way.saturating_sub(bytes)
            }
            Frame::Release { job } => drop(self.segments.remove(&job)),
            Frame::Finish { went_well } => {
                self.node.close(went_well);
                // One read empties a pipe.
                let unread = self.pipes.outputs.iter().filter(|(_, pipe)| poll::is_readable(pipe)).map(|(&key, _)| key);
                unread.collect::<Vec<_>>().into_iter().for_each(|key| self.pipes.forward_output(key));
                self.pipes.outputs.clear();
                (self.is_finishing, self.adoption) = (true, None);
            }
            _ => {}
        }
    }

    fn log_in(&mut self, host: usize, words: &[OsString], directory: OsString) -> Option<()> {
        let mut command = Command::new(words.first()?);
        command.args(&words[1..]).current_dir(directory);
        self.logins.start(host, command, self.pipes.output(helper_proc(host), 1).ok()?, self.node.file_limit()).ok()
    }

    fn start(&mut self, mut launch: Launch) {
        let is_own =
            |name: &OsString| OWN_VARIABLES.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()));
        for app in &mut launch.apps {
            app.program.env.retain(|(name, _)| name != "HOSTNAME");
            app.program.env.extend(std::env::vars_os().filter(|(name, _)| is_own(name)));
        }
        let failure = self.node.start(&launch, &mut self.pipes).err();
        self.node.next_scan = Some(Instant::now());
        self.link.outbox.send(&Frame::Started(failure));
    }

    /// Passes mpiexec's message on. A welcome gets this node's part.
    fn answer(&mut self, id: ConnectionId, mut message: Message) -> Result<(), Error> {
        let Some(&proc) = self.claims.get(&id) else { return Ok(()) };
        let mut attached = None;
        if let Message::Welcome(place) = &mut message {
            let segment: &MemoryFile = match self.segments.entry(place.id) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(tercet::boot::new_segment()?),
            };
            self.node.complete(place, proc);
            self.connections.assign(id, proc);
            attached = Some(segment.as_fd());
            self.joined.insert(proc);
        }
        self.connections.open.get(&id).inspect(|connection| connection.answer(message, attached));
        Ok(())
    }
}
