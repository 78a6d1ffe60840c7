//! Starting and ending the world model, and what a process can ask about itself.

use tercet::boot::control::HANDLER_VARIABLE;
use tercet::object::ErrorHandler;
use tercet::platform::process;

use crate::foundation::lifecycle::{Stage, World};
use crate::prelude::*;

fn initialize(required: c_int) -> Result<c_int> {
    let level = thread_level(required)?;
    let mpi = lifecycle::begin_world(level)?;
    tercet::coll::select::forced()?;
    tercet::coll::ucc::start(mpi.world.channel())?;
    let handler = match std::env::var(HANDLER_VARIABLE).as_deref() {
        Ok("mpi_errors_return") => ErrorHandler::Return,
        Ok("mpi_errors_abort") => ErrorHandler::Abort,
        _ => ErrorHandler::Fatal,
    };
    // The parent communicator inherits it.
    [&mpi.world, &mpi.own].iter().for_each(|comm| *comm.error_handler.lock() = handler.clone());
    // A process that has lost its parents or siblings before it met them is of no use, but the others may go on.
    mpi.meet_parent().inspect_err(|error| {
        if mpi.job.is_fault_tolerant() {
            mpi.job.abort_alone(1, &format!("cannot meet the processes that spawned this one: {error}"));
        }
    })?;
    Ok(level)
}

fn world() -> Result<World> {
    lifecycle::world().ok_or_else(lifecycle::not_running)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Init(_argc: Out<c_int>, _argv: Out<Out<Out<c_char>>>) -> c_int {
    anytime("MPI_Init", || initialize(MPI_THREAD_SINGLE).map(drop))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Init_thread(
    _argc: Out<c_int>, _argv: Out<Out<Out<c_char>>>, required: c_int, provided: Out<c_int>,
) -> c_int {
    anytime("MPI_Init_thread", || initialize(required).map(|level| provided.set_if_wanted(level)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Finalize() -> c_int {
    const CALL: &str = "MPI_Finalize";
    let mpi = match world().and_then(|_| engine()) {
        Ok(mpi) => mpi,
        Err(error) => return raise(CALL, error),
    };
    crate::extensions::progress::finish(mpi);
    let delete_attributes = |handle: MPI_Comm| mpi.get(handle)?.attributes.delete_all(handle.address());
    // The other ranks wait for this one's goodbye, so an error does not stop the rest.
    let deletions = [MPI_COMM_SELF, MPI_COMM_WORLD]
        .map(|handle| delete_attributes(handle).map_or_else(|error| raise_on(CALL, handle, error), |()| MPI_SUCCESS));
    let ending = anytime(CALL, || tool::end_world(mpi, crate::attributes::is_alive));
    lifecycle::end_world();
    deletions.into_iter().find(|&code| code != MPI_SUCCESS).unwrap_or(ending)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Initialized(flag: Out<c_int>) -> c_int {
    anytime("MPI_Initialized", || flag.set_flag("flag", !matches!(lifecycle::stage(), Stage::Before)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Finalized(flag: Out<c_int>) -> c_int {
    anytime("MPI_Finalized", || flag.set_flag("flag", matches!(lifecycle::stage(), Stage::Finalized)))
}

/// Ends the whole job, as the standard allows, whatever `comm` is.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Abort(_comm: MPI_Comm, errorcode: c_int) -> c_int {
    lifecycle::abort(errorcode, &format!("MPI_Abort was called with error code {errorcode}"))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Query_thread(provided: Out<c_int>) -> c_int {
    let level = || lifecycle::world().map_or(MPI_THREAD_MULTIPLE, |world| world.thread_level);
    anytime("MPI_Query_thread", || engine().and_then(|_| provided.set("provided", level())))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Is_thread_main(flag: Out<c_int>) -> c_int {
    anytime("MPI_Is_thread_main", || flag.set_flag("flag", world()?.main_thread == process::thread_id()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Get_version(version: Out<c_int>, subversion: Out<c_int>) -> c_int {
    anytime("MPI_Get_version", || version.set("version", MPI_VERSION).and(subversion.set("subversion", MPI_SUBVERSION)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Get_library_version(version: Out<c_char>, resultlen: Out<c_int>) -> c_int {
    anytime("MPI_Get_library_version", || {
        let (release, abi) = (env!("CARGO_PKG_VERSION"), ABI.name());
        let text = format!("Tercet {release}, MPI 5.0, {abi} ABI");
        resultlen.set("resultlen", version.set_text("version", &text, MPI_MAX_LIBRARY_VERSION_STRING)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Get_processor_name(name: Out<c_char>, resultlen: Out<c_int>) -> c_int {
    anytime("MPI_Get_processor_name", || {
        resultlen.set("resultlen", name.set_text("name", &process::host_name(), MPI_MAX_PROCESSOR_NAME)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Wtime() -> c_double {
    tercet::platform::clock::now().as_secs_f64()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Wtick() -> c_double {
    tercet::platform::clock::resolution().as_secs_f64()
}

/// Only a profiler gives this a meaning. Further arguments are the caller's to pop, so they need no declaring.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Pcontrol(_level: c_int) -> c_int {
    MPI_SUCCESS
}
