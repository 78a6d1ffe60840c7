//! The owner of every object of one kind, so that a stale handle is an error and the teardown can list them all.

use crossbeam_utils::CachePadded;

use super::{Handle, Kind};
use crate::error::Result;
use crate::sync::{Counter, Guard, Lock};

/// Threads that use different objects mostly take different locks.
const STRIPES: u32 = 16;
/// The last index is [`Handle::reserved`].
const SLOTS_PER_STRIPE: usize = (Handle::INDICES / STRIPES) as usize - 1;
/// A stripe never shrinks below this many slots.
const KEPT_SLOTS: usize = 8192;

pub struct Table<T> {
    stripes: [CachePadded<Lock<Stripe<T>>>; STRIPES as usize],
    kind: Kind,
    turn: Counter,
}

struct Stripe<T> {
    slots: Vec<Slot<T>>,
    vacant: Vec<u32>,
    removed_since_trim: usize,
}

struct Slot<T> {
    /// The handle of the value, or of the next one to come.
    handle: Handle,
    value: Option<T>,
}

impl<T> Stripe<T> {
    const fn new() -> Self {
        Self { slots: Vec::new(), vacant: Vec::new(), removed_since_trim: 0 }
    }

    #[inline(always)]
    fn slot(&mut self, handle: Handle) -> Option<&mut Slot<T>> {
        self.slots.get_mut((handle.index() / STRIPES) as usize).filter(|slot| slot.handle == handle)
    }

    #[inline(always)]
    fn vacate(&mut self, handle: Handle) -> Option<T> {
        let slot = self.slot(handle)?;
        let value = slot.value.take()?;
        slot.handle = handle.next_generation();
        self.note_vacancy(handle);
        Some(value)
    }

    #[inline(always)]
    fn note_vacancy(&mut self, handle: Handle) {
        self.vacant.push(handle.index() / STRIPES);
        if self.slots.len() > KEPT_SLOTS {
            self.trim();
        }
    }

    #[cold]
    fn grow(&mut self, kind: Kind, stripe: u32) -> Option<u32> {
        let position = self.slots.len();
        if position == SLOTS_PER_STRIPE || self.slots.try_reserve(1).is_err() {
            return None;
        }
        self.slots.push(Slot { handle: Handle::new(kind, 0, position as u32 * STRIPES + stripe), value: None });
        Some(position as u32)
    }

    /// Gives back the slots of a burst that is over, seldom enough to cost O(1) per removal.
    #[cold]
    fn trim(&mut self) {
        self.removed_since_trim += 1;
        let live = self.slots.len() - self.vacant.len();
        if live > 0 && (live * 8 > self.slots.len() || self.removed_since_trim * 16 < self.slots.len()) {
            return;
        }
        self.removed_since_trim = 0;
        let needed = self.slots.iter().rposition(|slot| slot.value.is_some()).map_or(0, |last| last + 1);
        self.slots.truncate(needed.max(KEPT_SLOTS));
        self.slots.shrink_to_fit();
        self.vacant =
            (0..self.slots.len() as u32).rev().filter(|&at| self.slots[at as usize].value.is_none()).collect();
    }
}

impl<T> Table<T> {
    pub const fn new(kind: Kind) -> Self {
        let stripes = [const { CachePadded::new(Lock::new(Stripe::new())) }; STRIPES as usize];
        Self { stripes, kind, turn: Counter::new(0) }
    }

    #[inline(always)]
    fn stripe(&self, number: u32) -> &Lock<Stripe<T>> {
        &self.stripes[(number % STRIPES) as usize]
    }

    #[inline(always)]
    pub fn insert(&self, value: T) -> Result<Handle> {
        self.insert_near(Handle(self.turn.add(1) as u32), value)
    }

    /// Inserts under the lock that `neighbour` stands for, so that a communicator's requests share one.
    #[inline(always)]
    pub fn insert_near(&self, neighbour: Handle, value: T) -> Result<Handle> {
        let mut stripe = self.stripe(neighbour.0).lock();
        let position = match stripe.vacant.pop() {
            Some(position) => position,
            None => {
                drop(stripe);
                let position;
                (stripe, position) = self.find_slot(neighbour)?;
                position
            }
        };
        let slot = &mut stripe.slots[position as usize];
        // The slot is vacant: there is nothing to drop.
        std::mem::forget(slot.value.replace(value));
        Ok(slot.handle)
    }

    #[cold]
    fn find_slot(&self, neighbour: Handle) -> Result<(Guard<'_, Stripe<T>>, u32)> {
        for number in (0..STRIPES).map(|step| neighbour.0.wrapping_add(step) % STRIPES) {
            let mut stripe = self.stripe(number).lock();
            if let Some(position) = stripe.vacant.pop().or_else(|| stripe.grow(self.kind, number)) {
                return Ok((stripe, position));
            }
        }
        Err(crate::error!(NoMem, "cannot make another {:?} handle: the limit is {} alive", self.kind, Handle::INDICES))
    }

    /// Runs `visit` under the table's lock: it must not wait, call back or use this table.
    #[inline(always)]
    pub fn with<R>(&self, handle: Handle, visit: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.stripe(handle.0).lock().slot(handle)?.value.as_mut().map(visit)
    }

    /// How many of `handles`, from the first on, are here with a value that is `wanted`. That runs as `visit` does.
    #[inline(always)]
    pub fn count_while(&self, handles: impl Iterator<Item = Handle>, mut wanted: impl FnMut(&T) -> bool) -> usize {
        let (mut handles, mut count) = (handles.peekable(), 0);
        while let Some(number) = handles.peek().map(|handle| handle.0 % STRIPES) {
            let mut stripe = self.stripe(number).lock();
            while let Some(handle) = handles.next_if(|handle| handle.0 % STRIPES == number) {
                if !stripe.slot(handle).is_some_and(|slot| slot.value.as_ref().is_some_and(&mut wanted)) {
                    return count;
                }
                count += 1;
            }
        }
        count
    }

