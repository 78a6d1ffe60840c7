//! The program's own work inside MPI's progress, and progress on demand.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::JoinHandle;

use tercet::p2p::Status;
use tercet::platform::thread;
use tercet::progress::until;
use tercet::sync::ProcessLock;

use super::streams::{self, MPIX_Stream, Stream};
use crate::prelude::*;

const MPIX_ASYNC_DONE: c_int = 1;

type PollFunction = Option<unsafe extern "C-unwind" fn(thing: *mut Thing) -> c_int>;

/// What an `MPIX_Async_thing` points to.
struct Thing {
    state: Out<c_void>,
}

struct ProgressThread {
    stream: MPIX_Stream,
    stop: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

/// Of MPIX_Async_start, on all streams.
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);
static THREADS: ProcessLock<Vec<ProgressThread>> = ProcessLock::new(Vec::new());

/// Ready on its second poll: a task is first polled at its start, before the program has its handle.
fn next_turn() -> impl Future<Output = ()> {
    let mut is_later = false;
    until(move || std::mem::replace(&mut is_later, true).then_some(()))
}

/// Calls `is_complete` on every turn of progress. Nothing wakes a process for the program's work, so each call is a task
/// of its own, whose end keeps a wait from sleeping.
pub fn poll_in_background(mpi: &Engine, mut is_complete: Box<dyn FnMut() -> bool + Send>) {
    mpi.endpoint.spawn(async move {
        next_turn().await;
        if !is_complete() {
            std::thread::yield_now();
            poll_in_background(engine()?, is_complete);
        }
        Ok(Status::EMPTY)
    });
}

fn progress(mpi: &Engine, stream: Option<&Stream>) {
    mpi.endpoint.progress();
    stream.map(|stream| stream.tasks.poll());
}

fn start(call: &str, poll_fn: PollFunction, state: Out<c_void>, stream: MPIX_Stream) -> c_int {
    on_engine(call, |mpi| {
        let (poll_fn, stream) =
            (poll_fn.ok_or_else(|| error!(Arg, "poll_fn is a null pointer"))?, streams::find(stream)?);
        UNFINISHED.fetch_add(1, Relaxed);
        let is_complete = move || {
            // SAFETY: the program's own function, which only passes the pointer back to us.
            let is_complete = unsafe { poll_fn(&mut Thing { state }) } == MPIX_ASYNC_DONE;
            UNFINISHED.fetch_sub(is_complete.into(), Relaxed);
            is_complete
        };
        match stream {
            None => poll_in_background(mpi, Box::new(is_complete)),
            Some(stream) => drop(stream.tasks.spawn(false, None, async move {
                next_turn().await;
                until(|| is_complete().then_some(Ok(Status::EMPTY))).await
            })),
        }
        Ok(())
    })
}

fn stop_threads(is_meant: impl Fn(MPIX_Stream) -> bool) {
    let meant: Vec<_> = THREADS.lock().extract_if(.., |running| is_meant(running.stream)).collect();
    for running in meant {
        running.stop.store(true, Relaxed);
        _ = running.thread.join();
    }
}

/// MPI_Finalize sees the program's work to its end.
pub fn finish(mpi: &Engine) {
    while UNFINISHED.load(Relaxed) > 0 {
        mpi.endpoint.progress();
        streams::all().iter().for_each(|stream| _ = stream.tasks.poll());
    }
}

/// Before the engine stops.
pub fn release() {
    stop_threads(|_| true);
    THREADS.lock().shrink_to_fit();
    UNFINISHED.store(0, Relaxed);
    streams::release();
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Async_start(poll_fn: PollFunction, extra_state: Out<c_void>, stream: MPIX_Stream) -> c_int {
    start("MPIX_Async_start", poll_fn, extra_state, stream)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Async_spawn(
    _async_thing: In<Thing>, poll_fn: PollFunction, extra_state: Out<c_void>, stream: MPIX_Stream,
) -> c_int {
    start("MPIX_Async_spawn", poll_fn, extra_state, stream)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Async_get_state(async_thing: In<Thing>) -> Out<c_void> {
    async_thing.slice("async_thing", 1).map_or(Out::NULL, |thing| thing[0].state)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Stream_progress(stream: MPIX_Stream) -> c_int {
    on_engine("MPIX_Stream_progress", |mpi| streams::find(stream).map(|stream| progress(mpi, stream.as_deref())))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Start_progress_thread(stream: MPIX_Stream) -> c_int {
    on_engine("MPIX_Start_progress_thread", |_| {
        let level = lifecycle::world().map_or(MPI_THREAD_MULTIPLE, |world| world.thread_level);
        ensure!(level == MPI_THREAD_MULTIPLE, Other, "a progress thread needs MPI_THREAD_MULTIPLE");
        let (mpi, found, stop) = (engine()?, streams::find(stream)?, Arc::new(AtomicBool::new(false)));
        let mut threads = THREADS.lock();
        if threads.iter().all(|running| running.stream != stream) {
            let is_stopped = stop.clone();
            let work = move || {
                while !is_stopped.load(Relaxed) {
                    progress(mpi, found.as_deref());
                    std::thread::yield_now();
                }
            };
            let thread = thread::spawn_without_signals("MPIX progress", work);
            let thread = thread.map_err(|cause| Error::from_os("start a thread", &cause))?;
            threads.push(ProgressThread { stream, stop, thread });
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Stop_progress_thread(stream: MPIX_Stream) -> c_int {
    on_engine("MPIX_Stop_progress_thread", |_| streams::find(stream).map(|_| stop_threads(|other| other == stream)))
}
