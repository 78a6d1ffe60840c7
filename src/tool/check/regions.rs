//! The variable or heap block that an address lies in.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::platform::caller::{self, Frame};
use crate::platform::variables::{DebugInfo, Locals, Variable};
use crate::platform::{heap_blocks, loader, sanitizer};
use crate::sync::ProcessLock;

static KNOWN: ProcessLock<Option<Known>> = ProcessLock::new(None);

#[derive(Default)]
struct Known {
    generation: u64,
    /// By bias.
    objects: BTreeMap<usize, Option<Object>>,
    /// By instruction.
    locals: FxHashMap<usize, Arc<Locals>>,
}

struct Object {
    info: DebugInfo,
    globals: Option<BTreeMap<usize, Arc<Variable>>>,
}

#[derive(Clone)]
pub struct Region {
    pub range: Range<usize>,
    /// `None` for a heap block.
    pub variable: Option<Arc<Variable>>,
    /// No dangling pointer can point to it.
    pub is_first: bool,
}

impl fmt::Display for Region {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.variable {
            Some(variable) => write!(formatter, "variable \"{}\"", variable.name),
            None => write!(formatter, "its heap block"),
        }
    }
}

impl Known {
    fn object_at(&mut self, address: usize) -> Option<(usize, &mut Object)> {
        let name =
            |path: &[u8]| PathBuf::from(OsStr::from_bytes(if path.is_empty() { b"/proc/self/exe" } else { path }));
        let (path, bias) = loader::with_object_at(address, |path, bias, _| (name(path), bias))?;
        let open = || DebugInfo::open(&path).map(|info| Object { info, globals: None });
        Some((bias, self.objects.entry(bias).or_insert_with(open).as_mut()?))
    }
}

fn with_known<T>(visit: impl FnOnce(&mut Known) -> Option<T>) -> Option<T> {
    let (mut known, generation) = (KNOWN.lock(), loader::generation());
    known.take_if(|known| known.generation != generation);
    visit(known.get_or_insert_with(|| Known { generation, ..Known::default() }))
}

pub fn release() {
    *KNOWN.lock() = None;
}

fn locals(frame: Frame) -> Option<Arc<Locals>> {
    with_known(|known| {
        if !known.locals.contains_key(&frame.address) && !caller::is_own_code(frame.address) {
            let read = known.object_at(frame.address).map(|(bias, it)| it.info.locals((frame.address - bias) as u64));
            known.locals.insert(frame.address, read.unwrap_or_default().into());
        }
        known.locals.get(&frame.address).cloned()
    })
}

fn of_variable(address: usize, (start, variable): (usize, &Arc<Variable>)) -> Option<Region> {
    let range = start..start + variable.of.bytes;
    range.contains(&address).then(|| Region { range, variable: Some(variable.clone()), is_first: true })
}

/// `caller` is the program's innermost frame.
pub fn region_at(address: usize, caller: Frame) -> Option<Region> {
    if caller::thread_stack().contains(&address) && address >= caller.bottom {
        let holds = |frame: Frame| (frame.bottom..frame.top).contains(&address);
        let frame = if holds(caller) { caller } else { caller::find(holds)? };
        let locals = locals(frame)?;
        let mut holders = locals.in_frame(frame).filter_map(|local| of_variable(address, local));
        // The compiler lets variables share a place.
        return holders.next().filter(|_| holders.next().is_none());
    }
    heap_blocks::catch_up();
    if let Some(block) = heap_blocks::block_at(address) {
        return Some(Region { range: block.range, variable: None, is_first: block.is_first });
    }
    with_known(|known| {
        let (bias, Object { info, globals }) = known.object_at(address)?;
        let (start, variable) = globals.get_or_insert_with(|| info.globals()).range(..=address - bias).next_back()?;
        of_variable(address, (start + bias, variable))
    })
}

/// All the pointer variables of `caller` that hold `address`, or none if some cannot be read.
pub fn pointers_to(address: usize, caller: Frame) -> Vec<Arc<Variable>> {
    let Some(locals) = locals(caller).filter(|locals| locals.are_all_known && sanitizer::present().is_none()) else {
        return Vec::new();
    };
    let points_there = |(place, variable): &(usize, &Arc<Variable>)| {
        // SAFETY: the word lies in a frame of this thread.
        let value = || unsafe { (*place as *const usize).read_unaligned() };
        variable.pointee.is_some() && (caller.bottom..caller.top).contains(place) && value() == address
    };
    locals.in_frame(caller).filter(points_there).map(|(_, variable)| variable.clone()).collect()
}
