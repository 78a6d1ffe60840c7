//! Random nested datatypes against a type map that lists every entry.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use crate::error::Class;

/// The standard's type map, with the bound markers as entries, and where its parts end with their padding.
#[derive(Clone, Default)]
struct TypeMap(Vec<(Predefined, isize)>, Vec<isize>);

impl TypeMap {
    fn data(&self) -> impl Iterator<Item = (Predefined, isize)> {
        self.0.iter().copied().filter(|(basic, _)| basic.size() > 0)
    }

    fn marks(&self, marker: Predefined) -> impl Iterator<Item = isize> {
        self.0.iter().filter(move |entry| entry.0 == marker).map(|entry| entry.1)
    }

    fn true_bounds(&self) -> (isize, isize) {
        let end = self.data().map(|(basic, at)| at + basic.size() as isize).max();
        (self.data().map(|entry| entry.1).min().unwrap_or(0), end.unwrap_or(0))
    }

    fn bounds(&self) -> (isize, isize) {
        let (start, data_end) = self.true_bounds();
        let end = self.1.iter().copied().fold(data_end, isize::max);
        let alignment = self.data().map(|(basic, _)| basic.size() as isize).max().unwrap_or(1);
        let padded_end = start + (end - start + alignment - 1) / alignment * alignment;
        (self.marks(Predefined::Lb).min().unwrap_or(start), self.marks(Predefined::Ub).max().unwrap_or(padded_end))
    }

    fn extent(&self) -> isize {
        self.bounds().1 - self.bounds().0
    }

    fn add_block(&mut self, of: &Self, length: usize, displacement: isize) {
        let (extent, end) = (of.extent(), of.data().next().map(|_| of.bounds().1));
        for copy in 0..length as isize {
            self.0.extend(of.0.iter().map(|&(basic, at)| (basic, at + displacement + copy * extent)));
            self.1.extend(end.map(|end| end + displacement + copy * extent));
        }
    }

    fn resized(&self, lower: isize, extent: isize) -> Self {
        Self(self.data().chain([(Predefined::Lb, lower), (Predefined::Ub, lower + extent)]).collect(), Vec::new())
    }

    /// The cells of an array for which `owned(dimension, index)` holds in every dimension.
    fn cells(&self, mut sizes: Vec<(usize, usize)>, order: Order, owned: impl Fn(usize, usize) -> bool) -> Self {
        if order == Order::C {
            sizes.reverse();
        }
        let cells: usize = sizes.iter().map(|size| size.1).product();
        let mut map = Self::default();
        for cell in 0..cells {
            let mut rest = cell;
            let next_index_is_owned = |&(dimension, size): &(usize, usize)| {
                let index = rest % size;
                rest /= size;
                owned(dimension, index)
            };
            if sizes.iter().all(next_index_is_owned) {
                map.add_block(self, 1, cell as isize * self.extent());
            }
        }
        map.resized(0, cells as isize * self.extent())
    }

    /// The offset of every byte of `count` elements.
    fn places(&self, count: usize) -> Vec<isize> {
        let mut all = Self::default();
        all.add_block(self, count, 0);
        all.data().flat_map(|(basic, at)| at..at + basic.size() as isize).collect()
    }
}

fn random_leaf(random: &mut Rng) -> (Datatype, TypeMap) {
    use Predefined::*;
    let basic = [Char, Short, Int, Int, Double, Long, ShortInt, DoubleInt][random.usize(..8)];
    let entries = match basic {
        ShortInt => vec![(Short, 0), (Int, 4)],
        DoubleInt => vec![(Double, 0), (Int, 8)],
        _ => vec![(basic, 0)],
    };
    (basic.into(), TypeMap(entries, Vec::new()))
}

fn random_subarray(random: &mut Rng, order: Order, of: Datatype, inner: &TypeMap) -> (Recipe, TypeMap) {
    let slice = |_| {
        let (subsize, start) = (random.usize(..4), random.usize(..2));
        Slice { size: (subsize + start + random.usize(..2)).max(1), subsize, start }
    };
    let slices: Vec<_> = (0..2).map(slice).collect();
    let sizes = slices.iter().map(|slice| slice.size).enumerate().collect();
    let map = inner.cells(sizes, order, |at, index| index.wrapping_sub(slices[at].start) < slices[at].subsize);
    (Recipe::Subarray { dimensions: slices.into(), order, of }, map)
}

