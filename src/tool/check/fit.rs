//! A count and a datatype must fit the variable or heap block that they describe, in size and in type.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::findings::{self, Site};
use super::footprint::Footprint;
use super::regions::{Region, Storage, pointers_to, region_at};
use super::signature::Signature;
use crate::datatype::{Buffer, Datatype, Kind, Lengths, Number, Predefined, Recipe, Unit};
use crate::platform::variables::{Class, Form, Type, Variable};

/// So many blocks of a datatype, and so many runs of one basic type, are looked at.
const MOST_PIECES: usize = 32;

/// Data that does not lie within its memory.
pub struct Misfit {
    finding: String,
    example: String,
    /// For a datatype with listed displacements, the bytes of data that come before the misfit.
    pub room: Option<usize>,
}

impl Misfit {
    pub fn note(self) {
        findings::note(self.finding, || self.example);
    }
}

/// Whether an element has listed displacements, by which it may reach from one variable into others. Only between heap
/// blocks do programs count them in elements.
fn may_scatter(datatype: &Datatype, is_variable: bool) -> bool {
    datatype.recipe().is_some_and(|recipe| match recipe {
        Recipe::Struct { .. }
        | Recipe::Indexed { unit: Unit::Bytes, .. }
        | Recipe::Vector { unit: Unit::Bytes, .. } => true,
        Recipe::Indexed { .. } if !is_variable => true,
        _ => datatype.section_items().is_some() || recipe.ingredients().iter().any(|it| may_scatter(it, is_variable)),
    })
}

/// A block of the first element. Each lies within one variable.
fn block(buffer: &Buffer, index: usize) -> Option<Buffer> {
    let in_bytes = |steps: isize, unit, of: &Datatype| steps * if unit == Unit::Bytes { 1 } else { of.extent() };
    let (offset, count, of) =
        match buffer.datatype().recipe().filter(|_| buffer.datatype().section_items().is_none())? {
            Recipe::Struct { lengths, displacements, of } => (*displacements.get(index)?, lengths[index], &of[index]),
            Recipe::Indexed { lengths, displacements, unit, of } => {
                let offset = in_bytes(*displacements.get(index)?, *unit, of);
                match lengths {
                    Lengths::Same(length) => (offset, *length, of),
                    Lengths::Each(lengths) => (offset, lengths[index], of),
                }
            }
            Recipe::Vector { count, length, stride, unit, of } if index < *count => {
                (in_bytes(stride * index as isize, *unit, of), *length, of)
            }
            Recipe::Dup(of) | Recipe::Resized { of, .. } | Recipe::Contiguous { of, .. } if index == 0 => (0, 1, of),
            _ => return None,
        };
    // SAFETY: it is a part of the buffer.
    Some(unsafe { Buffer::new(buffer.address().wrapping_offset(offset), count, of.clone()) })
}

fn first_byte(buffer: &Buffer) -> usize {
    buffer.address().addr().wrapping_add_signed(buffer.datatype().true_lower_bound())
}

/// The region that some of the data runs out of, if any, and the addresses of that data.
fn overrun(
    buffer: &Buffer, region: Option<&Region>, site: &Site, budget: &mut Range<usize>,
) -> Option<(Region, Range<usize>)> {
    let all = Footprint::of(buffer).span;
    match region {
        Some(region) if region.holds(&all) => None,
        _ if may_scatter(buffer.datatype(), region.is_some_and(|it| it.variable().is_some()))
            && !region.is_some_and(|it| it.holds(&Footprint::of(&buffer.elements(0, 1)).span)) =>
        {
            let mut blocks = (0..MOST_PIECES).map_while(|index| block(buffer, index)).filter(|block| block.bytes() > 0);
            blocks.find_map(|block| {
                budget.next()?;
                overrun(&block, region_at(first_byte(&block), site.frame).as_ref(), site, budget)
            })
        }
        _ => Some((region?.clone(), all)),
    }
}

fn misfit(name: &str, buffer: &Buffer, region: Option<&Region>, site: &Site) -> Option<Misfit> {
    let (overrun, span) = overrun(buffer, region, site, &mut (0..MOST_PIECES))?;
    let (data, range) = (Signature::of(buffer), &overrun.range);
    let (fault, example) = match overrun.storage {
        Storage::Freed | Storage::Returned => ("lies in", data.to_string()),
        _ if span.end > range.end => (
            "does not fit",
            format!("{data}: the data ends {} bytes into {} bytes", span.end - range.start, range.len()),
        ),
        _ => ("does not fit", format!("{data}: the data starts {} bytes too early", range.start - span.start)),
    };
    let room = may_scatter(buffer.datatype(), false).then(|| {
        let (mut room, range) = (0, region.map_or(0..0, |region| region.range.clone()));
        for (start, bytes) in buffer.runs(0).take_while(|(start, _)| range.contains(&start.addr())) {
            room += bytes.min(range.end - start.addr());
            if start.addr() + bytes > range.end {
                break;
            }
        }
        room
    });
    Some(Misfit { finding: format!("{name} of {site} {fault} {overrun}"), example, room })
}

/// What the debug information says that some memory holds.
pub struct Declared {
    range: Range<usize>,
    /// The variable, or all the pointers to a heap block. What follows their first element may be anything.
    variables: Vec<Arc<Variable>>,
    is_pointee: bool,
}

