//! One message each way through a socket, while MPI's other traffic goes on.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use crate::p2p::Endpoint;
use crate::platform::socket::Socket;

/// Starts every message, so that a stranger's bytes are not taken for a length.
const GREETING: [u8; 8] = *b"tercet/1";
/// A sleep on a socket does not notice MPI messages, so it has to be short.
const NAP: Duration = Duration::from_millis(1);

pub(super) struct Conversation<'a> {
    endpoint: &'a Endpoint,
    socket: Socket,
}

impl<'a> Conversation<'a> {
    pub fn new(endpoint: &'a Endpoint, socket: Socket) -> Self {
        Self { endpoint, socket }
    }

    /// Repeats `attempt` while it would block.
    pub fn retry<T>(&self, deadline: Option<Instant>, mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        loop {
            match attempt() {
                Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                outcome => return outcome,
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(ErrorKind::TimedOut.into());
            }
            if !self.endpoint.progress() {
                self.socket.await_input(NAP);
            }
        }
    }

    /// Fills `unfilled`, and meanwhile sends what it can of `unsent`: both sides may have more to say than the socket holds.
    fn fill(&self, deadline: Option<Instant>, mut unfilled: &mut [u8], unsent: &mut &[u8]) -> io::Result<()> {
        while !unfilled.is_empty() {
            let received = self.retry(deadline, || {
                // A failure shows up in the receive too.
                if !unsent.is_empty() {
                    *unsent = &unsent[self.socket.try_send(unsent).unwrap_or(0)..];
                }
                self.socket.try_receive(unfilled)
            });
            match received? {
                0 => return Err(ErrorKind::ConnectionReset.into()),
                bytes => unfilled = &mut unfilled[bytes..],
            }
        }
        Ok(())
    }

    fn hear(&self, deadline: Option<Instant>, unsent: &mut &[u8]) -> io::Result<Vec<u8>> {
        let (mut greeting, mut length) = ([0; GREETING.len()], [0; 4]);
        self.fill(deadline, &mut greeting, unsent)?;
        if greeting != GREETING {
            return Err(io::Error::other("the other end is not this version of Tercet"));
        }
        self.fill(None, &mut length, unsent)?;
        let mut message = vec![0; u32::from_le_bytes(length) as usize];
        self.fill(None, &mut message, unsent)?;
        Ok(message)
    }

    fn send(&self, mut unsent: &[u8]) -> io::Result<()> {
        while !unsent.is_empty() {
            unsent = &unsent[self.retry(None, || self.socket.try_send(unsent))?..];
        }
        Ok(())
    }

    /// Says nothing unless the other side's message begins before the deadline.
    pub fn answer(&self, deadline: Option<Instant>, message: &[u8]) -> io::Result<Vec<u8>> {
        let theirs = self.hear(deadline, &mut &[][..])?;
        self.send(&framed(message)).map(|()| theirs)
    }

    pub fn swap(&self, message: &[u8]) -> io::Result<Vec<u8>> {
        let mut unsent = &framed(message)[..];
        let theirs = self.hear(None, &mut unsent)?;
        self.send(unsent).map(|()| theirs)
    }
}

fn framed(message: &[u8]) -> Vec<u8> {
    [&GREETING[..], &(message.len() as u32).to_le_bytes(), message].concat()
}
