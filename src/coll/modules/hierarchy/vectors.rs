//! Broadcast and the reductions: each segment crosses the network once for each node, not for each rank.

use super::nodes::{Hierarchy, RootPlace};
use super::pipeline::{self, DEPTH, Stages};
use crate::coll::algorithms::scratch::{Piece, Slots};
use crate::coll::algorithms::segments::{elements_in, part, segments};
use crate::coll::call::{Allreduce, Broadcast, Operands, Reduce, Root};
use crate::coll::schedule::Schedule;
use crate::coll::tuning::NODE_SEGMENT;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::op::Reduction;

/// Scattered data is packed this much at a time.
const PACKED_STRETCH: usize = 8 * NODE_SEGMENT;

fn segment_count(vector: &Buffer) -> usize {
    vector.count().div_ceil(elements_in(NODE_SEGMENT, vector).max(1)).max(1)
}

fn segment_of(vector: &Buffer, segment: usize) -> Buffer {
    let length = elements_in(NODE_SEGMENT, vector);
    part(vector, &(segment * length..vector.count().min((segment + 1) * length)))
}

impl Hierarchy {
    pub(super) async fn broadcast(&self, sched: &Schedule<'_>, call: &Broadcast) -> Result<()> {
        let (root, bytes) = (self.place_of(sched, call.root), call.data.bytes());
        let mut scratch = Slots::new(sched);
        let stretch = if call.data.contiguous().is_some() { bytes } else { PACKED_STRETCH };
        scratch.reserve(bytes.min(PACKED_STRETCH), usize::from(call.data.contiguous().is_none()))?;
        for range in segments(bytes, stretch) {
            let piece = Piece::of(&call.data, range, &scratch, 0);
            if call.root == Root::Here {
                piece.load();
            }
            let spreading = Spreading { hierarchy: self, bytes: &piece.bytes, root };
            pipeline::run(sched, segment_count(&piece.bytes), &spreading).await?;
            if call.root != Root::Here {
                piece.store();
            }
        }
        Ok(())
    }

    pub(super) async fn allreduce(&self, sched: &Schedule<'_>, call: &Allreduce) -> Result<()> {
        let Allreduce { operands, op } = call;
        let reducing = Reducing { hierarchy: self, op, operands, root: None, relay: None };
        pipeline::run(sched, segment_count(&operands.input), &reducing).await
    }

    pub(super) async fn reduce(&self, sched: &Schedule<'_>, call: &Reduce) -> Result<()> {
        let Reduce { operands, op, root } = call;
        let (segments, relays) = (segment_count(&operands.input), self.leaders.is_some() && *root != Root::Here);
        let mut scratch = Slots::new(sched);
        scratch.reserve_like(&segment_of(&operands.input, 0), if relays { segments.min(DEPTH) } else { 0 })?;
        let root = Some(self.place_of(sched, *root));
        pipeline::run(
            sched,
            segments,
            &Reducing { hierarchy: self, op, operands, root, relay: relays.then_some(&scratch) },
        )
        .await
    }
}

struct Spreading<'a> {
    hierarchy: &'a Hierarchy,
    bytes: &'a Buffer,
    root: RootPlace,
}

impl Spreading<'_> {
    async fn in_node(&self, sched: &Schedule<'_>, segment: usize, from: Option<u32>) -> Result<()> {
        let Some(root) = from.map(|rank| self.hierarchy.root_in_node(rank)) else { return Ok(()) };
        self.hierarchy.within_node(sched, Broadcast { data: segment_of(self.bytes, segment), root }).await
    }
}

/// The network is the slow part, so a root that leads its node serves that last, like the other leaders.
impl Stages for Spreading<'_> {
    async fn up(&self, sched: &Schedule<'_>, segment: usize) -> Result<()> {
        self.in_node(sched, segment, self.root.within.filter(|&rank| rank > 0)).await
    }

    async fn across(&self, sched: &Schedule<'_>, segment: usize) -> Result<()> {
        let root = self.root.among_leaders;
        self.hierarchy.among_leaders(sched, || Broadcast { data: segment_of(self.bytes, segment), root }).await
    }

    async fn down(&self, sched: &Schedule<'_>, segment: usize) -> Result<()> {
        self.in_node(sched, segment, matches!(self.root.within, None | Some(0)).then_some(0)).await
    }
}

struct Reducing<'a> {
    hierarchy: &'a Hierarchy,
    op: &'a Reduction,
    operands: &'a Operands,
    /// `None` if every rank gets the result.
    root: Option<RootPlace>,
    /// Where a leader that has no output keeps its segments.
    relay: Option<&'a Slots<'a>>,
}

impl Reducing<'_> {
    /// Empty at a rank that has no part in the result.
    fn result(&self, segment: usize) -> Buffer {
        match self.relay {
            Some(scratch) => scratch.like(segment % DEPTH, &segment_of(&self.operands.input, segment)),
            None if self.operands.output.count() == 0 => Buffer::empty(),
            None => segment_of(&self.operands.output, segment),
        }
    }
}

impl Stages for Reducing<'_> {
    async fn up(&self, sched: &Schedule<'_>, segment: usize) -> Result<()> {
        let operands = Operands { input: segment_of(&self.operands.input, segment), output: self.result(segment) };
        let root = self.hierarchy.root_in_node(0);
        self.hierarchy.within_node(sched, Reduce { operands, op: self.op.clone(), root }).await
    }

    async fn across(&self, sched: &Schedule<'_>, segment: usize) -> Result<()> {
        let (operands, op) = (Operands::in_place(self.result(segment)), self.op.clone());
        match self.root {
            None => self.hierarchy.among_leaders(sched, || Allreduce { operands, op }).await,
            Some(root) => {
                self.hierarchy.among_leaders(sched, || Reduce { operands, op, root: root.among_leaders }).await
            }
        }
    }

    async fn down(&self, sched: &Schedule<'_>, segment: usize) -> Result<()> {
        let (hierarchy, data) = (self.hierarchy, self.result(segment));
        match self.root.map(|root| root.within) {
            None => hierarchy.within_node(sched, Broadcast { data, root: hierarchy.root_in_node(0) }).await?,
            Some(Some(root)) => hierarchy.hand_over(sched, &data, 0, root).await,
            Some(None) => {}
        }
        Ok(())
    }
}
