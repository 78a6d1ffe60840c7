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
            let tracked = tool::collective(comm, &collective)?;
            comm.team().run(&collective).map(|()| tracked.finish())
        },
    )
}

pub fn nonblocking<C: Collective + tool::Described>(
    name: &'static str, comm: MPI_Comm, request: Out<MPI_Request>,
    describe: impl FnOnce(&Engine, &Communicator) -> Result<C>,
) -> c_int {
    on(name, comm, |mpi, communicator| {
        let _starting = mpi.endpoint.starting();
        let collective = describe(mpi, communicator)?;
        request.check("request")?;
        give_request(mpi, request, comm, tool::start_collective(communicator, collective)?)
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
        tool::prepare_collective(communicator, &collective)?;
        give_request(mpi, request, comm, standing_request(communicator, collective))
    })
}

fn standing_request(comm: &Communicator, collective: impl Collective + tool::Described) -> Request {
    let (standing, endpoint) = (Shared::new((comm.team().reserve(), collective)), comm.endpoint().clone());
    Request::persistent(move || {
        let tracked = tool::restarting(standing.0.team(), &standing.1);
        if let Some(outcome) = standing.0.team().run_if_alone(&standing.1) {
            return Ok(tracked.guard(&endpoint, Request::ended(outcome)));
        }
        let (overlaps, standing) = (standing.1.overlaps(), standing.clone());
        let run = async move { standing.0.run(&standing.1).await.map(|()| tercet::p2p::Status::EMPTY) };
        Ok(tracked.guard(&endpoint, Request::task(endpoint.spawn_overlapping(overlaps, run))))
    })
}
