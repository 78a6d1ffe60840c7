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
    pub storage: Storage,
}

#[derive(Clone)]
pub enum Storage {
    Variable(Arc<Variable>),
    /// No dangling pointer can point to the first block at an address.
    Heap {
        is_first: bool,
    },
    Freed,
    /// What is known of a variable without debug information, or of memory from `alloca`.
    Frame,
    Returned,
}

impl Region {
    pub fn variable(&self) -> Option<&Variable> {
        if let Storage::Variable(variable) = &self.storage { Some(variable) } else { None }
    }

    pub fn holds(&self, span: &Range<usize>) -> bool {
        let is_live = !matches!(self.storage, Storage::Freed | Storage::Returned);
        is_live && self.range.start <= span.start && span.end <= self.range.end
    }
}

impl fmt::Display for Region {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.storage {
            Storage::Variable(variable) => write!(formatter, "variable \"{}\"", variable.name),
            Storage::Heap { .. } => write!(formatter, "its heap block"),
            Storage::Freed => write!(formatter, "a heap block that was freed"),
            Storage::Frame => write!(formatter, "its stack frame"),
            Storage::Returned => write!(formatter, "the stack of a function that has returned"),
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

fn locals(instruction: usize) -> Option<Arc<Locals>> {
    with_known(|known| {
        if !known.locals.contains_key(&instruction) && !caller::is_own_code(instruction) {
            let read = known.object_at(instruction).map(|(bias, it)| it.info.locals((instruction - bias) as u64));
            known.locals.insert(instruction, read.unwrap_or_default().into());
        }
        known.locals.get(&instruction).cloned()
    })
}

pub fn is_unoptimised(instruction: usize) -> bool {
    locals(instruction).is_some_and(|locals| locals.are_all_known)
}

/// `frame` is one of this thread's.
fn word_in(frame: Frame, address: usize) -> Option<usize> {
    // SAFETY: the word lies in the frame.
    (frame.bottom..frame.top).contains(&address).then(|| unsafe { (address as *const usize).read_unaligned() })
}

fn of_variable(address: usize, (range, variable): (Range<usize>, &Arc<Variable>)) -> Option<Region> {
    range.contains(&address).then(|| Region { range, storage: Storage::Variable(variable.clone()) })
}

/// Whether an address is in this thread's stack, beyond the program's innermost frame.
pub fn has_returned(address: usize, caller: impl FnOnce() -> Frame) -> bool {
    let stack = caller::thread_stack();
    stack.contains(&address) && (address + 1..stack.end).contains(&caller().bottom)
}

fn on_stack(address: usize, caller: Frame) -> Option<Region> {
    let holds = |frame: Frame| (frame.bottom..frame.top).contains(&address);
    if address < caller.bottom {
        return has_returned(address, || caller)
            .then_some(Region { range: address..address, storage: Storage::Returned });
    }
    let frame = if holds(caller) { caller } else { caller::find(holds)? };
    let locals = locals(frame.address)?;
    let all = || locals.in_frame(frame, |address| word_in(frame, address));
    let mut holders = all().filter_map(|local| of_variable(address, local));
    let end = match (holders.next(), holders.next()) {
        (Some(only), None) => return Some(only),
        (None, _) if locals.are_all_known => all().map(|(range, _)| range.start).filter(|&start| start > address).min(),
        // The compiler lets variables share a place.
        _ => None,
    };
    Some(Region { range: frame.bottom..end.unwrap_or(frame.top), storage: Storage::Frame })
}

/// `caller` is the program's innermost frame.
pub fn region_at(address: usize, caller: Frame) -> Option<Region> {
    if caller::thread_stack().contains(&address) {
        return on_stack(address, caller);
    }
    heap_blocks::catch_up();
    if let Some(block) = heap_blocks::block_at(address) {
        let storage = if block.is_freed { Storage::Freed } else { Storage::Heap { is_first: block.is_first } };
        return Some(Region { range: block.range, storage });
    }
    with_known(|known| {
        let (bias, Object { info, globals }) = known.object_at(address)?;
        let (start, variable) = globals.get_or_insert_with(|| info.globals()).range(..=address - bias).next_back()?;
        of_variable(address, (start + bias..start + bias + variable.of.bytes, variable))
    })
}

/// All the pointer variables of `caller` that hold `address`, or none if some cannot be read.
pub fn pointers_to(address: usize, caller: Frame) -> Vec<Arc<Variable>> {
    let Some(locals) = locals(caller.address).filter(|locals| locals.are_all_known && sanitizer::present().is_none())
    else {
        return Vec::new();
    };
    let pointers = locals.in_frame(caller, |_| None).filter(|(_, variable)| variable.pointee.is_some());
    pointers.filter(|(place, _)| word_in(caller, place.start) == Some(address)).map(|(_, it)| it.clone()).collect()
}
