use super::blocks::segments;
use super::room::{Piece, Room};
use super::team::{Collective, Root};
use super::tree::Tree;
use super::tuning::SEGMENT;
use super::wire::{Flight, Wire};
use crate::datatype::Buffer;
use crate::error::Result;

pub struct Broadcast {
    pub data: Buffer,
    pub root: Root,
}

impl Collective for Broadcast {
    #[inline]
    async fn run(&self, wire: &Wire<'_>) -> Result<()> {
        let data = &self.data;
        let root = match (self.root, wire.team.is_inter()) {
            _ if data.bytes() == 0 => return Ok(()),
            (Root::Beside, _) => return Ok(()),
            (Root::Here, false) => wire.rank,
            (Root::At(root), false) => root,
            (Root::Here, true) => {
                wire.finish(wire.send(data, 0)).await;
                return Ok(());
            }
            (Root::At(root), true) => {
                if wire.rank == 0 {
                    wire.receive_whole(data, root).await;
                }
                0
            }
        };
        let local = wire.local();
        let tree = Tree::new(&local, root);
        if data.bytes() > SEGMENT && local.size > tree.radix() && !local.oversubscribed() {
            return Box::pin(pipelined(&local, tree, data)).await;
        }
        down_tree(&local, tree, data).await;
        Ok(())
    }
}

pub(super) async fn down_tree(wire: &Wire<'_>, tree: Tree, data: &Buffer) {
    if let Some(parent) = tree.parent {
        wire.receive_whole(data, parent).await;
    }
    let mut sends = Flight::default();
    tree.children().for_each(|child| sends.add(wire.forward(data, child)));
    sends.land(wire).await;
}

/// Keeps all levels of the tree busy: a rank receives one segment while its children take the one before.
async fn pipelined(wire: &Wire<'_>, tree: Tree, data: &Buffer) -> Result<()> {
    let mut room = Room::new(wire);
    if data.contiguous().is_none() {
        room.reserve(SEGMENT, 2)?;
    }
    let mut sends = Flight::default();
    for (index, range) in segments(data.bytes(), SEGMENT).enumerate() {
        let piece = Piece::of(data, range, &room, index % 2);
        match tree.parent {
            Some(parent) => wire.receive_whole(&piece.bytes, parent).await,
            None => piece.load(),
        }
        sends.land(wire).await;
        tree.children().for_each(|child| sends.add(wire.forward(&piece.bytes, child)));
        if tree.parent.is_some() {
            piece.store();
        }
    }
    sends.land(wire).await;
    Ok(())
}
