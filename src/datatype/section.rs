//! A datatype applied to a Fortran array section, which MPI sees as if it were contiguous.

use super::compile::Map;
use super::join::Joiner;
use super::{Datatype, Derived, Layout, Recipe};
use crate::error::Result;
use crate::sync::Shared;
use crate::{ensure, error};

impl Datatype {
    /// One element with the signature of `count` of this type, and with each byte in its place in `section`.
    pub fn in_section(&self, count: usize, name: &str, section: &Layout) -> Result<Self> {
        let size = section.size();
        let fits = self.span(count).is_some_and(|span| span.start >= 0 && span.end as usize <= size);
        ensure!(fits, Count, "{count} items do not fit in {name}, an array section of {size} bytes");
        let (recipe, mut map) = (Recipe::Contiguous { count, of: self.clone() }, Map::empty());
        super::compile::compile(&recipe, &mut map)?;

        let is_whole = map.layout.contiguous().is_some() && map.shape.size == size;
        map.layout = if is_whole { section.clone() } else { placed(&map.layout, section)? };
        let (mut lower, mut upper, element) = (isize::MAX, isize::MIN, self.basic().map_or(1, |basic| basic.size()));
        map.layout.each_strip(0..map.shape.size, |strip| {
            (lower, upper) = (lower.min(strip.span().start), upper.max(strip.span().end));
            map.shape.splits_elements |= !strip.bytes.is_multiple_of(element);
        });
        let one_run = map.layout.contiguous().is_some();
        (map.shape.true_lower, map.shape.true_upper) = if map.shape.size == 0 { (0, 0) } else { (lower, upper) };
        let (lower, upper) = (map.shape.true_lower, map.shape.true_upper);
        let bounded = map.shape.resize(lower, upper.wrapping_sub(lower)).and_then(|()| map.shape.finish(one_run));
        bounded.ok_or_else(|| error!(Buffer, "{name} is an array section that spans more than 63 bits"))?;
        Ok(Shared::new(Derived { map, recipe: Some(recipe), large_counts: true, of_section: true, on_device: false })
            .into())
    }

    /// The count and the type that [`Datatype::in_section`] made this of.
    pub fn section_items(&self) -> Option<(usize, &Self)> {
        match self.derived.as_deref()? {
            Derived { of_section: true, recipe: Some(Recipe::Contiguous { count, of }), .. } => Some((*count, of)),
            _ => None,
        }
    }
}

/// `items`, whose offsets count the bytes of `section`.
fn placed(items: &Layout, section: &Layout) -> Result<Layout> {
    let (mut joiner, mut outcome) = (Joiner::default(), Ok(()));
    items.for_each_run(items.size(), |offset, bytes| {
        section.each_strip(offset as usize..offset as usize + bytes, |strip| {
            let mut part = Layout::run(strip.offset, strip.bytes);
            part.repeat(strip.count, strip.stride);
            if outcome.is_ok() {
                outcome = joiner.push(part);
            }
        });
    });
    outcome.map(|()| joiner.finish())
}
