use super::blocks::{elements_in, segments};
use super::fold::{Operands, copy_unless_same, landing};
use super::room::Room;
use super::team::Collective;
use super::tuning::{CHAIN_SEGMENT, SLICE};
use super::wire::Wire;
use crate::error::Result;
use crate::op::Reduction;

pub struct Scan {
    /// An exclusive scan leaves the output of rank 0 alone.
    pub operands: Operands,
    pub op: Reduction,
    pub exclusive: bool,
}

impl Collective for Scan {
    async fn run(&self, wire: &Wire<'_>) -> Result<()> {
        let bytes = self.operands.input.bytes();
        if bytes == 0 {
            Ok(())
        } else if bytes / wire.size as usize > SLICE {
            self.chain(wire).await
        } else {
            self.doubling(wire).await
        }
    }
}

impl Scan {
    /// Each step doubles the number of operands in a rank's partial result. An exclusive scan first moves the operands
    /// up by one rank, and goes on without rank 0.
    async fn doubling(&self, wire: &Wire<'_>) -> Result<()> {
        let (mut partial, out) = (&self.operands.input, &self.operands.output);
        let first = u32::from(self.exclusive);
        let mut room = Room::new(wire);
        room.reserve_like(partial, usize::from(wire.rank > 0))?;
        let moving = self.exclusive.then_some((1, true));
        let doubling = (0..wire.size.next_power_of_two().ilog2()).map(|step| (1 << step, false));
        for (distance, moves) in moving.into_iter().chain(doubling.filter(|_| wire.rank >= first)) {
            let send = (wire.rank + distance < wire.size).then(|| wire.forward(partial, wire.rank + distance));
            let lowest = if moves { 0 } else { first };
            let lower = (wire.rank >= lowest + distance).then(|| landing(partial, out, &room));
            if let Some(lower) = &lower {
                wire.receive_whole(lower, wire.rank - distance).await;
            }
            if let Some(send) = send {
                wire.finish(send).await;
            }
            if let Some(lower) = &lower {
                if moves {
                    copy_unless_same(lower, out)
                } else {
                    self.op.combine(lower, partial, out)
                }
                partial = out;
            }
        }
        if wire.rank >= first {
            copy_unless_same(partial, out);
        }
        Ok(())
    }

    /// Segments pass from each rank to the next, so that a rank moves and combines each element once.
    async fn chain(&self, wire: &Wire<'_>) -> Result<()> {
        let vector = &self.operands.input;
        let length = elements_in(CHAIN_SEGMENT, vector);
        let has_next = wire.rank + 1 < wire.size;
        let mut room = Room::new(wire);
        room.reserve_like(&vector.elements(0, length), if wire.rank > 0 { 2 } else { 0 })?;
        for range in segments(vector.count(), length) {
            let Operands { input, output } = self.operands.part(&range);
            let mut through_here = input.clone();
            if wire.rank > 0 {
                let lower = landing(&input, &output, &room);
                wire.receive_whole(&lower, wire.rank - 1).await;
                through_here = if self.exclusive { room.like(1, &input) } else { output.clone() };
                if has_next || !self.exclusive {
                    self.op.combine(&lower, &input, &through_here);
                }
                if self.exclusive {
                    copy_unless_same(&lower, &output);
                }
            }
            let send = has_next.then(|| wire.forward(&through_here, wire.rank + 1));
            if !self.exclusive {
                copy_unless_same(&through_here, &output);
            }
            if let Some(send) = send {
                wire.finish(send).await;
            }
        }
        Ok(())
    }
}
