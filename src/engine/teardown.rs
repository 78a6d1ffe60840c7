//! The end of the world model, of a session, and of the engine. `docs/lifecycle.md` explains the order.

use super::{Carried, Engine};
use crate::coll::{Barrier, Team, ucc};
use crate::error::Result;
use crate::object::Handle;

impl Engine {
    /// Ends a session, or with `None` the world model: delivers what it still owes and releases its objects.
    pub fn end_scope(&self, scope: Option<Handle>) -> Result<()> {
        let mut sharers = self.objects.sharers(scope);
        let mut result = Ok(());
        if scope.is_none() {
            // The world's own barriers cover every object that reaches no further.
            let world = self.world.group();
            sharers.retain(|team| team.channel().addressed().iter().any(|peer| world.rank_of(peer).is_none()));
            self.endpoint.announce_sends();
            // A tag of its own, so that a collective which some rank skipped does not pair with this one.
            result = self.endpoint.block_on(self.world.team().reserve().run(&Barrier));
            sharers.push(self.world.team().clone());
        }
        self.endpoint.finish_sends(scope.map(|session| session.0));
        self.endpoint.finish_receives();
        result = result.and(self.take_leave(sharers));
        if scope.is_none() {
            result = result.and(ucc::stop(&self.endpoint));
            self.world.channel().set_lasting(false);
        }
        self.objects.release(scope);
        result
    }

    /// All at once, since ranks need not list their objects in the same order.
    fn take_leave(&self, teams: Vec<Team>) -> Result<()> {
        let goodbyes: Vec<_> = teams.iter().map(|team| team.begin().start(Barrier)).collect();
        let outcomes = goodbyes.iter().map(|goodbye| self.endpoint.wait_until(|| goodbye.outcome()));
        outcomes.fold(None, |first, outcome| first.or(outcome.error)).map_or(Ok(()), Err)
    }

    /// Releases everything that is left, and waits for nobody who has gone.
    pub fn stop(self) -> Carried {
        self.objects.release_all();
        drop(self.one_sided);
        let carried = self.endpoint.stop();
        crate::memory::device::release();
        self.job.mark_active(false);
        carried
    }
}
