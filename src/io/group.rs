//! Runs of the file that lie so close together that one system call or one mapping serves them best.

use std::ops::Range;

use smallvec::SmallVec;

use crate::datatype::Strip;
use crate::error::Result;

const MOST_STRIPS: usize = 1 << 14;

/// Its runs ascend.
#[derive(Default)]
pub(super) struct Group {
    pub strips: SmallVec<[Strip; 4]>,
    pub span: Range<usize>,
    /// Its place in the data of all groups.
    pub packed: Range<usize>,
}

impl Group {
    pub fn has_gaps(&self) -> bool {
        self.packed.len() < self.span.len()
    }

    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        self.strips.iter().flat_map(|strip| strip.offsets().map(|start| start as usize..start as usize + strip.bytes))
    }

    /// Each strip, with its offset counted from the span's start, and its place in the group's data.
    pub fn within_span(&self) -> impl Iterator<Item = (Strip, usize)> {
        self.strips.iter().scan(0, |done, strip| {
            let place = std::mem::replace(done, *done + strip.size());
            Some((Strip { offset: strip.offset - self.span.start as isize, ..*strip }, place))
        })
    }
}

/// Gives `visit` the groups of the strips that `walk` names, until it fails or returns false. A group has gaps of up to
/// `gap`, and a span of up to `longest` unless it is one run.
pub(super) fn each_group(
    gap: usize, longest: usize, walk: impl FnOnce(&mut dyn FnMut(Strip)), mut visit: impl FnMut(&Group) -> Result<bool>,
) -> Result<()> {
    let (mut group, mut outcome) = (Group::default(), Ok(true));
    walk(&mut |mut strip| {
        while strip.size() > 0 && matches!(outcome, Ok(true)) {
            let (start, end, stride) =
                (strip.offset as usize, strip.offset as usize + strip.bytes, strip.stride as usize);
            let is_close = start.wrapping_sub(group.span.end) <= gap && end - group.span.start <= longest;
            if group.strips.is_empty() {
                group.span.start = start;
            } else if !is_close || group.strips.len() == MOST_STRIPS {
                outcome = visit(&group);
                group.strips.clear();
                (group.span.start, group.packed.start) = (start, group.packed.end);
            }
            let is_dense = stride.wrapping_sub(strip.bytes) <= gap;
            let more = if is_dense { longest.saturating_sub(end - group.span.start) / stride } else { 0 };
            let taken = Strip { count: strip.count.min(1 + more), ..strip };
            group.strips.push(taken);
            (group.span.end, group.packed.end) = (taken.span().end as usize, group.packed.end + taken.size());
            strip.offset = strip.offset.wrapping_add(strip.stride.wrapping_mul(taken.count as isize));
            strip.count -= taken.count;
        }
    });
    if outcome? && !group.strips.is_empty() { visit(&group).map(drop) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_ends_at_a_wide_gap_a_step_back_or_its_longest_span() {
        let strips = [(0, 4, 10, 5), (50, 2, 0, 1), (100, 2, 20, 2), (90, 70, 0, 1)];
        let strips = strips.map(|(offset, bytes, stride, count)| Strip { offset, bytes, stride, count });
        let mut groups = Vec::new();
        let visit = |group: &Group| Ok((groups.push((group.span.clone(), group.packed.clone())), true).1);
        each_group(6, 30, |add| strips.into_iter().for_each(add), visit).unwrap();
        assert_eq!(
            groups,
            [(0..24, 0..12), (30..52, 12..22), (100..102, 22..24), (120..122, 24..26), (90..160, 26..96)]
        );
    }
}
