//! The other hosts of a job, each behind its proxy.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Instant;

use tercet::error::Error;
use tercet::platform::poll::PollSet;
use tercet::platform::process;

use super::state::{Event, Supervisor};
use crate::failure::Failure;
use crate::node::Launch;
use crate::remote::frame::Frame;

impl Supervisor {
    pub(super) fn start_remotely(&mut self, host: usize, world: usize, launch: Launch) -> Result<(), Error> {
        for slot in &launch.slots {
            let proc = &mut self.table.procs[slot.proc];
            proc.child = Some(crate::process_table::REMOTE);
            for stream in 0..if launch.merge_output { 1 } else { 2 } {
                self.output.open_fed(slot.proc, stream, self.options.routes.route(stream, proc))?;
            }
        }
        let remote = &mut self.remotes[host];
        remote.procs.retain(|&proc| self.table.procs[proc].is_living());
        remote.procs.extend(launch.slots.iter().map(|slot| slot.proc));
        remote.starting.push_back(world);
        self.tell_proxy(host, &Frame::Start(launch));
        Ok(())
    }

    /// Returns the proxies' next deadline.
    pub(super) fn register_proxies(&self, poll_set: &mut PollSet<Event>) -> Option<Instant> {
        // Reading a terminal from the background would stop mpiexec.
        if let Some(input) = self.input.as_ref().filter(|input| {
            input.readers.values().all(|&has_taken| has_taken) && !process::is_in_background(&input.file)
        }) {
            poll_set.readable(&input.file, Event::Input);
        }
        self.logins.register(poll_set, Event::Proxy)
    }

    pub(super) fn forward_input(&mut self) {
        let Some(mut input) = self.input.take() else { return };
        let mut piece = [0; 64 << 10];
        let length = input.file.read(&mut piece).unwrap_or(0);
        for (host, has_taken) in &mut input.readers {
            *has_taken = false;
            match *host {
                Some(host) => self.tell_proxy(host, &Frame::Input(piece[..length].into())),
                None => self.input_pipes.feed(piece[..length].into()),
            }
        }
        self.input = (length > 0).then_some(input);
    }

    pub(super) fn input_taken(&mut self, host: Option<usize>, is_wanted: bool) {
        self.input.take_if(|input| {
            _ = if is_wanted { input.readers.insert(host, true) } else { input.readers.remove(&host) };
            input.readers.is_empty()
        });
    }

    pub(super) fn hear_proxies(&mut self) {
        for (host, news) in self.logins.receive() {
            let Some(link) = self.remotes.get_mut(host).and_then(|remote| remote.link.as_mut()) else { continue };
            match news.and_then(|packet| Ok(link.accept(&packet)?)) {
                Ok(frames) => frames.into_iter().for_each(|frame| self.on_frame(host, frame)),
                Err(loss) => self.lose(host, loss),
            }
        }
    }

    fn on_frame(&mut self, host: usize, frame: Frame) {
        let name = &self.remotes[host].host.name;
        let there = |failure: Failure| Failure { message: format!("on {name}: {}", failure.message), ..failure };
        match frame {
            Frame::Control { connection, message } => {
                let Some(link) = &self.remotes[host].link else { return };
                let id = self.connections.relayed(host, connection, &link.outbox);
                self.handle(id, message);
            }
            Frame::Lost(child, loss) => self.lose_grandchild(child, loss),
            Frame::Quiet(summary) => self.detector.hear(Some(host), summary),
            Frame::Stalls(reports) => {
                if let Some(survey) = self.survey.as_mut().filter(|survey| survey.awaited.contains(&host)) {
                    survey.awaited.remove(&host);
                    survey.reports.extend(reports);
                }
            }
            Frame::HungUp { connection } => self.hang_up(crate::connections::relayed_id(host, connection)),
            Frame::Ended { proc, raw_status, ran_out_of_memory } => {
                self.child_ended(proc, ExitStatus::from_raw(raw_status), ran_out_of_memory)
            }
            Frame::Output { proc, stream, bytes } => {
                self.remotes[host].unconfirmed_output += bytes.len();
                if !self.output.feed(proc, stream, Some(&bytes)) {
                    self.tell_proxy(host, &Frame::StreamClosed { proc, stream });
                }
            }
            Frame::StreamClosed { proc, stream } => _ = self.output.feed(proc, stream, None),
            Frame::InputTaken { is_wanted } => self.input_taken(Some(host), is_wanted),
            Frame::Tunnel(id, traffic) => self.route(id, Some(host), traffic),
            Frame::Signal { number, .. } => self.on_proxys_signal(host, number),
            Frame::Note { text, of_other_mpi } => {
                self.saw_other_mpi |= of_other_mpi;
                self.output.say(&format!("on {name}: {text}"));
            }
            Frame::Failed(failure) => self.fail(there(failure)),
            Frame::Started(failure) => {
                let failure = failure.map(there);
                self.remotes[host].starting.pop_front().inspect(|&world| self.confirm(world, failure));
            }
            _ => {}
        }
    }

    pub(super) fn child_ended(&mut self, proc: usize, status: ExitStatus, ran_out_of_memory: bool) {
        (self.table.procs[proc].ran_out_of_memory, self.detector.has_news) = (ran_out_of_memory, true);
        self.table.child_ended(proc, status);
    }

    /// Nothing more will be heard of these ranks.
    pub(super) fn write_off(&mut self, procs: impl IntoIterator<Item = usize>) {
        for proc in procs {
            (self.table.procs[proc].child, self.detector.has_news) = (None, true);
            self.connections.of_proc(proc).into_iter().for_each(|connection| self.hang_up(connection));
            (0..2).for_each(|stream| _ = self.output.feed(proc, stream, None));
        }
    }
}
