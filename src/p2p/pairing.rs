//! Which partitioned send goes with which receive: the n-th that one rank makes with a tag, with the other's n-th.
//!
//! Receives that are freed unstarted leave a gap. If the sender starts a send of the gap, which nothing could ever
//! receive, the later receives move up.

use std::ops::Range;

use crate::sync::{Lock, Shared};

struct Gap {
    numbers: Range<u64>,
    /// Whether the later receives move up, once a message has shown it.
    closes: Option<bool>,
}

#[derive(Default)]
pub struct Pairing {
    made: u64,
    gap: Option<Shared<Lock<Gap>>>,
}

pub struct Number {
    value: u64,
    gap: Option<Shared<Lock<Gap>>>,
}

impl Pairing {
    pub fn take_number(&mut self) -> Number {
        if let Some(gap) = self.gap.take_if(|gap| gap.lock().closes.is_some()) {
            self.made = gap.lock().apply(self.made);
        }
        self.made += 1;
        Number { value: self.made, gap: self.gap.clone() }
    }

    /// For a receive that was never started.
    pub fn give_back(&mut self, number: &Number) {
        match (&self.gap, &number.gap) {
            _ if number.value != self.made => {}
            (None, None) => {
                self.gap = Some(Shared::new(Lock::new(Gap { numbers: self.made..self.made + 1, closes: None })))
            }
            (Some(gap), Some(own)) if Shared::same(gap, own) => {
                let mut gap = gap.lock();
                gap.numbers.end += u64::from(gap.closes.is_none() && gap.numbers.end == number.value);
            }
            _ => {}
        }
    }
}

impl Gap {
    fn apply(&self, number: u64) -> u64 {
        if self.closes == Some(true) { number - (self.numbers.end - self.numbers.start) } else { number }
    }
}

impl Number {
    /// Its value, unless that depends on a message for which `has_come` is still false.
    pub fn resolve(&self, has_come: impl Fn(u64) -> bool) -> Option<u64> {
        let Some(gap) = &self.gap else { return Some(self.value) };
        let first = gap.lock().numbers.start;
        // In this order, since the gap's message comes first if there is one.
        let [is_own_here, is_first_here] = [self.value, first].map(has_come);
        let mut gap = gap.lock();
        gap.closes = gap.closes.or((is_first_here || is_own_here).then_some(is_first_here));
        gap.closes.map(|_| gap.apply(self.value))
    }
}
