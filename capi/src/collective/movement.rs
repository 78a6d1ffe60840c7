//! From the arguments of the collectives that only move data to the engine's descriptions. Each function serves all
//! forms of its operation.

use tercet::coll::{Allgather, Alltoall, Blocks, Broadcast, Gather, NeighbourExchange, Root, Scatter};
use tercet::comm::Communicator;
use tercet::datatype::Buffer;

use super::arguments::{BlockArguments, Even, RECEIVE, SEND, Side, require_apart, require_apart_by_rule, root_of};
use crate::prelude::*;

#[inline(always)]
fn addressed(comm: &Communicator) -> usize {
    comm.team().addressed_size() as usize
}

#[inline(always)]
pub fn broadcast(mpi: &Engine, comm: &Communicator, data: Even<impl Integer>, root: c_int) -> Result<Broadcast> {
    let root = root_of(comm, root)?;
    let data = if root == Root::Beside { Buffer::empty() } else { mpi.buffer("buffer", data.0, data.1, data.2)? };
    Ok(Broadcast { data, root })
}

/// A rank's own block and the root's blocks, as far as this rank's arguments count.
#[inline(always)]
fn rooted(
    mpi: &Engine, comm: &Communicator, root: Root, (own, own_side): (Even<impl Integer>, &Side),
    (all, root_side): (impl BlockArguments, &Side),
) -> Result<(Option<Buffer>, Option<Blocks>)> {
    match root {
        Root::Beside => Ok((None, None)),
        Root::At(_) => Ok((Some(own.one(mpi, own_side)?), None)),
        Root::Here => {
            let all = all.blocks(mpi, root_side, addressed(comm))?;
            if comm.is_inter() || own.is_in_place(comm) {
                return Ok((None, Some(all)));
            }
            let own = own.one(mpi, own_side)?;
            require_apart_by_rule(&own, &all.get(comm.rank()))?;
            Ok((Some(own), Some(all)))
        }
    }
}

#[inline(always)]
pub fn gather<B: BlockArguments>(
    mpi: &Engine, comm: &Communicator, send: Even<impl Integer>, receive: B, root: c_int,
) -> Result<Gather> {
    let root = root_of(comm, root)?;
    let (send, receive) = rooted(mpi, comm, root, (send, SEND), (receive, RECEIVE))?;
    Ok(Gather { send, receive, root, even: B::EVEN })
}

#[inline(always)]
pub fn scatter<B: BlockArguments>(
    mpi: &Engine, comm: &Communicator, send: B, receive: Even<impl Integer>, root: c_int,
) -> Result<Scatter> {
    let root = root_of(comm, root)?;
    let (receive, send) = rooted(mpi, comm, root, (receive, RECEIVE), (send, SEND))?;
    Ok(Scatter { send, receive, root, even: B::EVEN })
}

#[inline(always)]
pub fn allgather(
    mpi: &Engine, comm: &Communicator, send: Even<impl Integer>, receive: impl BlockArguments,
) -> Result<Allgather> {
    let receive = receive.blocks(mpi, RECEIVE, addressed(comm))?;
    if send.is_in_place(comm) {
        return Ok(Allgather { send: None, receive });
    }
    let send = send.one(mpi, SEND)?;
    if !comm.is_inter() {
        require_apart_by_rule(&send, &receive.get(comm.rank()))?;
    }
    Ok(Allgather { send: Some(send), receive })
}

#[inline(always)]
pub fn alltoall<B: BlockArguments>(mpi: &Engine, comm: &Communicator, send: B, receive: B) -> Result<Alltoall> {
    let receive = receive.blocks(mpi, RECEIVE, addressed(comm))?;
    if send.is_in_place(comm) {
        return Ok(Alltoall { send: None, receive });
    }
    let send = send.blocks(mpi, SEND, addressed(comm))?;
    // A rank's own block may well stay where it is, so look at another's.
    let other = u32::from(comm.rank() == 0);
    if addressed(comm) > 1 {
        require_apart(&send.get(other), &receive.get(other))?;
    }
    Ok(Alltoall { send: Some(send), receive })
}

pub fn neighbour_allgather(
    mpi: &Engine, comm: &Communicator, send: Even<impl Integer>, receive: impl BlockArguments,
) -> Result<NeighbourExchange> {
    let neighbours = comm.neighbours()?.clone();
    let send = Blocks::Same(if neighbours.destinations.is_empty() { Buffer::empty() } else { send.one(mpi, SEND)? });
    Ok(NeighbourExchange { send, receive: receive.blocks(mpi, RECEIVE, neighbours.sources.len())?, neighbours })
}

pub fn neighbour_alltoall<B: BlockArguments>(
    mpi: &Engine, comm: &Communicator, send: B, receive: B,
) -> Result<NeighbourExchange> {
    let neighbours = comm.neighbours()?.clone();
    let send = send.blocks(mpi, SEND, neighbours.destinations.len())?;
    Ok(NeighbourExchange { send, receive: receive.blocks(mpi, RECEIVE, neighbours.sources.len())?, neighbours })
}
