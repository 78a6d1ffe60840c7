//! The process's one engine. Its users are the world model and each session: the first starts it, the last stops it.

use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8};

use tercet::boot::Job;
use tercet::engine::{Carried, Engine};
use tercet::error::{Error, Result};
use tercet::platform::{exit, process};
use tercet::sync::{self, ProcessLock};
use tercet::{config, ensure, error, logger, tool};

use crate::abi::constants::{MPI_THREAD_FUNNELED, MPI_THREAD_MULTIPLE, MPI_THREAD_SERIALIZED, MPI_THREAD_SINGLE};

static ENGINE: AtomicPtr<Engine> = AtomicPtr::new(ptr::null_mut());
/// Held while the engine starts or stops.
static USERS: ProcessLock<Users> = ProcessLock::new(Users { count: 0, carried: None });
static JOB: ProcessLock<Option<Arc<Job>>> = ProcessLock::new(None);
/// Takes no lock, since some libraries ask for it before each of their calls, from every thread.
static STAGE: AtomicU8 = AtomicU8::new(Stage::Before as u8);
static WORLD: ProcessLock<Option<World>> = ProcessLock::new(None);

struct Users {
    count: usize,
    carried: Option<Carried>,
}

/// How far the world model has come.
#[derive(Clone, Copy)]
pub enum Stage {
    Before,
    Running,
    Finalized,
}

#[derive(Clone, Copy)]
pub struct World {
    pub thread_level: c_int,
    pub main_thread: usize,
    /// Whether the program has set `MPI_COMM_SELF`'s error handler.
    pub self_has_handler: bool,
}

#[inline(always)]
pub fn engine() -> Result<&'static Engine> {
    running().ok_or_else(not_running)
}

#[inline(always)]
pub fn running() -> Option<&'static Engine> {
    // SAFETY: the engine goes only when its last user ends, which the standard forbids while another call uses it.
    unsafe { ENGINE.load(Acquire).as_ref() }
}

#[cold]
pub fn not_running() -> Error {
    match stage() {
        Stage::Finalized => error!(Other, "called after MPI_Finalize"),
        _ => error!(Other, "called before MPI_Init"),
    }
}

pub fn stage() -> Stage {
    [Stage::Before, Stage::Running, Stage::Finalized][usize::from(STAGE.load(Acquire))]
}

pub fn world() -> Option<World> {
    *WORLD.lock()
}

pub fn note_handler_of_self() {
    if let Some(world) = &mut *WORLD.lock() {
        world.self_has_handler = true;
    }
}

/// The job, once an engine has started.
pub fn job() -> Option<Arc<Job>> {
    JOB.lock().clone()
}

