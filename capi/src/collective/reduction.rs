//! From the arguments of the reducing collectives to the engine's descriptions. Each function serves all forms of its
//! operation.

use tercet::coll::{Allreduce, Operands, Reduce, ReduceScatter, Root, Scan};
use tercet::comm::Communicator;
use tercet::datatype::Buffer;
use tercet::op::Reduction;

use super::arguments::{count_at, require_apart, require_apart_by_rule, root_of};
use crate::prelude::*;

/// The send buffer, the receive buffer, the datatype and the operation.
pub struct Vectors(pub In<c_void>, pub Out<c_void>, pub MPI_Datatype, pub MPI_Op);

impl Vectors {
    #[inline(always)]
    fn op(&self, mpi: &Engine) -> Result<Reduction> {
        mpi.reduction(self.3, self.2)
    }

    #[inline(always)]
    fn sent(&self, mpi: &Engine, count: usize) -> Result<Buffer> {
        mpi.buffer("sendbuf", self.0, count, self.2)
    }

    #[inline(always)]
    fn received(&self, mpi: &Engine, count: usize) -> Result<Buffer> {
        mpi.buffer("recvbuf", self.1, count, self.2)
    }

    #[inline(always)]
    fn operands(&self, mpi: &Engine, comm: &Communicator, inputs: usize, outputs: usize) -> Result<Operands> {
        let output = self.received(mpi, outputs)?;
        if self.0.is_in_place() && !comm.is_inter() {
            return Ok(Operands { input: self.received(mpi, inputs)?, output });
        }
        let input = self.sent(mpi, inputs)?;
        if inputs == 1 { require_apart_by_rule(&input, &output) } else { require_apart(&input, &output) }?;
        Ok(Operands { input, output })
    }
}

#[inline(always)]
pub fn allreduce(mpi: &Engine, comm: &Communicator, vectors: Vectors, count: impl Integer) -> Result<Allreduce> {
    let count = count_of("count", count)?;
    Ok(Allreduce { operands: vectors.operands(mpi, comm, count, count)?, op: vectors.op(mpi)? })
}

#[inline(always)]
pub fn reduce(mpi: &Engine, comm: &Communicator, vectors: Vectors, count: impl Integer, root: c_int) -> Result<Reduce> {
    let root = root_of(comm, root)?;
    if root == Root::Beside {
        return Ok(Reduce {
            operands: Operands::in_place(Buffer::empty()),
            op: Reduction::user(|_, _| (), true),
            root,
        });
    }
    let count = count_of("count", count)?;
    let operands = match root {
        Root::Here if comm.is_inter() => Operands { input: Buffer::empty(), output: vectors.received(mpi, count)? },
        Root::Here => vectors.operands(mpi, comm, count, count)?,
        _ => Operands { input: vectors.sent(mpi, count)?, output: Buffer::empty() },
    };
    Ok(Reduce { operands, op: vectors.op(mpi)?, root })
}

pub fn reduce_scatter(
    mpi: &Engine, comm: &Communicator, vectors: Vectors, counts: In<impl Integer>,
) -> Result<ReduceScatter> {
    let counts = counts.slice("recvcounts", comm.size() as usize)?;
    let (mut ends, mut total) = (Vec::with_capacity(counts.len()), 0usize);
    for index in 0..counts.len() {
        total = total.saturating_add(count_at("recvcounts", counts, index)?);
        ends.push(total);
    }
    let operands = vectors.operands(mpi, comm, total, count_at("recvcounts", counts, comm.rank() as usize)?)?;
    Ok(ReduceScatter { operands, ends: Some(ends), op: vectors.op(mpi)? })
}

pub fn reduce_scatter_block(
    mpi: &Engine, comm: &Communicator, vectors: Vectors, count: impl Integer,
) -> Result<ReduceScatter> {
    let count = count_of("recvcount", count)?;
    let operands = vectors.operands(mpi, comm, count.saturating_mul(comm.size() as usize), count)?;
    Ok(ReduceScatter { operands, ends: None, op: vectors.op(mpi)? })
}

#[inline(always)]
pub fn scan(mpi: &Engine, comm: &Communicator, vectors: Vectors, count: impl Integer) -> Result<Scan> {
    comm.require_intra()?;
    let Allreduce { operands, op } = allreduce(mpi, comm, vectors, count)?;
    Ok(Scan { operands, op, exclusive: false })
}

pub fn exscan(mpi: &Engine, comm: &Communicator, vectors: Vectors, count: impl Integer) -> Result<Scan> {
    // Rank 0 gets no result, and so needs no buffer for one.
    if comm.rank() == 0 && vectors.1.is_null() && !vectors.0.is_in_place() && !comm.is_inter() {
        let operands = Operands::in_place(vectors.sent(mpi, count_of("count", count)?)?);
        return Ok(Scan { operands, op: vectors.op(mpi)?, exclusive: true });
    }
    Ok(Scan { exclusive: true, ..scan(mpi, comm, vectors, count)? })
}
