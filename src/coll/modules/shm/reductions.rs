//! Reductions, which combine the operands where they lie in the slots.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::task::{Poll, ready};

use crossbeam_utils::CachePadded;

use super::plan::{Operand, Step, TEMPORARIES};
use super::release_gather::{Epoch, Family, Handled, Part, Place, Rule, code_of, is_long};
use super::segment::{Code, DISPUTED, LONG};
use crate::coll::algorithms::segments::{segments, share};
use crate::coll::prelude::*;
use crate::datatype::Scratch;
use crate::op::Kernel;
use crate::transport::{copy_bytes, pack, pack_over, unpack};

/// A formula is worked out on this much at a time.
const BLOCK: usize = 2048;

/// Works on the packed form. Its methods' ranges are bytes of that.
#[derive(Clone)]
pub struct Reducer<'a> {
    op: &'a Reduction,
    kernel: Option<Kernel>,
    element: usize,
    input: &'a Buffer,
    output: &'a Buffer,
    /// The part of the result that goes to the output, if not all.
    kept: Option<Range<usize>>,
}

impl<'a> Reducer<'a> {
    #[inline(always)]
    pub fn new(op: &'a Reduction, Operands { input, output }: &'a Operands, kept: Option<Range<usize>>) -> Self {
        let (kernel, element) = op.packed_kernel().unzip();
        Self { op, kernel, element: element.unwrap_or_else(|| input.datatype().size().max(1)), input, output, kept }
    }

    #[inline(always)]
    fn code(&self, limit: usize) -> Code {
        code_of(self.input.bytes(), self.input.count(), limit)
    }

    /// The same for an exchange, from which a rank can send all back to messages.
    #[inline(always)]
    fn code_if_fit(&self, limit: usize) -> Code {
        let is_small = || self.input.datatype().span(self.input.count()).is_some_and(|span| span.len() <= BLOCK);
        let suits_user = || self.element <= BLOCK && (self.is_packed() || is_small());
        let is_for_device = self.input.bytes() > SLICE && (self.input.is_on_device() || self.output.is_on_device());
        if (self.op.is_builtin() || suits_user()) && !is_for_device { self.code(limit) } else { DISPUTED }
    }

    /// # Safety
    /// All three hold `bytes`.
    #[inline(always)]
    unsafe fn combine(&self, [left, right, out]: [*mut u8; 3], bytes: usize) {
        let count = if bytes == self.element { 1 } else { (bytes as u32 / self.element as u32) as usize };
        // SAFETY: the caller's promise.
        unsafe {
            match self.kernel {
                Some(kernel) => kernel(left, right, out, count),
                None => self.clone().combine_by_user([left, right, out], count),
            }
        }
    }

    /// Whether the datatype is its own packed form.
    fn is_packed(&self) -> bool {
        self.input.datatype().contiguous(2) == Some(0) && self.input.datatype().lower_bound() == 0
    }

    /// # Safety
    /// All three hold `count` packed elements.
    #[inline(never)]
    unsafe fn combine_by_user(self, [left, right, out]: [*mut u8; 3], count: usize) {
        let (datatype, bytes) = (self.input.datatype(), count * self.input.datatype().size());
        // SAFETY: the caller's promise. Each copy is filled first, and outlives the user's function.
        unsafe {
            if self.is_packed() {
                let view = |start| Buffer::new(start, count, datatype.clone());
                return self.op.combine(&view(left), &view(right), &view(out));
            }
            let [input, inout] = [left, right].map(|packed| {
                let copy = Scratch::new(count, datatype).expect("memory for a short operand");
                copy.buffer().unpack(0, packed, bytes);
                copy
            });
            self.op.apply(input.buffer(), inout.buffer());
            inout.buffer().pack(0, out, bytes);
        }
    }

