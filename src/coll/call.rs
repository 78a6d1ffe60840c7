//! One rank's arguments to each collective.

use std::ops::Range;

use crate::datatype::Buffer;
use crate::group::Rank;
use crate::op::Reduction;
use crate::sync::Shared;

/// The root of an operation, as one rank sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// This rank.
    Here,
    /// Another rank: of the remote group, if there is one.
    At(Rank),
    /// Another rank of the local group of an intercommunicator: this rank has no part.
    Beside,
}

impl Root {
    /// `root`, as rank `own` of the same group sees it.
    pub fn of(root: Rank, own: Rank) -> Self {
        if root == own { Self::Here } else { Self::At(root) }
    }

    #[inline]
    pub fn rank(self, own: Rank) -> Rank {
        if let Self::At(rank) = self { rank } else { own }
    }
}

/// A rank's vector and the place of the result, which are one and the same with `MPI_IN_PLACE`.
#[derive(Clone)]
pub struct Operands {
    pub input: Buffer,
    pub output: Buffer,
}

impl Operands {
    pub fn in_place(vector: Buffer) -> Self {
        Self { input: vector.clone(), output: vector }
    }

    #[inline]
    pub(super) fn is_in_place(&self) -> bool {
        self.input.address() == self.output.address()
    }
}

/// One buffer for each rank or neighbour.
#[derive(Clone)]
pub enum Blocks {
    /// The same one for all.
    Same(Buffer),
    /// Consecutive parts of `all`, of `count` elements each.
    Even {
        all: Buffer,
        count: usize,
    },
    Listed(Vec<Buffer>),
}

impl Blocks {
    #[inline(always)]
    pub fn get(&self, rank: Rank) -> Buffer {
        match self {
            Blocks::Same(buffer) => buffer.clone(),
            Blocks::Even { all, count } => all.elements(rank as usize * count, *count),
            Blocks::Listed(blocks) => blocks[rank as usize].clone(),
        }
    }

    #[inline]
    pub(super) fn are_even(&self) -> bool {
        !matches!(self, Blocks::Listed(_))
    }

    /// The size of the first `ranks` blocks together.
    pub(super) fn bytes(&self, ranks: u32) -> usize {
        match self {
            Blocks::Listed(blocks) => blocks[..ranks as usize].iter().map(Buffer::bytes).sum(),
            _ => self.get(0).bytes() * ranks as usize,
        }
    }
}

pub struct Barrier;

pub struct Broadcast {
    pub data: Buffer,
    pub root: Root,
}

pub struct Gather {
    /// `None` where the rank sends nothing, or is a root whose block is in place.
    pub send: Option<Buffer>,
    /// At the root.
    pub receive: Option<Blocks>,
    pub root: Root,
    /// Whether every rank knows all blocks to be equally long.
    pub even: bool,
}

/// The reverse of a [`Gather`].
pub struct Scatter {
    pub send: Option<Blocks>,
    pub receive: Option<Buffer>,
    pub root: Root,
    pub even: bool,
}

pub struct Allgather {
    /// `None` if the rank's block is in place.
    pub send: Option<Buffer>,
    pub receive: Blocks,
}

pub struct Alltoall {
    /// `None` if each block is replaced in place.
    pub send: Option<Blocks>,
    pub receive: Blocks,
}

impl Alltoall {
    pub(super) fn sent(&self) -> &Blocks {
        self.send.as_ref().unwrap_or(&self.receive)
    }
}

pub struct Reduce {
    /// The output is used at the root alone, and the input everywhere but in the root's group of two.
    pub operands: Operands,
    pub op: Reduction,
    pub root: Root,
}

pub struct Allreduce {
    pub operands: Operands,
    pub op: Reduction,
}

pub struct ReduceScatter {
    /// The input is the whole vector, and the output one rank's block; in place, both start at one address.
    pub operands: Operands,
    /// Where the block of each rank of the local group ends, in elements. `None` if all are equally long.
    pub ends: Option<Vec<usize>>,
    pub op: Reduction,
}

