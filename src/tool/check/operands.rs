//! What each collective's ranks have to agree on, and what it does to their buffers.

use super::claims::{Purpose, RECEIVED, SENT, Use};
use super::findings::{self, Site};
use crate::coll::*;
use crate::comm::Communicator;
use crate::datatype::{Buffer, Datatype, Kind, Predefined, Recipe};
use crate::group::Rank;
use crate::op::{Builtin, Reduction};

pub trait Described: AsCall {
    /// Whether each pair of ranks has data of its own to agree on.
    const PAIRWISE: bool = false;

    fn root(&self) -> Option<Root> {
        None
    }

    fn op(&self) -> Option<&Reduction> {
        None
    }

    /// The data whose signature all ranks share.
    fn common(&self) -> Option<&Buffer> {
        None
    }

    /// What rank `own` sends to `other`, and what it expects from it.
    fn pair(&self, _own: Rank, _other: Rank) -> [Option<Buffer>; 2] {
        [None, None]
    }

    /// For the calls in which all ranks must be, or none.
    fn is_in_place(&self) -> bool {
        match self.call() {
            Call::Allreduce(Allreduce { operands: Operands { input, output }, .. }) => {
                input.bytes() > 0 && input.address() == output.address()
            }
            call => matches!(
                call,
                Call::Allgather(Allgather { send: None, .. }) | Call::Alltoall(Alltoall { send: None, .. })
            ),
        }
    }

    fn uses(&self, team: &Team) -> Vec<Use> {
        uses(self.call(), team)
    }

    /// The bytes that this rank sends, not counting what an algorithm passes on.
    fn contribution(&self, comm: &Communicator) -> usize {
        let others = 0..if Self::PAIRWISE { comm.team().addressed_size() } else { 0 };
        let sent = others.filter_map(|other| Some(self.pair(comm.rank(), other)[0].as_ref()?.bytes()));
        sent.sum::<usize>() + self.common().map_or(0, Buffer::bytes)
    }
}

fn uses(call: Call, team: &Team) -> Vec<Use> {
    let all = |blocks: &Blocks| match blocks {
        Blocks::Same(all) | Blocks::Even { all, .. } => vec![all.clone()],
        Blocks::Listed(each) => each.clone(),
    };
    let of_edges = |blocks: &Blocks, edges: &[Option<Rank>]| {
        edges.iter().zip(0..).filter(|(other, _)| other.is_some()).map(|(_, place)| blocks.get(place)).collect()
    };
    let (one, many) =
        (|own: &Option<Buffer>| own.iter().cloned().collect(), |it: &Option<Blocks>| it.iter().flat_map(all).collect());
    let (sent, received): (Vec<_>, Vec<_>) = match call {
        Call::Barrier(_) => Default::default(),
        Call::Broadcast(Broadcast { data, root: Root::Here }) => (vec![data.clone()], vec![]),
        Call::Broadcast(Broadcast { data, .. }) => (vec![], vec![data.clone()]),
        Call::Gather(call) => (one(&call.send), many(&call.receive)),
        Call::Scatter(call) => (many(&call.send), one(&call.receive)),
        Call::Allgather(call) => (one(&call.send), all(&call.receive)),
        Call::Alltoall(call) => (many(&call.send), all(&call.receive)),
        Call::NeighbourExchange(NeighbourExchange { neighbours, send, receive }) => {
            (of_edges(send, &neighbours.destinations), of_edges(receive, &neighbours.sources))
        }
        Call::Scan(Scan { operands, exclusive: true, .. }) if team.rank() == 0 => {
            (vec![operands.input.clone()], vec![])
        }
        Call::Reduce(Reduce { operands: Operands { input, output }, .. })
        | Call::Allreduce(Allreduce { operands: Operands { input, output }, .. })
        | Call::ReduceScatter(ReduceScatter { operands: Operands { input, output }, .. })
        | Call::Scan(Scan { operands: Operands { input, output }, .. }) => match input.address() == output.address() {
            true => (vec![], vec![input.clone()]),
            false => (vec![input.clone()], vec![output.clone()]),
        },
    };
    let read = sent.iter().map(|buffer| Purpose::Read.of(SENT, buffer));
    read.chain(received.iter().map(|buffer| Purpose::Write.of(RECEIVED, buffer))).collect()
}

