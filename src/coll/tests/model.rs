//! A random call of a collective, and what each rank should hold afterwards. Ranks here are those of the job.

use std::ops::Range;
use std::sync::OnceLock;

use super::vectors::{Operation, Spacing, UNTOUCHED, Vector};
use crate::coll::tuning::SEGMENT;
use crate::coll::*;
use crate::datatype::Buffer;
use crate::sync::Shared;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Broadcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    Exscan,
    Neighbours,
}

impl Kind {
    pub const ALL: [Self; 11] = {
        use Kind::*;
        [Broadcast, Gather, Scatter, Allgather, Alltoall, Reduce, Allreduce, ReduceScatter, Scan, Exscan, Neighbours]
    };

    pub fn works_between_groups(self) -> bool {
        !matches!(self, Self::Scan | Self::Exscan | Self::Neighbours)
    }
}

pub struct Case {
    kind: Kind,
    ranks: u32,
    split: u32,
    root: u32,
    count: usize,
    /// Whether blocks differ in length.
    varying: bool,
    in_place: bool,
    op: Operation,
    seed: u64,
    prefixes: OnceLock<Vec<Vec<u64>>>,
}

impl Case {
    pub fn random(kind: Kind, ranks: u32, split: u32, random: &mut fastrand::Rng) -> Self {
        let whole_vector = matches!(kind, Kind::Broadcast | Kind::Reduce | Kind::Allreduce | Kind::Scan | Kind::Exscan);
        let longest = 3 * SEGMENT / 8 / if whole_vector { 1 } else { (ranks as usize / 2).max(1) };
        // Every order of magnitude is as likely as another.
        let limit = longest >> random.u32(..longest.ilog2());
        Self {
            kind,
            ranks,
            split,
            root: random.u32(..ranks),
            count: random.usize(limit / 3..=limit),
            varying: random.bool(),
            in_place: split == ranks && random.bool(),
            op: if random.bool() { Operation::Sum } else { Operation::Compose },
            seed: random.u64(..),
            prefixes: OnceLock::new(),
        }
    }

