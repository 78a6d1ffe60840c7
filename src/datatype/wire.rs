//! A datatype as bytes, for another process: its layout, bounds and basic type, without its history.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::layout::{Block, Layout, List};
use super::shape::Shape;
use super::{Datatype, Derived, Predefined, Repr};

const NAMED: usize = 0;
const DERIVED: usize = 1;

const NO_LIST: usize = 0;
const NEW_LIST: usize = 1;
/// This and higher numbers name a list that was sent before.
const FIRST_KNOWN_LIST: usize = 2;

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    lists: FxHashMap<*const List, usize>,
}

impl Writer<'_> {
    /// Seven bits to a byte, so that small numbers are short.
    fn unsigned(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.out.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.out.push(value as u8);
    }

    fn signed(&mut self, value: isize) {
        self.unsigned((value << 1 ^ value >> (isize::BITS - 1)) as usize);
    }

    fn layout(&mut self, layout: &Layout) {
        self.signed(layout.offset);
        match &layout.list {
            Some(list) => self.list(list),
            None => {
                self.unsigned(NO_LIST);
                self.unsigned(layout.loops.first().map_or(layout.size, |innermost| innermost.unit));
            }
        }
        self.unsigned(layout.loops.len());
        for level in &layout.loops {
            self.unsigned(level.count);
            self.signed(level.stride);
        }
    }

    fn list(&mut self, list: &Arc<List>) {
        if let Some(&known) = self.lists.get(&Arc::as_ptr(list)) {
            return self.unsigned(FIRST_KNOWN_LIST + known);
        }
        self.unsigned(NEW_LIST);
        self.unsigned(list.blocks.len());
        let mut before = Block { offset: 0, end: 0 };
        for &block in &list.blocks {
            self.signed(block.offset.wrapping_sub(before.offset));
            self.unsigned(block.end - before.end);
            before = block;
        }
        self.unsigned(list.nested.len());
        list.nested.iter().for_each(|layout| self.layout(layout));
        self.lists.insert(Arc::as_ptr(list), self.lists.len());
    }
}

struct Reader<'a, 'b> {
    rest: &'a mut &'b [u8],
    lists: Vec<Arc<List>>,
}

impl Reader<'_, '_> {
    fn unsigned(&mut self) -> Option<usize> {
        let mut value = 0;
        for shift in (0..usize::BITS).step_by(7) {
            let byte = *self.rest.split_off_first()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    fn signed(&mut self) -> Option<isize> {
        self.unsigned().map(|value| (value >> 1) as isize ^ -(value as isize & 1))
    }

    fn layout(&mut self) -> Option<Layout> {
        let offset = self.signed()?;
        let list = match self.unsigned()? {
            NO_LIST => None,
            NEW_LIST => Some(self.list()?),
            known => Some(self.lists.get(known - FIRST_KNOWN_LIST)?.clone()),
        };
        let size = list.as_ref().map(|list| list.size()).or_else(|| self.unsigned())?;
        let mut layout = Layout { list, ..Layout::run(offset, size) };
        for _ in 0..self.unsigned()? {
            layout.repeat(self.unsigned()?, self.signed()?);
        }
        Some(layout)
    }

    fn list(&mut self) -> Option<Arc<List>> {
        let mut block = Block { offset: 0, end: 0 };
        let blocks = (0..self.unsigned()?).map(|_| {
            block = Block { offset: block.offset.wrapping_add(self.signed()?), end: block.end + self.unsigned()? };
            Some(block)
        });
        let blocks = blocks.collect::<Option<_>>()?;
        let nested = (0..self.unsigned()?).map(|_| self.layout()).collect::<Option<_>>()?;
        self.lists.push(Arc::new(List::new(blocks, nested)));
        self.lists.last().cloned()
    }
}

impl Datatype {
    /// Appends a description: two bytes for a predefined type, about twenty for a 2-D subarray.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut writer = Writer { out, lists: FxHashMap::default() };
        match self.repr() {
            Repr::Named(named) => [NAMED, named as usize].into_iter().for_each(|value| writer.unsigned(value)),
            Repr::Derived(derived) => {
                let shape = &derived.map.shape;
                writer.unsigned(DERIVED);
                writer.unsigned(shape.basic.unwrap_or(Predefined::Byte) as usize);
                for bound in [shape.lower, shape.extent, shape.true_lower, shape.true_upper] {
                    writer.signed(bound);
                }
                writer.layout(&derived.map.layout);
            }
        }
    }

    /// Takes one description off the front of `bytes`. A type of mixed basic types comes back as one of bytes.
    pub fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let mut reader = Reader { rest: bytes, lists: Vec::new() };
        let (form, basic) = (reader.unsigned()?, *Predefined::ALL.get(reader.unsigned()?)?);
        if form == NAMED {
            return Some(basic.into());
        }
        let mut shape = *Shape::of(basic);
        shape.resize(reader.signed()?, reader.signed()?)?;
        (shape.true_lower, shape.true_upper) = (reader.signed()?, reader.signed()?);
        let layout = reader.layout()?;
        shape.size = layout.size;
        shape.elements *= layout.size.checked_div(basic.size())?;
        shape.finish(layout.contiguous().is_some())?;
        Some(
            crate::sync::Shared::new(Derived { map: super::Map { shape, layout }, recipe: None, large_counts: false })
                .into(),
        )
    }
}
