//! What each collective's ranks have to agree on.

use crate::coll::*;
use crate::comm::Communicator;
use crate::datatype::Buffer;
use crate::group::Rank;
use crate::op::Reduction;

pub trait Described {
    /// Whether each pair of ranks has data of its own to agree on.
    const PAIRWISE: bool = false;

    fn root(&self) -> Option<Root> {
        None
    }

    fn op(&self) -> Option<&Reduction> {
        None
    }

    /// The data whose signature all ranks share.
    fn common(&self) -> Option<&Buffer> {
        None
    }

    /// What rank `own` sends to `other`, and what it expects from it.
    fn pair(&self, _own: Rank, _other: Rank) -> [Option<Buffer>; 2] {
        [None, None]
    }

    /// The bytes that this rank sends, not counting what an algorithm passes on.
    fn contribution(&self, comm: &Communicator) -> usize {
        let others = 0..if Self::PAIRWISE { comm.team().addressed_size() } else { 0 };
        let sent = others.filter_map(|other| Some(self.pair(comm.rank(), other)[0].as_ref()?.bytes()));
        sent.sum::<usize>() + self.common().map_or(0, Buffer::bytes)
    }
}

impl Described for Barrier {}

impl Described for NeighbourExchange {
    fn contribution(&self, _: &Communicator) -> usize {
        let sent = self.neighbours.destinations.iter().zip(0..).filter(|(destination, _)| destination.is_some());
        sent.map(|(_, place)| self.send.get(place).bytes()).sum()
    }
}

impl Described for Broadcast {
    fn root(&self) -> Option<Root> {
        Some(self.root)
    }

    fn common(&self) -> Option<&Buffer> {
        Some(&self.data)
    }
}

macro_rules! reductions {
    ($($collective:ident $($root:ident)?,)*) => {$(
        impl Described for $collective {
            $(fn root(&self) -> Option<Root> {
                Some(self.$root)
            })?

            fn op(&self) -> Option<&Reduction> {
                Some(&self.op)
            }

            fn common(&self) -> Option<&Buffer> {
                Some(&self.operands.input)
            }
        }
    )*};
}

reductions!(Reduce root, Allreduce, ReduceScatter, Scan,);

/// A rank's own block goes with the root, and the root's blocks with everyone. A root in place has no own block.
fn rooted(root: Root, block: &Option<Buffer>, blocks: &Option<Blocks>, own: Rank, other: Rank) -> [Option<Buffer>; 2] {
    let with_root = root == Root::At(other) || root == Root::Here && own == other;
    [block.clone().filter(|_| with_root), blocks.as_ref().map(|blocks| blocks.get(other))]
}

impl Described for Gather {
    const PAIRWISE: bool = true;

    fn root(&self) -> Option<Root> {
        Some(self.root)
    }

    fn pair(&self, own: Rank, other: Rank) -> [Option<Buffer>; 2] {
        rooted(self.root, &self.send, &self.receive, own, other)
    }
}

impl Described for Scatter {
    const PAIRWISE: bool = true;

    fn root(&self) -> Option<Root> {
        Some(self.root)
    }

    fn pair(&self, own: Rank, other: Rank) -> [Option<Buffer>; 2] {
        let [expected, sent] = rooted(self.root, &self.receive, &self.send, own, other);
        [sent, expected]
    }
}

impl Described for Allgather {
    const PAIRWISE: bool = true;

    fn pair(&self, own: Rank, other: Rank) -> [Option<Buffer>; 2] {
        [self.send.clone().or_else(|| Some(self.receive.get(own))), Some(self.receive.get(other))]
    }
}

impl Described for Alltoall {
    const PAIRWISE: bool = true;

    fn pair(&self, _: Rank, other: Rank) -> [Option<Buffer>; 2] {
        [self.send.as_ref().unwrap_or(&self.receive), &self.receive].map(|blocks| Some(blocks.get(other)))
    }
}
