//! Matching: a queue in arrival order that builds a hash index once a search has to go deep.

use std::ops::{Deref, DerefMut};

use crate::group::Rank;

/// A source and a tag, either of which a receive may leave open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pattern(u64);

const ANY_SOURCE: u64 = (u32::MAX as u64) << 32;
const ANY_TAG: u64 = u32::MAX as u64;

impl Pattern {
    /// Tags are never negative.
    #[inline(always)]
    pub fn new(source: Option<Rank>, tag: Option<i32>) -> Self {
        Self(source.map_or(ANY_SOURCE, |rank| u64::from(rank) << 32) | tag.map_or(ANY_TAG, |tag| u64::from(tag as u32)))
    }

    #[inline(always)]
    pub fn exact(source: Rank, tag: i32) -> Self {
        Self::new(Some(source), Some(tag))
    }

    #[inline(always)]
    pub fn source(self) -> Option<Rank> {
        (self.0 & ANY_SOURCE != ANY_SOURCE).then_some((self.0 >> 32) as Rank)
    }

    #[inline(always)]
    pub fn tag(self) -> Option<i32> {
        (self.0 & ANY_TAG != ANY_TAG).then_some(self.0 as i32)
    }

    #[inline(always)]
    pub(super) fn accepts(self, message: Pattern) -> bool {
        self == message || self.0 == message.0 | self.open_bits()
    }

    #[inline(always)]
    fn open_bits(self) -> u64 {
        self.source().map_or(ANY_SOURCE, |_| 0) | self.tag().map_or(ANY_TAG, |_| 0)
    }
}

/// A search looks at this many entries before it turns to the index.
const SHALLOW: usize = 8;
/// An emptied queue keeps no more room than this.
const KEPT_ENTRIES: usize = 4096;
const END: u32 = u32::MAX;

struct Entry<T> {
    pattern: Pattern,
    /// The serial number of the next indexed entry in the same bucket.
    next: u32,
    /// `None` once it was taken from the middle.
    value: Option<T>,
}

/// A slice that is pushed at the back and popped at the front, in half the instructions of a `VecDeque`.
struct Entries<T> {
    all: Vec<Entry<T>>,
    popped: usize,
}

impl<T> Entries<T> {
    #[inline(always)]
    fn push(&mut self, pattern: Pattern, value: T) {
        // Making room first lets the entry be written in its place.
        if self.all.len() == self.all.capacity() {
            self.reserve();
        }
        // SAFETY: there is room now.
        unsafe { std::hint::assert_unchecked(self.all.len() != self.all.capacity()) };
        self.all.push(Entry { pattern, next: END, value: Some(value) });
    }

    #[cold]
    fn reserve(&mut self) {
        self.all.drain(..std::mem::take(&mut self.popped));
        self.all.reserve(self.all.len() / 2 + 1);
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<T> {
        let value = self.all.get_mut(self.popped)?.value.take();
        self.popped += 1;
        if self.popped == self.all.len() {
            // SAFETY: shortening is always sound, and the popped entries hold nothing to drop.
            unsafe { self.all.set_len(0) };
            self.popped = 0;
        }
        value
    }
}

impl<T> Deref for Entries<T> {
    type Target = [Entry<T>];

    #[inline(always)]
    fn deref(&self) -> &[Entry<T>] {
        &self.all[self.popped..]
    }
}

impl<T> DerefMut for Entries<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Entry<T>] {
        &mut self.all[self.popped..]
    }
}

pub(super) struct Queue<T> {
    entries: Entries<T>,
    /// The first and last serial numbers in each bucket; empty while there is no index.
    buckets: Vec<(u32, u32)>,
    /// The serial number of `entries[0]`.
    first: u32,
    /// How many entries are in the index.
    indexed: u32,
    holes: u32,
    has_wildcards: bool,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        let entries = Entries { all: Vec::new(), popped: 0 };
        Self { entries, buckets: Vec::new(), first: 0, indexed: 0, holes: 0, has_wildcards: false }
    }
}

