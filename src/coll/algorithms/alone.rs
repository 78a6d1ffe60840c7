//! Collectives on one rank, such as those that a parallel library makes on MPI_COMM_SELF for its serial objects, or
//! along a side of a grid that has length 1.

use super::fold::copy_unless_same;
use crate::coll::prelude::*;
use crate::coll::schedule::copy_to_self;

/// `None` for one that needs messages even so.
#[inline(always)]
pub fn run_alone(call: Call) -> Option<Result<()>> {
    Some(match call {
        Call::Gather(Gather { send: Some(own), receive: Some(all), .. })
        | Call::Allgather(Allgather { send: Some(own), receive: all }) => copy_to_self(own, &all.get(0)),
        Call::Scatter(Scatter { send: Some(all), receive: Some(own), .. }) => copy_to_self(&all.get(0), own),
        Call::Alltoall(Alltoall { send: Some(send), receive }) => copy_to_self(&send.get(0), &receive.get(0)),
        Call::Reduce(Reduce { operands, .. })
        | Call::Allreduce(Allreduce { operands, .. })
        | Call::ReduceScatter(ReduceScatter { operands, .. })
        | Call::Scan(Scan { operands, exclusive: false, .. }) => {
            copy_unless_same(&operands.input, &operands.output);
            Ok(())
        }
        Call::NeighbourExchange(_) => return None,
        // All that there is to move is in place.
        _ => Ok(()),
    })
}
