//! Matching: a queue in arrival order that builds hash indexes once searches have to go deep.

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
/// An emptied queue keeps no more space than this.
const KEPT_ENTRIES: usize = 4096;
const END: u32 = u32::MAX;

struct Entry<T> {
    pattern: Pattern,
    /// `None` once it was taken.
    value: Option<T>,
}

/// Chains of the entries whose patterns hash alike, oldest first.
struct Index {
    /// The bits that are set in every pattern before it is hashed or compared.
    open: u64,
    /// The first and last place of each chain.
    buckets: Vec<(u32, u32)>,
    /// For each place that is indexed, the next in its chain.
    next: Vec<u32>,
    has_wildcards: bool,
}

impl Index {
    #[inline(always)]
    fn bucket(&self, pattern: Pattern) -> usize {
        // Neighbouring tags get neighbouring buckets, which is kind to the cache.
        let bits = pattern.0 | self.open;
        bits.wrapping_add((bits >> 12).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize & (self.buckets.len() - 1)
    }

    #[inline(never)]
    fn extend<T>(&mut self, entries: &[Entry<T>]) {
        if entries.len() > self.buckets.len() {
            (self.buckets, self.next) = (vec![(END, END); entries.len().next_power_of_two()], Vec::new());
        }
        let first = self.next.len();
        self.next.resize(entries.len(), END);
        for (place, entry) in (first as u32..).zip(&entries[first..]).filter(|(_, entry)| entry.value.is_some()) {
            self.has_wildcards |= entry.pattern.open_bits() != 0;
            let bucket = self.bucket(entry.pattern);
            match &mut self.buckets[bucket] {
                empty @ (END, _) => *empty = (place, place),
                (_, last) => self.next[std::mem::replace(last, place) as usize] = place,
            }
        }
    }

    #[inline(always)]
    fn oldest<T>(&mut self, entries: &[Entry<T>], pattern: Pattern, wanted: impl Fn(&T) -> bool) -> Option<usize> {
        let bucket = self.bucket(pattern);
        let (mut place, mut all_taken) = (self.buckets[bucket].0 as usize, true);
        while place != END as usize {
            match &entries[place].value {
                Some(value) if entries[place].pattern.0 | self.open == pattern.0 && wanted(value) => {
                    return Some(place);
                }
                Some(_) => all_taken = false,
                None if all_taken => self.buckets[bucket].0 = self.next[place],
                None => {}
            }
            place = self.next[place] as usize;
        }
        None
    }
}

/// Pushed at the back and popped at the front, in half the instructions of a `VecDeque`.
pub(super) struct Queue<T> {
    entries: Vec<Entry<T>>,
    /// The place of the oldest entry that is not taken.
    first: usize,
    /// How many after that are taken.
    holes: usize,
    /// Dropped whenever entries move.
    indexes: Vec<Index>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), first: 0, holes: 0, indexes: Vec::new() }
    }
}

