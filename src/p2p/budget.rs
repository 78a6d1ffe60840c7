//! Counting the bytes of unexpected messages, for each sender and in all.

use super::credit::ENVELOPE_COST;
use crate::sync::{Counter, Shared};

#[derive(Clone, Default)]
pub(super) struct Total(Shared<Counter>);

impl Total {
    pub fn bytes(&self) -> u64 {
        self.0.get()
    }

    pub fn new_account(&self) -> Account {
        Account(Shared::new((Counter::default(), self.clone())))
    }
}

/// One sender's part.
#[derive(Clone)]
pub(super) struct Account(Shared<(Counter, Total)>);

impl Account {
    pub fn bytes(&self) -> u64 {
        self.0.0.get()
    }

    #[inline]
    fn add(&self, bytes: u64) {
        let (own, Total(total)) = &*self.0;
        own.add(bytes);
        total.add(bytes);
    }

    /// For a message that keeps `payload` bytes here.
    #[inline]
    pub fn charge(&self, payload: usize) -> Charge {
        let bytes = ENVELOPE_COST + payload as u64;
        self.add(bytes);
        Charge { account: self.clone(), bytes }
    }
}

/// Given back when its message goes.
pub(super) struct Charge {
    account: Account,
    bytes: u64,
}

impl Drop for Charge {
    #[inline]
    fn drop(&mut self) {
        self.account.add(self.bytes.wrapping_neg());
    }
}
