//! UCC as a module for blocking collectives, with `TERCET_UCC=on`. What it cannot do falls back, call by call.
//!
//! It lives from `MPI_Init` to `MPI_Finalize`. A UCC team belongs to the Tercet team that it serves and goes with it,
//! or at the latest just before the context.

mod api;
mod calls;
mod context;

use std::sync::Arc;

use calls::Caller;
use context::Context;
use once_cell::sync::OnceCell;

use super::interface::CollModule;
use crate::coll::agreement::combine;
use crate::coll::prelude::*;
use crate::coll::schedule::Traits;
use crate::coll::select::suits_ucc;
use crate::p2p::Endpoint;
use crate::progress::Service;
use crate::{config, sync};

/// Whether the library can be loaded here.
pub fn is_installed() -> bool {
    api::load().is_ok()
}

/// Waits for nobody, since other ranks may have UCC off.
pub fn start(world: &Channel) -> Result<()> {
    if is_wanted(world.endpoint()) && world.addressed().size() > 1 {
        world.endpoint().services.add(Context::open(world)?);
    }
    Ok(())
}

/// Connects the ranks, if `team` is the world and all of them have just agreed on UCC.
pub(in crate::coll) fn connect(team: &Channel, traits: Traits) -> Result<()> {
    let context = traits.ucc.then(|| team.endpoint().services.find::<Context>()).flatten();
    context.filter(|context| context.world == team.id()).map_or(Ok(()), |context| context.connect())
}

/// Collective over the world, after its last collective.
pub fn stop(endpoint: &Endpoint) -> Result<()> {
    let Some(context) = endpoint.services.find::<Context>() else { return Ok(()) };
    endpoint.services.remove(&(context.clone() as Arc<dyn Service>));
    context.close()
}

#[derive(Default)]
pub(super) struct Ucc(OnceCell<Option<Membership>>);

/// A team's counterpart in UCC.
struct Membership {
    context: Arc<Context>,
    id: u64,
}

impl CollModule for Ucc {
    const ABOUT: (&str, &str) =
        ("ucc", "with TERCET_UCC=on: blocking barrier, and long bcast, allgather, alltoall, reduce and allreduce");

    /// UCC needs a team's collectives in one order, which only blocking calls have.
    fn takes(&self, sched: &Schedule, call: Call) -> bool {
        let is_long = sched.is_verified() && call.length(sched.size) > PORTABLE_VECTOR;
        sched.traits.ucc
            && sched.waiting == Waiting::Blocks
            && (matches!(call, Call::Barrier(_)) || is_long && suits_ucc(call))
    }

    async fn run(&self, sched: &Schedule<'_>, call: Call<'_>) -> Result<bool> {
        let Some(Membership { context, .. }) = self.0.get_or_try_init(|| Membership::new(sched))? else {
            return Ok(false);
        };
        Ok(context.is_connected() && Caller { context, team: sched.channel }.run(call)?)
    }
}

impl Membership {
    /// Collective. `None` at all ranks unless every one of them can use UCC.
    fn new(sched: &Schedule) -> Result<Option<Self>> {
        let endpoint = sched.channel.endpoint();
        if sched.size == 1 || !sched.is_within_job() {
            return Ok(None);
        }
        // Teams that threads made at the same time would mix up their messages inside UCC.
        let context =
            endpoint.services.find::<Context>().filter(|context| context.can_add_team() && !sync::is_threaded());
        let [all_can] = endpoint.block_on(combine(sched, Builtin::Band, [context.is_some().into()]))?;
        let Some(context) = context.filter(|_| all_can == 1) else { return Ok(None) };
        context.add_team(sched.channel)?;
        log::info!("UCC serves a communicator of {} ranks", sched.size);
        Ok(Some(Self { context, id: sched.channel.id().0 }))
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.context.remove_team(self.id);
    }
}

/// Nothing ends one of UCC's collectives when a member dies.
pub fn is_wanted(endpoint: &Endpoint) -> bool {
    config::UCC.is_on() && !endpoint.peers().is_fault_tolerant
}
