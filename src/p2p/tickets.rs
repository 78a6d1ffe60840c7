//! Tickets, and who has the last word on a message: a receive that matches it, or its sender who cancels it.
//!
//! On a node, a ticket names one of the words in its sender's control block. Whichever side raises that word to the
//! ticket first has won, so a sender can cancel without the receiver's help. Tickets only grow, so no word is reset.

use super::packet::Ticket;
use crate::sync::{Counter, Lock, Shared};
use crate::transport::{ControlBlock, VERDICTS};

pub(super) struct Tickets {
    /// Never zero, and never repeated by this process.
    pub count: Counter,
    words: Shared<Lock<Words>>,
}

/// The last one freed is used first, so that few lines are touched. Zero stands for no word.
#[derive(Default)]
struct Words {
    free: Vec<u16>,
    highest: u16,
}

impl Words {
    #[inline]
    fn take(&mut self) -> usize {
        let Self { free, highest } = self;
        let fresh = || (usize::from(*highest) + 1 < VERDICTS).then(|| (*highest += 1, *highest).1);
        free.pop().or_else(fresh).map_or(0, usize::from)
    }
}

/// Keeps a word for one send.
pub(super) struct Lease(usize, Shared<Lock<Words>>);

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        self.1.lock().free.push(self.0 as u16);
    }
}

impl Tickets {
    pub fn after(last: u64) -> Self {
        Self { count: Counter::new(last + 1), words: Shared::default() }
    }

    #[inline(always)]
    pub fn issue(&self, is_on_node: bool) -> (Ticket, Option<Lease>) {
        let word = if is_on_node { self.words.lock().take() } else { 0 };
        (self.count.add(1) * VERDICTS as u64 + word as u64, (word != 0).then(|| Lease(word, self.words.clone())))
    }
}

#[inline(always)]
pub(super) fn has_word(ticket: Ticket) -> bool {
    !ticket.is_multiple_of(VERDICTS as u64)
}

/// Whether nobody has had the last word on a ticket of `sender`. A caller who `decides` then has it.
#[inline]
pub(super) fn is_open(sender: &ControlBlock, ticket: Ticket, decides: bool) -> bool {
    use std::sync::atomic::Ordering::Relaxed;
    let word = sender.verdict(ticket as usize % VERDICTS);
    ticket > if decides { word.fetch_max(ticket, Relaxed) } else { word.load(Relaxed) }
}
