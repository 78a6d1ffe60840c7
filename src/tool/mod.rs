//! Tools that see a program from inside its calls: where its time goes, and what it does wrong.
//!
//! Every hook is one test of a flag unless `TERCET_PROFILE` or `TERCET_CHECK` is on, as they must be on all ranks
//! or none, or a sanitizer is present. `docs/profiling.md` and `docs/checking.md` show the reports.

mod call;
mod check;
mod hooks;
pub mod mpi_t;
mod profile;
mod state;

use std::sync::atomic::Ordering::Relaxed;

pub use call::Call;
pub use check::threads::set_level as set_thread_level;
pub use check::{Described, Operands, Promises, Synchronisation};
pub use hooks::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use state::{ON, checks, follows_buffers, profiles};
pub use state::{allows_progress_thread, is_on};

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::object::Handle;

/// On the world's internal lane.
const REPORT_TAG: i32 = 0xfffe;

/// The program may allocate its buffers before MPI_Init, and change the setting too.
pub fn library_loaded() {
    let setting = &crate::config::CHECK;
    if std::env::var(setting.name).is_ok_and(|text| setting.kind.parse(&text) == Some(1)) {
        check::follow_heap();
    }
}

pub fn engine_started(engine: &Engine) {
    if profiles() {
        profile::start(&engine.job);
    }
    if checks() {
        check::start(engine);
    }
    ON.store(profiles() || follows_buffers(), Relaxed);
}

pub fn engine_stopping() {
    ON.store(false, Relaxed);
    check::stop();
}

/// Ends the world model as [`Engine::end_scope`] does, and then has rank 0 report for the whole job.
/// `is_alive` knows the handles that the engine's tables do not hold.
pub fn end_world(engine: &Engine, is_alive: impl Fn(Handle) -> bool) -> Result<()> {
    // An open session may yet receive and free anything.
    let checks_all = is_on() && checks() && engine.objects.sessions.is_empty();
    {
        let _call = Call::enter("MPI_Finalize");
        in_order(engine.world.team(), &*engine.world).or_else(Error::unless_fault)?;
        if checks_all {
            check::note_leaks(|handle| engine.objects.contains(handle) || is_alive(handle));
        }
        engine.end_scope(None)?;
    }
    report(engine, checks_all).or_else(Error::unless_fault)
}

/// Collective over the world, so there is none after a failure.
fn report(engine: &Engine, checks_all: bool) -> Result<()> {
    if let Some(record) = profile::take() {
        gather(engine, record)?.inspect(|records| profile::report(&engine.job, records));
    }
    if is_on() && checks() {
        check::messages::note_unreceived(engine, checks_all)?;
        if let Some(all) = gather(engine, (check::take_findings(), check::buffering::take()))? {
            let (findings, logs): (Vec<_>, Vec<_>) = all.into_iter().unzip();
            check::report(findings.iter().flatten().chain(&check::buffering::replay(&logs)), true);
        }
    }
    Ok(())
}

/// What this rank has found so far, before it aborts.
pub fn report_findings() {
    check::report(&check::take_findings(), false);
}

/// At exit, reports what no `MPI_Finalize` has.
pub fn report_alone(job: &crate::boot::Job) {
    report_findings();
    profile::take().filter(|_| job.rank() == 0).inspect(|record| profile::report(job, std::slice::from_ref(record)));
}

pub fn release() {
    check::release();
}

/// Everyone's value, at rank 0.
fn gather<T: Serialize + DeserializeOwned>(engine: &Engine, own: T) -> Result<Option<Vec<T>>> {
    let channel = engine.world.channel();
    engine.endpoint.block_on(async {
        if channel.rank() != 0 {
            return channel
                .send_bytes(&postcard::to_allocvec(&own).unwrap_or_default(), 0, REPORT_TAG)
                .await
                .map(|()| None);
        }
        let mut all = vec![own];
        for rank in 1..engine.world.size() {
            all.extend(postcard::from_bytes(&channel.receive_bytes(Some(rank), REPORT_TAG).await?.0).ok());
        }
        Ok(Some(all))
    })
}