    /// As [`Table::with`], but nothing if another thread holds the lock.
    #[inline(always)]
    pub fn try_with<R>(&self, handle: Handle, visit: impl FnOnce(&mut T) -> R) -> Option<R> {
        Some(visit(self.stripe(handle.0).try_lock()?.slot(handle)?.value.as_mut()?))
    }

    #[inline(always)]
    pub fn get(&self, handle: Handle) -> Option<T>
    where
        T: Clone,
    {
        self.with(handle, |value| value.clone())
    }

    #[inline(always)]
    pub fn remove(&self, handle: Handle) -> Option<T> {
        self.stripe(handle.0).lock().vacate(handle)
    }

    /// Removes the value if `keep` gives nothing; it runs under the table's lock.
    #[inline(always)]
    pub fn remove_unless<R>(
        &self, handle: Handle, keep: impl FnOnce(&T) -> Option<R>,
    ) -> Option<std::result::Result<T, R>> {
        let mut stripe = self.stripe(handle.0).lock();
        match keep(stripe.slot(handle)?.value.as_ref()?) {
            Some(reason) => Some(Err(reason)),
            None => stripe.vacate(handle).map(Ok),
        }
    }

    /// Drops the value in its place, and under the table's lock, if `read` gives something.
    #[inline(always)]
    pub fn discard_after<R>(&self, handle: Handle, read: impl FnOnce(&T) -> Option<R>) -> Option<R> {
        let mut stripe = self.stripe(handle.0).lock();
        let slot = stripe.slot(handle)?;
        let result = read(slot.value.as_ref()?)?;
        (slot.value, slot.handle) = (None, handle.next_generation());
        stripe.note_vacancy(handle);
        Some(result)
    }

    /// Gives `discard` the values of `handles` from the first on, while `is_spent` accepts them. Returns how many those are.
    #[inline(always)]
    pub fn discard_while(
        &self, handles: impl Iterator<Item = Handle>, mut is_spent: impl FnMut(&T) -> bool, discard: impl Fn(T),
    ) -> usize {
        let (mut handles, mut count) = (handles.peekable(), 0);
        let Some(number) = handles.peek().map(|handle| handle.0 % STRIPES) else { return 0 };
        let mut stripe = self.stripe(number).lock();
        while let Some(handle) = handles.next_if(|handle| handle.0 % STRIPES == number)
            && let Some(slot) = stripe.slot(handle)
            && let Some(value) = slot.value.take_if(|value| is_spent(value))
        {
            slot.handle = handle.next_generation();
            discard(value);
            stripe.note_vacancy(handle);
            count += 1;
        }
        count
    }

    pub fn values(&self) -> Vec<T>
    where
        T: Clone,
    {
        let mut values = Vec::new();
        self.for_each(|_, value| values.push(value.clone()));
        values
    }

    /// Runs `visit` under the table's lock.
    pub fn for_each(&self, mut visit: impl FnMut(Handle, &T)) {
        for stripe in &self.stripes {
            for slot in &stripe.lock().slots {
                slot.value.iter().for_each(|value| visit(slot.handle, value));
            }
        }
    }

    /// The handles whose values `wanted` accepts; it runs under the table's lock.
    pub fn handles_where(&self, mut wanted: impl FnMut(&T) -> bool) -> Vec<Handle> {
        let mut handles = Vec::new();
        self.for_each(|handle, value| handles.extend(wanted(value).then_some(handle)));
        handles
    }

    /// Removes the values that `wanted` accepts.
    pub fn remove_where(&self, wanted: impl FnMut(&T) -> bool) -> Vec<T> {
        self.handles_where(wanted).into_iter().filter_map(|handle| self.remove(handle)).collect()
    }

    /// Removes every value, and frees the table's own memory.
    pub fn drain(&self) -> Vec<T> {
        let stripes = self.stripes.iter().map(|stripe| std::mem::replace(&mut *stripe.lock(), Stripe::new()));
        stripes.flat_map(|stripe| stripe.slots).filter_map(|slot| slot.value).collect()
    }

    pub fn len(&self) -> usize {
        self.stripes.iter().map(|stripe| stripe.lock()).map(|stripe| stripe.slots.len() - stripe.vacant.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_and_foreign_handles_find_nothing() {
        let (groups, ops) = (Table::new(Kind::Group), Table::new(Kind::Op));
        let (group, op) = (groups.insert(1).unwrap(), ops.insert(2).unwrap());
        assert!(group.is(Kind::Group) && !group.is(Kind::Op));
        assert_eq!((groups.get(group), groups.get(op)), (Some(1), None));
        assert_eq!(groups.remove(group), Some(1));
        let reused = groups.insert_near(group, 3).unwrap();
        assert_eq!((groups.get(group), groups.get(reused)), (None, Some(3)));
    }

    #[test]
    fn a_burst_spills_over_stripes_and_is_given_back() {
        let table = Table::new(Kind::Request);
        let handles: Vec<_> = (0..300_000).map(|n| table.insert_near(Handle(0), n).unwrap()).collect();
        assert_eq!(table.len(), handles.len());
        assert!(handles.iter().zip(0..).all(|(&handle, n)| table.remove(handle) == Some(n)));
        assert!(table.stripes.iter().all(|stripe| stripe.lock().slots.capacity() <= KEPT_SLOTS));
    }
}
