use super::scratch::Slots;
use super::segments::{elements_in, part, segments};
use super::tree::Tree;
use super::{Flat, direct, fold, halving};
use crate::coll::prelude::*;
use crate::coll::select::{self, ReduceBy};

impl Flat for Reduce {
    #[inline]
    async fn run(&self, sched: &Schedule<'_>) -> Result<()> {
        let (output, root) = (&self.operands.output, self.root.rank(sched.rank));
        match (self.root, select::reduce(sched, self)) {
            (Root::Beside, _) => Ok(()),
            (Root::Here, _) if sched.is_inter() => {
                for range in segments(output.count(), elements_in(select::tree_segment(sched), output)) {
                    sched.receive_whole(&part(output, &range), 0).await;
                }
                Ok(())
            }
            (_, ReduceBy::Direct) if sched.size > 1 => {
                Box::pin(direct::reduce(sched, &self.op, &self.operands, Some(root))).await
            }
            (_, ReduceBy::Halving) => Box::pin(halving::reduce(sched, &self.op, &self.operands, Some(root))).await,
            _ if sched.size == 2 && !sched.is_inter() && !sched.is_verified() => self.in_pair(sched, root).await,
            _ => self.by_tree(sched, root).await,
        }
    }
}

impl Reduce {
    /// What the tree comes to for one segment of two ranks.
    #[inline]
    async fn in_pair(&self, sched: &Schedule<'_>, root: Rank) -> Result<()> {
        let Operands { input, output } = &self.operands;
        if sched.rank != root {
            sched.finish(sched.send(input, root)).await;
            return Ok(());
        }
        let mut scratch = Slots::new(sched);
        scratch.reserve_like(output, usize::from(self.operands.is_in_place()))?;
        let theirs = fold::landing(input, output, &scratch);
        fold::receive_combined(sched, &self.op, 1 - root, input, &theirs, output).await;
        Ok(())
    }

    /// Between groups, the tree ends at the local rank 0, which sends the result across.
    async fn by_tree(&self, sched: &Schedule<'_>, root: Rank) -> Result<()> {
        let (local, vector) = (sched.local(), &self.operands.input);
        let tree = Tree::reducing(local.rank, local.size, if sched.is_inter() { 0 } else { root }, Tree::radix(&local));
        let relays = sched.is_inter() && sched.rank == 0;
        let result_slots = usize::from(self.root != Root::Here && (tree.height > 0 || relays));
        let length = elements_in(select::tree_segment(sched), vector);
        let mut scratch = Slots::new(sched);
        scratch.reserve_like(&vector.elements(0, length), result_slots + fold::slots_to_climb(tree))?;
        for range in segments(vector.count(), length) {
            let mine = part(vector, &range);
            let result = match self.root {
                Root::Here => part(&self.operands.output, &range),
                _ if result_slots > 0 => scratch.like(0, &mine),
                _ => Buffer::empty(),
            };
            fold::up_tree(&local, &self.op, tree, &mine, &result, &scratch, result_slots).await;
            if relays {
                sched.finish(sched.send(&result, root)).await;
            }
        }
        Ok(())
    }
}