impl ReduceScatter {
    pub(super) fn block(&self, rank: Rank) -> Range<usize> {
        let (rank, count) = (rank as usize, self.operands.output.count());
        match &self.ends {
            Some(ends) => rank.checked_sub(1).map_or(0, |before| ends[before])..ends[rank],
            None => rank * count..(rank + 1) * count,
        }
    }
}

pub struct Scan {
    /// An exclusive scan leaves the output of rank 0 alone.
    pub operands: Operands,
    pub op: Reduction,
    pub exclusive: bool,
}

/// A rank's edges in a topology, in the order of their blocks. `None` is `MPI_PROC_NULL`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Neighbours {
    pub sources: Vec<Option<Rank>>,
    pub destinations: Vec<Option<Rank>>,
    /// The lists hold two neighbours for each dimension, the lower one first.
    pub cartesian: bool,
}

/// Any of the neighbourhood collectives.
pub struct NeighbourExchange {
    pub neighbours: Shared<Neighbours>,
    pub send: Blocks,
    pub receive: Blocks,
}

/// Gives the names of all collectives to a macro.
macro_rules! with_collectives {
    ($user:ident) => {
        $user! { Allgather Allreduce Alltoall Barrier Broadcast Gather NeighbourExchange Reduce ReduceScatter Scan Scatter }
    };
}
pub(super) use with_collectives;

macro_rules! any {
    ($($collective:ident)*) => {
        /// Any collective.
        #[derive(Clone, Copy)]
        pub enum Call<'a> { $($collective(&'a $collective)),* }

        pub trait AsCall: Sync {
            fn call(&self) -> Call<'_>;
        }

        $(impl AsCall for $collective {
            #[inline(always)]
            fn call(&self) -> Call<'_> {
                Call::$collective(self)
            }
        })*
    };
}
with_collectives!(any);

impl<'a> Call<'a> {
    pub(super) fn root(self) -> Option<Root> {
        match self {
            Self::Broadcast(&Broadcast { root, .. }) | Self::Reduce(&Reduce { root, .. }) => Some(root),
            Self::Gather(&Gather { root, .. }) | Self::Scatter(&Scatter { root, .. }) => Some(root),
            _ => None,
        }
    }

    pub(super) fn has_user_op(self) -> bool {
        match self {
            Self::Reduce(Reduce { op, .. }) | Self::Allreduce(Allreduce { op, .. }) => !op.is_builtin(),
            Self::ReduceScatter(ReduceScatter { op, .. }) | Self::Scan(Scan { op, .. }) => !op.is_builtin(),
            _ => false,
        }
    }

    /// What this rank knows of a reduction's vector.
    #[inline(always)]
    pub(super) fn vector(self) -> Option<&'a Buffer> {
        match self {
            Self::Reduce(Reduce { operands, root: Root::Here, .. }) => Some(&operands.output),
            Self::Reduce(Reduce { operands, .. }) | Self::Allreduce(Allreduce { operands, .. }) => {
                Some(&operands.input)
            }
            Self::ReduceScatter(ReduceScatter { operands, .. }) | Self::Scan(Scan { operands, .. }) => {
                Some(&operands.input)
            }
            _ => None,
        }
    }

    /// The bytes of the vector, or of an average block; 1 if the ranks have no length in common.
    #[inline(always)]
    pub(super) fn length(self, ranks: u32) -> usize {
        match self {
            Self::Broadcast(call) => call.data.bytes(),
            Self::Gather(Gather { send: own, receive: all, .. })
            | Self::Scatter(Scatter { receive: own, send: all, .. }) => {
                all.as_ref().map_or(own.as_ref().map_or(0, Buffer::bytes), |all| all.bytes(1))
            }
            Self::Allgather(call) => call.receive.bytes(ranks) / ranks as usize,
            Self::Alltoall(call) if call.receive.are_even() => call.receive.bytes(1),
            _ => self.vector().map_or(1, Buffer::bytes),
        }
    }
}
