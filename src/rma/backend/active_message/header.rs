//! The start of every message.

use serde::{Deserialize, Serialize};

use crate::rma::action::Action;
use crate::rma::control::Signal;
use crate::rma::ticket_lock::LockKind;

/// An address and a length.
pub type Run = [usize; 2];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Followed by the runs, which count from the window's base, and the operand.
    Operation {
        action: Action,
        fetches: bool,
        atomic: bool,
        runs: u16,
    },
    /// Answered with a byte that says whether the origin has the lock.
    Signal(Signal),
    /// Answered with a bit for each member, set for those whose turn has come.
    Unlock(LockKind),
    Answer {
        refused: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub window: u64,
    /// Pairs an answer with its request.
    pub token: u64,
    pub request: Request,
}

impl Header {
    /// The same for all, which keeps what follows aligned.
    pub const BYTES: usize = 32;

    pub fn encode(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        postcard::to_slice(&self, &mut bytes).expect("every header fits");
        bytes
    }

    /// The header, and what follows it.
    pub fn decode(message: &[u8]) -> Option<(Self, &[u8])> {
        let (header, body) = message.split_at_checked(Self::BYTES)?;
        Some((postcard::from_bytes(header).ok()?, body))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::datatype::Predefined;
    use crate::op::Builtin;

    #[test]
    fn the_longest_headers_fit() {
        let action = Action::Combine(Builtin::Max, *Predefined::ALL.last().unwrap());
        let operation = Request::Operation { action, fetches: false, atomic: true, runs: u16::MAX };
        for request in [operation, Request::Signal(Signal::Lock(LockKind::Exclusive, u32::MAX))] {
            let header = Header { window: u64::MAX, token: u64::MAX, request };
            assert_eq!(Header::decode(&[&header.encode()[..], b"body"].concat()), Some((header, &b"body"[..])));
        }
        assert_eq!(Header::decode(&[0; Header::BYTES - 1]), None);
    }
}
