//! UCC as a module for blocking collectives, with `TERCET_UCC=on`. What it cannot do falls back, call by call.
//!
//! It lives from `MPI_Init` to `MPI_Finalize`. A UCC team belongs to the Tercet team that it serves and goes with it,
//! or at the latest just before the context.

mod api;
mod calls;
mod context;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use calls::Caller;
use context::Context;

use super::compiled::Operation;
use super::team::is_within_job;
use super::{Team, plain};
use crate::error::Result;
use crate::p2p::Endpoint;
use crate::progress::Service;
use crate::{config, sync};

/// Whether the library can be loaded here.
pub fn is_installed() -> bool {
    api::Api::load().is_ok()
}

/// Collective over `world`.
pub fn start(world: &Team) -> Result<()> {
    if config::UCC.is_on() && world.size() > 1 {
        world.endpoint().add_service(Context::open(world)?);
    }
    Ok(())
}

/// Collective over the world, after its last collective.
pub fn stop(endpoint: &Endpoint) -> Result<()> {
    let Some(context) = endpoint.service::<Context>() else { return Ok(()) };
    endpoint.remove_service(&(context.clone() as Arc<dyn Service>));
    context.close()
}

/// A team's counterpart in UCC.
pub(super) struct Membership {
    context: Arc<Context>,
    id: u64,
}

impl Membership {
    /// Collective over `team`. `None` at all ranks unless every one of them can use UCC.
    pub fn new(team: &Team) -> Result<Option<Self>> {
        let endpoint = team.endpoint();
        if team.is_inter() || team.size() == 1 || !is_within_job(team.channel()) {
            return Ok(None);
        }
        // Teams that threads made at the same time would mix up their messages inside UCC.
        let context = endpoint.service::<Context>().filter(|context| context.has_room() && !sync::concurrent());
        let [all_can] = endpoint.block_on(plain::min(team.begin(), [context.is_some().into()]))?;
        let Some(context) = context.filter(|_| all_can == 1) else { return Ok(None) };
        context.add_team(team)?;
        log::info!("UCC serves a communicator of {} ranks", team.size());
        Ok(Some(Self { context, id: team.channel().id().0 }))
    }

    /// Returns whether UCC did it.
    pub fn run(&self, team: &Team, operation: Operation) -> Result<bool> {
        Ok(self.context.is_open() && Caller { context: &self.context, team }.run(operation)?)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.context.remove_team(self.id);
    }
}