    fn dice(&self, a: u32, b: u32) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.seed ^ (u64::from(a) << 32 | u64::from(b)))
    }

    fn group(&self, rank: u32) -> Range<u32> {
        if rank < self.split { 0..self.split } else { self.split..self.ranks }
    }

    fn addressed(&self, rank: u32) -> Range<u32> {
        if rank < self.split && self.split < self.ranks { self.split..self.ranks } else { 0..self.split }
    }

    /// What one rank has for another. Lengths are the same both ways, as an exchange in place needs.
    fn block(&self, from: u32, to: u32) -> Vec<u64> {
        let length = if self.varying { self.dice(from.min(to), from.max(to)).usize(..=self.count) } else { self.count };
        self.values(from, to, length)
    }

    fn values(&self, from: u32, to: u32, length: usize) -> Vec<u64> {
        let first = self.dice(from, to).u64(..);
        (0..length as u64).map(|index| first.wrapping_add(index.wrapping_mul(0x9e37_79b9_7f4a_7c15))).collect()
    }

    /// The result of `ranks`, which start where a group does. All ranks share the work, which is most of a test's.
    fn reduced(&self, mut ranks: Range<u32>, length: usize) -> Option<&[u64]> {
        let prefixes = self.prefixes.get_or_init(|| {
            let mut prefixes: Vec<_> = (0..self.ranks).map(|rank| self.values(rank, 0, length)).collect();
            for rank in (1..self.ranks as usize).filter(|&rank| rank != self.split as usize) {
                prefixes[rank] =
                    prefixes[rank - 1].iter().zip(&prefixes[rank]).map(|(&a, &b)| self.op.apply(a, b)).collect();
            }
            prefixes
        });
        ranks.next_back().map(|last| &prefixes[last as usize][..])
    }

    fn blocks(&self, vector: &Vector, blocks: &[Vec<u64>]) -> Blocks {
        let (all, mut end) = (vector.buffer(), 0);
        if !self.varying {
            return Blocks::Even { all, count: self.count };
        }
        let next = |block: &Vec<u64>| {
            end += block.len();
            all.elements(end - block.len(), block.len())
        };
        Blocks::Listed(blocks.iter().map(next).collect())
    }

    pub async fn check(&self, team: &Team, me: u32) {
        let root = match self.addressed(me) {
            _ if me == self.root => Root::Here,
            addressed if addressed.contains(&self.root) => Root::At(self.root - addressed.start),
            _ => Root::Beside,
        };
        let right = match self.kind {
            Kind::Broadcast => self.check_broadcast(team, me, root).await,
            Kind::Gather | Kind::Scatter | Kind::Allgather | Kind::Alltoall => self.check_blocks(team, me, root).await,
            Kind::Neighbours => self.check_neighbours(team, me).await,
            _ => self.check_reduction(team, me, root).await,
        };
        let Self { kind, ranks, count, in_place, seed, .. } = self;
        assert!(right, "{kind:?} of {count} is wrong at rank {me} of {ranks} (in place: {in_place}, seed {seed})");
    }

    async fn check_broadcast(&self, team: &Team, me: u32, root: Root) -> bool {
        let vector = Vector::new(self.values(me, 0, self.count), Spacing::random(&mut self.dice(me, me)));
        super::round(team).run(&Broadcast { data: vector.buffer(), root }).await.unwrap();
        vector.holds(self.values(if root == Root::Beside { me } else { self.root }, 0, self.count))
    }

    async fn check_blocks(&self, team: &Team, me: u32, root: Root) -> bool {
        let (all, with_root) =
            (self.addressed(me), self.root..self.root + u32::from(self.addressed(me).contains(&self.root)));
        let at_root = if root == Root::Here { all.clone() } else { 0..0 };
        let (destinations, sources) = match self.kind {
            Kind::Gather => (with_root, at_root),
            Kind::Scatter => (at_root, with_root),
            Kind::Allgather => (0..1, all),
            _ => (all.clone(), all),
        };
        let sent: Vec<_> = destinations.map(|to| self.block(me, to)).collect();
        let addressee = if self.kind == Kind::Allgather { 0 } else { me };
        let expected: Vec<_> = sources.clone().map(|from| self.block(from, addressee)).collect();
        let in_place = self.in_place && (root == Root::Here || matches!(self.kind, Kind::Allgather | Kind::Alltoall));
        let before = sources.zip(&expected).flat_map(|(from, block)| match self.kind {
            Kind::Alltoall if in_place => self.block(me, from),
            _ if in_place && from == me => block.clone(),
            _ => vec![UNTOUCHED; block.len()],
        });
        let mut dice = self.dice(me, me);
        let input = Vector::new(sent.concat(), Spacing::random(&mut dice));
        let output = Vector::new(before.collect(), Spacing::random(&mut dice));
        let (send, receive) = (self.blocks(&input, &sent), self.blocks(&output, &expected));
        let own = |vector: &Vector, blocks: &[_]| (!in_place && !blocks.is_empty()).then(|| vector.buffer());
        let (round, is_root, even) = (super::round(team), root == Root::Here, !self.varying);
        let outcome = match self.kind {
            Kind::Gather => {
                round.run(&Gather { send: own(&input, &sent), receive: is_root.then_some(receive), root, even }).await
            }
            Kind::Scatter => {
                round
                    .run(&Scatter { send: is_root.then_some(send), receive: own(&output, &expected), root, even })
                    .await
            }
            Kind::Allgather => round.run(&Allgather { send: own(&input, &sent), receive }).await,
            _ => round.run(&Alltoall { send: (!in_place).then_some(send), receive }).await,
        };
        outcome.unwrap();
        input.holds(sent.concat()) && output.holds(expected.concat())
    }

    /// The shares of a reduce-scatter. Two groups have to arrive at the same total.
    fn share_ends(&self, group: Range<u32>) -> Vec<usize> {
        let total = self.count / if self.split < self.ranks { self.ranks as usize } else { 1 }
            * self.split as usize
            * (self.ranks - self.split).max(1) as usize;
        let end = |index| {
            if self.varying { self.dice(index, 0).usize(..=total) } else { total / group.len() * index as usize }
        };
        let mut ends: Vec<_> = (1..group.len() as u32).map(end).chain([total]).collect();
        ends.sort_unstable();
        ends
    }

    async fn check_reduction(&self, team: &Team, me: u32, root: Root) -> bool {
        let (ends, rank) = (self.share_ends(self.group(me)), team.rank() as usize);
        let (length, kept) = match self.kind {
            Kind::ReduceScatter => {
                (ends[ends.len() - 1], rank.checked_sub(1).map_or(0, |before| ends[before])..ends[rank])
            }
            _ => (self.count, 0..self.count),
        };
        let contributors = match self.kind {
            Kind::Reduce if root != Root::Here => 0..0,
            Kind::Scan => 0..me + 1,
            Kind::Exscan => 0..me,
            _ => self.addressed(me),
        };
        let (mine, spacing) = (self.values(me, 0, length), Spacing::random(&mut self.dice(0, 0)));
        let mut expected = if self.in_place { mine.clone() } else { vec![UNTOUCHED; length] };
        let (input, output) = (Vector::new(mine.clone(), spacing), Vector::new(expected.clone(), spacing));
        let source: Buffer = if self.in_place { output.buffer() } else { input.buffer() };
        let operands = Operands { input: source, output: output.buffer().elements(0, kept.len()) };
        let (round, op) = (super::round(team), self.op.reduction());
        let outcome = match self.kind {
            Kind::Reduce => round.run(&Reduce { operands, op, root }).await,
            Kind::Allreduce => round.run(&Allreduce { operands, op }).await,
            Kind::ReduceScatter => round.run(&ReduceScatter { operands, ends: self.varying.then_some(ends), op }).await,
            kind => round.run(&Scan { operands, op, exclusive: kind == Kind::Exscan }).await,
        };
        outcome.unwrap();
        if let Some(result) = self.reduced(contributors, length) {
            expected[..kept.len()].copy_from_slice(&result[kept]);
        }
        input.holds(mine) && output.holds(expected)
    }

    /// A grid of `ranks` by 1, periodic in the second dimension and perhaps in the first.
    async fn check_neighbours(&self, team: &Team, me: u32) -> bool {
        let step = |by: u32, wraps: bool| (self.varying || !wraps).then_some((me + by) % self.ranks);
        let edges = vec![step(self.ranks - 1, me == 0), step(1, me + 1 == self.ranks), Some(me), Some(me)];
        let sent: Vec<_> = (0..4).flat_map(|edge| self.values(me, edge, self.count)).collect();
        let expected = (0..4).zip(&edges).flat_map(|(edge, from)| match *from {
            Some(from) => self.values(from, edge ^ 1, self.count),
            None => vec![UNTOUCHED; self.count],
        });
        let expected = expected.collect();
        let output = Vector::new(vec![UNTOUCHED; sent.len()], Spacing::Gapped);
        let input = Vector::new(sent, Spacing::Dense);
        let [send, receive] = [&input, &output].map(|vector| Blocks::Even { all: vector.buffer(), count: self.count });
        let neighbours = Shared::new(Neighbours { sources: edges.clone(), destinations: edges, cartesian: true });
        super::round(team).run(&NeighbourExchange { neighbours, send, receive }).await.unwrap();
        output.holds(expected)
    }
}
