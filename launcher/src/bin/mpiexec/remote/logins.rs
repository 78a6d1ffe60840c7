//! The proxies that this process has started: its children in the tree.
//!
//! Hosts are numbered as in a heap, so a packet's host says which way it goes. mpiexec may also be any host's parent.

use std::collections::BTreeMap;
use std::io::{self, PipeWriter};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Instant;

use tercet::platform::children::{self, FileLimit};
use tercet::platform::poll::PollSet;
use tercet::platform::{process, signals};

use super::relay::{Loss, Packet, Relay};

struct Login {
    /// The ssh or srun.
    shell: u32,
    relay: Relay,
    is_readable: bool,
}

#[derive(Default)]
pub struct Logins {
    /// The most children of a host; with 0, all are mpiexec's.
    pub fanout: usize,
    pub are_sruns: bool,
    all: BTreeMap<usize, Login>,
}

impl Logins {
    pub fn parent_of(&self, host: usize) -> Option<usize> {
        host.checked_div(self.fanout)?.checked_sub(1)
    }

    /// The host, its parent, and so on.
    pub fn way_from(&self, host: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(host), |&host| self.parent_of(host))
    }

    pub fn has(&self, host: usize) -> bool {
        self.all.contains_key(&host)
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn start(
        &mut self, host: usize, mut command: Command, complaints: PipeWriter, files: FileLimit,
    ) -> io::Result<()> {
        let ((their_input, output), (input, their_output)) = (io::pipe()?, io::pipe()?);
        // In a group of its own, it outlasts a Ctrl-C and can pass it on.
        command.stdin(their_input).stdout(their_output).stderr(complaints).process_group(0);
        // A scheduler's warning goes to every process of the job, and would kill ssh. srun copes by itself.
        let blocked = if self.are_sruns { &[][..] } else { &[libc::SIGUSR1, libc::SIGUSR2, libc::SIGTERM] };
        let shell = children::start(command, None, files, blocked)?;
        let relay = Relay::new(OwnedFd::from(input).into(), OwnedFd::from(output).into());
        self.all.insert(host, Login { shell, relay, is_readable: false });
        Ok(())
    }

    /// It is dropped if the way to the host is broken.
    pub fn send(&mut self, host: usize, packet: Packet) {
        let child = self.way_from(host).find(|&child| self.has(child));
        if let Some(login) = child.and_then(|child| self.all.get_mut(&child)) {
            login.relay.send(&Packet { host: (child != Some(host)).then_some(host), ..packet });
        }
    }

    /// Returns the next deadline. `event` gets a host that has to be marked readable.
    pub fn register<T>(&self, poll_set: &mut PollSet<T>, event: impl Fn(Option<usize>) -> T) -> Option<Instant> {
        let register =
            |(&host, login): (&usize, &Login)| login.relay.register(poll_set, event(Some(host)), event(None));
        self.all.iter().map(register).min()
    }

    pub fn mark_readable(&mut self, host: usize) {
        self.all.entry(host).and_modify(|login| login.is_readable = true);
    }

    /// The packets that have come and the children that are lost, each with its host.
    pub fn receive(&mut self) -> Vec<(usize, Result<Packet, Loss>)> {
        let mut news = Vec::new();
        self.all.retain(|&child, login| match login.relay.receive(std::mem::take(&mut login.is_readable)) {
            Ok(packets) => {
                news.extend(packets.into_iter().map(|packet| (packet.host.unwrap_or(child), Ok(packet))));
                true
            }
            Err(loss) => {
                if matches!(loss, Loss::Silent(_)) {
                    login.end(self.are_sruns);
                }
                news.push((child, Err(loss)));
                false
            }
        });
        news
    }

    pub fn flush(&mut self) {
        self.all.values_mut().for_each(|login| login.relay.flush());
    }

    /// Gives up the children that have never answered, or all. A proxy kills its ranks when it notices.
    pub fn abandon(&mut self, all: bool) -> Vec<usize> {
        let given_up = self.all.extract_if(.., |_, login| all || !login.relay.was_greeted);
        given_up.inspect(|(_, login)| login.end(self.are_sruns)).map(|(host, _)| host).collect()
    }
}

impl Login {
    fn end(&self, is_srun: bool) {
        if process::lineage(self.shell).is_some_and(|facts| facts.parent == std::process::id()) {
            signals::send(self.shell, if is_srun { libc::SIGTERM } else { libc::SIGKILL });
        }
    }
}
