//! The head of every message.

use crate::datatype::Predefined;
use crate::group::Rank;
use crate::op::Builtin;
use crate::rma::LockKind;
use crate::rma::action::Action;

/// An address and a length.
pub type Run = [usize; 2];

pub fn decode_run(bytes: &[u8; size_of::<Run>()]) -> Run {
    let words = bytes.as_chunks().0;
    [words[0], words[1]].map(usize::from_ne_bytes)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Followed by the runs and the operand.
    Order {
        action: Action,
        fetches: bool,
        atomic: bool,
        runs: usize,
    },
    /// Joins the lock's queue. Answered with a byte that says whether the origin has the lock.
    Lock(LockKind, Rank),
    /// Asks the same again.
    Claim(Rank),
    /// Answered with a bit for each member, set for those whose turn has come.
    Unlock(LockKind),
    Post(Rank),
    Complete,
    /// These two change a word, and are answered with its old value.
    Add(u64),
    Swap(u64),
    /// Says that some lock may have come free. Not answered.
    Nudge,
    Answer {
        refused: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// Names the window or word.
    pub site: u64,
    /// Pairs an answer with its request.
    pub token: u64,
    pub request: Request,
}

impl Head {
    pub const BYTES: usize = 32;

    pub fn encode(self) -> [u8; Self::BYTES] {
        let exclusive = |kind| u8::from(kind == LockKind::Exclusive);
        let (kind, details, argument) = match self.request {
            Request::Order { action, fetches, atomic, runs } => {
                let (verb, op, element) = match action {
                    Action::Keep => (0, 0, 0),
                    Action::Replace => (1, 0, 0),
                    Action::ReplaceIfEqual => (2, 0, 0),
                    Action::Combine(op, element) => (3, op as u8, element as u8),
                };
                (0, [fetches.into(), atomic.into(), verb, op, element], runs as u64)
            }
            Request::Lock(kind, origin) => (1, [exclusive(kind), 0, 0, 0, 0], origin.into()),
            Request::Claim(origin) => (2, [0; 5], origin.into()),
            Request::Unlock(kind) => (3, [exclusive(kind), 0, 0, 0, 0], 0),
            Request::Post(target) => (4, [0; 5], target.into()),
            Request::Complete => (5, [0; 5], 0),
            Request::Add(amount) => (6, [0; 5], amount),
            Request::Swap(value) => (7, [0; 5], value),
            Request::Nudge => (8, [0; 5], 0),
            Request::Answer { refused } => (9, [0; 5], refused.into()),
        };
        let mut bytes = [0; Self::BYTES];
        for (place, word) in bytes.chunks_mut(8).zip([self.site, self.token, argument, kind]) {
            place.copy_from_slice(&word.to_le_bytes());
        }
        bytes[Self::BYTES - details.len()..].copy_from_slice(&details);
        bytes
    }

    /// The head, and what follows it.
    pub fn decode(message: &[u8]) -> Option<(Self, &[u8])> {
        let (head, body) = message.split_first_chunk::<{ Self::BYTES }>()?;
        let &[site, token, argument, [kind, _, _, flag, atomic, verb, op, element]] = head.as_chunks().0 else {
            return None;
        };
        let [site, token, argument] = [site, token, argument].map(u64::from_le_bytes);
        let lock = if flag == 1 { LockKind::Exclusive } else { LockKind::Shared };
        let request = match kind {
            0 => {
                let action = match verb {
                    0 => Action::Keep,
                    1 => Action::Replace,
                    2 => Action::ReplaceIfEqual,
                    _ => Action::Combine(*Builtin::ALL.get(op as usize)?, *Predefined::ALL.get(element as usize)?),
                };
                Request::Order { action, fetches: flag == 1, atomic: atomic == 1, runs: argument as usize }
            }
            1 => Request::Lock(lock, argument as Rank),
            2 => Request::Claim(argument as Rank),
            3 => Request::Unlock(lock),
            4 => Request::Post(argument as Rank),
            5 => Request::Complete,
            6 => Request::Add(argument),
            7 => Request::Swap(argument),
            8 => Request::Nudge,
            9 => Request::Answer { refused: argument == 1 },
            _ => return None,
        };
        Some((Self { site, token, request }, body))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_request_survives_the_wire() {
        let actions =
            [Action::Keep, Action::Replace, Action::ReplaceIfEqual, Action::Combine(Builtin::Max, Predefined::Double)];
        let orders = actions.map(|action| Request::Order { action, fetches: false, atomic: true, runs: 70 });
        let others = [
            Request::Lock(LockKind::Exclusive, 3),
            Request::Claim(4),
            Request::Unlock(LockKind::Shared),
            Request::Post(5),
            Request::Complete,
            Request::Add(u64::MAX),
            Request::Swap(6),
            Request::Nudge,
            Request::Answer { refused: true },
        ];
        for request in orders.into_iter().chain(others) {
            let head = Head { site: u64::MAX - 1, token: 9, request };
            assert_eq!(Head::decode(&[&head.encode()[..], b"body"].concat()), Some((head, &b"body"[..])));
        }
        assert_eq!(Head::decode(&[0; Head::BYTES - 1]), None);
    }
}