impl Declared {
    fn within(region: &Region, address: usize, site: &Site) -> Option<Self> {
        let (start, variables, is_pointee) = match &region.storage {
            Storage::Variable(variable) => (region.range.start, vec![variable.clone()], false),
            Storage::Heap { is_first: true } => (address, pointers_to(address, site.frame), true),
            _ => return None,
        };
        (!variables.is_empty()).then_some(Self { range: start..region.range.end, variables, is_pointee })
    }

    pub fn at(address: usize, site: &Site) -> Option<Self> {
        Self::within(&region_at(address, site.frame)?, address, site)
    }

    /// In words, what is declared, if `objects` names a scalar for each of the variables.
    fn objection(&self, objects: impl Fn(&Type) -> Option<String>) -> Option<String> {
        let objects = |it: &Arc<Variable>| objects(if self.is_pointee { it.pointee.as_ref()? } else { &it.of });
        let (scalars, name) =
            (self.variables.iter().map(objects).collect::<Option<Vec<_>>>()?, &self.variables[0].name);
        Some(match self.is_pointee {
            true => format!("\"{name}\" points to {}", scalars[0]),
            false => format!("variable \"{name}\" holds {}", scalars[0]),
        })
    }

    /// What is at `address`, if `basic` does not describe it.
    pub fn clash(&self, address: usize, basic: Predefined) -> Option<String> {
        let (class, size) = match basic.kind() {
            // By custom these stand for bytes.
            _ if basic.size() == 1 => return None,
            Kind::Integer(Number::Signed(_)) => (Class::Signed, basic.size()),
            Kind::Integer(_) => (Class::Unsigned, basic.size()),
            Kind::Logical(_) => (Class::Integer, basic.size()),
            Kind::Real(format) | Kind::Complex(format) => (Class::Real, format.size()),
            _ => return None,
        };
        self.objection(|of| {
            let (bytes, declared, name, within) = of.scalar_at(address.checked_sub(self.range.start)?)?;
            let both = [class, declared];
            let is_alike = class == declared || both.contains(&Class::Integer) && !both.contains(&Class::Real);
            match within {
                _ if bytes != size || !is_alike => Some(name.into()),
                0 => None,
                _ => Some(format!("{name}, which starts {within} bytes earlier")),
            }
        })
    }

    fn first_clash(&self, buffer: &Buffer) -> Option<(Predefined, String)> {
        let (layout, mut position, mut pieces) = (buffer.layout(), 0, 0..MOST_PIECES);
        let found = buffer.datatype().each_basic(buffer.count(), &mut |basic, count| {
            let address =
                |index| buffer.address().addr().wrapping_add_signed(layout.offset_of(position + index * basic.size()));
            let held =
                (0..count.min(4)).chain(count.checked_sub(1)).find_map(|index| self.clash(address(index), basic));
            position += count * basic.size();
            match held {
                None if pieces.next().is_some() => ControlFlow::Continue(()),
                held => ControlFlow::Break(held.map(|held| (basic, held))),
            }
        });
        found.break_value().flatten()
    }

    /// One byte for each number of an array is no way of sending its bytes, and neither is part of a number.
    fn miscount(&self, buffer: &Buffer) -> Option<(Predefined, String)> {
        let is_byte = |it: &Predefined| it.size() == 1 && matches!(it.kind(), Kind::Integer(_) | Kind::Logical(_));
        let basic = buffer.datatype().predefined().filter(is_byte)?;
        let held = self.objection(|of| {
            let element = if let Form::Array(element) = &of.form { element } else { of };
            let Form::Scalar(_, name) = &element.form else { return None };
            let is_whole = buffer.count() * element.bytes == self.range.len();
            (element.bytes > 1 && (is_whole || !buffer.count().is_multiple_of(element.bytes))).then(|| name.clone())
        });
        Some((basic, held.filter(|_| buffer.address().addr() == self.range.start)?))
    }
}

/// Notes a type that differs, and gives data that does not stay within its memory, as far as is known. `last` is the
/// region of the block before, if the buffer is one of a collective's several.
pub fn check(name: &str, buffer: &Buffer, site: &Site, last: &mut Option<Region>) -> Option<Misfit> {
    let first = first_byte(buffer);
    // Displacements in elements stay within one variable.
    let is_same = |region: &Region| match region.storage {
        Storage::Variable(_) => region.range.contains(&first) || site.name.as_str().ends_with('v'),
        Storage::Heap { .. } => region.range.contains(&first),
        _ => false,
    };
    *last = last.take().filter(is_same).or_else(|| region_at(first, site.frame));
    if let Some(misfit) = misfit(name, buffer, last.as_ref(), site) {
        return Some(misfit);
    }
    let region = last.as_ref().filter(|_| !buffer.datatype().splits_elements())?;
    let declared = Declared::within(region, buffer.address().addr(), site)?;
    let (basic, held) = declared.first_clash(buffer).or_else(|| declared.miscount(buffer))?;
    let finding = format!("{site} describes {name} as {}, but {held}", basic.name());
    findings::note(finding, || Signature::of(buffer).to_string());
    None
}

/// For an argument that is an array. A language binding may have copied it to a frame of the library's own.
pub fn check_array(name: &str, array: Range<usize>) {
    let site = Site::here();
    let region = region_at(array.start, site.frame).filter(|it| !matches!(it.storage, Storage::Returned));
    if let Some(region) = region.filter(|region| !region.holds(&array) && !site.name.as_str().is_empty()) {
        let example = || format!("the call uses {} bytes", array.len());
        findings::note(format!("{name} of {site} does not fit {region}"), example);
    }
}
