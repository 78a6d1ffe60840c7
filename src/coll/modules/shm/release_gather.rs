//! Epochs: the steps that all ranks of a team take in one order, each with slots of its own. Data is gathered up the
//! tree, and released on its way down. A slot is its owner's to write until it is published.
//!
//! In an *exchange* every rank hears of all others, and so learns that they are done with all earlier slots. In a
//! *one-way* epoch a rank may leave before others have come, and runs ahead by at most [`SHM_DEPTH`] of those.
//!
//! An epoch is a plain function, since futures within futures would cost more than the cache lines do. A task calls it
//! again after each `Pending`: its waits only read, and it does all else under [`Epoch::is_first`].

use std::future::poll_fn;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize, fence};
use std::task::{Poll, ready};

use super::loan::Loan;
use super::plan::{Formula, Locality, Plan, Step};
use super::segment::{Code, DISPUTED, EXCHANGES, LONG, Segment, Slot, Way};
use crate::boot::stall::Role;
use crate::coll::prelude::*;
use crate::p2p::{ContextId, Pending};
use crate::platform::cpu_profile::{CpuProfile, allow_for_answer};
use crate::sync::Lock;
use crate::transport::ControlBlock;

/// A rank that never has to wait longer still gives its other transfers a turn this often.
const EPOCHS_PER_TURN: u64 = 16;
/// In a long run of one-way epochs, the ranks say how far they are this often.
const EPOCHS_PER_MARK: u64 = SHM_DEPTH as u64 / 2;
/// Above these bits, an exchange's number also names its team. Calls in different orders are then reported as a
/// deadlock, and do not take each other's data.
const PLAIN_BITS: u32 = 8;
/// From so many misfits in a row on, each further one has one more call skip its exchange, up to the most.
const PATIENT_MISFITS: u8 = 4;
const MOST_MISFITS: u8 = 20;
/// A reader that is behind in such a run asks for so many slots at once.
const READ_TOGETHER: usize = 4;
/// Up to this length, the reader of a one-way epoch asks for the data each time that it looks at the head.
const LONGEST_WATCHED: usize = 128;

#[cfg(test)]
thread_local! {
    /// Whose slots this simulated rank has waited for, and the bytes that it has published.
    pub static TALLY: std::cell::RefCell<(std::collections::BTreeSet<Rank>, usize)> = Default::default();
}

/// What has come of a collective's epoch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Handled {
    Done,
    /// It has long data, which takes further steps here.
    Continues,
    /// All ranks leave it to messages.
    Declined,
    /// The same, and their lengths are known to agree.
    Verified,
}

/// What makes the codes of a family into [`DISPUTED`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    AnyDisputed,
    Unequal,
    /// The same, and that is an error: the ranks cannot all go back to messages.
    UnequalFails,
}

/// The parts of an epoch that are done once, in their order.
#[derive(Clone, Copy)]
pub enum Part {
    Begin = 1,
    Load,
    Arrive,
}

/// One call at a time uses it, so it needs no ordering of its own.
#[derive(Default)]
struct State {
    one_way_epochs: AtomicU64,
    position: AtomicUsize,
    exchanges: AtomicU64,
    /// One-way epochs since all slots were known to be free, now and before the latest exchange.
    run: AtomicU64,
    earlier_run: AtomicU64,
    /// Of two ranks, the one that wrote in the last of those.
    sender: AtomicU32,
    /// All ranks are known to be done with the epochs before this one.
    cleared: AtomicU64,
    /// How many all-to-alls of unequal blocks in a row did not fit, and how many of the next will not even try.
    misfits: AtomicU8,
    skips: AtomicU8,
    /// Whether the two ranks of each pair now hold the boxes that the other had at first.
    are_boxes_swapped: AtomicBool,
    /// The last [`Part`] that a task has done, or 0 between its epochs.
    done: AtomicU8,
    /// What reports show that task to wait for.
    noted: Lock<Option<Pending>>,
}

pub struct ReleaseGather {
    pub(super) segment: Segment,
    /// For reductions; and for all else over the ranks sorted by locality, unless the first is flat.
    ordered: Plan,
    nearest: Plan,
    /// Of the inclusive and the exclusive scan, unless the ranks are too many to read each other.
    pub(super) prefixes: Option<[Formula; 2]>,
    controls: Vec<ControlBlock>,
    /// The team that has mapped it.
    owner: ContextId,
    pub(super) loan: Loan,
    state: State,
}

/// A [`Formula`], in a form that can be constant.
#[derive(Clone, Copy)]
pub struct Family<'a> {
    pub ranks: &'a [Rank],
    /// Needed only for more than two ranks.
    pub steps: &'a [Step],
}

