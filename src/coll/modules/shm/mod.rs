//! Barriers, allreduces and long broadcasts directly in memory that a team shares. A step is then one cache line and no
//! matching, and a result is written once for many. Oversubscribed ranks each need one turn on a core where messages
//! need two.

mod plan;
mod release_gather;
mod segment;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use once_cell::sync::OnceCell;
use plan::Plan;
use release_gather::{Reducing, ReleaseGather};
use segment::{Layout, Segment};

use super::hierarchy::Hierarchy;
use super::interface::CollModule;
use crate::coll::agreement::combine;
use crate::coll::prelude::*;
use crate::platform::file_server::{self, FileServer};
use crate::platform::process;
use crate::progress::poll_once;
use crate::sync::Counter;

/// Nothing wakes rank 0 when a member asks for the file.
const SERVING_PERIOD: Duration = Duration::from_micros(200);

/// The memory is mapped once the team has been busy enough to repay it.
#[derive(Default)]
pub struct Shm {
    mapped: OnceCell<Option<Box<ReleaseGather>>>,
    calls: Counter,
}

impl CollModule for Shm {
    const ABOUT: (&str, &str) = (
        "shm",
        "blocking calls, once they are frequent: barrier and allreduce with a predefined operation, also within each \
         node of several; long bcast on one node",
    );

    #[inline(always)]
    fn takes(&self, sched: &Schedule, call: Call) -> bool {
        let suits = match call {
            Call::Broadcast(_) => sched.is_verified() && sched.size > 2 && sched.waiting == Waiting::Blocks,
            _ => !sched.is_verified() && Self::serves(sched, call),
        };
        suits && !sched.traits.spans_nodes && !sched.is_inter()
    }

    /// Ranks whose lengths differ all hand the call back, and find the error by messages.
    #[inline(always)]
    fn run(&self, sched: &Schedule, call: Call) -> impl Future<Output = Result<bool>> {
        let run = |mapped: &ReleaseGather| match call {
            Call::Broadcast(call) => {
                mapped.broadcast(sched, call);
                true
            }
            _ => mapped.run(sched, reducing(call).as_ref(), || ()),
        };
        let mapped = self.mapped.get().map_or_else(|| self.map_if_due(sched, false), |mapped| Ok(mapped.as_deref()));
        std::future::ready(mapped.map(|mapped| mapped.is_some_and(run)))
    }
}

#[inline(always)]
fn reducing(call: Call<'_>) -> Option<Reducing<'_>> {
    match call {
        Call::Allreduce(Allreduce { op, operands }) if operands.input.bytes() > 0 => {
            op.packed_kernel().map(|(kernel, element)| Reducing { kernel, element, operands })
        }
        _ => None,
    }
}

impl Shm {
    /// Whether `call` is one epoch if it is short. All ranks go through those in one order, which only blocking calls
    /// have.
    #[inline(always)]
    pub fn serves(sched: &Schedule, call: Call) -> bool {
        (matches!(call, Call::Barrier(_)) || matches!(call, Call::Allreduce(call) if call.op.is_builtin()))
            && sched.waiting == Waiting::Blocks
    }

    /// Takes the place of the steps within this node of a call that `nodes` takes. The leaders exchange the same
    /// messages either way, so each node decides alone.
    #[inline(never)]
    pub fn run_in_node(&self, sched: &Schedule, call: Call, nodes: &Hierarchy, is_long: bool) -> Result<bool> {
        let (mut node, endpoint) = (sched.on(&nodes.node, false), sched.channel.endpoint());
        let Some(mapped) = self.map_if_due(&node, true)? else { return Ok(false) };
        // The ranks wait for their leader, not for each other.
        node.traits.oversubscribed = false;
        if is_long {
            mapped.skip(&node, call.length(sched.size));
            return Ok(false);
        }
        let across = || {
            let outcome = match call {
                Call::Allreduce(Allreduce { operands, op }) => {
                    let (operands, op) = (Operands::in_place(operands.output.clone()), op.clone());
                    endpoint.block_on(nodes.among_leaders(sched, || Allreduce { operands, op }))
                }
                _ => endpoint.block_on(nodes.among_leaders(sched, || Barrier)),
            };
            _ = outcome.map_err(|error| sched.note(error));
        };
        Ok(mapped.run(&node, reducing(call).as_ref(), across))
    }

    #[inline(never)]
    fn map_if_due(&self, sched: &Schedule, has_leader: bool) -> Result<Option<&ReleaseGather>> {
        let due = if sched.oversubscribed() { OVERSUBSCRIBED_CALLS_BEFORE_SHM } else { CALLS_BEFORE_SHM };
        if self.calls.add(1) < due {
            return Ok(None);
        }
        self.mapped.get_or_try_init(|| map(&sched.overlapping(), has_leader)).map(Option::as_deref)
    }
}

/// Collective. `None` at all ranks unless every one of them can map the file that rank 0 makes.
#[cold]
fn map(sched: &Schedule, has_leader: bool) -> Result<Option<Box<ReleaseGather>>> {
    // Each level of a tree would cost oversubscribed ranks a turn on a core, so they all read each other.
    let (is_flat, endpoint) = (sched.oversubscribed() && !has_leader, sched.channel.endpoint());
    let is_fit = sched.size > 1 && !(is_flat && sched.size > OVERSUBSCRIBED_RADIX) && sched.traits.forced == 0;
    if !is_fit || !sched.is_within_job() {
        return Ok(None);
    }
    let (layout, id, name) =
        (Layout::new(sched.size, is_flat), process::random(), |id| format!("tercet-team-{id:016x}"));
    let own = (sched.rank == 0).then(|| Segment::new_file(layout).ok().map(Arc::new)).flatten();
    let mut server = own.clone().and_then(|file| FileServer::bind(&name(id), file).ok());
    let [id] = endpoint.block_on(combine(sched, Builtin::Bor, [if server.is_some() { id } else { 0 }]))?;
    let file = own.or_else(|| (id != 0).then(|| file_server::fetch(&name(id)).ok().map(Arc::new))?);
    let segment = file.and_then(|file| Segment::map(&file, layout));
    let mut verdict = pin!(combine(sched, Builtin::Band, [segment.is_some().into()]));
    let [all_can] = endpoint.wait_polling(SERVING_PERIOD, || {
        // Dropping a server that fails releases those who wait for it.
        server.take_if(|server| server.serve_waiting().is_err());
        poll_once(verdict.as_mut())
    })?;
    let radix = if is_flat { OVERSUBSCRIBED_RADIX } else { SHM_RADIX };
    let plan =
        if has_leader { Plan::with_leader(sched.rank, sched.size) } else { Plan::new(sched.rank, sched.size, radix) };
    Ok(segment.filter(|_| all_can == 1).map(|segment| Box::new(ReleaseGather::new(sched, segment, plan))))
}
