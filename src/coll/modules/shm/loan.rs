//! A team's shared memory may be lent to teams of the same ranks, for their exchanges. No rank leaves an exchange before
//! all have come, so ranks that call from one thread each have those of all such teams in one order, or else wait for ever.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use super::segment::Segment;

#[derive(Default)]
pub struct Loan {
    is_lent: AtomicBool,
    /// An exchange in lent memory was cut short, so the ranks' counts differ and none begins another.
    is_retired: AtomicBool,
}

impl Loan {
    pub fn lend(&self) {
        self.is_lent.store(true, Relaxed);
    }

    #[inline(always)]
    pub fn is_lent(&self) -> bool {
        self.is_lent.load(Relaxed)
    }

    #[inline(always)]
    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Relaxed)
    }

    /// Whether some rank has given up this `exchange`, or an earlier one.
    pub fn has_lapsed(segment: &Segment, exchange: u64) -> bool {
        (1..=exchange).contains(&segment.first_lapse().load(Acquire))
    }

    /// Gives it up, and returns whether that is news to the others. Ranks that never began it may now be in another
    /// team's under the same number. They cannot finish that without this rank, and so all go on with messages.
    pub fn retire(&self, segment: &Segment, exchange: u64) -> bool {
        self.is_retired.store(true, Relaxed);
        let lower = |first| (first == 0 || exchange < first).then_some(exchange);
        segment.first_lapse().fetch_update(SeqCst, SeqCst, lower).is_ok()
    }
}
