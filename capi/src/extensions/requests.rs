//! Generalized requests that MPI's progress polls.

use tercet::p2p::Status;
use tercet::request::{Generalized, Request, State};
use tercet::sync::ProcessLock;

use super::progress::poll_in_background;
use crate::prelude::*;
use crate::request::generalized::{UserCallbacks, release_if};
use crate::request::on_request;

type PollFunction = Option<unsafe extern "C-unwind" fn(extra_state: *mut c_void, status: *mut MPI_Status) -> c_int>;
/// Never called: it would block while other messages have to move, and polling reaches the same end.
type WaitFunction = In<c_void>;

#[derive(Clone, Copy)]
struct RequestClass(
    MPI_Grequest_query_function,
    MPI_Grequest_free_function,
    MPI_Grequest_cancel_function,
    PollFunction,
);

/// MPICH has no call that frees a class.
static CLASSES: ProcessLock<Vec<RequestClass>> = ProcessLock::new(Vec::new());

pub fn release() {
    *CLASSES.lock() = Vec::new();
}

fn start(mpi: &Engine, class: RequestClass, state: Out<c_void>, out: Out<MPI_Request>) -> Result<()> {
    let RequestClass(query, free, cancel, poll) = class;
    let failure = Shared::new(Lock::new(None));
    let generalized =
        Shared::new(Generalized::new(UserCallbacks { query, free, cancel, state, failure: Some(failure.clone()) }));
    let request = Request::Generalized(generalized.clone());
    give_request(mpi, out, MPI_COMM_NULL, request.clone())?;
    let (Some(poll), handle) = (poll, out.get("request")?) else { return Ok(()) };
    let is_complete = move || {
        if request.state() == State::Complete {
            return true;
        }
        // SAFETY: the program's own function, with a state that it keeps until the request is complete.
        let code = unsafe { poll(state.pointer(), &mut MPI_Status::from(&Status::EMPTY)) };
        if code != MPI_SUCCESS && request.state() != State::Complete {
            *failure.lock() = Some(code);
            _ = engine().and_then(|mpi| release_if(generalized.complete(&mpi.endpoint), mpi, handle, &generalized));
        }
        request.state() == State::Complete
    };
    poll_in_background(mpi, Box::new(is_complete));
    Ok(())
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Grequest_start(
    query_fn: MPI_Grequest_query_function, free_fn: MPI_Grequest_free_function,
    cancel_fn: MPI_Grequest_cancel_function, poll_fn: PollFunction, _wait_fn: WaitFunction, extra_state: Out<c_void>,
    request: Out<MPI_Request>,
) -> c_int {
    let class = RequestClass(query_fn, free_fn, cancel_fn, poll_fn);
    on_engine("MPIX_Grequest_start", |mpi| start(mpi, class, extra_state, request))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Grequest_class_create(
    query_fn: MPI_Grequest_query_function, free_fn: MPI_Grequest_free_function,
    cancel_fn: MPI_Grequest_cancel_function, poll_fn: PollFunction, _wait_fn: WaitFunction, greq_class: Out<c_int>,
) -> c_int {
    on_engine("MPIX_Grequest_class_create", |_| {
        let mut classes = CLASSES.lock();
        greq_class.set_number("greq_class", classes.len() + 1)?;
        classes.push(RequestClass(query_fn, free_fn, cancel_fn, poll_fn));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Grequest_class_allocate(
    greq_class: c_int, extra_state: Out<c_void>, request: Out<MPI_Request>,
) -> c_int {
    on_engine("MPIX_Grequest_class_allocate", |mpi| {
        let class = CLASSES.lock().get(greq_class.wrapping_sub(1) as usize).copied();
        start(
            mpi,
            class.ok_or_else(|| error!(Arg, "greq_class is {greq_class}, which is no class"))?,
            extra_state,
            request,
        )
    })
}

/// Returns a flag and makes no progress, so that a poll function may call it.
#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Request_is_complete(request: MPI_Request) -> c_int {
    let mut is_complete = true;
    if !request.is_null() {
        on_request("MPIX_Request_is_complete", request, |_, request| {
            is_complete = !matches!(request.state(), State::Pending(_));
            Ok(())
        });
    }
    is_complete.into()
}
