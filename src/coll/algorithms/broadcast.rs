use super::Flat;
use super::scratch::{Piece, Slots};
use super::segments::segments;
use super::tree::Tree;
use crate::coll::prelude::*;
use crate::coll::select::{self, BroadcastBy};

impl Flat for Broadcast {
    #[inline]
    async fn run(&self, sched: &Schedule<'_>) -> Result<()> {
        let data = &self.data;
        let root = match (self.root, sched.is_inter()) {
            (Root::Beside, _) => return Ok(()),
            (root, false) => root.rank(sched.rank),
            (Root::Here, true) => {
                sched.finish(sched.send(data, 0)).await;
                return Ok(());
            }
            (Root::At(root), true) => {
                if sched.rank == 0 {
                    sched.receive_whole(data, root).await;
                }
                0
            }
        };
        let local = sched.local();
        let tree = Tree::new(&local, root);
        if select::bcast(&local, self) == BroadcastBy::Pipeline {
            return Box::pin(pipelined(&local, tree, data)).await;
        }
        down_tree(&local, tree, data).await;
        Ok(())
    }
}

pub async fn down_tree(sched: &Schedule<'_>, tree: Tree, data: &Buffer) {
    if let Some(parent) = tree.parent {
        sched.receive_whole(data, parent).await;
    }
    let mut sends = RequestSet::default();
    tree.children().for_each(|child| sends.add(sched.send(data, child)));
    sends.wait_all(sched).await;
}

/// Keeps all levels of the tree busy: a rank receives one segment while its children take the one before.
async fn pipelined(sched: &Schedule<'_>, tree: Tree, data: &Buffer) -> Result<()> {
    let mut scratch = Slots::new(sched);
    if data.contiguous().is_none() {
        scratch.reserve(SEGMENT, 2)?;
    }
    let mut sends = RequestSet::default();
    for (index, range) in segments(data.bytes(), SEGMENT).enumerate() {
        let piece = Piece::of(data, range, &scratch, index % 2);
        match tree.parent {
            Some(parent) => sched.receive_whole(&piece.bytes, parent).await,
            None => piece.load(),
        }
        sends.wait_all(sched).await;
        tree.children().for_each(|child| sends.add(sched.send(&piece.bytes, child)));
        if tree.parent.is_some() {
            piece.store();
        }
    }
    sends.wait_all(sched).await;
    Ok(())
}
