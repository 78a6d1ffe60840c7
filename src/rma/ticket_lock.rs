//! The lock of `MPI_Win_lock`: readers and writers are admitted in the order in which they asked.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum LockKind {
    Shared,
    Exclusive,
}

impl LockKind {
    /// Writers are counted in the low half of a word, readers in the high half.
    fn weight(self) -> u64 {
        match self {
            LockKind::Shared => 1 << 32,
            LockKind::Exclusive => 1,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Ticket {
    pub kind: LockKind,
    /// The requests that came before.
    pub ahead: u64,
}

/// Zeroed memory is an open lock.
#[derive(Default)]
#[repr(C)]
pub struct TicketLock {
    requests: AtomicU64,
    releases: AtomicU64,
}

impl TicketLock {
    pub fn request(&self, kind: LockKind) -> Ticket {
        Ticket { kind, ahead: self.requests.fetch_add(kind.weight(), SeqCst) }
    }

    pub fn admits(&self, ticket: Ticket) -> bool {
        let releases = self.releases.load(SeqCst);
        match ticket.kind {
            LockKind::Shared => releases as u32 == ticket.ahead as u32,
            LockKind::Exclusive => releases == ticket.ahead,
        }
    }

    pub fn release(&self, kind: LockKind) {
        self.releases.fetch_add(kind.weight(), SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn admits_in_order_even_as_the_counts_wrap() {
        let start = u64::MAX - (20 << 32) - 20;
        let lock = TicketLock { requests: start.into(), releases: start.into() };
        let mut random = fastrand::Rng::with_seed(1);
        let mut queue: Vec<Ticket> = Vec::new();
        for _ in 0..2000 {
            let readers = queue.iter().take_while(|ticket| ticket.kind == LockKind::Shared).count();
            let holders = readers.max(1).min(queue.len());
            assert!(queue.iter().enumerate().all(|(index, &ticket)| lock.admits(ticket) == (index < holders)));
            if queue.is_empty() || random.bool() {
                queue.push(lock.request(if random.bool() { LockKind::Shared } else { LockKind::Exclusive }));
            } else {
                lock.release(queue.remove(random.usize(..holders)).kind);
            }
        }
    }
}