impl<'a> From<&'a Formula> for Family<'a> {
    #[inline(always)]
    fn from(Formula { ranks, steps }: &'a Formula) -> Self {
        Self { ranks, steps }
    }
}

/// The same for a [`Plan`].
#[derive(Clone, Copy)]
pub struct Place<'a> {
    /// With this rank, if it has children.
    pub below: Option<Family<'a>>,
    pub parent: Option<Rank>,
    pub top: Family<'a>,
}

/// Where `size` and `blocks` are constants, all that rests on them is decided at compile time.
///
/// It must stay in registers. A copy on the stack is read back in wider pieces than it was written in, and such a read
/// waits for all earlier stores, those to other cores' cache lines too. So a closure that uses one is always inlined.
#[derive(Clone, Copy)]
pub struct Epoch<'a> {
    pub(super) shm: &'a ReleaseGather,
    pub(super) sched: &'a Schedule<'a>,
    pub(super) rank: Rank,
    pub(super) size: u32,
    pub(super) blocks: bool,
    number: u64,
    position: usize,
}

/// `bytes` if they are within the `limit`, and else a hash of them and of a reduction's `count`.
#[inline(always)]
pub fn code_of(bytes: usize, count: usize, limit: usize) -> Code {
    let hash = || (bytes as u64 ^ (count as u64).rotate_left(32)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    if bytes <= limit { bytes } else { LONG + hash() as Code % (DISPUTED - LONG) }
}

#[inline(always)]
pub fn is_long(code: Code) -> bool {
    (LONG..DISPUTED).contains(&code)
}

impl ReleaseGather {
    pub(super) fn new(sched: &Schedule, segment: Segment, localities: &[Locality]) -> Option<Self> {
        let control = |peer| sched.channel.endpoint().transports().control_block_of(peer);
        // Each level of a tree would cost oversubscribed ranks a turn on a core.
        let radix = if sched.oversubscribed() { OVERSUBSCRIBED_RADIX } else { SHM_RADIX };
        let mut order = Vec::from_iter(0..sched.size);
        let ordered = Plan::new(sched.rank, &order, localities, radix);
        if ordered.top.ranks.len() < order.len() {
            order.sort_by_key(|&rank| localities[rank as usize]);
        }
        Some(Self {
            segment,
            ordered,
            nearest: Plan::new(sched.rank, &order, localities, radix),
            prefixes: (sched.size <= radix).then(|| [sched.rank + 1, sched.rank].map(Formula::of_prefix)),
            controls: sched.channel.addressed().iter().map(control).collect::<Option<_>>()?,
            owner: sched.channel.id(),
            loan: Loan::default(),
            state: State::default(),
        })
    }

    /// The latest one-way epoch.
    #[inline(always)]
    pub(super) fn epoch<'a>(&'a self, sched: &'a Schedule, size: u32, blocks: bool) -> Epoch<'a> {
        let (number, position) = (self.state.one_way_epochs.load(Relaxed), self.state.position.load(Relaxed));
        // Masking shows the compiler what two ranks can be.
        let rank = if size == 2 { sched.rank & 1 } else { sched.rank };
        Epoch { shm: self, sched, rank, size, blocks, number, position }
    }
}

/// Adds one, and returns the sum.
macro_rules! advance {
    ($count:expr) => {{
        let next = $count.load(Relaxed) + 1;
        $count.store(next, Relaxed);
        next
    }};
}

impl<'a> Epoch<'a> {
    #[inline(always)]
    pub fn is_first(&self, part: Part) -> bool {
        let done = &self.shm.state.done;
        self.blocks || done.load(Relaxed) < part as u8 && (done.store(part as u8, Relaxed), true).1
    }

    /// Passes on what an epoch's function has returned.
    #[inline(always)]
    pub fn end<T>(&self, outcome: Poll<T>) -> Poll<T> {
        if !self.blocks && outcome.is_ready() {
            self.shm.state.done.store(0, Relaxed);
            if let Some(noted) = self.shm.state.noted.lock().take() {
                self.sched.channel.endpoint().forget(noted);
            }
        }
        outcome
    }

    /// Only an exchange shows whether all ranks' unequal blocks fit. After several that did not, it is mostly left out.
    #[inline(always)]
    pub fn skips_uneven(&self) -> bool {
        let skips = &self.shm.state.skips;
        skips.load(Relaxed).checked_sub(1).map(|left| skips.store(left, Relaxed)).is_some()
    }

    #[inline(always)]
    pub fn note_uneven(&self, has_fitted: bool) {
        let State { misfits, skips, .. } = &self.shm.state;
        let count = if has_fitted { 0 } else { (misfits.load(Relaxed) + 1).min(MOST_MISFITS) };
        misfits.store(count, Relaxed);
        skips.store(count.saturating_sub(PATIENT_MISFITS), Relaxed);
    }

    /// The length and the data of a block `from` one rank `to` another.
    #[inline(always)]
    pub fn pair_box(&self, from: Rank, to: Rank) -> (&'a AtomicUsize, *mut u8) {
        let (rank, other) = if self.shm.state.are_boxes_swapped.load(Relaxed) { (to, from) } else { (from, to) };
        self.shm.segment.pair_box(rank, other)
    }

    /// For all ranks, after an exchange in which any has used its boxes. Each then writes to those that it has just read,
    /// so their lines cross once for each block, not twice.
    #[inline(always)]
    pub fn swap_boxes(&self) {
        let are_swapped = &self.shm.state.are_boxes_swapped;
        are_swapped.store(!are_swapped.load(Relaxed), Relaxed);
    }

    /// Begins the next epoch as an exchange.
    #[inline(always)]
    pub fn exchange(self) -> Self {
        let state = &self.shm.state;
        let borrower = self.sched.channel.id().0 ^ self.shm.owner.0;
        if self.is_first(Part::Begin) {
            advance!(state.exchanges);
            state.earlier_run.store(state.run.load(Relaxed), Relaxed);
            // The owner's one-way epochs keep to no order with another team's calls.
            if borrower == 0 {
                state.run.store(0, Relaxed);
            }
        }
        let count = state.exchanges.load(Relaxed);
        Self { number: count ^ borrower << PLAIN_BITS, position: count as usize % EXCHANGES, ..self }
    }

    /// Begins the next epoch as a one-way one, and waits for its slots to be free if this rank `writes`. Of two ranks
    /// only `sender` does, and its turn shows the other that all slots are free. `None` after a failure.
    #[inline(always)]
    pub fn one_way(self, sender: Rank, writes: bool) -> Poll<Option<Self>> {
        let state = &self.shm.state;
        if self.is_first(Part::Begin) {
            if self.size == 2 && state.sender.load(Relaxed) != sender {
                state.sender.store(sender, Relaxed);
                state.run.store(0, Relaxed);
            }
            let (number, run) = (advance!(state.one_way_epochs), advance!(state.run) - 1);
            if run.is_multiple_of(EPOCHS_PER_MARK) && run > 0 {
                self.shm.segment.mark(self.rank).store(number, Release);
                self.wake(0..self.size);
            }
        }
        let (number, run) = (state.one_way_epochs.load(Relaxed), state.run.load(Relaxed) - 1);
        let epoch = Self { number, position: EXCHANGES + run as usize % SHM_DEPTH, ..self };
        state.position.store(epoch.position, Relaxed);
        let needed = number.wrapping_sub(run % EPOCHS_PER_MARK + EPOCHS_PER_MARK);
        if writes && run >= SHM_DEPTH as u64 && state.cleared.load(Relaxed) < needed {
            for rank in 0..self.size {
                let mark = self.shm.segment.mark(rank);
                let look = move || (mark.load(Acquire) >= needed).then_some(0);
                if look().is_none() && ready!(self.wait(rank, look)) == DISPUTED {
                    return Poll::Ready(None);
                }
            }
            state.cleared.store(needed, Relaxed);
        }
        if writes && run.is_multiple_of(EPOCHS_PER_MARK) && run > 0 {
            // These are free now, and each store would otherwise wait for its line in turn.
            for later in 1..EPOCHS_PER_MARK as usize {
                epoch.later(later).up(self.rank).claim();
            }
        }
        Poll::Ready(Some(epoch))
    }

    /// Where a one-way epoch would be after so many more.
    #[inline(always)]
    fn later(self, epochs: usize) -> Self {
        Self { position: EXCHANGES + (self.position - EXCHANGES + epochs) % SHM_DEPTH, ..self }
    }

    /// This rank's place in the tree that `keeps_order`, or else in the one that follows the machine best.
    #[inline(always)]
    pub fn place(&self, keeps_order: bool) -> Place<'a> {
        if self.size == 2 {
            return Place { below: None, parent: None, top: Family { ranks: &[1, 0], steps: &[] } };
        }
        let Plan { below, parent, top } = if keeps_order { &self.shm.ordered } else { &self.shm.nearest };
        Place { below: (!below.steps.is_empty()).then(|| below.into()), parent: *parent, top: top.into() }
    }

    /// Whether all ranks are of the top family in a reduction.
    #[inline(always)]
    pub fn is_flat(&self) -> bool {
        self.place(true).top.ranks.len() == self.size as usize
    }

    #[inline(always)]
    pub fn up(&self, rank: Rank) -> Slot<'a> {
        self.shm.segment.slot(self.size, self.number, self.position, Way::Up, rank)
    }

    #[inline(always)]
    pub fn down(&self, rank: Rank) -> Slot<'a> {
        self.shm.segment.slot(self.size, self.number, self.position, Way::Down, rank)
    }

    /// Publishes this rank's slot, and wakes its `readers`. They find a lost rank or a revocation for themselves.
    #[inline(always)]
    pub fn publish(&self, slot: Slot, code: Code, readers: impl IntoIterator<Item = Rank>) {
        #[cfg(test)]
        TALLY.with_borrow_mut(|tally| tally.1 += if code < super::segment::IN_BOXES { code } else { 0 });
        let is_retired = self.position < EXCHANGES && self.shm.loan.is_retired();
        if code != DISPUTED || !is_retired && self.sched.channel.check_collective(None).is_ok() {
            slot.publish(code);
        }
        self.wake(readers);
        if self.blocks && self.number.is_multiple_of(EPOCHS_PER_TURN) {
            self.sched.channel.endpoint().progress();
        }
    }

    #[inline(always)]
    pub fn wake(&self, ranks: impl IntoIterator<Item = Rank>) {
        for rank in ranks {
            if rank != self.rank {
                self.shm.controls[rank as usize].wake();
            }
        }
    }

    /// The way up in an exchange. Oversubscribed ranks tend to sleep, so only the last of the top family wakes the
    /// others. The fence makes sure of a last one.
    #[inline(always)]
    pub fn arrive(&self, place: Place, code: Code) {
        self.publish(self.up(self.rank), code, place.parent);
        if self.size == 2 {
            self.wake([self.rank ^ 1]);
        } else if place.parent.is_none() && (!self.sched.oversubscribed() || self.is_last(place.top)) {
            self.wake(place.top.ranks.iter().copied());
        }
    }

    #[inline(always)]
    fn is_last(&self, family: Family) -> bool {
        fence(SeqCst);
        let this = *self;
        family.ranks.iter().all(move |&rank| this.up(rank).published().is_some())
    }

    /// The way down.
    #[inline(always)]
    pub fn release(&self, place: Place, code: Code) {
        if let Some(below) = place.below {
            self.publish(self.down(self.rank), code, below.ranks.iter().copied());
        }
    }

    /// An exchange, after which all ranks' slots on the way up may be read, unless it gives false. It calls
    /// `meanwhile` once this rank's is on its way.
    #[inline(always)]
    pub fn meet(&self, mut code: Code, rule: Rule, meanwhile: impl FnOnce()) -> Poll<bool> {
        let place = self.place(false);
        if let Some(below) = place.below {
            code = ready!(self.hear_all(below, code, rule));
        }
        if self.is_first(Part::Arrive) {
            self.arrive(place, code);
            meanwhile();
        }
        code = match place.parent {
            None => ready!(self.hear_all(place.top, code, rule)),
            Some(parent) => self.merge(code, parent, ready!(self.hear(parent, self.down(parent), 0)), rule),
        };
        self.release(place, code);
        Poll::Ready(code != DISPUTED)
    }

    /// The same as a step of a long call. Gives whether all ranks have the same `code`.
    pub async fn meet_again(&self, code: Code) -> bool {
        poll_fn(|_| self.end(self.meet(code, Rule::Unequal, || ()))).await
    }

    /// The code of `rank`'s slot, which is expected to hold `bytes`.
    #[inline(always)]
    pub fn hear(&self, rank: Rank, slot: Slot<'a>, bytes: usize) -> Poll<Code> {
        // A reader that waits is mostly early, and would take the lines of longer data away while they are written.
        let watched = if self.position >= EXCHANGES && bytes > LONGEST_WATCHED { 0 } else { bytes };
        let look = move || {
            slot.prefetch(watched);
            slot.published()
        };
        #[cfg(test)]
        TALLY.with_borrow_mut(|tally| tally.0.insert(rank));
        let Some(code) = slot.published() else { return self.wait(rank, look) };
        // A writer that is ahead in a run of calls has probably filled later slots too.
        if self.position > EXCHANGES && (self.position - EXCHANGES).is_multiple_of(READ_TOGETHER) {
            for later in 1..READ_TOGETHER {
                self.later(later).up(rank).prefetch(bytes);
            }
        }
        Poll::Ready(code)
    }

    /// `code`, once the family's others have published on the way up, unless their codes break the `rule`.
    #[inline(always)]
    pub fn hear_all(&self, Family { ranks, .. }: Family, mut code: Code, rule: Rule) -> Poll<Code> {
        if self.size == 2 {
            let other = self.rank ^ 1;
            let heard = if ranks.len() == 2 || ranks.first() == Some(&other) {
                ready!(self.hear(other, self.up(other), code))
            } else {
                code
            };
            return Poll::Ready(self.merge(code, other, heard, rule));
        }
        let me = self.rank;
        for &rank in ranks {
            self.up(rank).prefetch(0);
        }
        for &rank in ranks.iter().filter(|&&rank| rank != me) {
            code = self.merge(code, rank, ready!(self.hear(rank, self.up(rank), code)), rule);
        }
        Poll::Ready(code)
    }

    #[inline(always)]
    pub fn merge(&self, code: Code, from: Rank, heard: Code, rule: Rule) -> Code {
        if heard == code || rule == Rule::AnyDisputed && heard != DISPUTED {
            return code;
        }
        if rule == Rule::UnequalFails {
            refuse(self.sched, from, heard, code);
        }
        DISPUTED
    }

    /// Until `look` finds what `rank` has written, or a failure ends the wait.
    #[inline(always)]
    fn wait(&self, rank: Rank, look: impl Fn() -> Option<Code>) -> Poll<Code> {
        if !self.blocks {
            let (shm, sched) = (self.shm, self.sched);
            return look().or_else(move || shm.note_wait(sched, rank)).map_or(Poll::Pending, Poll::Ready);
        }
        if !self.sched.channel.endpoint().oversubscribed() {
            allow_for_answer();
            let profile = CpuProfile::this();
            for _ in 0..profile.undivided_looks() {
                match look() {
                    Some(code) => return Poll::Ready(code),
                    None => profile.between_looks(),
                }
            }
        }
        let lent = (self.position < EXCHANGES && self.shm.loan.is_lent()).then_some(self.shm);
        Poll::Ready(wait_long(self.sched, lent, rank, look))
    }
}

