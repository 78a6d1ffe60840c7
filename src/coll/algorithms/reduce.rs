use super::Flat;
use super::fold;
use super::rooted::start_with_others;
use super::scratch::Slots;
use super::segments::{elements_in, part, segments, share, slice_length};
use super::tree::Tree;
use crate::coll::call::{Operands, Reduce, Root};
use crate::coll::schedule::{RequestSet, Schedule};
use crate::coll::select::{self, ReduceBy};
use crate::datatype::Buffer;
use crate::error::Result;
use crate::group::Rank;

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
            (_, ReduceBy::Direct) if sched.size > 1 => Box::pin(self.direct(sched, root)).await,
            _ => self.by_tree(sched, root).await,
        }
    }
}

impl Reduce {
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
            fold::up_tree(&local, &self.op, tree, &mine, &result, &scratch, result_slots..scratch.count()).await;
            if relays {
                sched.finish(sched.send(&result, root)).await;
            }
        }
        Ok(())
    }

    /// A reduce-scatter and a gather, both direct, for one segment after another.
    async fn direct(&self, sched: &Schedule<'_>, root: Rank) -> Result<()> {
        let Operands { input, output } = &self.operands;
        let length = slice_length(input, sched.size).min(input.count().div_ceil(sched.size as usize));
        let result_slots = usize::from(sched.rank != root);
        let mut scratch = Slots::new(sched);
        scratch.reserve_like(&input.elements(0, length), result_slots + fold::slots_to_fold(sched.size - 1, true))?;
        let mut requests = RequestSet::default();
        for range in segments(input.count(), length * sched.size as usize) {
            let slice = |vector: &Buffer, rank: Rank| part(vector, &share(&range, rank, sched.size));
            let result =
                if sched.rank == root { slice(output, root) } else { scratch.like(0, &slice(input, sched.rank)) };
            fold::own_slice(
                sched,
                &self.op,
                |rank| slice(input, rank),
                &result,
                &scratch,
                result_slots..scratch.count(),
            )
            .await;
            if sched.rank == root {
                start_with_others(sched, &mut requests, |rank| slice(output, rank), RequestSet::receive).await;
            } else {
                requests.send(sched, &result, root);
            }
            requests.wait_all(sched).await;
        }
        Ok(())
    }
}
