//! Broadcast and the reductions: each segment crosses the network once for each node, not for each rank.

use super::nodes::{Levels, RootPlace};
use super::pipeline::{self, DEPTH, Stage};
use crate::coll::algorithms::scratch::{Piece, Slots};
use crate::coll::algorithms::segments::{elements_in, part, segments};
use crate::coll::prelude::*;

/// Scattered data is packed this much at a time.
const PACKED_STRETCH: usize = 8 * NODE_SEGMENT;

fn segment_count(vector: &Buffer) -> usize {
    vector.count().div_ceil(elements_in(NODE_SEGMENT, vector).max(1)).max(1)
}

fn segment_of(vector: &Buffer, segment: usize) -> Buffer {
    let length = elements_in(NODE_SEGMENT, vector);
    part(vector, &(segment * length..vector.count().min((segment + 1) * length)))
}

impl Levels<'_> {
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
            let work = |sched, stage, segment| self.spread(sched, stage, segment_of(&piece.bytes, segment), root);
            pipeline::run(sched, segment_count(&piece.bytes), work).await?;
            if call.root != Root::Here {
                piece.store();
            }
        }
        Ok(())
    }

    /// The network is the slow part, so a root that leads its node serves that last, like the other leaders.
    async fn spread(&self, sched: Schedule<'_>, stage: Stage, data: Buffer, root: RootPlace) -> Result<()> {
        let from = match (stage, root.within.unwrap_or(0)) {
            (Stage::Across, _) => {
                return self.among_leaders(&sched, || Broadcast { data, root: root.among_leaders }).await;
            }
            (Stage::Up, from @ 1..) | (Stage::Down, from @ 0) => from,
            _ => return Ok(()),
        };
        self.within_node(&sched, Broadcast { data, root: self.root_in_node(from) }).await
    }

    /// To `root`, or else to all.
    pub(super) async fn reduce(
        &self, sched: &Schedule<'_>, op: &Reduction, vectors: &Operands, root: Option<Root>,
    ) -> Result<()> {
        // A leader that has no output keeps its segments in scratch memory.
        let (has_output, mut scratch) = (matches!(root, None | Some(Root::Here)), Slots::new(sched));
        let (segments, relays) = (segment_count(&vectors.input), self.leaders.is_some() && !has_output);
        scratch.reserve_like(&segment_of(&vectors.input, 0), if relays { segments.min(DEPTH) } else { 0 })?;
        let root = root.map(|root| self.place_of(sched, root));
        let work = |sched, stage, segment| {
            let input = segment_of(&vectors.input, segment);
            let output = match (has_output, relays) {
                (true, _) => segment_of(&vectors.output, segment),
                (_, true) => scratch.like(segment % DEPTH, &input),
                _ => Buffer::empty(),
            };
            self.combine(sched, stage, Operands { input, output }, op.clone(), root)
        };
        pipeline::run(sched, segments, work).await
    }

    async fn combine(
        &self, sched: Schedule<'_>, stage: Stage, operands: Operands, op: Reduction, root: Option<RootPlace>,
    ) -> Result<()> {
        let (leader, result) = (self.root_in_node(0), operands.output.clone());
        match (stage, root) {
            (Stage::Up, _) => self.within_node(&sched, Reduce { operands, op, root: leader }).await,
            (Stage::Across, None) => {
                self.among_leaders(&sched, || Allreduce { operands: Operands::in_place(result), op }).await
            }
            (Stage::Across, Some(RootPlace { among_leaders: root, .. })) => {
                self.among_leaders(&sched, || Reduce { operands: Operands::in_place(result), op, root }).await
            }
            (Stage::Down, None) => self.within_node(&sched, Broadcast { data: result, root: leader }).await,
            (Stage::Down, Some(root)) => self.hand_over(&sched, &result, 0, root.within.unwrap_or(0)).await,
        }
    }
}
