//! The tree of proxies: growing it, carrying frames through it, and mending it when a host is lost.

use std::ffi::OsString;

use tercet::error::Error;
use tercet::platform::process;

use super::state::{RemoteHost, Supervisor};
use crate::diagnoses;
use crate::failure::Failure;
use crate::hosts::Host;
use crate::output::helper_proc;
use crate::process_table::Cause;
use crate::remote::frame::Frame;
use crate::remote::link::Link;
use crate::remote::relay::Loss;
use crate::remote::tunnel::Traffic;
use crate::routes::{Route, Target};

fn complaints_of(host: &Host) -> Route {
    Route { label: format!("{}: ", host.name), targets: vec![Target::Own(1)] }
}

impl Supervisor {
    /// Returns the host's number.
    pub(super) fn start_proxy(&mut self, host: &Host) -> Result<usize, Error> {
        let (number, link) = (self.remotes.len(), Link::default());
        let mut socket = None;
        if let Some(parent) = self.logins.parent_of(number).filter(|&parent| self.remotes[parent].link.is_some()) {
            let command = self.options.remote_shell.command(host, None)?;
            let words = [command.get_program()].into_iter().chain(command.get_args()).map(OsString::from).collect();
            let (directory, fanout) = (std::env::current_dir().unwrap_or_default().into(), self.logins.fanout);
            self.output.open_fed(helper_proc(number), 1, complaints_of(host))?;
            self.tell_proxy(parent, &Frame::LogIn { host: number, words, directory, fanout });
            socket = self.options.is_fault_tolerant.then(|| format!("tercet-proxy-{:016x}", process::random()));
        } else {
            self.log_in(number, host, None)?;
        }
        socket.iter().for_each(|name| link.outbox.send(&Frame::OutliveParent(name.clone())));
        if self.deaths_told > 0 {
            link.outbox.send(&Frame::Deaths(self.deaths[..self.deaths_told].into()));
        }
        let (procs, starting) = Default::default();
        let (host, link) = (host.clone(), Some(link));
        self.remotes.push(RemoteHost { host, link, socket, procs, starting, unconfirmed_output: 0 });
        Ok(number)
    }

    /// From here, to start a proxy, or to reach the one that waits at `socket`.
    fn log_in(&mut self, number: usize, host: &Host, socket: Option<&str>) -> Result<(), Error> {
        let command = self.options.remote_shell.command(host, socket)?;
        let (program, complaints) =
            (command.get_program().to_owned(), self.output.open(helper_proc(number), complaints_of(host))?);
        let started = self.logins.start(number, command, complaints, self.node.file_limit());
        started
            .map_err(|cause| Error::from_os(format_args!("run {} to reach {}", program.display(), host.name), &cause))
    }

    pub(super) fn tell_proxy(&self, host: usize, frame: &Frame) {
        self.remotes[host].link.as_ref().inspect(|link| link.outbox.send(frame));
    }

    pub(super) fn tell_proxies(&self, frame: &Frame) {
        (0..self.remotes.len()).for_each(|host| self.tell_proxy(host, frame));
    }

    /// Parents come first, so a child's packets find its login begun.
    pub(super) fn flush_to_proxies(&mut self) {
        let takes_output = !self.output.is_backed_up();
        for (host, remote) in self.remotes.iter_mut().enumerate() {
            let Some(link) = &mut remote.link else { continue };
            if remote.unconfirmed_output > 0 && takes_output {
                link.outbox.send(&Frame::OutputTaken { bytes: std::mem::take(&mut remote.unconfirmed_output) });
            }
            link.take_packet().into_iter().for_each(|packet| self.logins.send(host, packet));
        }
        self.logins.flush();
    }

    /// Becomes the host's parent. Returns whether that has begun.
    fn adopt(&mut self, number: usize) -> bool {
        let RemoteHost { host, link: Some(link), socket, .. } = &self.remotes[number] else { return false };
        let (host, has_heard, socket) = (host.clone(), link.has_heard(), socket.clone().filter(|_| link.has_heard()));
        if self.ending.is_some()
            || (has_heard && socket.is_none())
            || self.log_in(number, &host, socket.as_deref()).is_err()
        {
            return false;
        }
        for (below, remote) in self.remotes.iter_mut().enumerate().skip(number) {
            remote.link.as_mut().filter(|_| self.logins.way_from(below).any(|host| host == number)).map(Link::repeat);
        }
        true
    }

    /// Another proxy has lost its child. Not every cluster lets its nodes log in to each other.
    pub(super) fn lose_grandchild(&mut self, host: usize, loss: Loss) {
        if self.remotes[host].link.as_ref().is_some_and(Link::has_heard) || !self.adopt(host) {
            self.lose(host, loss);
        }
    }

    pub(super) fn lose(&mut self, host: usize, loss: Loss) {
        let name = &self.remotes[host].host.name;
        let message = match loss {
            Loss::OtherVersion(version) => format!("{name} has another version of Tercet ({version})"),
            Loss::Closed => format!("lost the connection to {name}"),
            Loss::Refused => {
                format!(
                    "cannot start on {name}; it must admit you without a password, and have Tercet at the same path"
                )
            }
            Loss::Silent(time) => format!("{name} has not answered for {} s (TERCET_NODE_TIMEOUT)", time.as_secs()),
        };
        for world in std::mem::take(&mut self.remotes[host].starting) {
            self.confirm(world, Some(Failure { status: 1, message: message.clone() }));
        }
        let procs = std::mem::take(&mut self.remotes[host].procs);
        let is_lost = |&proc: &usize| self.table.procs[proc].is_living() && self.table.procs[proc].death.is_none();
        let lost: Vec<_> = procs.iter().copied().filter(is_lost).collect();
        if !lost.is_empty() && self.options.is_fault_tolerant && self.ending.is_none() {
            lost.iter().for_each(|&proc| self.table.blame(proc, Cause::Lost));
            self.output.say(&format!("{message}; the others go on without {}", diagnoses::name(&self.table, lost)));
        } else if !lost.is_empty() {
            self.fail(Failure { status: 1, message });
        }
        self.remotes[host].link = None;
        self.write_off(procs);
        self.connections.close_relayed(host);
        self.input_taken(Some(host), false);
        let tunnels = self.tunnel_ends.iter().filter(|(_, ends)| ends.contains(&Some(host))).map(|(&id, _)| id);
        tunnels.collect::<Vec<_>>().into_iter().for_each(|id| self.route(id, Some(host), Traffic::Close));

        let fanout = self.logins.fanout;
        for child in (0..self.remotes.len()).skip((host + 1).saturating_mul(fanout)).take(fanout) {
            if self.remotes[child].link.is_some() && !self.logins.has(child) && !self.adopt(child) {
                self.lose(child, Loss::Closed);
            }
        }
    }

    /// Gives up the hosts that have never answered, or all.
    pub(super) fn abandon_proxies(&mut self, all: bool) {
        self.tell_proxies(&Frame::AbandonLogins);
        self.logins.abandon(all).into_iter().for_each(|host| self.lose(host, Loss::Closed));
    }
}
