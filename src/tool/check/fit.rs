//! A count and a datatype must fit the variable or heap block that they describe, in size and in type.

use std::ops::ControlFlow;

use super::findings::{self, Site};
use super::footprint::Footprint;
use super::regions::{Region, pointers_to, region_at};
use super::signature::Signature;
use crate::datatype::{Buffer, Datatype, Kind, Number, Predefined, Recipe};
use crate::platform::variables::{Class, Type};

/// So many runs of one basic type are compared with the variable.
const MOST_PIECES: usize = 32;

/// Whether an element has listed displacements, by which it may reach from one variable into others.
fn may_scatter(datatype: &Datatype) -> bool {
    use crate::datatype::Unit::Bytes;
    datatype.recipe().is_some_and(|recipe| {
        matches!(recipe, Recipe::Struct { .. } | Recipe::Indexed { .. } | Recipe::Vector { unit: Bytes, .. })
            || datatype.section_items().is_some()
            || recipe.ingredients().iter().any(may_scatter)
    })
}

/// The region that the data runs out of, if any, and how far.
fn overrun(buffer: &Buffer, all: &Footprint, first: Option<&Region>, site: &Site) -> Option<(Region, usize)> {
    let holds =
        |region: &Region, it: &Footprint| region.range.start <= it.span.start && it.span.end <= region.range.end;
    let element = Footprint::of(&buffer.elements(0, 1));
    match first {
        Some(region) if holds(region, all) => None,
        Some(region) if holds(region, &element) || !may_scatter(buffer.datatype()) => {
            Some((region.clone(), all.span.end))
        }
        _ if !may_scatter(buffer.datatype()) => None,
        // Neighbouring variables may make one run.
        _ => all.runs().iter().take(MOST_PIECES).find_map(|run| {
            let mut region = region_at(run.start, site.frame)?;
            while region.range.end < run.end {
                match region_at(region.range.end, site.frame).filter(|next| next.range.end > region.range.end) {
                    Some(next) => region = next,
                    None => return region.variable.is_none().then_some((region, run.end)),
                }
            }
            None
        }),
    }
}

/// The name of the scalar at `offset`, if `basic` does not describe it.
fn clash(of: &Type, offset: usize, basic: Predefined) -> Option<&str> {
    let (class, size) = match basic.kind() {
        // By custom these stand for bytes.
        _ if basic.size() == 1 => return None,
        Kind::Integer(Number::Signed(_)) => (Class::Signed, basic.size()),
        Kind::Integer(_) => (Class::Unsigned, basic.size()),
        Kind::Logical(_) => (Class::Integer, basic.size()),
        Kind::Real(format) | Kind::Complex(format) => (Class::Real, format.size()),
        _ => return None,
    };
    let (bytes, declared, name, within) = of.scalar_at(offset)?;
    let is_alike =
        class == declared || [class, declared].contains(&Class::Integer) && ![class, declared].contains(&Class::Real);
    (within != 0 || bytes != size || !is_alike).then_some(name)
}

/// The first basic type that `clash` objects to at its address, and the name that it gives.
fn first_clash<'a>(
    buffer: &Buffer, clash: impl Fn(usize, Predefined) -> Option<&'a str>,
) -> Option<(Predefined, &'a str)> {
    let (layout, mut position, mut pieces) = (buffer.layout(), 0, 0..MOST_PIECES);
    let found = buffer.datatype().each_basic(buffer.count(), &mut |basic, count| {
        let address =
            |index| buffer.address().addr().wrapping_add_signed(layout.offset_of(position + index * basic.size()));
        let name = (0..count.min(4)).chain(count.checked_sub(1)).find_map(|index| clash(address(index), basic));
        position += count * basic.size();
        match name {
            None if pieces.next().is_some() => ControlFlow::Continue(()),
            name => ControlFlow::Break(name.map(|name| (basic, name))),
        }
    });
    found.break_value().flatten()
}

fn compare_types(name: &str, buffer: &Buffer, region: &Region, site: &Site) {
    let note = |(basic, declared): (Predefined, &str), holder: String| {
        let finding = format!("{site} describes {name} as {}, but {holder} {declared}", basic.name());
        findings::note(finding, || Signature::of(buffer).to_string());
    };
    if let Some(variable) = &region.variable {
        let found = first_clash(buffer, |at, basic| clash(&variable.of, at.checked_sub(region.range.start)?, basic));
        // One byte for each element of a variable is no way of sending its bytes.
        let miscounted = || {
            let is_char = |basic: &Predefined| basic.size() == 1 && matches!(basic.kind(), Kind::Integer(_));
            let (basic, (size, _, declared, _)) =
                (buffer.datatype().predefined().filter(is_char)?, variable.of.scalar_at(0)?);
            let is_local = (site.frame.bottom..site.frame.top).contains(&region.range.start);
            let is_whole = buffer.address().addr() == region.range.start && buffer.count() * size == region.range.len();
            (is_local && is_whole).then_some((basic, declared))
        };
        found.or_else(miscounted).into_iter().for_each(|found| note(found, format!("{region} holds")));
    } else if region.is_first {
        // Heap memory has the type of the pointers to it. What follows the first element may be anything.
        let (address, pointers) = (buffer.address().addr(), pointers_to(buffer.address().addr(), site.frame));
        let found = pointers.iter().map(|pointer| {
            first_clash(buffer, |at, basic| clash(pointer.pointee.as_ref()?, at.checked_sub(address)?, basic))
        });
        if let Some(&[found, ..]) = found.collect::<Option<Vec<_>>>().as_deref() {
            note(found, format!("\"{}\" points to", pointers[0].name));
        }
    }
}

/// Says whether the data stays within its memory, as far as is known. `last` saves looking a region up again.
pub fn check(name: &str, buffer: &Buffer, all: &Footprint, site: &Site, last: &mut Option<Region>) -> bool {
    let first = buffer.address().addr().wrapping_add_signed(buffer.datatype().true_lower_bound());
    let region = last.take().filter(|region| region.range.contains(&first)).or_else(|| region_at(first, site.frame));
    if let Some((region, end)) = overrun(buffer, all, region.as_ref(), site) {
        let (data, Region { range, .. }) = (Signature::of(buffer), &region);
        let example = || match end > range.end {
            true => format!("{data}: the data ends {} bytes into {} bytes", end - range.start, range.len()),
            false => format!("{data}: the data starts {} bytes too early", range.start - all.span.start),
        };
        findings::note(format!("{name} of {site} does not fit {region}"), example);
        return false;
    }
    if let Some(region) = region.as_ref().filter(|_| !buffer.datatype().splits_elements()) {
        compare_types(name, buffer, region, site);
    }
    *last = region;
    true
}
