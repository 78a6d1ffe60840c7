//! Which bytes of an aggregator's buffer some process has written.

use std::ops::Range;

const WORD: usize = u64::BITS as usize;

/// One bit for each byte.
pub(super) struct Coverage(Vec<u64>);

impl Coverage {
    pub fn new(bytes: usize) -> Self {
        Self(vec![0; bytes.div_ceil(WORD)])
    }

    #[inline]
    pub fn mark(&mut self, Range { mut start, end }: Range<usize>) {
        while start < end {
            let bits = (end - start).min(WORD - start % WORD);
            self.0[start / WORD] |= u64::MAX >> (WORD - bits) << (start % WORD);
            start += bits;
        }
    }

    /// The first byte from `start` on whose mark is `marked`, or the end of the last word.
    fn next(&self, mut start: usize, marked: bool) -> usize {
        while let Some(&word) = self.0.get(start / WORD) {
            match (if marked { word } else { !word }) >> (start % WORD) {
                0 => start += WORD - start % WORD,
                rest => return start + rest.trailing_zeros() as usize,
            }
        }
        start
    }

    /// The longest ranges of marked bytes, in order.
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = self.next(end, true);
            end = self.next(start, false);
            (start < end).then_some(start..end)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn touching_and_overlapping_marks_join() {
        let mut coverage = Coverage::new(256);
        [3..5, 5..64, 60..130, 131..132, 192..256].into_iter().for_each(|range| coverage.mark(range));
        assert_eq!(coverage.ranges().collect::<Vec<_>>(), [3..130, 131..132, 192..256]);
    }
}
