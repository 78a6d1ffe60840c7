//! What may take a collective over from the flat algorithms, and the order in which each is asked.

mod hierarchy;
mod interface;
mod shm;
pub mod ucc;

use hierarchy::Hierarchy;
pub use hierarchy::Levels;
use interface::CollModule;
use once_cell::sync::OnceCell;
pub use shm::{Handled, InShm, ReleaseGather, Shm, Ticket};
#[cfg(test)]
pub use shm::{LOCALITY, TALLY};
use ucc::Ucc;

use super::algorithms::{self, Flat};
use super::lengths::{self, PROBE_BYTES};
use super::schedule::Lengths;
use super::select;
use crate::coll::prelude::*;

/// For `tercet info`.
pub fn describe() -> String {
    let modules = [Shm::ABOUT, Ucc::ABOUT, Levels::ABOUT].map(|(name, takes)| format!("  {name:9} {takes}\n")).concat();
    let mut text =
        format!("Collective modules\n{modules}\nCollective algorithms, for P ranks and n bytes in a vector or block\n");
    for (operation, rows) in select::rows() {
        text.extend(rows.iter().map(|(name, when)| format!("  {:26} {when}\n", format!("{operation}={name}"))));
    }
    text
}

/// A team's modules. Each is made when it is first needed.
#[derive(Default)]
pub struct Modules {
    ucc: Ucc,
    hierarchy: OnceCell<Option<Box<Hierarchy>>>,
}

impl Modules {
    /// Every collective goes through here. A short one on one node stays on the stack.
    #[inline(always)]
    pub async fn run(
        &self, sched: &mut Schedule<'_>, collective: &(impl Flat + InShm), mut ticket: Option<Ticket<'_>>,
    ) -> Result<()> {
        let mut is_verified = false;
        if sched.traits.spans_nodes && !sched.is_inter() {
            sched.hierarchical = self.hierarchy.get_or_init(|| Hierarchy::new(sched.channel).map(Box::new)).is_some();
        }
        if let Some(own) = ticket.take_if(|_| !sched.hierarchical) {
            let mut shm = own.ready();
            if shm.is_none() && own.is_due(sched, collective.call()) {
                shm = Box::pin(own.redeem(sched)).await?;
            }
            if let Some(shm) = shm {
                match shm.run(sched, collective, own.handled).await {
                    Handled::Done => return Ok(()),
                    handled => is_verified = handled == Handled::Verified,
                }
                ticket = shm.takes_once_verified(sched, collective.call()).then_some(own);
            }
        }
        let is_long = select::longest_short(sched, collective.call()).is_some_and(|longest| {
            sched.lengths = Lengths::Unverified;
            let length = collective.call().length(sched.size);
            length > longest || length == PROBE_BYTES
        });
        if is_long || sched.hierarchical || sched.traits.ucc {
            self.dispatch(*sched, collective.call(), is_long, is_verified, ticket).await?;
        } else {
            drop(ticket);
            collective.run(sched).await?;
        }
        if sched.has_failed() && sched.lengths == Lengths::Unverified && !is_long {
            lengths::object(sched, collective.call()).await?;
        }
        Ok(())
    }

    #[inline(never)]
    fn dispatch<'a>(
        &'a self, mut sched: Schedule<'a>, call: Call<'a>, is_long: bool, is_verified: bool,
        mut ticket: Option<Ticket<'a>>,
    ) -> Steps<'a> {
        Box::pin(async move {
            let mut levels = self.hierarchy().map(|hierarchy| Levels { hierarchy, shm: None });
            if let Some(levels) = &mut levels {
                let node = sched.on(&levels.hierarchy.node, false);
                ticket = ticket.filter(|ticket| ticket.is_due(&node, call));
                if let Some(ticket) = &ticket {
                    // A probe must take the same way as a short reduction, which a user's operation keeps to messages.
                    levels.shm = ticket.redeem(&node).await?.filter(|_| !call.has_user_op());
                }
            }
            let hierarchy = |sched: &Schedule| levels.filter(|levels| levels.takes(sched, call));
            if is_long {
                if !is_verified {
                    lengths::verify(&sched, call, hierarchy(&sched)).await?;
                }
                if sched.has_failed() {
                    return Ok(());
                }
                sched.lengths = Lengths::Verified;
            }
            if !(is_long && select::forced_row(&sched, call).is_some()) {
                if let Some(shm) = ticket.as_ref().and_then(Ticket::ready).filter(|_| is_long && levels.is_none())
                    && shm.go_on(&sched, call).await == Handled::Done
                {
                    return Ok(());
                }
                if self.ucc.takes(&sched, call) && self.ucc.run(&sched, call).await? {
                    return Ok(());
                }
                if let Some(hierarchy) = hierarchy(&sched) {
                    return hierarchy.run(&sched, call).await.map(drop);
                }
            }
            algorithms::steps(&sched, call).await
        })
    }

    fn hierarchy(&self) -> Option<&Hierarchy> {
        self.hierarchy.get()?.as_deref()
    }

    /// The channels that they have opened.
    pub fn parts(&self) -> impl Iterator<Item = &Channel> {
        self.hierarchy().into_iter().flat_map(Hierarchy::parts)
    }
}
