//! One rank's part in an epoch: operands are gathered up the tree, and the result releases the ranks on its way down.
//!
//! A slot is its owner's to write until it is published. It then stays until the owner has left the next epoch, which
//! its readers reach only after reading.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::fence;

use crossbeam_utils::CachePadded;

use super::plan::{Formula, Operand, Plan, Step, TEMPORARIES};
use super::segment::{DISPUTED, FAILED, SLOT_BYTES, Segment, Slot};
use crate::boot::stall::Role;
use crate::coll::algorithms::segments::{segments, share};
use crate::coll::prelude::*;
use crate::error;
use crate::op::Kernel;
use crate::p2p::Pending;
use crate::platform::cpu_profile::{CpuProfile, allow_for_answer};
use crate::sync::Counter;
use crate::transport::{ControlBlock, copy_bytes};

/// A few microseconds at most in which a rank watches a slot and nothing else.
const UNDIVIDED_LOOKS: u32 = 512;
/// A rank that never has to wait longer still gives its other transfers a turn this often.
const EPOCHS_PER_TURN: u64 = 8;
/// A slot holds only the low bits of its epoch. So that no stale one can match, two epochs in this many are never
/// skipped.
const REFRESH_PERIOD: u64 = 1 << 10;
/// One period before those bits come round, so that tests get there.
const FIRST_EPOCH: u64 = (1 << 16) - REFRESH_PERIOD;

type Temporaries = MaybeUninit<[[u8; SLOT_BYTES]; TEMPORARIES]>;

pub struct Reducing<'a> {
    pub kernel: Kernel,
    pub element: usize,
    pub operands: &'a Operands,
}

pub struct ReleaseGather {
    segment: Segment,
    plan: Plan,
    /// Of those who read this rank's gather slot, and its release slot.
    parents: Vec<ControlBlock>,
    children: Vec<ControlBlock>,
    epochs: Counter,
}

struct Epoch<'a> {
    segment: &'a Segment,
    sched: &'a Schedule<'a>,
    number: u64,
    bytes: usize,
    /// Whether all ranks that were heard of have named the same number of bytes.
    agreed: bool,
    /// What it publishes otherwise.
    objection: usize,
}

impl ReleaseGather {
    pub fn new(sched: &Schedule, segment: Segment, plan: Plan) -> Self {
        let control =
            |&rank| sched.channel.endpoint().transports().control_block_of(sched.channel.addressed().peer(rank));
        let parents = plan.parent.iter().chain(&plan.top.ranks).filter_map(control).collect();
        let children = plan.below.ranks.iter().filter_map(control).collect();
        Self { segment, plan, parents, children, epochs: Counter::new(FIRST_EPOCH) }
    }

    /// A barrier unless it is `reducing`. Returns false if the vector is too long, or the ranks' lengths differ.
    /// The leader of a node calls `across`, with the node's result in its output, before it releases the others.
    #[inline(never)]
    pub fn run(&self, sched: &Schedule, reducing: Option<&Reducing>, across: impl FnOnce()) -> bool {
        let (bytes, layout) = (reducing.map_or(0, |reducing| reducing.operands.input.bytes()), self.segment.layout());
        match reducing {
            _ if bytes <= layout.data_bytes() => return self.epoch(sched, bytes, reducing, across),
            Some(reducing) if layout.stage_bytes > 0 => return self.reduce_in_slices(sched, reducing),
            _ => self.skip(sched, bytes),
        }
        false
    }

    /// Leaves a vector of `bytes` to the messages.
    pub fn skip(&self, sched: &Schedule, bytes: usize) {
        if self.epochs.get() % REFRESH_PERIOD < 2 {
            self.meet(sched, bytes);
        } else {
            // A rank with a shorter vector would be waiting here.
            self.segment.skipped(sched.rank).store(self.epochs.add(1), Release);
            self.parents.iter().chain(&self.children).for_each(ControlBlock::wake);
        }
    }

