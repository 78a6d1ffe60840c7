//! One end of the connection between a proxy and its parent. It never blocks, and notices silence.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Write};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tercet::boot::codec;
use tercet::config;
use tercet::platform::poll::{self, PollSet};
use tercet_launcher::install::VERSION;

/// Each end starts with this and its version on a line. What a login script prints before it is skipped.
const GREETING: &[u8] = b"tercet-relay ";
const HEARTBEATS_PER_TIMEOUT: u32 = 10;

/// A piece of a host's stream. The default is a heartbeat.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Packet {
    /// Whose stream it is, unless the child's.
    pub host: Option<usize>,
    pub offset: usize,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// How much of the stream in the other direction has come.
    pub received: usize,
    pub wants_repeat: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Loss {
    Closed,
    /// It closed without a greeting.
    Refused,
    Silent(Duration),
    OtherVersion(String),
}

impl From<codec::Malformed> for Loss {
    fn from(_: codec::Malformed) -> Self {
        Self::OtherVersion("unknown".into())
    }
}

pub struct Relay {
    pub was_greeted: bool,
    /// The other end has said that it stops, so its silence means nothing.
    pub is_suspended: bool,
    input: File,
    output: File,
    unsent: VecDeque<u8>,
    received: Vec<u8>,
    heard: Instant,
    next_heartbeat: Instant,
}

pub fn timeout() -> Duration {
    const NEVER: u64 = 1 << 30;
    Duration::from_secs(Some(config::NODE_TIMEOUT.get().min(NEVER)).filter(|&seconds| seconds > 0).unwrap_or(NEVER))
}

pub fn heartbeat_gap() -> Duration {
    (timeout() / HEARTBEATS_PER_TIMEOUT).min(Duration::from_secs(3))
}

impl Relay {
    pub fn new(input: File, output: File) -> Self {
        let now = Instant::now();
        Self {
            unsent: [GREETING, VERSION.as_bytes(), b"\n"].concat().into(),
            was_greeted: false,
            is_suspended: false,
            input,
            output,
            received: Vec::new(),
            heard: now,
            next_heartbeat: now,
        }
    }

    pub fn send(&mut self, packet: &Packet) {
        self.unsent.extend(&codec::encode(packet));
    }

    pub fn is_flushed(&self) -> bool {
        self.unsent.is_empty()
    }

    /// Returns when `receive` and `flush` have to be called next.
    pub fn register<T>(&self, poll_set: &mut PollSet<T>, readable: T, writable: T) -> Instant {
        poll_set.readable(&self.input, readable);
        if !self.is_flushed() {
            poll_set.writable(&self.output, writable);
        }
        self.next_heartbeat.min(self.heard + timeout())
    }

    /// An end that is this late with its own heartbeat was stopped itself, as when a scheduler suspends the job.
    fn forgive_suspension(&mut self) {
        if self.is_suspended || self.next_heartbeat.elapsed() > timeout() / 2 {
            self.heard = Instant::now();
        }
    }

    /// Everything that has come; an error only once all before it has been returned.
    pub fn receive(&mut self, is_readable: bool) -> Result<Vec<Packet>, Loss> {
        self.forgive_suspension();
        if !is_readable {
            let is_silent = self.heard.elapsed() >= timeout() && !poll::is_readable(&self.input);
            return if is_silent { Err(Loss::Silent(timeout())) } else { Ok(Vec::new()) };
        }
        let (mut piece, closed) = ([0; 64 << 10], if self.was_greeted { Loss::Closed } else { Loss::Refused });
        let length = self.input.read(&mut piece).ok().filter(|&length| length > 0).ok_or(closed)?;
        self.received.extend_from_slice(&piece[..length]);
        self.heard = Instant::now();
        if !self.was_greeted && !self.take_greeting()? {
            return Ok(Vec::new());
        }
        let mut packets = codec::take_all(&mut self.received)?;
        packets.retain(|packet| *packet != Packet::default());
        Ok(packets)
    }

    fn take_greeting(&mut self) -> Result<bool, Loss> {
        let start = self.received.windows(GREETING.len()).position(|window| window == GREETING);
        let rest = &self.received[start.map_or(self.received.len(), |start| start + GREETING.len())..];
        let Some(end) = rest.iter().position(|&byte| byte == b'\n') else { return Ok(false) };
        if rest[..end] != *VERSION.as_bytes() {
            return Err(Loss::OtherVersion(String::from_utf8_lossy(&rest[..end]).into_owned()));
        }
        self.received = rest[end + 1..].to_vec();
        self.was_greeted = true;
        Ok(true)
    }

    /// Writes what fits. If the other end is gone, `receive` will say so.
    pub fn flush(&mut self) {
        if Instant::now() >= self.next_heartbeat {
            self.forgive_suspension();
            self.next_heartbeat = Instant::now() + heartbeat_gap();
            self.send(&Packet::default());
        }
        let queue = &mut self.unsent;
        while !queue.is_empty() && poll::is_writable(&self.output) {
            let ready = queue.as_slices().0;
            let written = self.output.write(&ready[..ready.len().min(libc::PIPE_BUF)]).unwrap_or(queue.len());
            queue.drain(..written);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_end_that_writes_first_after_a_suspension_does_not_blame_the_other() {
        let (ours, _theirs) = std::os::unix::net::UnixStream::pair().unwrap();
        let end = || File::from(std::os::fd::OwnedFd::from(ours.try_clone().unwrap()));
        let (mut relay, long_ago) = (Relay::new(end(), end()), Instant::now() - timeout());
        (relay.heard, relay.next_heartbeat) = (long_ago, long_ago);
        relay.flush();
        assert!(relay.receive(false).is_ok());
        relay.heard = long_ago;
        assert!(matches!(relay.receive(false), Err(Loss::Silent(_))));
    }
}
