//! Collectives that only move data. A sender copies it into its slot once, and each receiver copies out its part.

use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, ready};

use super::release_gather::{Epoch, Handled, Part, Rule, code_of, is_long, refuse};
use super::segment::{Code, DISPUTED, IN_BOXES, LONG};
use crate::coll::algorithms::segments::segments;
use crate::coll::prelude::*;
use crate::transport::{copy_bytes, pack, pack_over, unpack};

/// Where a block ends in a slot of unequal ones.
type End = u32;

/// The code of `data` in a slot that takes up to `limit`. A device's long data is left to messages.
#[inline(always)]
fn code_for(data: &Buffer, limit: usize) -> Code {
    let bytes = data.bytes();
    if bytes <= limit && (bytes <= SLICE || !data.is_on_device()) { bytes } else { LONG }
}

impl Epoch<'_> {
    /// Fills this rank's slot with `data` if that fits, and returns its code.
    #[inline(always)]
    fn load(&self, data: &Buffer, limit: usize) -> Code {
        let code = if self.sched.has_failed() { DISPUTED } else { code_for(data, limit) };
        if code < LONG && self.is_first(Part::Load) {
            // SAFETY: it fits the slot, which is not published yet.
            unsafe { pack_over(data, 0, self.up(self.rank).data(code), code) };
        }
        code
    }

    /// The same for the blocks of all other ranks, after their ends unless those follow from the length.
    #[inline(always)]
    fn load_blocks(&self, blocks: &Blocks, limit: usize) -> Code {
        if self.size == 2 {
            return self.load(&blocks.get(self.rank ^ 1), limit);
        }
        let others = || (0..self.size).filter(|&rank| rank != self.rank).map(|rank| blocks.get(rank));
        let mut end = if blocks.are_even() { 0 } else { (self.size as usize - 1) * size_of::<End>() };
        let (bytes, slot) = (end + blocks.bytes(self.size) - blocks.get(self.rank).bytes(), self.up(self.rank));
        if self.sched.has_failed() {
            return DISPUTED;
        }
        if bytes > limit || bytes > SLICE && others().any(|block| block.is_on_device()) {
            return LONG;
        }
        for (index, block) in others().enumerate().take(if self.is_first(Part::Load) { usize::MAX } else { 0 }) {
            // SAFETY: all of it fits the slot, which is not published yet.
            unsafe {
                pack_over(&block, 0, slot.data(bytes).add(end), block.bytes());
                end += block.bytes();
                if !blocks.are_even() {
                    slot.data(bytes).cast::<End>().add(index).write(end as End);
                }
            }
        }
        bytes
    }

    /// The same into the pairs' boxes, if the blocks suit those.
    #[inline(always)]
    fn load_boxes(&self, blocks: &Blocks) -> Option<Code> {
        let (longest, least) = (self.shm.segment.layout.boxed, self.size as usize * SHORTEST_BOXED);
        let fits = |block: Buffer| block.bytes() <= longest && !block.is_on_device();
        if self.size == 2 || longest == 0 || blocks.bytes(self.size) < least || self.sched.has_failed() {
            return None;
        }
        self.others().all(|rank| fits(blocks.get(rank))).then_some(())?;
        for rank in self.others().take(if self.is_first(Part::Load) { usize::MAX } else { 0 }) {
            let (block, (length, data)) = (blocks.get(rank), self.pair_box(self.rank, rank));
            length.store(block.bytes(), Relaxed);
            // SAFETY: it fits the box, which is this rank's until its slot is published.
            unsafe { pack(&block, 0, data, block.bytes()) };
        }
        Some(IN_BOXES)
    }

    /// Takes a block of `bytes` that `from` has published, as a receive would.
    ///
    /// # Safety
    /// They lie at `data`.
    #[inline(always)]
    unsafe fn deliver(&self, from: Rank, data: *const u8, bytes: usize, into: &Buffer) {
        let expected = into.bytes();
        if bytes != expected && !(self.sched.least_of_block(expected)..expected).contains(&bytes) {
            self.sched.note_length(from, bytes, expected);
        }
        // SAFETY: the caller's promise.
        unsafe { unpack(into, 0, data, bytes.min(expected)) };
    }

    /// The same for the slot of [`Epoch::load`], whose `code` is not long.
    #[inline(always)]
    fn unload(&self, from: Rank, code: Code, into: &Buffer) {
        match code {
            // SAFETY: the slot holds what its head says.
            ..LONG => unsafe { self.deliver(from, self.up(from).data(code), code, into) },
            _ => refuse(self.sched, from, code, into.bytes()),
        }
    }

    /// The same for this rank's block in the slot of [`Epoch::load_blocks`].
    #[inline(always)]
    fn unload_block(&self, from: Rank, code: Code, are_even: bool, into: &Buffer) {
        let (others, data) = (self.size as usize - 1, self.up(from).data(code));
        if others == 1 || code >= LONG {
            return self.unload(from, code, into);
        }
        // SAFETY: the slot holds what its head says, and no end lies beyond that.
        unsafe {
            let start = |index: usize| match index {
                _ if are_even => index * (code as u32 / others as u32) as usize,
                0 => others * size_of::<End>(),
                _ => data.cast::<End>().add(index - 1).read() as usize,
            };
            let index = (self.rank - u32::from(self.rank > from)) as usize;
            let (start, end) = (start(index).min(code), start(index + 1).min(code));
            self.deliver(from, data.add(start), end.saturating_sub(start), into);
        }
    }

    /// The other ranks, from the next one on, so that not all ranks read one slot at once.
    #[inline(always)]
    pub(super) fn others(self) -> impl Iterator<Item = Rank> {
        let Self { rank, size, .. } = self;
        (1..size).map(move |distance| if rank + distance < size { rank + distance } else { rank + distance - size })
    }

    /// Of a slot that is known to be published.
    #[inline(always)]
    fn code(&self, rank: Rank) -> Code {
        self.up(rank).published().unwrap_or(DISPUTED)
    }

    /// The root's length decides the way. The top family reads its slot, and passes the data down.
    #[inline(always)]
    pub fn broadcast(self, Broadcast { data, root }: &Broadcast) -> Poll<Handled> {
        let (place, root, layout) = (self.place(false), root.rank(self.rank), self.shm.segment.layout);
        let Some(epoch) = ready!(self.one_way(root, root == self.rank || place.below.is_some())) else {
            return Poll::Ready(Handled::Done);
        };
        let code;
        if root == self.rank {
            code = epoch.load(data, layout.cell);
            epoch.publish(epoch.up(root), code, place.top.ranks.iter().copied());
            place.below.inspect(|below| epoch.wake(below.ranks.iter().copied()));
        } else {
            let relay = place.parent.filter(|&parent| parent != root);
            let slot = relay.map_or_else(|| epoch.up(root), |parent| epoch.down(parent));
            code = ready!(epoch.hear(relay.unwrap_or(root), slot, data.bytes()));
            if code < LONG && place.below.is_some() {
                // SAFETY: one slot holds the bytes, and the other has space for them.
                unsafe { copy_bytes(slot.data(code), epoch.down(self.rank).data(code), code) };
            }
            epoch.release(place, code);
            if code < LONG && code == data.bytes() {
                // SAFETY: the slot holds what its head says.
                unsafe { unpack(data, 0, slot.data(code), code) };
            } else if !is_long(code) {
                refuse(self.sched, root, code, data.bytes());
            }
        }
        Poll::Ready(match is_long(code) {
            false => Handled::Done,
            true if self.size == 2 || !layout.has_data() => Handled::Declined,
            true => Handled::Continues,
        })
    }

    /// The root copies each segment in once, and the others copy it out while the root goes on to the next.
    pub async fn broadcast_in_segments(self, Broadcast { data, root }: &Broadcast) -> Handled {
        let (root, code) =
            (root.rank(self.rank), if data.is_on_device() { DISPUTED } else { code_of(data.bytes(), 0, 0) });
        for range in segments(data.bytes(), self.shm.segment.layout.stage) {
            let epoch = self.exchange();
            if root == self.rank && code != DISPUTED {
                #[cfg(test)]
                super::release_gather::TALLY.with_borrow_mut(|tally| tally.1 += range.len());
                // SAFETY: a segment fits a slot.
                unsafe { pack_over(data, range.start, epoch.up(root).data(range.len()), range.len()) };
            }
            if !epoch.meet_again(code).await {
                return Handled::Declined;
            }
            if root != self.rank {
                // SAFETY: the root has published as many bytes.
                unsafe { unpack(data, range.start, epoch.up(root).data(range.len()), range.len()) };
            }
        }
        Handled::Done
    }

    #[inline(always)]
    pub fn gather(self, call: &Gather) -> Poll<Handled> {
        let (root, mut has_long) = (call.root.rank(self.rank), false);
        let Some(epoch) = ready!(self.one_way(root ^ 1, root != self.rank)) else { return Poll::Ready(Handled::Done) };
        if let Some(blocks) = &call.receive {
            if let Some(own) = call.send.as_ref().filter(|_| epoch.is_first(Part::Load)) {
                self.sched.copy(own, &blocks.get(root));
            }
            let expected = blocks.bytes(1);
            epoch.others().for_each(|rank| epoch.up(rank).prefetch(expected));
            for rank in epoch.others() {
                has_long |= is_long(ready!(epoch.hear(rank, epoch.up(rank), expected)));
            }
            for rank in epoch.others().filter(|&rank| !is_long(epoch.code(rank))) {
                epoch.unload(rank, epoch.code(rank), &blocks.get(rank));
            }
        } else if let Some(own) = &call.send {
            let code = epoch.load(own, self.shm.segment.layout.cell);
            epoch.publish(epoch.up(self.rank), code, [root]);
            has_long = is_long(code);
        }
        Poll::Ready(if has_long { Handled::Continues } else { Handled::Done })
    }

    /// The blocks that were too long for their slots follow as messages.
    pub async fn gather_long_blocks(self, call: &Gather) -> Handled {
        let mut requests = RequestSet::default();
        if let Some(blocks) = &call.receive {
            let senders = self.others().filter(|&rank| is_long(self.code(rank)));
            senders.for_each(|rank| requests.receive(self.sched, &blocks.get(rank), rank));
        } else if let Some(own) = &call.send {
            requests.send(self.sched, own, call.root.rank(self.rank));
        }
        requests.wait_all(self.sched).await;
        Handled::Done
    }

    #[inline(always)]
    pub fn scatter(self, call: &Scatter) -> Poll<Handled> {
        let (root, mut code) = (call.root.rank(self.rank), DISPUTED);
        let Some(epoch) = ready!(self.one_way(root, root == self.rank)) else { return Poll::Ready(Handled::Done) };
        if let Some(blocks) = &call.send {
            code = epoch.load_blocks(blocks, self.shm.segment.layout.cell);
            epoch.publish(epoch.up(root), code, epoch.others());
            if let Some(own) = call.receive.as_ref().filter(|_| !is_long(code)) {
                self.sched.copy(&blocks.get(root), own);
            }
        } else if let Some(own) = &call.receive {
            code = ready!(epoch.hear(root, epoch.up(root), if self.size == 2 { own.bytes() } else { 0 }));
            if !is_long(code) {
                epoch.unload_block(root, code, call.even, own);
            }
        }
        Poll::Ready(if is_long(code) { Handled::Declined } else { Handled::Done })
    }

    #[inline(always)]
    pub fn allgather(self, call: &Allgather) -> Poll<Handled> {
        let (epoch, stage) = (self.exchange(), self.shm.segment.layout.stage);
        let code = match &call.send {
            Some(own) => epoch.load(own, stage),
            None => epoch.load(&call.receive.get(self.rank), stage),
        };
        if !ready!(epoch.meet_if_loaded(code, || call.place_own(self.sched))) {
            return Poll::Ready(Handled::Declined);
        }
        for rank in epoch.others() {
            epoch.unload(rank, epoch.code(rank), &call.receive.get(rank));
        }
        Poll::Ready(Handled::Done)
    }

    #[inline(always)]
    pub fn alltoall(self, call: &Alltoall) -> Poll<Handled> {
        if !call.receive.are_even() && self.skips_uneven() {
            return Poll::Ready(Handled::Declined);
        }
        let (epoch, me) = (self.exchange(), self.rank);
        let code = match epoch.load_boxes(call.sent()) {
            Some(code) => code,
            None => epoch.load_blocks(call.sent(), self.shm.segment.layout.stage),
        };
        let copy_own = || call.send.iter().for_each(|send| self.sched.copy(&send.get(me), &call.receive.get(me)));
        let are_loaded = ready!(epoch.meet_if_loaded(code, copy_own));
        if !call.receive.are_even() {
            self.note_uneven(are_loaded);
        }
        if !are_loaded {
            return Poll::Ready(Handled::Declined);
        }
        let mut has_boxes = self.size > 2 && epoch.code(me) == IN_BOXES;
        for rank in epoch.others() {
            let (code, into) = (epoch.code(rank), call.receive.get(rank));
            if code == IN_BOXES {
                let (length, data) = epoch.pair_box(rank, me);
                // SAFETY: the box holds as many bytes as it says.
                unsafe { epoch.deliver(rank, data, length.load(Relaxed), &into) };
                has_boxes = true;
            } else {
                epoch.unload_block(rank, code, call.receive.are_even(), &into);
            }
        }
        if has_boxes {
            epoch.swap_boxes();
        }
        Poll::Ready(Handled::Done)
    }

    /// Whether the data of all ranks is in their slots. The copy to itself may have failed since a task's first call.
    #[inline(always)]
    fn meet_if_loaded(&self, code: Code, copy_own: impl FnOnce()) -> Poll<bool> {
        let own = if self.blocks { None } else { self.up(self.rank).published() };
        let code = own.unwrap_or(if code < LONG { code } else { DISPUTED });
        let are_loaded = ready!(self.meet(code, Rule::AnyDisputed, || _ = (code < LONG).then(copy_own)));
        if self.size > SHM_RADIX {
            self.others().for_each(|rank| self.up(rank).prefetch(0));
        }
        Poll::Ready(are_loaded)
    }
}
