//! The three ways to call a collective. `describe` checks the arguments, before the call takes its place in the order.

use tercet::coll::Collective;
use tercet::comm::Communicator;
use tercet::request::Request;

use crate::prelude::*;

#[inline(always)]
pub fn blocking<C: Collective + tool::Described>(
    name: &'static str, comm: MPI_Comm, describe: impl FnOnce(&Engine, &Communicator) -> Result<C>,
) -> c_int {
    on(
        name,
        comm,
        #[inline(always)]
        |mpi, comm| {
            let collective = describe(mpi, comm)?;
            tool::agree(comm, &collective)?;
            comm.team().run(&collective)
        },
    )
}

pub fn nonblocking<C: Collective + tool::Described>(
    name: &'static str, comm: MPI_Comm, request: Out<MPI_Request>,
    describe: impl FnOnce(&Engine, &Communicator) -> Result<C>,
) -> c_int {
    on(name, comm, |mpi, communicator| {
        let collective = describe(mpi, communicator)?;
        request.check("request")?;
        give_request(mpi, request, comm, Request::task(tool::start_collective(communicator, collective)?))
    })
}

pub fn persistent<C: Collective + tool::Described>(
    name: &'static str, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
    describe: impl FnOnce(&Engine, &Communicator) -> Result<C>,
) -> c_int {
    on(name, comm, |mpi, communicator| {
        let collective = describe(mpi, communicator)?;
        read_info(info)?;
        request.check("request")?;
        tool::agree(communicator, &collective)?;
        give_request(mpi, request, comm, standing_request(communicator, collective))
    })
}

fn standing_request(comm: &Communicator, collective: impl Collective) -> Request {
    let standing = Shared::new((comm.team().reserve(), collective));
    Request::persistent_task(comm.endpoint(), move || {
        let standing = standing.clone();
        async move { standing.0.run(&standing.1).await.map(|()| tercet::p2p::Status::EMPTY) }
    })
}
