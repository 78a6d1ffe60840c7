//! The argument lists that describe a collective's data, and its root.

use tercet::coll::{Blocks, Root};
use tercet::comm::Communicator;
use tercet::datatype::{Buffer, Datatype};

use crate::foundation::buffers::buffer_of;
use crate::prelude::*;

/// What one direction's arguments are called.
pub struct Side {
    pub buffer: &'static str,
    count: &'static str,
    counts: &'static str,
    displacements: &'static str,
    types: &'static str,
}

pub const SEND: &Side = &Side {
    buffer: "sendbuf",
    count: "sendcount",
    counts: "sendcounts",
    displacements: "the array of send displacements",
    types: "sendtypes",
};

pub const RECEIVE: &Side = &Side {
    buffer: "recvbuf",
    count: "recvcount",
    counts: "recvcounts",
    displacements: "the array of receive displacements",
    types: "recvtypes",
};

/// A buffer, a count and a datatype: one block, or the first of several alike.
pub struct Even<N>(pub In<c_void>, pub N, pub MPI_Datatype);
/// A buffer, counts, displacements in elements, and a datatype.
pub struct Varying<N, D>(pub In<c_void>, pub In<N>, pub In<D>, pub MPI_Datatype);
/// A buffer, counts, displacements in bytes, and datatypes.
pub struct Typed<N, D>(pub In<c_void>, pub In<N>, pub In<D>, pub In<MPI_Datatype>);

pub trait BlockArguments {
    const EVEN: bool = false;

    fn start(&self) -> In<c_void>;
    fn blocks(&self, mpi: &Engine, side: &Side, number: usize) -> Result<Blocks>;

    /// Between two groups nothing can be in place, and the sentinel is refused like any bad buffer.
    #[inline(always)]
    fn is_in_place(&self, comm: &Communicator) -> bool {
        self.start().is_in_place() && !comm.is_inter()
    }
}

impl<N: Integer> Even<N> {
    #[inline(always)]
    pub fn one(&self, mpi: &Engine, side: &Side) -> Result<Buffer> {
        mpi.buffer(side.buffer, self.0, count_of(side.count, self.1)?, self.2)
    }
}

impl<N: Integer> BlockArguments for Even<N> {
    const EVEN: bool = true;

    #[inline(always)]
    fn start(&self) -> In<c_void> {
        self.0
    }

    #[inline(always)]
    fn blocks(&self, mpi: &Engine, side: &Side, number: usize) -> Result<Blocks> {
        let count = count_of(side.count, self.1)?;
        Ok(Blocks::Even { all: mpi.buffer(side.buffer, self.0, count.saturating_mul(number), self.2)?, count })
    }
}

impl<N: Integer, D: Integer> BlockArguments for Varying<N, D> {
    fn start(&self) -> In<c_void> {
        self.0
    }

    fn blocks(&self, mpi: &Engine, side: &Side, number: usize) -> Result<Blocks> {
        let datatype = mpi.datatype(self.3)?;
        listed(side, (self.0, self.1, self.2), number, datatype.extent() as i64, |_| Ok(datatype.clone()))
    }
}

impl<N: Integer, D: Integer> BlockArguments for Typed<N, D> {
    fn start(&self) -> In<c_void> {
        self.0
    }

    fn blocks(&self, mpi: &Engine, side: &Side, number: usize) -> Result<Blocks> {
        let types = self.3.slice(side.types, number)?;
        listed(side, (self.0, self.1, self.2), number, 1, |index| mpi.datatype(types[index]))
    }
}

/// The displacement and datatype of an empty block are not looked at.
fn listed(
    side: &Side, (start, counts, displacements): (In<c_void>, In<impl Integer>, In<impl Integer>), number: usize,
    unit: i64, datatype: impl Fn(usize) -> Result<Datatype>,
) -> Result<Blocks> {
    ensure!(!start.is_in_place(), Buffer, "{} is MPI_IN_PLACE, which it may not be in this call", side.buffer);
    let (counts, displacements) =
        (counts.slice(side.counts, number)?, displacements.slice(side.displacements, number)?);
    let mut blocks = Vec::with_capacity(number);
    for (index, &displacement) in displacements.iter().enumerate() {
        let count = count_at(side.counts, counts, index)?;
        if count == 0 {
            blocks.push(Buffer::empty());
            continue;
        }
        let too_far = || error!(Arg, "{} holds {displacement}, which is beyond all memory", side.displacements);
        let offset = displacement.wide().checked_mul(unit).ok_or_else(too_far)?;
        blocks.push(buffer_of(side.buffer, start.at(offset as usize), count, datatype(index)?)?);
    }
    Ok(Blocks::Listed(blocks))
}

pub fn count_at(name: &str, counts: &[impl Integer], index: usize) -> Result<usize> {
    let count = counts[index];
    usize::narrow(count.wide()).ok_or_else(|| error!(Count, "{name}[{index}] is {count}, but must not be negative"))
}

#[inline(always)]
pub fn root_of(comm: &Communicator, root: c_int) -> Result<Root> {
    let (team, rank) = (comm.team(), root as u32);
    match root {
        _ if rank == team.rank() && !team.is_inter() => Ok(Root::Here),
        _ if rank < team.addressed_size() => Ok(Root::At(rank)),
        MPI_ROOT if team.is_inter() => Ok(Root::Here),
        MPI_PROC_NULL if team.is_inter() => Ok(Root::Beside),
        _ => Err(error!(Root, "root is {root}, but {comm} addresses ranks 0 to {}", team.addressed_size() - 1)),
    }
}

/// Refuses two buffers whose data starts at the same byte.
#[inline(always)]
pub fn require_apart(send: &Buffer, receive: &Buffer) -> Result<()> {
    let first_byte = |buffer: &Buffer| buffer.address().wrapping_offset(buffer.datatype().true_lower_bound());
    let aliased = first_byte(send) == first_byte(receive) && send.bytes() > 0 && receive.bytes() > 0;
    ensure!(!aliased, Buffer, "sendbuf and recvbuf both have data at {:p}; use MPI_IN_PLACE", first_byte(send));
    Ok(())
}

/// The same, where the result would be that of `MPI_IN_PLACE`. Open MPI lets this pass, so its programs may do it.
#[inline(always)]
pub fn require_apart_by_rule(send: &Buffer, receive: &Buffer) -> Result<()> {
    if ABI == Abi::OpenMpi { Ok(()) } else { require_apart(send, receive) }
}
