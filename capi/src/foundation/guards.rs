//! The frames around entry points: find the engine and the object, run the body, raise its error.

use std::ffi::c_int;

use tercet::comm::Communicator;
use tercet::engine::Engine;
use tercet::error::{Error, Result};
use tercet::object::ErrorHandler;
use tercet::sync::{Lock, Shared};
use tercet::tool::Call;
use tercet::tool::mpi_t::Event;

use super::announcements::announce;
use super::codes::{self, error_code};
use super::handles::{MPI_COMM_SELF, MPI_COMM_WORLD, MPI_Comm, Named};
use super::lifecycle::{self, engine};
use super::tables::{Stored, Tables};
use crate::abi::constants::MPI_SUCCESS;

/// A kind of object that has an error handler.
pub trait Guarded: Stored<Object: Clone> {
    fn error_handler(object: &Self::Object) -> &Lock<ErrorHandler>;

    /// The handler for a call whose handle names no object, and the handle that it is given.
    fn without_object() -> (ErrorHandler, usize) {
        handler_of_last_resort()
    }
}

impl Guarded for MPI_Comm {
    fn error_handler(comm: &Self::Object) -> &Lock<ErrorHandler> {
        &comm.error_handler
    }
}

/// `MPI_COMM_SELF`'s handler. Before MPI 4 it was `MPI_COMM_WORLD`'s, and so it is for a program that leaves
/// `MPI_COMM_SELF`'s alone.
fn handler_of_last_resort() -> (ErrorHandler, usize) {
    let Some(world) = lifecycle::world() else { return (ErrorHandler::Fatal, MPI_COMM_SELF.address()) };
    let handle = if world.self_has_handler { MPI_COMM_SELF } else { MPI_COMM_WORLD };
    (handler_of(handle).unwrap_or_default(), handle.address())
}

fn handler_of<H: Guarded>(handle: H) -> Option<ErrorHandler> {
    let object = engine().ok()?.get(handle).ok()?;
    Some(H::error_handler(&object).lock().clone())
}

/// For a call on a communicator, window, file or session.
#[inline(always)]
pub fn on<H: Guarded>(call: &str, handle: H, body: impl FnOnce(&Engine, &H::Object) -> Result<()>) -> c_int {
    let _call = Call::enter(call);
    let mpi = match engine() {
        Ok(mpi) => mpi,
        Err(error) => return raise(call, error),
    };
    let object = match mpi.get(handle) {
        Ok(object) => object,
        Err(error) => return raise_on(call, handle, error),
    };
    match body(mpi, &object) {
        Ok(()) => MPI_SUCCESS,
        Err(error) => raise_on_object(call, handle, &*object, error),
    }
}

pub use on as on_comm;

/// For a call that all ranks of a communicator make at the same place in their order of collectives.
pub fn on_all(call: &str, comm: MPI_Comm, body: impl FnOnce(&Engine, &Shared<Communicator>) -> Result<()>) -> c_int {
    on(call, comm, |mpi, comm| tercet::tool::in_order(comm.team(), &**comm).and_then(|()| body(mpi, comm)))
}

/// For a call whose objects have no error handler.
#[inline(always)]
pub fn on_engine(call: &str, body: impl FnOnce(&Engine) -> Result<()>) -> c_int {
    let _call = Call::enter(call);
    anytime(call, || body(engine()?))
}

/// For a call that also works before `MPI_Init` and after `MPI_Finalize`.
#[inline(always)]
pub fn anytime(call: &str, body: impl FnOnce() -> Result<()>) -> c_int {
    match body() {
        Ok(()) => MPI_SUCCESS,
        Err(error) => raise(call, error),
    }
}

#[cold]
#[inline(never)]
pub fn raise(call: &str, error: Error) -> c_int {
    let (handler, object) = handler_of_last_resort();
    invoke(call, &handler, object, error)
}

#[cold]
#[inline(never)]
pub fn raise_on<H: Guarded>(call: &str, handle: H, error: Error) -> c_int {
    let (handler, object) = handler_of(handle).map_or_else(H::without_object, |handler| (handler, handle.address()));
    invoke(call, &handler, object, error)
}

#[cold]
#[inline(never)]
fn raise_on_object<H: Guarded>(call: &str, handle: H, object: &H::Object, error: Error) -> c_int {
    let handler = H::error_handler(object).lock().clone();
    raise_through(call, &handler, handle, error)
}

#[cold]
pub fn raise_through(call: &str, handler: &ErrorHandler, handle: impl Named, error: Error) -> c_int {
    invoke(call, handler, handle.address(), error)
}

fn invoke(call: &str, handler: &ErrorHandler, object: usize, error: Error) -> c_int {
    let (code, error) = (error_code(call, &error), codes::as_reported(&{ error }));
    announce(Event::ErrorRaised, [codes::number_of(error.class()), code]);
    call_handler(handler, object, code, move || format!("{call}: {error}"))
}

/// Gives the code that the call returns. The exit status of a fatal error is its class.
pub fn call_handler(handler: &ErrorHandler, object: usize, mut code: c_int, why: impl FnOnce() -> String) -> c_int {
    match handler {
        ErrorHandler::Fatal | ErrorHandler::Abort => lifecycle::abort(codes::class_of(code).unwrap_or(code), &why()),
        ErrorHandler::Return => {}
        ErrorHandler::User(user) => {
            // The handler may leave by `longjmp`.
            drop(why);
            (user.call)(object, &mut code);
        }
    }
    code
}