    /// # Safety
    /// `result` and every `operand` hold `bytes`.
    #[inline(always)]
    unsafe fn evaluate(&self, family: Family, bytes: usize, operand: impl Fn(Rank) -> *mut u8, result: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            match *family.ranks {
                [only] if operand(only) != result => copy_bytes(operand(only), result, bytes),
                [right, left] => self.combine([operand(left), operand(right), result], bytes),
                [_, _, _, ..] => self.clone().evaluate_in_blocks(family.steps, bytes, operand, result),
                _ => {}
            }
        }
    }

    #[inline(never)]
    unsafe fn evaluate_in_blocks(
        self, steps: &[Step], bytes: usize, operand: impl Fn(Rank) -> *mut u8, result: *mut u8,
    ) {
        let mut temporaries = CachePadded::new(MaybeUninit::<[[u8; BLOCK]; TEMPORARIES]>::uninit());
        let temporaries = temporaries.as_mut_ptr().cast::<u8>();
        for block in segments(bytes, BLOCK / self.element * self.element) {
            let place = |place| match place {
                Operand::Of(rank) => operand(rank).wrapping_add(block.start),
                Operand::Temporary(index) => temporaries.wrapping_add(index * BLOCK),
                Operand::Result => result.wrapping_add(block.start),
            };
            for step in steps {
                // SAFETY: the block lies within each operand, and fits a temporary.
                unsafe { self.combine([step.left, step.right, step.out].map(place), block.len()) };
            }
        }
    }

    /// The input, if it is one run that may be read while the result is written.
    #[inline(always)]
    fn input_in_place(&self) -> Option<*mut u8> {
        let is_shifted = self.kept.is_some() && self.input.address() == self.output.address();
        self.input.contiguous().filter(|_| !is_shifted)
    }

    /// This rank's operand in one run: that, or a copy in the slot of the way down, which is free so far.
    ///
    /// # Safety
    /// The input fits a slot, as for all that follow.
    #[inline(always)]
    unsafe fn own(&self, epoch: Epoch) -> *mut u8 {
        if let Some(start) = self.input_in_place() {
            return start;
        }
        let copy = epoch.down(epoch.rank).data(self.input.bytes());
        // SAFETY: the caller's promise.
        unsafe { self.input.pack(0, copy, self.input.bytes()) };
        copy
    }

    /// Fills this rank's slot on the way up, once its children have published theirs.
    #[inline(always)]
    unsafe fn contribute(&self, epoch: Epoch, below: Option<Family>) {
        let (me, bytes) = (epoch.rank, self.input.bytes());
        let slot = epoch.up(me).data(bytes);
        // SAFETY: the caller's promise.
        unsafe {
            match (below, &self.kept) {
                (Some(below), _) => {
                    let own = self.own(epoch);
                    self.evaluate(
                        below,
                        bytes,
                        #[inline(always)]
                        move |rank| if rank == me { own } else { epoch.up(rank).data(bytes) },
                        slot,
                    )
                }
                // Nobody else reads the block that a rank keeps.
                (_, Some(kept)) if epoch.is_flat() => {
                    pack_over(self.input, 0, slot, kept.start);
                    pack_over(self.input, kept.end, slot.add(kept.end), bytes - kept.end);
                }
                _ => pack_over(self.input, 0, slot, bytes),
            }
        }
    }

    /// Works the `family`'s operands out into the output, and for children that want it `relayed` into the slot of the way down.
    #[inline(always)]
    unsafe fn conclude(&self, epoch: Epoch, family: Family, has_children: bool, relayed: bool) {
        let (me, bytes) = (epoch.rank, self.input.bytes());
        let part = self.kept.clone().filter(|_| !relayed).unwrap_or(0..bytes);
        let direct = self.output.contiguous().filter(|_| !relayed);
        // SAFETY: the caller's promise, and the ranks of the formula have published as many bytes.
        unsafe {
            let own = if has_children { epoch.up(me).data(bytes) } else { self.own(epoch) };
            let result = if let Some(output) = direct { output } else { epoch.down(me).data(bytes).add(part.start) };
            self.evaluate(
                family,
                part.len(),
                #[inline(always)]
                move |rank| if rank == me { own } else { epoch.up(rank).data(bytes) }.wrapping_add(part.start),
                result,
            );
            if direct.is_none() {
                self.keep(epoch.down(me).data(bytes));
            }
        }
    }

    /// Puts each rank's `part` of the input in the box for it. Nobody else reads this rank's, so it may stay where it is.
    ///
    /// # Safety
    /// Each fits a box, and the exchange is not published yet.
    unsafe fn fill_boxes(&self, epoch: Epoch, part: impl Fn(Rank) -> Range<usize>) {
        for (rank, part) in epoch.others().chain([epoch.rank]).map(|rank| (rank, part(rank))) {
            let to = match rank == epoch.rank {
                false => epoch.pair_box(epoch.rank, rank).1,
                true if self.input_in_place().is_none() => epoch.up(rank).data(part.len()),
                true => return,
            };
            // SAFETY: the caller's promise, and no box is longer than a slot.
            unsafe { pack(self.input, part.start, to, part.len()) };
        }
    }

    /// Works this rank's `part` out into `result`.
    ///
    /// # Safety
    /// All ranks have filled their boxes in this exchange, and `result` holds the part.
    unsafe fn empty_boxes(&self, epoch: Epoch, part: Range<usize>, result: *mut u8) {
        let me = epoch.rank;
        let own = self.input_in_place().map_or(epoch.up(me).data(part.len()), |start| start.wrapping_add(part.start));
        let operand = |rank| if rank == me { own } else { epoch.pair_box(rank, me).1 };
        // SAFETY: the caller's promise.
        unsafe { self.evaluate(epoch.place(true).top, part.len(), operand, result) };
        epoch.swap_boxes();
    }

    #[inline(always)]
    unsafe fn keep(&self, result: *mut u8) {
        let part = self.kept.clone().unwrap_or(0..self.input.bytes());
        // SAFETY: the result is as long as the input, and the output as the part.
        unsafe { unpack(self.output, 0, result.add(part.start), part.len()) }
    }
}