pub const THREAD_LEVELS: [(c_int, &str); 4] = [
    (MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"),
    (MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"),
    (MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"),
    (MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"),
];

/// The lowest level that is at least `required`, or else the highest.
pub fn thread_level(required: c_int) -> Result<c_int> {
    ensure!(required >= MPI_THREAD_SINGLE, Arg, "required is {required}, which is no thread level");
    Ok(THREAD_LEVELS.iter().map(|&(level, _)| level).find(|&level| level >= required).unwrap_or(MPI_THREAD_MULTIPLE))
}

pub fn begin_world(thread_level: c_int) -> Result<&'static Engine> {
    let users = &mut *USERS.lock();
    match stage() {
        Stage::Before => {}
        Stage::Running => return Err(error!(Other, "MPI is already initialised")),
        Stage::Finalized => {
            return Err(error!(Other, "the world cannot start again after MPI_Finalize; a session can"));
        }
    }
    let mpi = users.enter()?;
    if users.count == 1 && thread_level != MPI_THREAD_MULTIPLE {
        // SAFETY: the program has promised to call from one thread at a time, and a session ends that promise.
        unsafe { sync::assume_one_thread() };
    } else {
        // SAFETY: no thread has the engine to itself before the world begins.
        unsafe { sync::allow_threads() };
    }
    let name = THREAD_LEVELS.iter().find(|level| level.0 == thread_level).map_or("", |level| level.1);
    tool::set_thread_level(name, thread_level <= MPI_THREAD_FUNNELED);
    *WORLD.lock() = Some(World { thread_level, main_thread: process::thread_id(), self_has_handler: false });
    STAGE.store(Stage::Running as u8, Release);
    Ok(mpi)
}

pub fn end_world() {
    STAGE.store(Stage::Finalized as u8, Release);
    *WORLD.lock() = None;
    USERS.lock().leave();
}

/// Threads may each have a session of their own, whatever its thread level.
pub fn begin_session() -> Result<&'static Engine> {
    let mut users = USERS.lock();
    // SAFETY: a world that allows one thread at a time allows no other call during this one.
    unsafe { sync::allow_threads() };
    users.enter()
}

pub fn end_session() {
    USERS.lock().leave();
}

impl Users {
    fn enter(&mut self) -> Result<&'static Engine> {
        if self.count == 0 {
            let job = connected_job()?;
            let engine = Engine::start(job.clone(), self.carried.get_or_insert_default());
            let engine = engine.inspect_err(|error| job.give_up(error))?;
            tool::engine_started(&engine);
            if config::PROGRESS_THREAD.is_on() && tool::allows_progress_thread() {
                engine.endpoint.allow_progress_thread();
            }
            engine.endpoint.on_stall(|doorbell| self::engine().into_iter().for_each(|mpi| mpi.report_stall(doorbell)));
            ENGINE.store(Box::into_raw(Box::new(engine)), Release);
        }
        self.count += 1;
        engine()
    }

    fn leave(&mut self) {
        self.count -= 1;
        if self.count == 0 {
            crate::extensions::progress::release();
            crate::extensions::requests::release();
            tool::engine_stopping();
            // SAFETY: `enter` made the pointer from a box, and its last user has left.
            let engine = unsafe { Box::from_raw(ENGINE.swap(ptr::null_mut(), Acquire)) };
            self.carried = Some(engine.stop());
            crate::attributes::release_keyvals();
            // SAFETY: the lock on the users is held, and none is left.
            unsafe { sync::reset() };
        }
    }
}

fn connected_job() -> Result<Arc<Job>> {
    exit::skip_handler_in_copy();
    if let Some(job) = job() {
        return Ok(job);
    }
    std::panic::set_hook(Box::new(|panic| abort(1, &format!("a bug in Tercet: {panic}"))));
    exit::prepare(|| {
        // Still reachable, so that leak checkers keep quiet.
        #[used]
        static ABANDONED: AtomicPtr<Engine> = AtomicPtr::new(ptr::null_mut());
        ABANDONED.store(ENGINE.swap(ptr::null_mut(), Acquire), Release);
        STAGE.store(Stage::Finalized as u8, Release);
        WORLD.try_lock().into_iter().for_each(|mut world| *world = None);
    });
    let job = Arc::new(Job::connect()?);
    logger::start(job.rank());
    job.report_crashes();
    if job.rank() == 0 {
        config::complaints().for_each(|complaint| eprintln!("tercet: warning: {complaint}"));
    }
    Ok(JOB.lock().insert(job).clone())
}

/// Ends the whole job, or this process if it has not joined one.
pub fn abort(status: c_int, why: &str) -> ! {
    exit::skip_handler_in_copy();
    if let Some(job) = job() {
        tool::report_findings();
        job.abort(status, why);
    }
    eprintln!("tercet: {why}");
    Job::alone().abort(status, "")
}

/// Frees what outlives engines. With one still running, other threads may yet use all of it.
extern "C" fn unload() {
    JOB.try_lock().and_then(|job| job.clone()).inspect(|job| job.report_if_active());
    let Some(mut users) = USERS.try_lock().filter(|users| users.count == 0) else { return };
    users.carried = None;
    job().filter(|job| job.is_this_process()).inspect(|job| tool::report_alone(job));
    tool::release();
    crate::errors::handlers::release();
    crate::info::release();
    crate::memory::write_off();
    crate::mpi_t::release();
    super::codes::release();
    tercet::boot::diagnosis::stop();
    JOB.lock().take();
    logger::stop();
}

extern "C" fn load() {
    tool::library_loaded();
}

#[used]
#[unsafe(link_section = ".init_array")]
static LOAD: extern "C" fn() = load;

#[used]
#[unsafe(link_section = ".fini_array")]
static UNLOAD: extern "C" fn() = unload;
