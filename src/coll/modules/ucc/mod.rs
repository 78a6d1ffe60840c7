//! UCC as a module for collectives, with `TERCET_UCC=on`. What it cannot do falls back, call by call.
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
use crate::p2p::{ContextId, Endpoint};
use crate::progress::{Service, until};
use crate::sync::Counter;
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

/// A team's counterparts in UCC, which needs the collectives of each in one order: one for the blocking calls, and one
/// for the others, which rank 0 puts in an order.
struct Membership {
    context: Arc<Context>,
    teams: [ContextId; 2],
    issued: Counter,
    served: Counter,
}

impl CollModule for Ucc {
    const ABOUT: (&str, &str) =
        ("ucc", "with TERCET_UCC=on: blocking barrier, and long bcast, allgather, alltoall, reduce and allreduce");

    fn takes(&self, sched: &Schedule, call: Call) -> bool {
        let is_long = sched.is_verified() && call.length(sched.size) > PORTABLE_VECTOR;
        let is_blocking_barrier = matches!(call, Call::Barrier(_)) && sched.waiting == Waiting::Blocks;
        sched.traits.ucc && (is_blocking_barrier || is_long && suits_ucc(call))
    }

    /// Only a blocking call makes the teams: those that tasks made at the same time would mix up their messages.
    async fn run(&self, sched: &Schedule<'_>, call: Call<'_>) -> Result<bool> {
        if sched.waiting == Waiting::Blocks {
            let Some(Membership { context, teams, .. }) = self.0.get_or_try_init(|| Membership::new(sched))? else {
                return Ok(false);
            };
            return Ok(context.is_connected() && Caller { context, sched, team: teams[0] }.run(call).await?);
        }
        let own = self.0.get().and_then(Option::as_ref).filter(|own| own.context.is_connected());
        let [all_can] = combine(sched, Builtin::Band, [own.is_some().into()]).await?;
        let Some(Membership { context, teams, issued, served }) = own.filter(|_| all_can == 1) else {
            return Ok(false);
        };
        // All ranks have started this call, so none waits behind it for a call that has yet to be made.
        let [number] = combine(sched, Builtin::Bor, [if sched.rank == 0 { issued.add(1) } else { 0 }]).await?;
        until(|| (served.get() >= number).then_some(())).await;
        let outcome = Caller { context, sched, team: teams[1] }.run(call).await;
        if served.add(1) == 0 {
            log::info!("UCC serves the nonblocking and persistent calls of {} ranks", sched.size);
        }
        sched.channel.endpoint().transports().control().wake();
        outcome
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
        let teams = [sched.channel.id(), sched.channel.id().child("tasks")];
        teams.iter().try_for_each(|&id| context.add_team(sched.channel, id))?;
        log::info!("UCC serves a communicator of {} ranks", sched.size);
        Ok(Some(Self { context, teams, issued: Counter::default(), served: Counter::default() }))
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.teams.iter().for_each(|id| self.context.remove_team(id.0));
    }
}

/// Nothing ends one of UCC's collectives when a member dies.
pub fn is_wanted(endpoint: &Endpoint) -> bool {
    config::UCC.is_on() && !endpoint.peers().is_fault_tolerant
}
