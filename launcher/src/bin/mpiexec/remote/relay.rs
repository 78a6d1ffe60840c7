//! One end of the connection between mpiexec and a proxy. It never blocks, and notices silence.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Write};
use std::rc::Rc;
use std::time::{Duration, Instant};

use tercet::boot::codec;
use tercet::config;
use tercet::platform::poll::{self, PollSet};
use tercet_launcher::install::VERSION;

use super::frame::Frame;

/// Each end starts with this and its version on a line. What a login script prints before it is skipped.
const GREETING: &[u8] = b"tercet-relay ";
const HEARTBEATS_PER_TIMEOUT: u32 = 10;

#[derive(Clone, Default)]
pub struct Outbox(Rc<RefCell<VecDeque<u8>>>);

impl Outbox {
    pub fn send(&self, frame: &Frame) {
        self.0.borrow_mut().extend(codec::encode(frame));
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }
}

pub enum Loss {
    Closed,
    Silent(Duration),
    OtherVersion(String),
}

pub struct Relay {
    pub outbox: Outbox,
    pub was_greeted: bool,
    /// The other end has said that it stops, so its silence means nothing.
    pub is_suspended: bool,
    input: File,
    output: File,
    received: Vec<u8>,
    heard: Instant,
    next_heartbeat: Instant,
}

fn timeout() -> Duration {
    const NEVER: u64 = 1 << 30;
    Duration::from_secs(Some(config::NODE_TIMEOUT.get().min(NEVER)).filter(|&seconds| seconds > 0).unwrap_or(NEVER))
}

impl Relay {
    pub fn new(input: File, output: File) -> Self {
        let outbox = Outbox(Rc::new(RefCell::new([GREETING, VERSION.as_bytes(), b"\n"].concat().into())));
        let now = Instant::now();
        Self {
            outbox,
            was_greeted: false,
            is_suspended: false,
            input,
            output,
            received: Vec::new(),
            heard: now,
            next_heartbeat: now,
        }
    }

    pub fn register<T>(&self, poll_set: &mut PollSet<T>, event: impl Fn() -> T) {
        poll_set.readable(&self.input, event());
        if !self.outbox.is_empty() {
            poll_set.writable(&self.output, event());
        }
    }

    /// When `receive` and `flush` have to be called next.
    pub fn deadline(&self) -> Instant {
        self.next_heartbeat.min(self.heard + timeout())
    }

    /// An end that is this late with its own heartbeat was stopped itself, as when a scheduler suspends the job.
    fn forgive_suspension(&mut self) {
        if self.is_suspended || self.next_heartbeat.elapsed() > timeout() / 2 {
            self.heard = Instant::now();
        }
    }

    /// Everything that has come; an error only once all before it has been returned.
    pub fn receive(&mut self) -> Result<Vec<Frame>, Loss> {
        self.forgive_suspension();
        if !poll::is_readable(&self.input) {
            return if self.heard.elapsed() >= timeout() { Err(Loss::Silent(timeout())) } else { Ok(Vec::new()) };
        }
        let mut piece = [0; 64 << 10];
        let length = self.input.read(&mut piece).ok().filter(|&length| length > 0).ok_or(Loss::Closed)?;
        self.received.extend_from_slice(&piece[..length]);
        self.heard = Instant::now();
        if !self.was_greeted && !self.take_greeting()? {
            return Ok(Vec::new());
        }
        let frames = std::iter::from_fn(|| codec::take(&mut self.received).transpose());
        frames.collect::<Result<_, _>>().map_err(|_| Loss::OtherVersion("unknown".into()))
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
            self.next_heartbeat = Instant::now() + (timeout() / HEARTBEATS_PER_TIMEOUT).min(Duration::from_secs(3));
            self.outbox.send(&Frame::Heartbeat);
        }
        let mut queue = self.outbox.0.borrow_mut();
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
        assert!(relay.receive().is_ok());
        relay.heard = long_ago;
        assert!(matches!(relay.receive(), Err(Loss::Silent(_))));
    }
}
