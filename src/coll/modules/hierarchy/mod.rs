//! Collectives on several nodes, made of collectives within each node and among the nodes' first ranks, their leaders.

mod alltoall;
mod gathers;
mod nodes;
mod pipeline;
mod vectors;

pub use nodes::{Hierarchy, Levels};

use super::interface::CollModule;
use crate::coll::algorithms;
use crate::coll::prelude::*;
use crate::datatype::{Kind, Predefined};

/// Whether the operands can be grouped and ordered in any way without changing a bit of the result.
fn is_exact(op: &Reduction, vector: &Buffer) -> bool {
    let kind = vector.datatype().basic().map(Predefined::kind);
    op.is_builtin() && matches!(kind, Some(Kind::Integer(_) | Kind::Logical(_) | Kind::Byte))
}

impl CollModule for Levels<'_> {
    const ABOUT: (&'static str, &'static str) = (
        "hierarchy",
        "on several nodes of several ranks: barrier, bcast, allgather, short gather, scatter and alltoall, and reduce and \
         allreduce unless that would change the bits of a short vector or the order of an operation that does not commute",
    );

    fn takes(&self, sched: &Schedule, call: Call) -> bool {
        match call {
            Call::Barrier(_) | Call::Broadcast(_) | Call::Allgather(_) => true,
            // Leaders could not know the sizes of unequal blocks, and long ones are not worth relaying.
            Call::Gather(&Gather { even, .. }) | Call::Scatter(&Scatter { even, .. }) => even && !sched.is_verified(),
            // The shortest blocks are forwarded in Bruck's way, which opens fewer connections.
            Call::Alltoall(call) if call.receive.are_even() && sched.is_verified() => {
                let block = call.receive.bytes(1);
                block == call.sent().bytes(1) && (ALLTOALL_BRUCK_BLOCK + 1..=AGGREGATED_BLOCK).contains(&block)
            }
            Call::Reduce(Reduce { op, operands, .. }) | Call::Allreduce(Allreduce { op, operands }) => {
                let may_regroup = sched.is_verified() && operands.input.bytes() > PORTABLE_VECTOR;
                self.is_aligned
                    || is_exact(op, &operands.input)
                    || may_regroup && (self.sorted.is_none() || op.commutes())
            }
            _ => false,
        }
    }

    async fn run(&self, sched: &Schedule<'_>, call: Call<'_>) -> Result<bool> {
        // Recursive halving then stays within nodes until each rank has one slice, and takes that across by itself.
        let all_lead = self.is_aligned && self.node.addressed().size() > FEW_RANKS && sched.is_verified();
        if all_lead && call.vector().is_some_and(|vector| vector.bytes() > REMOTE_SHORT_VECTOR) {
            return algorithms::steps(&sched.on(sched.channel, true), call).await.map(|()| true);
        }
        self.steps(sched, call).await.map(|()| true)
    }
}

impl Levels<'_> {
    pub fn steps<'a>(&'a self, sched: &'a Schedule, call: Call<'a>) -> Steps<'a> {
        match call {
            Call::Barrier(_) => Box::pin(self.barrier(sched)),
            Call::Broadcast(call) => Box::pin(self.broadcast(sched, call)),
            Call::Allgather(call) => Box::pin(self.allgather(sched, call)),
            Call::Alltoall(call) => Box::pin(self.alltoall(sched, call)),
            Call::Gather(gather) => Box::pin(self.gather(sched, gather, call.length(sched.size))),
            Call::Scatter(scatter) => Box::pin(self.scatter(sched, scatter, call.length(sched.size))),
            Call::Reduce(call) => Box::pin(self.reduce(sched, &call.op, &call.operands, Some(call.root))),
            Call::Allreduce(call) => Box::pin(self.reduce(sched, &call.op, &call.operands, None)),
            _ => algorithms::steps(sched, call),
        }
    }

    async fn barrier(&self, sched: &Schedule<'_>) -> Result<()> {
        let (op, root) = (Reduction::builtin(Builtin::Bor, &Predefined::Byte.into())?, self.root_in_node(0));
        self.within_node(sched, Reduce { operands: Operands::in_place(Buffer::empty()), op, root }).await?;
        self.among_leaders(sched, || Barrier).await?;
        self.within_node(sched, Broadcast { data: Buffer::empty(), root }).await
    }
}
