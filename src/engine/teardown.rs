//! The end of the world model, of a session, and of the engine. `docs/lifecycle.md` explains the order.

use super::{Carried, Engine};
use crate::coll::{Team, ucc};
use crate::error::Result;
use crate::object::Handle;

impl Engine {
    /// Ends a session, or with `None` the world model: delivers what it still owes and releases its objects.
    pub fn end_scope(&self, scope: Option<Handle>) -> Result<()> {
        let mut sharers = self.objects.sharers(scope);
        // An agreement is a barrier that goes on without the dead. On this channel it pairs with none of the program's.
        let own = self.world.channel();
        let last = scope.is_none().then(|| own.part(own.id().child("end"), own.rank(), own.addressed().clone()));
        let meet = || last.iter().for_each(|channel| _ = self.endpoint.block_on(channel.agree(0)));
        if scope.is_none() {
            // The world's own barriers cover every object that reaches no further.
            let world = self.world.group();
            sharers.retain(|team| team.channel().addressed().iter().any(|peer| world.rank_of(peer).is_none()));
            self.endpoint.announce_sends();
        }
        meet();
        self.endpoint.finish_sends(scope.map(|session| session.0));
        self.endpoint.finish_receives();
        self.take_leave(sharers);
        meet();
        let mut result = Ok(());
        if scope.is_none() {
            result = ucc::stop(&self.endpoint);
            self.world.channel().set_lasting(false);
        }
        self.objects.release(scope);
        result
    }

    /// All at once, since ranks need not list their objects in the same order.
    fn take_leave(&self, teams: Vec<Team>) {
        let goodbyes: Vec<_> = teams.iter().map(|team| team.channel().agree(0)).collect();
        goodbyes.into_iter().for_each(|goodbye| _ = self.endpoint.block_on(goodbye));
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