impl Epoch<'_> {
    /// An allreduce or a reduce-scatter.
    #[inline(always)]
    pub fn reduce_to_all(self, reducer: &Reducer) -> Poll<Handled> {
        let (place, stage, bytes) = (self.place(true), self.shm.segment.layout.stage, reducer.input.bytes());
        let reads_little = self.size == 2 || reducer.kept.is_some() && self.is_flat();
        let mut code = reducer.code_if_fit(if reads_little { stage } else { stage.min(SLICE) });
        if is_long(code) && reducer.kept.is_none() && self.can_slice() {
            return Poll::Ready(Handled::Continues);
        }
        let (epoch, has_children) = (self.exchange(), place.below.is_some());
        if let Some(below) = place.below {
            code = ready!(epoch.hear_all(below, code, Rule::Unequal));
        }
        // SAFETY: below `LONG`, the input fits a slot, and all ranks that were heard of have as many bytes.
        unsafe {
            if epoch.is_first(Part::Arrive) {
                if code < LONG {
                    reducer.contribute(epoch, place.below);
                }
                epoch.arrive(place, code);
            }
            if let Some(parent) = place.parent {
                code = epoch.merge(code, parent, ready!(epoch.hear(parent, epoch.down(parent), code)), Rule::Unequal);
                if code < LONG && has_children {
                    copy_bytes(epoch.down(parent).data(bytes), epoch.down(self.rank).data(bytes), bytes);
                }
                epoch.release(place, code);
                if code < LONG {
                    reducer.keep(epoch.down(parent).data(bytes));
                }
            } else {
                code = ready!(epoch.hear_all(place.top, code, Rule::Unequal));
                if code < LONG {
                    reducer.conclude(epoch, place.top, has_children, has_children);
                }
                epoch.release(place, code);
            }
        }
        Poll::Ready(match code {
            ..LONG => Handled::Done,
            _ if code == DISPUTED || reducer.kept.is_some() => Handled::Declined,
            _ => Handled::Verified,
        })
    }

    #[inline(always)]
    pub fn reduce_scatter(self, call @ ReduceScatter { op, operands, .. }: &ReduceScatter) -> Poll<Handled> {
        let (size, bytes) = (operands.input.datatype().size(), operands.input.bytes());
        let block = move |rank| call.block(rank).start * size..call.block(rank).end * size;
        let (reducer, longest) = (Reducer::new(op, operands, Some(block(self.rank))), self.shm.segment.layout.boxed);
        let suits_boxes = self.can_slice()
            && bytes >= self.size as usize * SHORTEST_BOXED
            && (0..self.size).all(|rank| block(rank).len() <= longest);
        if !suits_boxes {
            return self.reduce_to_all(&reducer);
        }
        // No rank that takes the other way has this code.
        let code =
            if reducer.code_if_fit(0) == DISPUTED { DISPUTED } else { code_of(bytes, !operands.input.count(), 0) };
        let (epoch, own, output) = (self.exchange(), block(self.rank), operands.output.contiguous());
        // SAFETY: each block fits a box, and so a slot. The output is as long as this rank's.
        unsafe {
            if code != DISPUTED && epoch.is_first(Part::Load) {
                reducer.fill_boxes(epoch, block);
            }
            if !ready!(epoch.meet(code, Rule::Unequal, || ())) {
                return Poll::Ready(Handled::Declined);
            }
            let result = output.unwrap_or(epoch.down(self.rank).data(own.len()));
            reducer.empty_boxes(epoch, own.clone(), result);
            if output.is_none() {
                unpack(&operands.output, 0, result, own.len());
            }
        }
        Poll::Ready(Handled::Done)
    }

    #[inline(always)]
    pub fn reduce(self, reducer: &Reducer, root: Rank) -> Poll<Handled> {
        // Oversubscribed ranks do better to leave a vector of middling length in a message than to wait for a verdict.
        if self.size > 2 && self.sched.oversubscribed() {
            return Poll::Ready(Handled::Declined);
        }
        let (place, is_root) = (self.place(true), root == self.rank);
        // A root in the top family has no reader.
        let reader = place.parent.or((!is_root).then_some(root)).map_or(0..0, |reader| reader..reader + 1);
        let handled = ready!(self.one_way_reduction(reducer, place, reader, is_root.then_some(place.top), root));
        Poll::Ready(if handled == Handled::Verified && self.can_slice() { Handled::Continues } else { handled })
    }

    #[inline(always)]
    pub fn scan(self, reducer: &Reducer, exclusive: bool) -> Poll<Handled> {
        let prefix = match &self.shm.prefixes {
            _ if self.size == 2 => {
                Family { ranks: &[1, 0][1 + usize::from(exclusive) - self.rank as usize..], steps: &[] }
            }
            Some(prefixes) => Family::from(&prefixes[usize::from(exclusive)]),
            None => return Poll::Ready(Handled::Declined),
        };
        let (place, prefix) = (Place { below: None, parent: None, top: prefix }, Some(prefix));
        let prefix = prefix.filter(|prefix| !prefix.ranks.is_empty());
        self.one_way_reduction(reducer, place, self.rank + 1..self.size, prefix, self.size - 1)
    }

    /// Shows this rank's part of the tree to its `readers`, and gives it the result of its `family`, if any.
    ///
    /// A rank with a short vector leaves at once. One with a long vector waits for the verdict of the `judge`, who hears
    /// of all ranks, or of an ancestor that has found a short one. Of two ranks, the judge simply follows the other.
    #[inline(always)]
    fn one_way_reduction(
        self, reducer: &Reducer, place: Place, readers: Range<Rank>, family: Option<Family>, judge: Rank,
    ) -> Poll<Handled> {
        // Whether a user's datatype can be worked on when packed might differ by rank.
        if !reducer.op.is_builtin() {
            return Poll::Ready(Handled::Declined);
        }
        let (is_pair, is_judge, cell) = (self.size == 2, self.rank == judge, self.shm.segment.layout.cell);
        let Some(epoch) = ready!(self.one_way(judge ^ 1, !(is_pair && is_judge))) else {
            return Poll::Ready(Handled::Done);
        };
        let limit = if is_pair { cell } else { cell.min(SLICE) };
        let mut code = if self.sched.has_failed() { DISPUTED } else { reducer.code(limit) };
        if let Some(below) = place.below {
            code = ready!(epoch.hear_all(below, code, Rule::UnequalFails));
        }
        if (place.below.is_some() || !readers.is_empty()) && epoch.is_first(Part::Arrive) {
            if code < LONG {
                // SAFETY: the input fits a slot, and the children have as many bytes.
                unsafe { reducer.contribute(epoch, place.below) };
            }
            epoch.publish(epoch.up(self.rank), code, readers);
        }
        if is_pair && is_long(if is_judge { ready!(epoch.hear(judge ^ 1, epoch.up(judge ^ 1), code)) } else { code }) {
            return Poll::Ready(Handled::Declined);
        }
        if is_long(code) && !is_judge {
            let above = place.parent.unwrap_or(judge);
            code = epoch.merge(code, above, ready!(epoch.hear(above, epoch.down(above), 0)), Rule::UnequalFails);
        } else if let Some(family) = family {
            code = ready!(epoch.hear_all(family, code, Rule::UnequalFails));
            if code < LONG {
                // SAFETY: as above, for the ranks of the family.
                unsafe { reducer.conclude(epoch, family, place.below.is_some(), false) };
            }
        }
        if code >= LONG && is_judge {
            epoch.publish(epoch.down(judge), code, 0..self.size);
        } else if code >= LONG {
            epoch.release(place, code);
        }
        Poll::Ready(if is_long(code) { Handled::Verified } else { Handled::Done })
    }

    #[inline(always)]
    pub(super) fn can_slice(&self) -> bool {
        self.size > 2 && self.is_flat() && self.shm.segment.layout.boxed > 0
    }

    /// Each rank combines one slice of every segment, and those that want the output collect the slices.
    pub async fn reduce_in_slices(self, reducer: Reducer<'_>, wants_output: bool) -> Handled {
        let (&Reducer { input, output, element, .. }, me, stage) = (&reducer, self.rank, self.shm.segment.layout.stage);
        let code = if element <= stage / self.size as usize { reducer.code_if_fit(0) } else { DISPUTED };
        for range in segments(input.bytes() / element, (stage / element).max(1)) {
            let slice = |rank| {
                let elements = share(&range, rank, self.size);
                elements.start * element..elements.end * element
            };
            let gathering = self.exchange();
            if code != DISPUTED {
                // SAFETY: a slice is at most an element more than its share of a stage, and a box holds two shares.
                unsafe { reducer.fill_boxes(gathering, slice) };
            }
            if !gathering.meet_again(code).await {
                return Handled::Declined;
            }
            let sharing = self.exchange();
            // SAFETY: all ranks have filled their boxes, and a slice fits a slot.
            unsafe { reducer.empty_boxes(gathering, slice(me), sharing.up(me).data(slice(me).len())) };
            if !sharing.meet_again(code).await {
                return Handled::Declined;
            }
            for (rank, part) in (0..self.size).filter(|_| wants_output).map(|rank| (rank, slice(rank))) {
                // SAFETY: each rank has published its slice.
                unsafe { unpack(output, part.start, sharing.up(rank).data(part.len()), part.len()) };
            }
        }
        Handled::Done
    }
}
