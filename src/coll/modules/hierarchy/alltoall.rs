//! An all-to-all in which a rank gets one message from each node, not one from each rank.

use super::nodes::Levels;
use crate::coll::algorithms::scratch::Slots;
use crate::coll::algorithms::segments::{part, share};
use crate::coll::prelude::*;

impl Levels<'_> {
    /// The ranks of a node share out the destinations. Each collects the node's blocks for its share, and sends them on.
    pub(super) async fn alltoall(&self, sched: &Schedule<'_>, call: &Alltoall) -> Result<()> {
        let (block, size, neighbours) = (call.receive.bytes(1), sched.size as usize, self.places(self.own_node).len());
        let share_of = |neighbour: usize| share(&(0..size), neighbour as Rank, neighbours as u32);
        let (own, bytes) = (share_of(self.node.rank() as usize), (size + neighbours) * block);
        let mut scratch = Slots::new(sched);
        scratch.reserve(bytes, 2)?;
        let [leaving, coming] = [0, 1].map(|slot| scratch.packed(slot, bytes));
        let blocks = |of: &Buffer, first: usize, count: usize| part(of, &(first * block..(first + count) * block));
        for place in 0..size {
            blocks(&leaving, place, 1).copy_from(&call.sent().get(self.rank_at(place as u32)));
        }
        let send = (0..neighbours).map(share_of).map(|places| blocks(&leaving, places.start, places.len()));
        let receive = (0..neighbours).map(|from| blocks(&coming, from * own.len(), own.len()));
        let within =
            Alltoall { send: Some(Blocks::Listed(send.collect())), receive: Blocks::Listed(receive.collect()) };
        self.within_node(sched, within).await?;
        for (to, from) in (0..own.len()).flat_map(|to| (0..neighbours).map(move |from| (to, from))) {
            blocks(&leaving, to * neighbours + from, 1).copy_from(&blocks(&coming, from * own.len() + to, 1));
        }
        let mut requests = RequestSet::default();
        for places in self.nodes().map(|node| self.places(node)) {
            let sender = ((self.own_place() as usize + 1) * places.len() - 1) / size;
            let into = blocks(&coming, places.start as usize, places.len());
            requests.receive(sched, &into, self.rank_at(places.start + sender as u32));
        }
        for (to, place) in own.enumerate() {
            requests.send(sched, &blocks(&leaving, to * neighbours, neighbours), self.rank_at(place as u32));
        }
        requests.wait_all(sched).await;
        for place in 0..size {
            call.receive.get(self.rank_at(place as u32)).copy_from(&blocks(&coming, place, 1));
        }
        Ok(())
    }
}
