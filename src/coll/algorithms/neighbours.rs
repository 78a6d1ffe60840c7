use super::Flat;
use crate::coll::prelude::*;

impl Flat for NeighbourExchange {
    async fn run(&self, sched: &Schedule<'_>) -> Result<()> {
        // In an arbitrary graph no order of edges is safe to pause in, so all start at once.
        let Neighbours { sources, destinations, cartesian } = &*self.neighbours;
        let mut requests = RequestSet::default();
        let cork = sched.channel.endpoint().cork();
        for (edge, to) in (0..).zip(destinations) {
            to.iter().for_each(|&to| requests.add(sched.send(&self.send.get(edge), to)));
        }
        drop(cork);
        // Repeated edges match in order. What is sent downwards in a grid comes from above, which matters when both
        // neighbours in a dimension are one rank.
        for edge in (0..sources.len() as u32).map(|turn| turn ^ u32::from(*cartesian)) {
            sources[edge as usize].iter().for_each(|&from| requests.add(sched.receive(&self.receive.get(edge), from)));
        }
        requests.wait_all(sched).await;
        Ok(())
    }
}