    /// The root copies each segment in once, and the others copy it out while the root goes on to the next.
    /// All ranks are known to have as many bytes.
    pub fn broadcast(&self, sched: &Schedule, Broadcast { data, root }: &Broadcast) {
        for range in segments(data.bytes(), SHM_SEGMENT) {
            let stage = self.segment.broadcast_stage(self.epochs.get());
            // SAFETY: the range fits the stage, which is written and read at the same times as a slot.
            unsafe {
                if *root == Root::Here {
                    data.pack(range.start, stage, range.len());
                }
                self.meet(sched, data.bytes());
                if *root != Root::Here {
                    data.unpack(range.start, stage, range.len());
                }
            }
        }
    }

    /// An epoch without data.
    #[inline(never)]
    fn meet(&self, sched: &Schedule, bytes: usize) -> bool {
        self.epoch(sched, bytes, None, || ())
    }

    /// Waits for all ranks, and returns whether they name the same number of `bytes`. If `reducing`, they fit a slot.
    fn epoch(&self, sched: &Schedule, bytes: usize, reducing: Option<&Reducing>, across: impl FnOnce()) -> bool {
        let (segment, number, below) = (&self.segment, self.epochs.add(1), &self.plan.below);
        let (mut epoch, mut temporaries) =
            (Epoch { segment, sched, number, bytes, agreed: true, objection: DISPUTED }, Temporaries::uninit());
        let (mut result, own) = (temporaries.as_mut_ptr().cast::<u8>(), segment.gather(number, sched.rank));
        // SAFETY: the vector fits a slot and a temporary, and the module's comment says when a slot may be used.
        unsafe {
            if let Some(Reducing { operands, .. }) = reducing {
                operands.input.pack(0, if below.ranks.is_empty() { own.data() } else { result }, bytes);
            }
            if !below.ranks.is_empty() {
                epoch.evaluate(below, reducing, result);
                reducing.inspect(|_| copy_bytes(result, own.data(), bytes));
            }
            epoch.publish(own);
            if epoch.has_to_wake() {
                self.parents.iter().for_each(ControlBlock::wake);
            }
            if number.is_multiple_of(EPOCHS_PER_TURN) {
                sched.channel.endpoint().progress();
            }
            match self.plan.parent {
                None if !self.plan.top.ranks.is_empty() => epoch.evaluate(&self.plan.top, reducing, result),
                None if epoch.agreed => {
                    reducing.inspect(|reducing| reducing.operands.output.unpack(0, result, bytes));
                    across();
                    reducing.inspect(|reducing| reducing.operands.output.pack(0, result, bytes));
                    (epoch.agreed, epoch.objection) = (!sched.has_failed(), FAILED);
                }
                None => {}
                Some(parent) => {
                    let release = segment.release(number, parent);
                    if epoch.hear(parent, release) == FAILED {
                        epoch.objection = FAILED;
                        sched.note(error!(NotSame, "the ranks' counts or datatypes differ, or one of them has failed"));
                    }
                    result = release.data();
                }
            }
            if !below.ranks.is_empty() {
                let release = segment.release(number, sched.rank);
                reducing.inspect(|_| copy_bytes(result, release.data(), bytes));
                epoch.publish(release);
                self.children.iter().for_each(ControlBlock::wake);
            }
            reducing.filter(|_| epoch.agreed).inspect(|reducing| reducing.operands.output.unpack(0, result, bytes));
        }
        epoch.agreed || epoch.objection == FAILED
    }

    /// Each rank combines one slice of every segment. All ranks are of the top family.
    #[inline(never)]
    fn reduce_in_slices(&self, sched: &Schedule, &Reducing { kernel, element, operands }: &Reducing) -> bool {
        let (Operands { input, output }, result) = (operands, self.segment.stage(sched.size));
        let mut temporaries = CachePadded::new(Temporaries::uninit());
        let temporaries = temporaries.as_mut_ptr().cast::<u8>();
        for range in segments(input.bytes() / element, self.segment.layout().stage_bytes / element) {
            let (offset, bytes) = (range.start * element, range.len() * element);
            let own = share(&(0..range.len()), sched.rank, sched.size);
            // Nobody else reads a rank's own slice, so it may stay where it is.
            let unstaged = input.contiguous().map(|start| start.wrapping_add(offset));
            let kept = if unstaged.is_some() { own.start * element..own.end * element } else { 0..0 };
            let operand = |rank| unstaged.filter(|_| rank == sched.rank).unwrap_or(self.segment.stage(rank));
            // SAFETY: a segment fits a stage, and a block a temporary. Epochs part the writing of each stage, and of
            // the result's disjoint slices, from their reading.
            unsafe {
                for part in [0..kept.start, kept.end..bytes] {
                    input.pack(offset + part.start, self.segment.stage(sched.rank).add(part.start), part.len());
                }
                if !self.meet(sched, input.bytes()) {
                    return false;
                }
                for block in segments(own.len(), SLOT_BYTES / element) {
                    let start = (own.start + block.start) * element;
                    combine(&self.plan.top.steps, kernel, block.len(), |place| match place {
                        Operand::Of(rank) => operand(rank).add(start),
                        Operand::Temporary(0) => result.add(start),
                        Operand::Temporary(index) => temporaries.add(index * SLOT_BYTES),
                    });
                }
                self.meet(sched, input.bytes());
                output.unpack(offset, result, bytes);
            }
        }
        true
    }
}

