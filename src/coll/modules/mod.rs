//! What may take a collective over from the flat algorithms, and the order in which each is asked.

mod hierarchy;
mod interface;
mod shm;
pub mod ucc;

pub use hierarchy::Hierarchy;
use interface::CollModule;
use once_cell::sync::OnceCell;
use shm::Shm;
use ucc::Ucc;

use super::algorithms::{self, Flat};
use super::lengths::{self, PROBE_BYTES};
use super::schedule::Lengths;
use super::select;
use crate::coll::prelude::*;

/// For `tercet info`.
pub fn describe() -> String {
    let modules =
        [Shm::ABOUT, Ucc::ABOUT, Hierarchy::ABOUT].map(|(name, takes)| format!("  {name:9} {takes}\n")).concat();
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
    shm: Shm,
    ucc: Ucc,
    hierarchy: OnceCell<Option<Box<Hierarchy>>>,
}

impl Modules {
    /// Every collective goes through here. A short one on one node stays on the stack.
    #[inline(always)]
    pub async fn run(&self, sched: &mut Schedule<'_>, collective: &(impl Flat + AsCall)) -> Result<()> {
        if self.shm.takes(sched, collective.call()) && self.shm.run(sched, collective.call()).await? {
            return Ok(());
        }
        if sched.traits.spans_nodes && !sched.is_inter() {
            sched.hierarchical = self.hierarchy.get_or_init(|| Hierarchy::new(sched.channel).map(Box::new)).is_some();
        }
        let is_long = select::longest_short(sched, collective.call()).is_some_and(|longest| {
            sched.lengths = Lengths::Unverified;
            let length = collective.call().length(sched.size);
            length > longest || length == PROBE_BYTES
        });
        if is_long || sched.hierarchical || sched.traits.ucc {
            self.dispatch(*sched, collective.call(), is_long).await?;
        } else {
            collective.run(sched).await?;
        }
        if sched.has_failed() && sched.lengths == Lengths::Unverified && !is_long {
            lengths::object(sched, collective.call()).await?;
        }
        Ok(())
    }

    #[inline(never)]
    fn dispatch<'a>(&'a self, mut sched: Schedule<'a>, call: Call<'a>, is_long: bool) -> Steps<'a> {
        let hierarchy = move |sched: &Schedule| self.hierarchy().filter(|hierarchy| hierarchy.takes(sched, call));
        Box::pin(async move {
            if let Some(nodes) = hierarchy(&sched).filter(|_| Shm::serves(&sched, call) && !sched.traits.ucc)
                && self.shm.run_in_node(&sched, call, nodes, is_long)?
            {
                return Ok(());
            }
            if is_long {
                lengths::verify(&sched, call, hierarchy(&sched)).await?;
                if sched.has_failed() {
                    return Ok(());
                }
                sched.lengths = Lengths::Verified;
            }
            if !(is_long && select::forced_row(&sched, call).is_some()) {
                if is_long && self.shm.takes(&sched, call) && self.shm.run(&sched, call).await? {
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
