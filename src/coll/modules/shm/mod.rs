//! Barriers and allreduces directly in memory that a team shares. A step is then one cache line and no matching, and a
//! result is written once for many. Oversubscribed ranks each need one turn on a core where messages need two.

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
    const ABOUT: (&str, &str) =
        ("shm", "on one node, once they are frequent: blocking barrier, and allreduce with a predefined operation");

    /// All ranks go through the epochs in one order, which only blocking calls have.
    #[inline(always)]
    fn takes(&self, sched: &Schedule, call: Call) -> bool {
        (matches!(call, Call::Barrier(_)) || matches!(call, Call::Allreduce(call) if call.op.is_builtin()))
            && sched.waiting == Waiting::Blocks
            && !sched.traits.spans_nodes
    }

    /// Ranks whose lengths differ all hand the call back, and find the error by messages.
    #[inline(always)]
    fn run(&self, sched: &Schedule, call: Call) -> impl Future<Output = Result<bool>> {
        let reducing = match call {
            Call::Allreduce(Allreduce { op, operands }) if operands.input.bytes() > 0 => {
                op.packed_kernel().map(|(kernel, element)| Reducing { kernel, element, operands })
            }
            _ => None,
        };
        let mapped = self.mapped.get().map_or_else(|| self.map_if_due(sched), |mapped| Ok(mapped.as_deref()));
        std::future::ready(mapped.map(|mapped| mapped.is_some_and(|mapped| mapped.run(sched, reducing.as_ref()))))
    }
}

impl Shm {
    #[inline(never)]
    fn map_if_due(&self, sched: &Schedule) -> Result<Option<&ReleaseGather>> {
        let due = if sched.oversubscribed() { OVERSUBSCRIBED_CALLS_BEFORE_SHM } else { CALLS_BEFORE_SHM };
        if self.calls.add(1) < due {
            return Ok(None);
        }
        self.mapped.get_or_try_init(|| map(&sched.overlapping())).map(Option::as_deref)
    }
}

/// Collective. `None` at all ranks unless every one of them can map the file that rank 0 makes.
#[cold]
fn map(sched: &Schedule) -> Result<Option<Box<ReleaseGather>>> {
    // Each level of a tree would cost oversubscribed ranks a turn on a core, so they all read each other.
    let (is_flat, endpoint) = (sched.oversubscribed(), sched.channel.endpoint());
    let is_fit = sched.size > 1 && !(is_flat && sched.size > OVERSUBSCRIBED_RADIX) && sched.traits.forced == 0;
    if sched.is_inter() || !is_fit || !sched.is_within_job() {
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
    let plan = Plan::new(sched.rank, sched.size, if is_flat { OVERSUBSCRIBED_RADIX } else { SHM_RADIX });
    Ok(segment.filter(|_| all_can == 1).map(|segment| Box::new(ReleaseGather::new(sched, segment, plan))))
}
