//! Collectives on one rank, such as those that a parallel library makes on MPI_COMM_SELF for its serial objects.

use super::fold::copy_unless_same;
use crate::coll::prelude::*;

/// Returns false for one that needs messages even so.
#[inline(always)]
pub fn run_alone(sched: &Schedule, call: Call) -> bool {
    match call {
        Call::Gather(Gather { send: Some(own), receive: Some(all), .. })
        | Call::Allgather(Allgather { send: Some(own), receive: all }) => sched.copy(own, &all.get(0)),
        Call::Scatter(Scatter { send: Some(all), receive: Some(own), .. }) => sched.copy(&all.get(0), own),
        Call::Alltoall(Alltoall { send: Some(send), receive }) => sched.copy(&send.get(0), &receive.get(0)),
        Call::Reduce(Reduce { operands, .. })
        | Call::Allreduce(Allreduce { operands, .. })
        | Call::ReduceScatter(ReduceScatter { operands, .. })
        | Call::Scan(Scan { operands, exclusive: false, .. }) => copy_unless_same(&operands.input, &operands.output),
        Call::NeighbourExchange(_) => return false,
        // All that there is to move is in place.
        _ => {}
    }
    true
}