fn random_darray(random: &mut Rng, order: Order, of: Datatype, inner: &TypeMap) -> (Recipe, TypeMap) {
    let mut dimension = || {
        let (size, processes, block) = (random.usize(1..8), random.usize(1..4), random.usize(1..4));
        let (distribution, argument, processes, block) = match random.u8(..4) {
            0 => (Distribution::None, None, 1, size),
            1 => (Distribution::Block, None, processes, size.div_ceil(processes)),
            2 => (Distribution::Cyclic, None, processes, 1),
            _ => (Distribution::Cyclic, Some(block as isize), processes, block),
        };
        (Distributed { size, distribution, argument, processes }, block)
    };
    let [(rows, row_block), (columns, column_block)] = [dimension(), dimension()];
    let size = rows.processes * columns.processes;
    let rank = random.usize(..size);
    let map = inner.cells(vec![(0, rows.size), (1, columns.size)], order, |at, index| match at {
        0 => index / row_block % rows.processes == rank / columns.processes,
        _ => index / column_block % columns.processes == rank % columns.processes,
    });
    (Recipe::Darray { size, rank, dimensions: vec![rows, columns], order, of }, map)
}

fn random_type(random: &mut Rng, depth: u32) -> (Datatype, TypeMap) {
    if depth == 0 {
        return random_leaf(random);
    }
    let (of, inner) = random_type(random, depth - 1);
    let (unit, scale) = if random.bool() { (Unit::Bytes, 1) } else { (Unit::Extents, inner.extent()) };
    let order = if random.bool() { Order::C } else { Order::Fortran };
    let (count, length) = (random.usize(..6), random.usize(..4));
    let lengths: Vec<_> = (0..count).map(|_| random.usize(..4)).collect();
    let displacements: Vec<_> = (0..count).map(|_| random.isize(-8..16)).collect();
    let mut map = TypeMap::default();
    let recipe;
    match random.u8(..9) {
        0 => {
            map.add_block(&inner, count, 0);
            recipe = Recipe::Contiguous { count, of };
        }
        1 => {
            let stride = random.isize(-4..8);
            (0..count as isize).for_each(|block| map.add_block(&inner, length, block * stride * scale));
            recipe = Recipe::Vector { count, length, stride, unit, of };
        }
        2 => {
            lengths.iter().zip(&displacements).for_each(|(&length, at)| map.add_block(&inner, length, at * scale));
            recipe = Recipe::Indexed { lengths: Lengths::Each(lengths), displacements, unit, of };
        }
        3 => {
            displacements.iter().for_each(|at| map.add_block(&inner, length, at * scale));
            recipe = Recipe::Indexed { lengths: Lengths::Same(length), displacements, unit, of };
        }
        4 => {
            let field = |(&length, &at)| {
                let depth = random.u32(..depth);
                let (field, field_map) = random_type(random, depth);
                map.add_block(&field_map, length, at);
                field
            };
            let of = lengths.iter().zip(&displacements).map(field).collect();
            recipe = Recipe::Struct { lengths, displacements, of };
        }
        5 => {
            let (lower_bound, extent) = (random.isize(-8..8), random.isize(-8..40));
            (recipe, map) = (Recipe::Resized { lower_bound, extent, of }, inner.resized(lower_bound, extent));
        }
        6 => (recipe, map) = random_subarray(random, order, of, &inner),
        7 => (recipe, map) = random_darray(random, order, of, &inner),
        _ => (recipe, map) = (Recipe::Dup(of), inner),
    }
    (Datatype::new(recipe).unwrap(), map)
}

fn for_random_types(mut check: impl FnMut(&mut Rng, Datatype, TypeMap)) {
    for seed in 0..1500 {
        let mut random = Rng::with_seed(seed);
        let (datatype, map) = random_type(&mut random, seed as u32 % 4);
        check(&mut random, datatype, map);
    }
}

/// Zeroed memory for a test's data.
pub(crate) struct Memory(Scratch);

impl Memory {
    pub fn new(count: usize, datatype: &Datatype) -> Self {
        Self::with(count, datatype, || 0)
    }

    /// Leaves nothing uninitialised between the runs.
    fn with(count: usize, datatype: &Datatype, mut byte: impl FnMut() -> u8) -> Self {
        let memory = Scratch::new(count, datatype).unwrap();
        for offset in datatype.span(count).unwrap() {
            // SAFETY: the span is what was allocated.
            unsafe { memory.address().wrapping_offset(offset).write(byte()) };
        }
        Self(memory)
    }

    pub fn buffer(&self) -> &Buffer {
        // SAFETY: a test keeps its memory until it ends, and has one thread.
        unsafe { self.0.buffer() }
    }
}

fn random_memory(random: &mut Rng, count: usize, datatype: &Datatype) -> Memory {
    Memory::with(count, datatype, || random.u8(..))
}

fn bytes_at(memory: &Memory, places: impl IntoIterator<Item = isize>) -> Vec<u8> {
    // SAFETY: the tests name only places inside the span.
    places.into_iter().map(|offset| unsafe { memory.buffer().address().wrapping_offset(offset).read() }).collect()
}

