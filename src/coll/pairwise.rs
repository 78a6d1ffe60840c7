//! Direct exchange between every pair of ranks, within a group or between two.

use super::blocks::Blocks;
use super::tuning::WINDOW;
use super::wire::{Flight, Wire};

/// At step `k` a rank sends to the one `k` ahead and receives from the one `k` behind. All ranks take the steps in
/// one order, so each may pause after any step. Empty blocks are left out, and so is a rank's own: `meanwhile` runs
/// when the last transfers are under way.
pub async fn exchange(wire: &Wire<'_>, send: &Blocks, receive: &Blocks, meanwhile: impl FnOnce()) {
    let ring = wire.size.max(wire.team.size());
    let around = |place: u32| Some(if place < ring { place } else { place - ring }).filter(|&rank| rank < wire.size);
    let mut flight = Flight::default();
    for step in u32::from(!wire.team.is_inter())..ring {
        if flight.len() >= WINDOW {
            flight.land(wire).await;
        }
        if let Some(to) = around(wire.rank + step) {
            flight.send_unless_empty(wire, &send.get(to), to);
        }
        if let Some(from) = around(wire.rank + ring - step) {
            flight.receive_unless_empty(wire, &receive.get(from), from);
        }
    }
    meanwhile();
    flight.land(wire).await;
}