/// What Tercet computes although the standard does not define it, and other libraries refuse.
pub fn note_misapplied(op: Builtin, datatype: &Datatype, is_one_sided: bool) {
    fn is_derived(datatype: &Datatype) -> bool {
        match datatype.recipe() {
            None | Some(Recipe::Fortran(_)) => false,
            Some(Recipe::Dup(of)) => is_derived(of),
            Some(_) => datatype.section_items().is_none(),
        }
    }
    let is_logical = matches!(op, Builtin::Land | Builtin::Lor | Builtin::Lxor);
    let what = match datatype.basic() {
        _ if is_derived(datatype) && !is_one_sided => "a derived datatype",
        Some(basic) if is_logical && (matches!(basic.kind(), Kind::Real(_)) || basic == Predefined::Integer) => {
            basic.name()
        }
        _ => return,
    };
    findings::note(
        format!("{} applies {} to {what}, for which it is not defined", Site::here(), op.name()),
        String::new,
    );
}

impl Described for Barrier {}

impl Described for NeighbourExchange {
    fn contribution(&self, _: &Communicator) -> usize {
        let sent = self.neighbours.destinations.iter().zip(0..).filter(|(destination, _)| destination.is_some());
        sent.map(|(_, place)| self.send.get(place).bytes()).sum()
    }
}

impl Described for Broadcast {
    fn root(&self) -> Option<Root> {
        Some(self.root)
    }

    fn common(&self) -> Option<&Buffer> {
        Some(&self.data)
    }
}

macro_rules! reductions {
    ($($collective:ident $($root:ident)?,)*) => {$(
        impl Described for $collective {
            $(fn root(&self) -> Option<Root> {
                Some(self.$root)
            })?

            fn op(&self) -> Option<&Reduction> {
                Some(&self.op)
            }

            fn common(&self) -> Option<&Buffer> {
                Some(&self.operands.input)
            }
        }
    )*};
}

reductions!(Reduce root, Allreduce, ReduceScatter, Scan,);

/// A rank's own block goes with the root, and the root's blocks with everyone. A root in place has no own block.
fn rooted(root: Root, block: &Option<Buffer>, blocks: &Option<Blocks>, own: Rank, other: Rank) -> [Option<Buffer>; 2] {
    let with_root = root == Root::At(other) || root == Root::Here && own == other;
    [block.clone().filter(|_| with_root), blocks.as_ref().map(|blocks| blocks.get(other))]
}

impl Described for Gather {
    const PAIRWISE: bool = true;

    fn root(&self) -> Option<Root> {
        Some(self.root)
    }

    fn pair(&self, own: Rank, other: Rank) -> [Option<Buffer>; 2] {
        rooted(self.root, &self.send, &self.receive, own, other)
    }
}

impl Described for Scatter {
    const PAIRWISE: bool = true;

    fn root(&self) -> Option<Root> {
        Some(self.root)
    }

    fn pair(&self, own: Rank, other: Rank) -> [Option<Buffer>; 2] {
        let [expected, sent] = rooted(self.root, &self.receive, &self.send, own, other);
        [sent, expected]
    }
}

impl Described for Allgather {
    const PAIRWISE: bool = true;

    fn pair(&self, own: Rank, other: Rank) -> [Option<Buffer>; 2] {
        [self.send.clone().or_else(|| Some(self.receive.get(own))), Some(self.receive.get(other))]
    }
}

impl Described for Alltoall {
    const PAIRWISE: bool = true;

    fn pair(&self, _: Rank, other: Rank) -> [Option<Buffer>; 2] {
        [self.send.as_ref().unwrap_or(&self.receive), &self.receive].map(|blocks| Some(blocks.get(other)))
    }
}