#[test]
fn bounds_and_element_counts_follow_the_type_map() {
    for_random_types(|_, datatype, map| {
        let (start, end) = map.true_bounds();
        assert_eq!((datatype.lower_bound(), datatype.upper_bound()), map.bounds(), "{datatype:?}");
        assert_eq!((datatype.true_lower_bound(), datatype.true_extent()), (start, end - start));
        assert_eq!(datatype.size(), map.places(1).len());
        let mut bytes = 0;
        for (elements, (basic, _)) in map.data().chain(map.data()).enumerate() {
            assert_eq!(datatype.elements_in(bytes), Some(elements));
            assert_eq!(datatype.bytes_of_elements(elements), Some(bytes));
            assert_eq!(datatype.elements_in(bytes + 1).is_some(), basic.size() == 1);
            bytes += basic.size();
        }
    });
}

#[test]
fn cursors_give_any_range() {
    for_random_types(|random, datatype, map| {
        let count = random.usize(..4);
        let places = map.places(count);
        let mut cursor = Cursor::new(datatype.layout(count));
        assert_eq!(cursor.clone().count(), datatype.layout(count).run_count());
        let start = random.usize(..=places.len());
        for range in [0..places.len(), start..random.usize(start..=places.len())] {
            cursor.seek(range.clone());
            let walked: Vec<_> = cursor.by_ref().flat_map(|(at, bytes)| at..at + bytes as isize).collect();
            assert_eq!(walked, places[range], "{datatype:?}");
        }
    });
}

#[test]
fn packing_and_copying_touch_exactly_the_mapped_bytes() {
    for_random_types(|random, datatype, map| {
        let count = if datatype.size() < 64 && random.bool() { random.usize(4..100) } else { random.usize(1..4) };
        let (places, span) = (map.places(count), datatype.span(count).unwrap());
        let memory = random_memory(random, count, &datatype);
        let offset = random.usize(..=places.len());
        let mut packed = vec![0; random.usize(..=places.len() - offset)];
        memory.buffer().pack_into(offset, &mut packed);
        assert_eq!(packed, bytes_at(&memory, places.iter().copied().skip(offset).take(packed.len())));

        let (other, other_map) = random_type(random, 2);
        let source = random_memory(random, 3, &other);
        let mut expected = bytes_at(&memory, span.clone());
        for (place, byte) in places.iter().zip(bytes_at(&source, other_map.places(3))) {
            expected[(place - span.start) as usize] = byte;
        }
        assert_eq!(memory.buffer().copy_from(source.buffer()), places.len().min(3 * other.size()));
        // The standard forbids writing a place twice, so no order is promised.
        if places.iter().collect::<BTreeSet<_>>().len() == places.len() {
            assert_eq!(bytes_at(&memory, span), expected);
        }
    });
}

#[test]
fn long_lists_are_packed_and_unpacked_from_any_byte() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let (of, inner) = random_type(random, seed as u32 % 2);
        let (length, varies, gaps) = (random.usize(1..3), random.bool(), random.usize(1..20));
        let (mut map, mut lengths, mut displacements, mut next) = (TypeMap::default(), Vec::new(), Vec::new(), -9);
        for _ in 0..random.usize(20..90) {
            let length = if varies { random.usize(..4) } else { length };
            map.add_block(&inner, length, next * inner.extent());
            displacements.push(next);
            lengths.push(length);
            next += length as isize + isize::from(random.usize(..gaps) == 0);
        }
        let recipe = Recipe::Indexed { lengths: Lengths::Each(lengths), displacements, unit: Unit::Extents, of };
        let (datatype, places) = (Datatype::new(recipe).unwrap(), map.places(1));
        assert_eq!((datatype.lower_bound(), datatype.upper_bound()), map.bounds(), "seed {seed}");
        let (from, to) = (random_memory(random, 1, &datatype), Memory::new(1, &datatype));
        let cut = random.usize(..=places.len());
        for part in [0..cut, cut..places.len()] {
            let mut packed = vec![0; part.len()];
            from.buffer().pack_into(part.start, &mut packed);
            assert_eq!(packed, bytes_at(&from, places[part.clone()].iter().copied()), "seed {seed}");
            to.buffer().unpack_from(part.start, &packed);
        }
        assert_eq!(bytes_at(&to, places.iter().copied()), bytes_at(&from, places), "seed {seed}");
    }
}

