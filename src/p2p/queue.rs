//! Matching: a queue in arrival order that builds a hash index once a search has to go deep.

use std::collections::VecDeque;
use std::collections::hash_map::Entry as MapEntry;

use rustc_hash::FxHashMap;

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
const END: usize = usize::MAX;

struct Entry<T> {
    pattern: Pattern,
    /// The serial number of the next indexed entry with the same pattern.
    next: usize,
    /// `None` once it was taken from the middle.
    value: Option<T>,
}

pub(super) struct Queue<T> {
    entries: VecDeque<Entry<T>>,
    /// The serial number of `entries[0]`.
    first: usize,
    holes: usize,
    index: Option<Box<Index>>,
}

#[derive(Default)]
struct Index {
    /// The first and last serial numbers with each pattern.
    chains: FxHashMap<Pattern, (usize, usize)>,
    /// Entries from this serial number on are not yet in `chains`.
    end: usize,
    has_wildcards: bool,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), first: 0, holes: 0, index: None }
    }
}

impl<T> Queue<T> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn len(&self) -> usize {
        self.entries.len() - self.holes
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, value: T) {
        self.entries.push_back(Entry { pattern, next: END, value: Some(value) });
    }

    #[inline(always)]
    fn scan(&self, depth: usize, accepts: impl Fn(Pattern) -> bool) -> Option<usize> {
        self.entries.iter().take(depth).position(|entry| accepts(entry.pattern) && entry.value.is_some())
    }

    /// In a queue of receives, the place of the oldest that accepts `message`.
    #[inline(always)]
    pub fn find_receive(&mut self, message: Pattern) -> Option<usize> {
        if self.entries.front()?.pattern.accepts(message) {
            return Some(0);
        }
        self.scan(SHALLOW, |receive| receive.accepts(message)).or_else(|| self.look_up(message))
    }

    /// In a queue of messages, the place of the oldest that `receive` accepts.
    #[inline(always)]
    pub fn find_message(&mut self, receive: Pattern) -> Option<usize> {
        if receive.accepts(self.entries.front()?.pattern) {
            return Some(0);
        }
        if receive.open_bits() != 0 {
            return self.scan(usize::MAX, |message| receive.accepts(message));
        }
        self.scan(SHALLOW, |message| message == receive).or_else(|| self.look_up(receive))
    }

    /// The oldest entry with the pattern `exact` or an opener form of it.
    fn look_up(&mut self, exact: Pattern) -> Option<usize> {
        if self.entries.len() <= SHALLOW {
            return None;
        }
        let index = self.index.get_or_insert_default();
        for serial in index.end.max(self.first)..self.first + self.entries.len() {
            let Entry { pattern, value: Some(_), .. } = self.entries[serial - self.first] else { continue };
            index.has_wildcards |= pattern.open_bits() != 0;
            let (_, last) = index.chains.entry(pattern).or_insert((serial, serial));
            if *last != serial {
                self.entries[std::mem::replace(last, serial) - self.first].next = serial;
            }
        }
        index.end = self.first + self.entries.len();
        let forms = if index.has_wildcards { &[0, ANY_SOURCE, ANY_TAG, ANY_SOURCE | ANY_TAG][..] } else { &[0] };
        forms
            .iter()
            .filter_map(|open| index.chains.get(&Pattern(exact.0 | open)))
            .map(|chain| chain.0 - self.first)
            .min()
    }

    pub fn get(&self, place: usize) -> Option<&T> {
        self.entries[place].value.as_ref()
    }

    /// Removes what a search found, which is always the oldest entry with its pattern.
    #[inline(always)]
    pub fn take(&mut self, place: usize) -> Option<T> {
        if place == 0 && self.holes == 0 && self.index.is_none() && self.entries.capacity() <= KEPT_ENTRIES {
            return self.entries.pop_front()?.value;
        }
        self.take_indexed(place)
    }

    fn take_indexed(&mut self, place: usize) -> Option<T> {
        let entry = &mut self.entries[place];
        let value = entry.value.take();
        if let Some(index) = &mut self.index
            && self.first + place < index.end
            && let MapEntry::Occupied(mut chain) = index.chains.entry(entry.pattern)
        {
            match entry.next {
                END => drop(chain.remove()),
                next => chain.get_mut().0 = next,
            }
        }
        self.holes += 1;
        self.tidy();
        value
    }

    /// Keeps both ends alive, the holes few, and the memory in proportion.
    fn tidy(&mut self) {
        while self.entries.pop_front_if(|entry| entry.value.is_none()).is_some() {
            (self.first, self.holes) = (self.first + 1, self.holes - 1);
        }
        while self.entries.pop_back_if(|entry| entry.value.is_none()).is_some() {
            self.holes -= 1;
        }
        if let Some(index) = &mut self.index {
            index.end = index.end.min(self.first + self.entries.len());
        }
        if self.entries.is_empty() || self.holes > 3 * self.len() {
            self.retain(|_| true);
        }
    }

    /// Drops the entries that `keep` refuses, and the index.
    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        self.entries.retain_mut(|entry| {
            entry.next = END;
            entry.value.as_ref().is_some_and(&mut keep)
        });
        (self.first, self.holes, self.index) = (0, 0, None);
        self.entries.shrink_to(KEPT_ENTRIES.max(2 * self.entries.len()));
    }

    /// Removes the entry that `wanted` picks, wherever it is.
    pub fn withdraw(&mut self, wanted: impl Fn(&T) -> bool) -> Option<T> {
        let place = self.entries.iter().position(|entry| entry.value.as_ref().is_some_and(&wanted))?;
        if self.index.take().is_some() {
            self.entries.iter_mut().for_each(|entry| entry.next = END);
        }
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
