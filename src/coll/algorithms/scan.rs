use super::Flat;
use super::fold::{copy_unless_same, landing, receive_combined};
use super::scratch::Slots;
use super::segments::{elements_in, part, segments};
use crate::coll::prelude::*;
use crate::coll::select::{self, ScanBy};

impl Flat for Scan {
    async fn run(&self, sched: &Schedule<'_>) -> Result<()> {
        match select::scan(sched, self) {
            ScanBy::Chain => self.chain(sched).await,
            ScanBy::Doubling => self.doubling(sched).await,
        }
    }
}

impl Scan {
    /// Each step doubles the number of operands in a rank's partial result. An exclusive scan first moves the operands
    /// up by one rank, and goes on without rank 0.
    async fn doubling(&self, sched: &Schedule<'_>) -> Result<()> {
        let (mut partial, out) = (&self.operands.input, &self.operands.output);
        let first = u32::from(self.exclusive);
        let mut scratch = Slots::new(sched);
        scratch.reserve_like(partial, usize::from(sched.rank > 1 || sched.rank == 1 && self.operands.is_in_place()))?;
        let moving = self.exclusive.then_some((1, true));
        let doubling = (0..sched.size.next_power_of_two().ilog2()).map(|step| (1 << step, false));
        for (distance, moves) in moving.into_iter().chain(doubling.filter(|_| sched.rank >= first)) {
            let send = (sched.rank + distance < sched.size).then(|| sched.send(partial, sched.rank + distance));
            let lowest = if moves { 0 } else { first };
            let lower = (sched.rank >= lowest + distance).then(|| landing(partial, out, &scratch));
            if let (Some(lower), None, false) = (&lower, &send, moves) {
                receive_combined(sched, &self.op, sched.rank - distance, partial, lower, out).await;
                partial = out;
                continue;
            }
            if let Some(lower) = &lower {
                sched.receive_whole(lower, sched.rank - distance).await;
            }
            if let Some(send) = send {
                sched.finish(send).await;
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
        if sched.rank >= first {
            copy_unless_same(partial, out);
        }
        Ok(())
    }

    /// Segments pass from each rank to the next, so that a rank moves and combines each element once.
    async fn chain(&self, sched: &Schedule<'_>) -> Result<()> {
        let vector = &self.operands.input;
        let length = elements_in(CHAIN_SEGMENT, vector);
        let has_next = sched.rank + 1 < sched.size;
        let mut scratch = Slots::new(sched);
        scratch.reserve_like(&vector.elements(0, length), if sched.rank > 0 { 2 } else { 0 })?;
        for range in segments(vector.count(), length) {
            let (input, output) = (part(vector, &range), part(&self.operands.output, &range));
            let mut through_here = input.clone();
            if sched.rank > 0 {
                let lower = landing(&input, &output, &scratch);
                sched.receive_whole(&lower, sched.rank - 1).await;
                through_here = if self.exclusive { scratch.like(1, &input) } else { output.clone() };
                if has_next || !self.exclusive {
                    self.op.combine(&lower, &input, &through_here);
                }
                if self.exclusive {
                    copy_unless_same(&lower, &output);
                }
            }
            let send = has_next.then(|| sched.send(&through_here, sched.rank + 1));
            if !self.exclusive {
                copy_unless_same(&through_here, &output);
            }
            if let Some(send) = send {
                sched.finish(send).await;
            }
        }
        Ok(())
    }
}