#[test]
fn runs_of_every_length_are_copied() {
    let mut random = Rng::with_seed(1);
    let strided = |count, length: usize| {
        let (stride, of) = (length as isize + 3, Predefined::Byte.into());
        Datatype::new(Recipe::Vector { count, length, stride, unit: Unit::Bytes, of }).unwrap()
    };
    for length in 1..200 {
        let from = random_memory(&mut random, 1, &strided(3, 2 * length));
        let to = random_memory(&mut random, 1, &strided(2, 3 * length));
        to.buffer().copy_from(from.buffer());
        let runs = (0..3).flat_map(|run| (0..2 * length).map(move |at| (run * (2 * length + 3) + at) as isize));
        assert_eq!(to.buffer().to_vec(), bytes_at(&from, runs));
    }
}

#[test]
fn external32_is_each_element_big_endian() {
    for_random_types(|random, datatype, map| {
        if map.data().any(|(basic, _)| basic.external_size() < basic.size()) {
            return;
        }
        let memory = random_memory(random, 1, &datatype);
        let element = |(basic, at): (Predefined, isize)| (at..at + basic.external_size() as isize).rev();
        let mut external = vec![0; datatype.external_size()];
        assert_eq!(memory.buffer().pack_external(&mut external).unwrap(), datatype.size());
        assert_eq!(external, bytes_at(&memory, map.data().flat_map(element)));
    });
}

#[test]
fn a_huge_regular_type_stays_small_and_overflow_is_an_error() {
    let slices = [Slice { size: 1 << 18, subsize: 1 << 17, start: 1 }; 3];
    let cube = Recipe::Subarray { dimensions: slices.into(), order: Order::C, of: Predefined::Double.into() };
    let cube = Datatype::new(cube).unwrap();
    assert_eq!((cube.size(), cube.layout(1).loops.len()), (1 << 54, 2));
    assert_eq!(cube.repeated(1 << 10).unwrap_err().class(), Class::Arg);
    assert_eq!(cube.bytes_of(1 << 9).unwrap_err().class(), Class::Count);
}

#[test]
fn external32_keeps_a_value_or_refuses_it() {
    use Predefined::*;
    let ranges = [(Long, -(1 << 31), (1 << 31) - 1), (UnsignedLong, 0, (1 << 32) - 1), (Wchar, 0, 0xffff_i64)];
    for (basic, lowest, highest) in ranges {
        for value in [lowest - 1, lowest, 1, highest, highest + 1] {
            let (memory, native) = (Memory::new(1, &basic.into()), &value.to_le_bytes()[..basic.size()]);
            memory.buffer().fill_from(native);
            let mut external = vec![0; basic.external_size()];
            let refusal = memory.buffer().pack_external(&mut external).err().map(|error| error.class());
            assert_eq!(refusal, (value < lowest || value > highest).then_some(Class::Conversion), "{basic:?} {value}");
            memory.buffer().unpack_external(&external).unwrap();
            assert_eq!(memory.buffer().to_vec() == native, refusal.is_none());
        }
    }
    let (memory, largest_quad) = (Memory::new(1, &LongDouble.into()), (0x7fff_u128 << 112) - 1);
    let refused = memory.buffer().unpack_external(&largest_quad.to_be_bytes()).is_err();
    assert_eq!(refused, Format::LONG_DOUBLE == Format::Extended);
}

#[test]
#[should_panic = "outside the buffer"]
fn a_part_stays_inside_its_buffer() {
    Memory::new(4, &Predefined::Int.into()).buffer().elements(usize::MAX, 2);
}

#[test]
fn a_type_in_a_section_has_the_places_of_both() {
    for_random_types(|random, datatype, map| {
        let (count, run) = (random.usize(1..4), random.usize(1..9));
        let mut section = Layout::run(0, run);
        section.repeat(random.usize(1..40), -3 * run as isize);
        section.repeat(random.usize(1..40), 1000);
        let cells: Vec<_> = Cursor::new(section.clone()).flat_map(|(at, bytes)| at..at + bytes as isize).collect();
        let expected: Option<Vec<_>> = map.places(count).iter().map(|&at| cells.get(at as usize).copied()).collect();
        let made = datatype.in_section(count, "buf", &section).ok();
        let places = |made: &Datatype| Cursor::new(made.layout(1)).flat_map(|(at, n)| at..at + n as isize).collect();
        assert_eq!(made.as_ref().map(places), expected, "{datatype:?}");
        if let (Some(made), Some(places)) = (made, expected) {
            assert_eq!(made.true_lower_bound(), places.iter().copied().min().unwrap_or(0));
            assert_eq!(made.elements_in(made.size()), Some(count * map.data().count()));
        }
    });
}

#[test]
fn a_deeply_nested_type_is_freed_without_recursion() {
    let int = Datatype::from(Predefined::Int);
    assert_eq!((0..100_000).fold(int, |inner, _| inner.repeated(1).unwrap()).size(), 4);
}