/// # Safety
/// Every `place` holds `count` of the kernel's elements.
#[inline(always)]
unsafe fn combine(steps: &[Step], kernel: Kernel, count: usize, place: impl Fn(Operand) -> *mut u8) {
    for step in steps {
        // SAFETY: the caller's promise.
        unsafe { kernel(place(step.left), place(step.right), place(Operand::Temporary(step.out)), count) };
    }
}

impl Epoch<'_> {
    #[inline(always)]
    fn publish(&self, slot: Slot) {
        if self.agreed {
            slot.publish(self.bytes);
        } else if self.sched.channel.check_collective(None).is_ok() {
            slot.publish(self.objection);
        }
    }

    /// Oversubscribed ranks tend to sleep, so only the last to arrive wakes them. The fence makes sure of a last one.
    #[inline(always)]
    fn has_to_wake(&self) -> bool {
        !self.sched.oversubscribed() || {
            fence(SeqCst);
            (0..self.sched.size).all(|rank| self.segment.gather(self.number, rank).published().is_some())
        }
    }

    #[inline(always)]
    fn hear(&mut self, rank: Rank, slot: Slot) -> usize {
        let bytes = slot.published().unwrap_or_else(|| self.wait(rank, slot));
        self.agreed &= bytes == self.bytes;
        bytes
    }

    /// # Safety
    /// `temporaries` points to [`Temporaries`].
    #[inline(always)]
    unsafe fn evaluate(&mut self, formula: &Formula, reducing: Option<&Reducing>, temporaries: *mut u8) {
        let (segment, number) = (self.segment, self.number);
        if formula.ranks.len() > 1 {
            // Asks for all the lines at once.
            formula.ranks.iter().for_each(|&rank| _ = std::hint::black_box(segment.gather(number, rank).published()));
        }
        formula.ranks.iter().for_each(|&rank| _ = self.hear(rank, segment.gather(number, rank)));
        let Some(&Reducing { kernel, element, .. }) = reducing.filter(|_| self.agreed) else { return };
        let place = |operand| match operand {
            Operand::Of(rank) => segment.gather(number, rank).data(),
            Operand::Temporary(index) => temporaries.wrapping_add(index * SLOT_BYTES),
        };
        // SAFETY: all have been published or worked out, and hold as many bytes.
        unsafe { combine(&formula.steps, kernel, self.bytes / element, place) };
    }

    #[inline(never)]
    fn wait(&self, rank: Rank, slot: Slot) -> usize {
        let channel = self.sched.channel;
        if !channel.endpoint().oversubscribed() {
            allow_for_answer();
            let profile = CpuProfile::this();
            for _ in 0..UNDIVIDED_LOOKS {
                match slot.published() {
                    Some(bytes) => return bytes,
                    None => profile.between_looks(),
                }
            }
        }
        let (context, peer) = (channel.id(), Some(channel.addressed().peer(rank)));
        let skipped = || (self.segment.skipped(rank).load(Acquire) == self.number).then_some(DISPUTED);
        let pending = Pending { role: Role::Collective, context, peer, tag: None };
        let interrupted = || channel.check_collective(peer).err().map(|error| (self.sched.note(error), DISPUTED).1);
        channel.endpoint().wait_noting(pending, || slot.published().or_else(skipped).or_else(interrupted))
    }
}
