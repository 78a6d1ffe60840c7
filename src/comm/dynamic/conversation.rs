//! One message each way through a socket, while MPI's other traffic goes on.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use crate::os::socket::Socket;
use crate::p2p::Endpoint;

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

    pub fn say(&self, message: &[u8]) -> io::Result<()> {
        let framed = [&GREETING[..], &(message.len() as u32).to_le_bytes(), message].concat();
        let mut rest = &framed[..];
        while !rest.is_empty() {
            rest = &rest[self.retry(None, || self.socket.try_send(rest))?..];
        }
        Ok(())
    }

    fn fill(&self, deadline: Option<Instant>, mut rest: &mut [u8]) -> io::Result<()> {
        while !rest.is_empty() {
            match self.retry(deadline, || self.socket.try_receive(rest))? {
                0 => return Err(ErrorKind::ConnectionReset.into()),
                bytes => rest = &mut rest[bytes..],
            }
        }
        Ok(())
    }

    /// The deadline is for the message's beginning.
    pub fn listen(&self, deadline: Option<Instant>) -> io::Result<Vec<u8>> {
        let (mut greeting, mut length) = ([0; GREETING.len()], [0; 4]);
        self.fill(deadline, &mut greeting)?;
        if greeting != GREETING {
            return Err(io::Error::other("the other end is not this version of Tercet"));
        }
        self.fill(None, &mut length)?;
        let mut message = vec![0; u32::from_le_bytes(length) as usize];
        self.fill(None, &mut message)?;
        Ok(message)
    }

    pub fn speak_first(&self, message: &[u8]) -> io::Result<Vec<u8>> {
        self.say(message)?;
        self.listen(None)
    }
}