impl<T> Queue<T> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.entries.all.is_empty()
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.entries.len() - self.holes as usize
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, value: T) {
        self.entries.push(pattern, value);
    }

    /// In a queue of receives, takes the oldest if it accepts `message` and `wanted` agrees.
    #[inline(always)]
    pub fn take_oldest_if(&mut self, message: Pattern, wanted: impl FnOnce(&T) -> bool) -> Option<T> {
        let oldest = self.entries.all.get(self.entries.popped)?;
        if oldest.pattern.accepts(message) && wanted(oldest.value.as_ref()?) { self.take(0) } else { None }
    }

    fn scan(&self, depth: usize, accepts: impl Fn(Pattern) -> bool) -> Option<usize> {
        self.entries.iter().take(depth).position(|entry| accepts(entry.pattern) && entry.value.is_some())
    }

    /// In a queue of receives, the place of the oldest that accepts `message`.
    #[inline(always)]
    pub fn find_receive(&mut self, message: Pattern) -> Option<usize> {
        if self.entries.all.get(self.entries.popped)?.pattern.accepts(message) { Some(0) } else { self.search(message) }
    }

    /// In a queue of messages, the place of the oldest that `receive` accepts.
    #[inline(always)]
    pub fn find_message(&mut self, receive: Pattern) -> Option<usize> {
        if receive.accepts(self.entries.all.get(self.entries.popped)?.pattern) {
            Some(0)
        } else if receive.open_bits() != 0 {
            self.scan(usize::MAX, |message| receive.accepts(message))
        } else {
            self.search(receive)
        }
    }

    #[inline(always)]
    fn bucket(&self, pattern: Pattern) -> usize {
        // Neighbouring tags get neighbouring buckets, which is kind to the cache.
        let spread = (pattern.0 >> 12).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        pattern.0.wrapping_add(spread) as usize & (self.buckets.len() - 1)
    }

    /// The oldest entry with the pattern `exact` or an opener form of it.
    #[inline(never)]
    fn search(&mut self, exact: Pattern) -> Option<usize> {
        if self.buckets.is_empty() {
            let found = self.scan(SHALLOW, |pattern| pattern.accepts(exact));
            if found.is_some() || self.entries.len() <= SHALLOW {
                return found;
            }
        }
        if self.entries.len() > self.indexed as usize {
            self.extend_index();
        }
        let found = self.oldest(exact);
        if !self.has_wildcards {
            return found;
        }
        let opener = [ANY_SOURCE, ANY_TAG, ANY_SOURCE | ANY_TAG].map(|open| self.oldest(Pattern(exact.0 | open)));
        opener.into_iter().chain([found]).flatten().min()
    }

    #[inline(always)]
    fn oldest(&mut self, pattern: Pattern) -> Option<usize> {
        let bucket = self.bucket(pattern);
        let (mut serial, mut all_dead) = (self.buckets[bucket].0, true);
        while serial != END {
            let place = (serial - self.first) as usize;
            let entry = &self.entries[place];
            if entry.value.is_some() {
                if entry.pattern == pattern {
                    return Some(place);
                }
                all_dead = false;
            } else if all_dead {
                self.buckets[bucket].0 = entry.next;
            }
            serial = entry.next;
        }
        None
    }

    fn extend_index(&mut self) {
        if self.entries.len() > self.buckets.len() {
            self.drop_index();
            self.buckets.resize(self.entries.len().next_power_of_two(), (END, END));
        }
        for place in self.indexed as usize..self.entries.len() {
            let (pattern, serial) = (self.entries[place].pattern, self.first + place as u32);
            self.entries[place].next = END;
            self.has_wildcards |= pattern.open_bits() != 0;
            let bucket = self.bucket(pattern);
            match &mut self.buckets[bucket] {
                empty @ (END, _) => *empty = (serial, serial),
                (_, last) => self.entries[(std::mem::replace(last, serial) - self.first) as usize].next = serial,
            }
        }
        self.indexed = self.entries.len() as u32;
    }

    fn drop_index(&mut self) {
        self.buckets.clear();
        (self.first, self.indexed, self.has_wildcards) = (0, 0, false);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Pattern, &T)> {
        self.entries.iter().filter_map(|entry| Some((entry.pattern, entry.value.as_ref()?)))
    }

    pub fn pattern(&self, place: usize) -> Pattern {
        self.entries[place].pattern
    }

    pub fn get(&self, place: usize) -> Option<&T> {
        self.entries[place].value.as_ref()
    }

    #[inline(always)]
    pub fn take(&mut self, place: usize) -> Option<T> {
        if place == 0 && self.holes == 0 && self.buckets.is_empty() && self.entries.all.capacity() <= KEPT_ENTRIES {
            return self.entries.pop();
        }
        let value = self.entries[place].value.take();
        self.holes += 1;
        if place == 0 || self.holes as usize > SHALLOW * self.len() {
            self.tidy();
        }
        value
    }

    /// Keeps the first entry alive, the holes in proportion, and the serial numbers small.
    #[inline(never)]
    fn tidy(&mut self) {
        while let Some(&Entry { pattern, next, value: None }) = self.entries.first() {
            self.entries.pop();
            self.holes -= 1;
            if self.indexed > 0 {
                let bucket = self.bucket(pattern);
                if self.buckets[bucket].0 == self.first {
                    self.buckets[bucket].0 = next;
                }
                (self.first, self.indexed) = (self.first + 1, self.indexed - 1);
            }
        }
        if self.indexed == 0 && !self.buckets.is_empty()
            || self.is_empty()
            || self.holes as usize > SHALLOW * self.len()
            || self.first > END / 2
        {
            self.retain(|_| true);
        }
    }

    /// Drops the entries that `keep` refuses, and the index.
    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        self.entries.all.retain(|entry| entry.value.as_ref().is_some_and(&mut keep));
        (self.entries.popped, self.holes) = (0, 0);
        self.drop_index();
        self.entries.all.shrink_to(KEPT_ENTRIES.max(2 * self.entries.len()));
        self.buckets.shrink_to(KEPT_ENTRIES);
    }

    /// Removes the entry that `wanted` picks, wherever it is.
    pub fn withdraw(&mut self, wanted: impl Fn(&T) -> bool) -> Option<T> {
        let place = self.entries.iter().position(|entry| entry.value.as_ref().is_some_and(&wanted))?;
        self.take(place)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Both searches against a plain list, with bursts that build and drop the index.
    #[test]
    fn matches_like_a_linear_search() {
        for seed in 0..60 {
            let mut random = fastrand::Rng::with_seed(seed);
            let holds_receives = seed % 2 == 0;
            let (mut queue, mut model) = (Queue::default(), Vec::<(Pattern, u32)>::new());
            for step in 0..1500 {
                let (source, tag) = (random.u32(0..4), random.i32(0..12));
                let exact = Pattern::exact(source, tag);
                let open = Pattern::new((random.u8(..) > 20).then_some(source), (random.u8(..) > 20).then_some(tag));
                let fits = |stored: Pattern| {
                    let (receive, message) = if holds_receives { (stored, exact) } else { (open, stored) };
                    receive.source().is_none_or(|source| Some(source) == message.source())
                        && receive.tag().is_none_or(|tag| Some(tag) == message.tag())
                };
                if random.u8(0..10) < if step / 150 % 2 == 0 { 7 } else { 1 } {
                    let stored = if holds_receives { open } else { exact };
                    queue.push(stored, step);
                    model.push((stored, step));
                } else if random.u8(0..30) == 0 && !model.is_empty() {
                    let (_, value) = model.remove(random.usize(..model.len()));
                    assert_eq!(queue.withdraw(|&other| other == value), Some(value));
                } else {
                    let place = if holds_receives { queue.find_receive(exact) } else { queue.find_message(open) };
                    let expected = model.iter().position(|&(stored, _)| fits(stored)).map(|at| model.remove(at).1);
                    assert_eq!(place.and_then(|place| queue.take(place)), expected, "seed {seed}, step {step}");
                }
                assert_eq!(queue.len(), model.len());
            }
        }
    }
}
