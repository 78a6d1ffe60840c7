//! Direct exchange between every pair of ranks, within a group or between two.

use crate::coll::prelude::*;

/// At step `k` a rank sends to the one `k` ahead and receives from the one `k` behind. All ranks take the steps in
/// one order, so each may pause after any step. Empty blocks are left out if it `is_sparse`, and so is a rank's own:
/// `meanwhile` runs when the last transfers are under way, or after them if they are long.
pub async fn exchange(
    sched: &Schedule<'_>, send: &Blocks, receive: &Blocks, is_sparse: bool, meanwhile: impl FnOnce(),
) {
    let counts = |block: &Buffer| !is_sparse || block.bytes() > 0;
    let ring = sched.size.max(sched.local().size);
    let around = |place: u32| Some(if place < ring { place } else { place - ring }).filter(|&rank| rank < sched.size);
    let mut requests = RequestSet::default();
    for step in u32::from(!sched.is_inter())..ring {
        if requests.len() >= WINDOW {
            requests.wait_all(sched).await;
        }
        // The posted receive shows the send that it is part of an exchange.
        if let Some(from) = around(sched.rank + ring - step) {
            Some(receive.get(from)).filter(counts).inspect(|block| requests.receive(sched, block, from));
        }
        if let Some(to) = around(sched.rank + step) {
            Some(send.get(to)).filter(counts).inspect(|block| requests.send(sched, block, to));
        }
    }
    // A long copy would keep this rank from answering, and so have its partners ask the kernel for their blocks.
    let meanwhile = if requests.longest() > LONG_BLOCK { Some(meanwhile) } else { (meanwhile(), None).1 };
    requests.wait_all(sched).await;
    meanwhile.into_iter().for_each(|later| later());
}
