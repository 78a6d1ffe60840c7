//! Requests: handing them out, starting, cancelling and freeing them.

mod batch;
pub mod completion;
pub mod generalized;
pub mod status;

pub use batch::{Batch, Manner};
use tercet::engine::{Origin, TrackedRequest};
use tercet::object::Kind;
use tercet::p2p::Transfer;
use tercet::request::Request;

use crate::prelude::*;

/// Every send that was over as soon as it began shares this handle.
pub const SENT: Handle = Handle::reserved(Kind::Request);

#[inline(always)]
pub fn origin_of<H: Named>(handle: H) -> Origin {
    Origin { kind: H::KIND, handle: handle.to_int() }
}

#[cold]
pub fn raise_at(call: &str, origin: Origin, error: Error) -> c_int {
    match origin.kind {
        Kind::File => raise_on(call, MPI_File::from_int(origin.handle), error),
        Kind::Window => raise_on(call, MPI_Win::from_int(origin.handle), error),
        Kind::Session => raise_on(call, MPI_Session::from_int(origin.handle), error),
        _ => raise_on(call, MPI_Comm::from_int(origin.handle), error),
    }
}

/// `origin` is the object whose error handler hears if the request fails.
#[inline(always)]
pub fn give_request(mpi: &Engine, out: Out<MPI_Request>, origin: impl Named, request: Request) -> Result<()> {
    give_request_from(mpi, out, origin_of(origin), request)
}

#[inline(always)]
pub fn give_request_from(mpi: &Engine, out: Out<MPI_Request>, origin: Origin, request: Request) -> Result<()> {
    out.check("request")?;
    let handle = match request {
        Request::Transfer(transfer) if transfer.is_sent() => SENT,
        request => {
            let session = if request.is_persistent() { session_of(mpi, origin) } else { None };
            let tracked = TrackedRequest { request, origin, session };
            let place = mpi.objects.requests.insert_near(Handle(origin.handle as u32), tracked)?;
            tool::made(MPI_Request::NOUN, place);
            place
        }
    };
    out.set("request", MPI_Request::from_handle(handle))
}

fn session_of(mpi: &Engine, origin: Origin) -> Option<Handle> {
    mpi.objects.communicators.with(Handle(origin.handle as u32), |comm| comm.session())?
}

fn tracked(mpi: &Engine, name: MPI_Request) -> Result<TrackedRequest> {
    match name.dynamic() {
        Some(SENT) => Some(TrackedRequest {
            request: Request::Transfer(Transfer::SENT),
            origin: origin_of(MPI_COMM_NULL),
            session: None,
        }),
        place => place.and_then(|place| mpi.objects.requests.get(place)),
    }
    .ok_or_else(|| name.invalid())
}

/// For a call on one request; errors go to the object that it came from.
pub fn on_request(call: &str, name: MPI_Request, body: impl FnOnce(&Engine, &Request) -> Result<()>) -> c_int {
    on_tracked(call, Ok(name), |mpi, _, tracked| body(mpi, &tracked.request))
}

fn on_tracked(
    call: &str, name: Result<MPI_Request>, body: impl FnOnce(&Engine, MPI_Request, &TrackedRequest) -> Result<()>,
) -> c_int {
    let _call = tool::Call::enter(call);
    match engine().and_then(|mpi| name.and_then(|name| Ok((mpi, name, tracked(mpi, name)?)))) {
        Ok((mpi, name, tracked)) => {
            body(mpi, name, &tracked).map_or_else(|error| raise_at(call, tracked.origin, error), |()| MPI_SUCCESS)
        }
        Err(error) => raise(call, error),
    }
}

fn forget(mpi: &Engine, name: MPI_Request) {
    name.dynamic().and_then(|place| mpi.objects.requests.remove(place));
}

/// Stops at the first that fails.
#[inline(always)]
fn start(call: &str, names: Result<&[MPI_Request]>) -> c_int {
    let _call = tool::Call::enter(call);
    let mut blamed = origin_of(MPI_COMM_NULL);
    let outcome = engine().and_then(|mpi| {
        let (names, _starting) = (names?, mpi.endpoint.starting());
        let _cork = (names.len() > 1).then(|| mpi.endpoint.cork());
        names.iter().try_for_each(|&name| {
            let tracked = tracked(mpi, name)?;
            tracked.request.start().inspect_err(|_| blamed = tracked.origin)
        })
    });
    outcome.map_or_else(|error| raise_at(call, blamed, error), |()| MPI_SUCCESS)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Start(request: Out<MPI_Request>) -> c_int {
    start("MPI_Start", request.slice("request", 1))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Startall(count: c_int, array_of_requests: Out<MPI_Request>) -> c_int {
    let names = count_of("count", count).and_then(|count| array_of_requests.slice("array_of_requests", count));
    start("MPI_Startall", names)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Cancel(request: Out<MPI_Request>) -> c_int {
    on_tracked("MPI_Cancel", request.get("request"), |mpi, _, tracked| tracked.request.cancel(&mpi.endpoint))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Request_free(request: Out<MPI_Request>) -> c_int {
    on_tracked("MPI_Request_free", request.get("request"), |mpi, name, tracked| {
        request.set("request", MPI_REQUEST_NULL)?;
        if let Request::Generalized(generalized) = &tracked.request {
            return generalized::release_if(generalized.free(), mpi, name, generalized);
        }
        tracked.request.abandon(tracked.session.or_else(|| session_of(mpi, tracked.origin)).map(|session| session.0));
        forget(mpi, name);
        mpi.idle_requests.forget();
        Ok(())
    })
}
