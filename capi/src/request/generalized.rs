//! Generalized requests.

use tercet::p2p::{Outcome, Source, Status};
use tercet::request::{Callbacks, Generalized, Request};

use super::{forget, on_request};
use crate::prelude::*;

pub struct UserCallbacks {
    pub query: MPI_Grequest_query_function,
    pub free: MPI_Grequest_free_function,
    pub cancel: MPI_Grequest_cancel_function,
    pub state: Out<c_void>,
    /// Where a poll function's error code is left.
    pub failure: Option<Shared<Lock<Option<c_int>>>>,
}

fn result_of(callback: &str, code: Option<c_int>) -> Result<()> {
    code.filter(|&code| code != MPI_SUCCESS).map_or(Ok(()), |code| Err(Error::from_callback(callback, code)))
}

impl Callbacks for UserCallbacks {
    fn query(&self) -> Outcome {
        let mut filled = MPI_Status::from(&Status::EMPTY);
        // SAFETY: the program's own function, with the state that it gave.
        let code = self.query.map(|query| unsafe { query(self.state.pointer(), &mut filled) });
        // Whatever numbers it wrote go back to it unchanged.
        let (source, tag) = (Source::Rank(filled.MPI_SOURCE as u32), Some(filled.MPI_TAG));
        let status = Status { source, tag, bytes: filled.bytes(), cancelled: filled.cancelled() };
        let polled = result_of("poll function", self.failure.as_ref().and_then(|failure| *failure.lock()));
        Outcome { status, error: polled.and(result_of("query function", code)).err() }
    }

    fn free(&self) -> Result<()> {
        // SAFETY: as in `query`.
        result_of("free function", self.free.map(|free| unsafe { free(self.state.pointer()) }))
    }

    fn cancel(&self, is_complete: bool) -> Result<()> {
        // SAFETY: as in `query`.
        result_of(
            "cancel function",
            self.cancel.map(|cancel| unsafe { cancel(self.state.pointer(), is_complete.into()) }),
        )
    }
}

pub fn release_if(is_over: bool, mpi: &Engine, name: MPI_Request, generalized: &Generalized) -> Result<()> {
    if !is_over {
        return Ok(());
    }
    forget(mpi, name);
    generalized.release()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Grequest_start(
    query_fn: MPI_Grequest_query_function, free_fn: MPI_Grequest_free_function,
    cancel_fn: MPI_Grequest_cancel_function, extra_state: Out<c_void>, request: Out<MPI_Request>,
) -> c_int {
    on_engine("MPI_Grequest_start", |mpi| {
        let callbacks =
            UserCallbacks { query: query_fn, free: free_fn, cancel: cancel_fn, state: extra_state, failure: None };
        give_request(mpi, request, MPI_COMM_NULL, Request::Generalized(Shared::new(Generalized::new(callbacks))))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Grequest_complete(request: MPI_Request) -> c_int {
    on_request("MPI_Grequest_complete", request, |mpi, found| match found {
        Request::Generalized(generalized) => release_if(generalized.complete(&mpi.endpoint), mpi, request, generalized),
        _ => Err(error!(Request, "the request is not a generalized one")),
    })
}
