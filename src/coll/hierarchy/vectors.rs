//! Broadcast and the reductions: each segment crosses the network once for each node, not for each rank.

use super::pipeline::{self, DEPTH, Stages};
use super::{Hierarchy, RootPlace, Steps};
use crate::coll::blocks::{elements_in, part, segments};
use crate::coll::room::{Piece, Room};
use crate::coll::tuning::{NODE_SEGMENT, SEGMENT, WHOLE_SCATTER_BLOCK};
use crate::coll::wire::Wire;
use crate::coll::{Allreduce, Broadcast, Operands, Reduce, ReduceScatter, Root};
use crate::datatype::Buffer;
use crate::error::Result;
use crate::op::Reduction;

/// Scattered data is packed this much at a time.
const PACKED_STRETCH: usize = 8 * NODE_SEGMENT;

fn segment_count(vector: &Buffer) -> usize {
    if vector.bytes() == 0 { 0 } else { vector.count().div_ceil(elements_in(NODE_SEGMENT, vector)) }
}

fn segment_of(vector: &Buffer, segment: usize) -> Buffer {
    let length = elements_in(NODE_SEGMENT, vector);
    part(vector, &(segment * length..vector.count().min((segment + 1) * length)))
}

impl Hierarchy {
    /// Reducing node by node keeps the order of ranks only if each node's ranks are consecutive.
    pub(super) fn suits(&self, op: &Reduction) -> bool {
        self.sorted.is_none() || op.commutes()
    }

    pub(super) async fn broadcast(&self, wire: &Wire<'_>, call: &Broadcast) -> Result<()> {
        let (root, bytes) = (self.place_of(wire, call.root), call.data.bytes());
        let mut room = Room::new(wire);
        let stretch = if call.data.contiguous().is_some() { bytes } else { PACKED_STRETCH };
        room.reserve(bytes.min(PACKED_STRETCH), usize::from(call.data.contiguous().is_none()))?;
        for range in segments(bytes, stretch) {
            let piece = Piece::of(&call.data, range, &room, 0);
            if call.root == Root::Here {
                piece.load();
            }
            let spreading = Spreading { hierarchy: self, bytes: &piece.bytes, root };
            pipeline::run(wire, segment_count(&piece.bytes), &spreading).await?;
            if call.root != Root::Here {
                piece.store();
            }
        }
        Ok(())
    }

    pub(super) async fn allreduce(&self, wire: &Wire<'_>, op: &Reduction, operands: &Operands) -> Result<()> {
        let reducing = Reducing { hierarchy: self, op, operands, root: None, relay: None };
        pipeline::run(wire, segment_count(&operands.input), &reducing).await
    }

    pub(super) async fn reduce(&self, wire: &Wire<'_>, call: &Reduce) -> Result<()> {
        let Reduce { operands, op, root } = call;
        let (segments, relays) = (segment_count(&operands.input), self.leaders.is_some() && *root != Root::Here);
        let mut room = Room::new(wire);
        room.reserve_like(&segment_of(&operands.input, 0), if relays { segments.min(DEPTH) } else { 0 })?;
        let root = Some(self.place_of(wire, *root));
        pipeline::run(wire, segments, &Reducing { hierarchy: self, op, operands, root, relay: relays.then_some(&room) })
            .await
    }

    /// A vector too short to be worth a message between each pair of ranks is reduced whole.
    pub(super) fn plan_reduce_scatter<'a>(&'a self, wire: &'a Wire<'a>, call: &'a ReduceScatter) -> Option<Steps<'a>> {
        let Operands { input, output } = &call.operands;
        (input.bytes() <= SEGMENT.max(WHOLE_SCATTER_BLOCK * wire.size as usize)).then(|| -> Steps {
            Box::pin(async move {
                let mut room = Room::new(wire);
                room.reserve_like(input, 1)?;
                let whole = Operands { input: input.clone(), output: room.like(0, input) };
                self.allreduce(wire, &call.op, &whole).await?;
                output.copy_from(&part(&whole.output, &call.block(wire.rank)));
                Ok(())
            })
        })
    }
}

struct Spreading<'a> {
    hierarchy: &'a Hierarchy,
    bytes: &'a Buffer,
    root: RootPlace,
}

impl Spreading<'_> {
    async fn in_node(&self, wire: &Wire<'_>, segment: usize, from: Option<u32>) -> Result<()> {
        let Some(root) = from.map(|rank| self.hierarchy.root_in_node(rank)) else { return Ok(()) };
        self.hierarchy.within_node(wire, Broadcast { data: segment_of(self.bytes, segment), root }).await
    }
}

/// The network is the slow part, so a root that leads its node serves that last, like the other leaders.
impl Stages for Spreading<'_> {
    async fn up(&self, wire: &Wire<'_>, segment: usize) -> Result<()> {
        self.in_node(wire, segment, self.root.within.filter(|&rank| rank > 0)).await
    }

    async fn across(&self, wire: &Wire<'_>, segment: usize) -> Result<()> {
        let root = self.root.among_leaders;
        self.hierarchy.among_leaders(wire, || Broadcast { data: segment_of(self.bytes, segment), root }).await
    }

    async fn down(&self, wire: &Wire<'_>, segment: usize) -> Result<()> {
        self.in_node(wire, segment, matches!(self.root.within, None | Some(0)).then_some(0)).await
    }
}

struct Reducing<'a> {
    hierarchy: &'a Hierarchy,
    op: &'a Reduction,
    operands: &'a Operands,
    /// `None` if every rank gets the result.
    root: Option<RootPlace>,
    /// Where a leader that has no output keeps its segments.
    relay: Option<&'a Room<'a>>,
}

impl Reducing<'_> {
    /// Empty at a rank that has no part in the result.
    fn result(&self, segment: usize) -> Buffer {
        match self.relay {
            Some(room) => room.like(segment % DEPTH, &segment_of(&self.operands.input, segment)),
            None if self.operands.output.count() == 0 => Buffer::empty(),
            None => segment_of(&self.operands.output, segment),
        }
    }
}

impl Stages for Reducing<'_> {
    async fn up(&self, wire: &Wire<'_>, segment: usize) -> Result<()> {
        let operands = Operands { input: segment_of(&self.operands.input, segment), output: self.result(segment) };
        let root = self.hierarchy.root_in_node(0);
        self.hierarchy.within_node(wire, Reduce { operands, op: self.op.clone(), root }).await
    }

    async fn across(&self, wire: &Wire<'_>, segment: usize) -> Result<()> {
        let (operands, op) = (Operands::in_place(self.result(segment)), self.op.clone());
        match self.root {
            None => self.hierarchy.among_leaders(wire, || Allreduce { operands, op }).await,
            Some(root) => {
                self.hierarchy.among_leaders(wire, || Reduce { operands, op, root: root.among_leaders }).await
            }
        }
    }

    async fn down(&self, wire: &Wire<'_>, segment: usize) -> Result<()> {
        let (hierarchy, data) = (self.hierarchy, self.result(segment));
        match self.root.map(|root| root.within) {
            None => hierarchy.within_node(wire, Broadcast { data, root: hierarchy.root_in_node(0) }).await?,
            Some(Some(root)) => hierarchy.hand_over(wire, &data, 0, root).await,
            Some(None) => {}
        }
        Ok(())
    }
}
