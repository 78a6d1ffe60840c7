//! The arguments that all sends share, and all receives.

use tercet::comm::Communicator;
use tercet::datatype::Run;
use tercet::group::Rank;
use tercet::p2p::{Channel, Incoming, Outcome, Outgoing, Pattern};

use crate::foundation::buffers::run_of;
use crate::prelude::*;

#[derive(Clone, Copy)]
pub struct Arguments<P> {
    name: &'static str,
    buf: P,
    count: i64,
    datatype: MPI_Datatype,
    pub rank: c_int,
    pub tag: c_int,
}

pub type SendArguments = Arguments<In<c_void>>;
pub type ReceiveArguments = Arguments<Out<c_void>>;

impl<P> Arguments<P> {
    #[inline(always)]
    pub fn new(buf: P, count: impl Integer, datatype: MPI_Datatype, rank: c_int, tag: c_int) -> Self {
        Self { name: "buf", buf, count: count.wide(), datatype, rank, tag }
    }

    /// What the call names its buffer.
    #[inline(always)]
    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }
}

impl<P: Pointer> Arguments<P> {
    /// A copy to pass on, which leaves the original in registers.
    #[inline(always)]
    pub fn moved(&self) -> Self {
        Self::new(self.buf, self.count, self.datatype, self.rank, self.tag)
    }

    #[inline(always)]
    pub fn run(&self) -> Option<Run> {
        run_of(self.buf, self.count, self.datatype)
    }

    /// The other end, if it is a rank of the channel and that is not revoked.
    #[inline(always)]
    pub fn member_of(&self, channel: &Channel) -> Option<Rank> {
        Some(self.rank as Rank).filter(|&rank| rank < channel.fast_ranks())
    }
}

impl SendArguments {
    #[inline(always)]
    pub fn check(self, mpi: &Engine, comm: &Communicator) -> Result<Outgoing> {
        let (to, tag) = (other_end(comm, "dest", self.rank)?, send_tag(self.tag)?);
        Ok(Outgoing { data: mpi.buffer(self.name, self.buf, self.count, self.datatype)?, to, tag })
    }
}

impl ReceiveArguments {
    #[inline(always)]
    pub fn check(self, mpi: &Engine, comm: &Communicator) -> Result<Incoming> {
        let from = pattern_of(comm, self.rank, self.tag)?;
        Ok(Incoming { buffer: mpi.buffer(self.name, self.buf, self.count, self.datatype)?, from })
    }
}

/// `None` is `MPI_PROC_NULL`.
#[inline(always)]
pub fn other_end(comm: &Communicator, name: &str, rank: c_int) -> Result<Option<Rank>> {
    if rank == MPI_PROC_NULL { Ok(None) } else { comm.member(name, rank).map(Some) }
}

/// `None` is `MPI_PROC_NULL`.
#[inline(always)]
pub fn pattern_of(comm: &Communicator, source: c_int, tag: c_int) -> Result<Option<Pattern>> {
    let tag = receive_tag(tag)?;
    if source == MPI_ANY_SOURCE {
        return Ok(Some(Pattern::new(None, tag)));
    }
    Ok(other_end(comm, "source", source)?.map(|source| Pattern::new(Some(source), tag)))
}

#[inline(always)]
pub fn report(outcome: Outcome, status: Out<MPI_Status>) -> Result<()> {
    status.set_status(&outcome.status);
    outcome.error.map_or(Ok(()), Err)
}
