//! Tells tools what happens. With no tool listening, it costs one load.

use tercet::object::Kind;
use tercet::tool::mpi_t::{self, Elements, Event};

use super::handles::Named;
use crate::abi::constants::*;

#[inline(always)]
pub fn announce(event: Event, elements: Elements) {
    if mpi_t::is_listening() {
        mpi_t::announce(event, elements);
    }
}

/// Requests and messages are too many to announce.
#[inline(always)]
pub fn announce_object<H: Named>(event: Event, handle: H) {
    let kind = match H::KIND {
        Kind::Communicator => MPI_T_BIND_MPI_COMM,
        Kind::Group => MPI_T_BIND_MPI_GROUP,
        Kind::Datatype => MPI_T_BIND_MPI_DATATYPE,
        Kind::Op => MPI_T_BIND_MPI_OP,
        Kind::Window => MPI_T_BIND_MPI_WIN,
        Kind::File => MPI_T_BIND_MPI_FILE,
        Kind::Session => MPI_T_BIND_MPI_SESSION,
        _ => return,
    };
    announce(event, [kind, handle.to_int()]);
}