/// Notes the error of having `heard` another code than the `expected` one.
#[cold]
pub fn refuse(sched: &Schedule, from: Rank, heard: Code, expected: Code) {
    match heard {
        ..LONG if expected < LONG => sched.note_length(from, heard, expected),
        _ => sched.note_disagreement((heard != DISPUTED).then_some(from)),
    }
}

fn pending(Schedule { channel, .. }: &Schedule, rank: Rank) -> Pending {
    Pending { role: Role::Collective, context: channel.id(), peer: Some(channel.addressed().peer(rank)), tag: None }
}

fn interruption(sched: &Schedule, pending: Pending) -> Option<Code> {
    sched.channel.check_collective(pending.peer).err().map(|error| (sched.note(error), DISPUTED).1)
}

#[inline(never)]
fn wait_long(sched: &Schedule, lent: Option<&ReleaseGather>, rank: Rank, look: impl Fn() -> Option<Code>) -> Code {
    let pending = pending(sched, rank);
    sched.channel.endpoint().wait_noting(pending, || {
        look().or_else(|| {
            let code = interruption(sched, pending).or_else(|| lent?.has_lapsed().then_some(DISPUTED))?;
            lent.inspect(|shm| shm.retire());
            Some(code)
        })
    })
}

impl ReleaseGather {
    /// Whether some rank has given up the latest exchange, or an earlier one.
    fn has_lapsed(&self) -> bool {
        Loan::has_lapsed(&self.segment, self.state.exchanges.load(Relaxed))
    }

    /// Gives up the latest exchange.
    #[cold]
    fn retire(&self) {
        self.state.run.store(self.state.earlier_run.load(Relaxed), Relaxed);
        if self.loan.retire(&self.segment, self.state.exchanges.load(Relaxed)) {
            self.controls.iter().for_each(ControlBlock::wake);
        }
    }

    #[inline(never)]
    fn note_wait(&self, sched: &Schedule, rank: Rank) -> Option<Code> {
        let (endpoint, pending) = (sched.channel.endpoint(), pending(sched, rank));
        // Only a process that sleeps is reported, and it polls its tasks once more after arming its doorbell.
        if endpoint.transports().control().is_asleep()
            && let before = { self.state.noted.lock().replace(pending) }
            && before != Some(pending)
        {
            before.inspect(|&before| endpoint.forget(before));
            endpoint.note(pending);
        }
        interruption(sched, pending)
    }
}