impl<T> Queue<T> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.entries.len() - self.first - self.holes
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, value: T) {
        // Reserving first lets the entry be written in its place.
        if self.entries.len() == self.entries.capacity() {
            self.reserve();
        }
        // SAFETY: there is space now.
        unsafe { std::hint::assert_unchecked(self.entries.len() != self.entries.capacity()) };
        self.entries.push(Entry { pattern, value: Some(value) });
    }

    #[cold]
    fn reserve(&mut self) {
        if self.len() < self.entries.len() {
            self.retain(|_| true);
        }
        self.entries.reserve_exact(self.entries.len() / 2 + 4);
    }

    /// In a queue of receives, takes the oldest that accepts `message` if `wanted` agrees.
    #[inline(always)]
    pub fn take_receive_if(&mut self, message: Pattern, wanted: impl FnOnce(&T) -> bool) -> Option<T> {
        let place = self.find_receive(message).filter(|&place| self.get(place).is_some_and(wanted))?;
        self.take(place)
    }

    /// In a queue of messages, takes the oldest that `receive` accepts if `wanted` agrees.
    #[inline(always)]
    pub fn take_message_if(&mut self, receive: Pattern, wanted: impl FnOnce(&T) -> bool) -> Option<T> {
        let place = self.find_message(receive).filter(|&place| self.get(place).is_some_and(wanted))?;
        self.take(place)
    }

    /// In a queue of receives, the place of the oldest that accepts `message`.
    #[inline(always)]
    pub fn find_receive(&mut self, message: Pattern) -> Option<usize> {
        if self.entries.get(self.first)?.pattern.accepts(message) {
            Some(self.first)
        } else if self.first + 1 == self.entries.len() {
            None
        } else {
            self.search_receives(message)
        }
    }

    /// In a queue of messages, the place of the oldest that `receive` accepts.
    #[inline(always)]
    pub fn find_message(&mut self, receive: Pattern) -> Option<usize> {
        if receive.accepts(self.entries.get(self.first)?.pattern) {
            Some(self.first)
        } else {
            self.search_messages(receive)
        }
    }

    #[inline(never)]
    fn search_receives(&mut self, message: Pattern) -> Option<usize> {
        self.search(
            0,
            |pattern, _| pattern.accepts(message),
            |index, entries| {
                let found = index.oldest(entries, message, |_| true);
                if !index.has_wildcards {
                    return found;
                }
                let opener = |open| index.oldest(entries, Pattern(message.0 | open), |_| true);
                [ANY_SOURCE, ANY_TAG, ANY_SOURCE | ANY_TAG].map(opener).into_iter().chain([found]).flatten().min()
            },
        )
    }

    #[inline(never)]
    fn search_messages(&mut self, receive: Pattern) -> Option<usize> {
        self.search(
            receive.open_bits(),
            |pattern, _| receive.accepts(pattern),
            |it, entries| it.oldest(entries, receive, |_| true),
        )
    }

    /// Tries `fits` on the first few entries, and then `look_up` in the index that leaves those bits `open`.
    #[inline(always)]
    fn search(
        &mut self, open: u64, fits: impl Fn(Pattern, &T) -> bool,
        look_up: impl FnOnce(&mut Index, &[Entry<T>]) -> Option<usize>,
    ) -> Option<usize> {
        let number = self.indexes.iter().position(|index| index.open == open).unwrap_or(self.indexes.len());
        if number == self.indexes.len() {
            let is_it = |entry: &Entry<T>| entry.value.as_ref().is_some_and(|value| fits(entry.pattern, value));
            let found = self.entries[self.first..].iter().take(SHALLOW).position(is_it);
            if found.is_some() || self.entries.len() - self.first <= SHALLOW {
                return found.map(|depth| self.first + depth);
            }
            self.indexes.push(Index { open, buckets: Vec::new(), next: Vec::new(), has_wildcards: false });
        }
        let index = &mut self.indexes[number];
        if index.next.len() < self.entries.len() {
            index.extend(&self.entries);
        }
        look_up(index, &self.entries)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Pattern, &T)> {
        self.entries[self.first..].iter().filter_map(|entry| Some((entry.pattern, entry.value.as_ref()?)))
    }

    pub fn pattern(&self, place: usize) -> Pattern {
        self.entries[place].pattern
    }

    #[inline(always)]
    pub fn get(&self, place: usize) -> Option<&T> {
        self.entries[place].value.as_ref()
    }

    #[inline(always)]
    pub fn take(&mut self, place: usize) -> Option<T> {
        let value = self.entries[place].value.take();
        if place != self.first || self.holes != 0 || !self.indexes.is_empty() || self.entries.capacity() > KEPT_ENTRIES
        {
            self.tidy();
        } else if place + 1 < self.entries.len() {
            self.first += 1;
        } else {
            // SAFETY: shortening is always sound, and taken entries hold nothing to drop.
            unsafe { self.entries.set_len(0) };
            self.first = 0;
        }
        value
    }

    /// After a take, keeps the first entry alive and the taken ones in proportion.
    #[inline(never)]
    fn tidy(&mut self) {
        self.holes += 1;
        while self.entries.get(self.first).is_some_and(|entry| entry.value.is_none()) {
            (self.first, self.holes) = (self.first + 1, self.holes - 1);
        }
        if self.entries.len() > SHALLOW * self.len() {
            self.retain(|_| true);
        }
    }

    /// Drops the entries that `keep` refuses.
    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        self.entries.retain(|entry| entry.value.as_ref().is_some_and(&mut keep));
        (self.first, self.holes, self.indexes) = (0, 0, Vec::new());
        self.entries.shrink_to(KEPT_ENTRIES.max(2 * self.entries.len()));
    }

    /// Removes the entry with this very pattern that `wanted` picks.
    pub fn withdraw(&mut self, pattern: Pattern, wanted: impl Fn(&T) -> bool) -> Option<T> {
        let place =
            self.search(0, |_, value| wanted(value), |index, entries| index.oldest(entries, pattern, &wanted))?;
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
                    let (pattern, value) = model.remove(random.usize(..model.len()));
                    assert_eq!(queue.withdraw(pattern, |&other| other == value), Some(value));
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
