//! Ranks whose lengths differ could take different steps, and wait for each other for ever.
//!
//! So a long call starts with the steps of a short one, on a *probe* that stands for its length. A rank with a short
//! call finds a message of the wrong size, and fails as for any other mismatch. Short calls send nothing extra.

use std::hash::Hash;

use super::agreement::combine;
use super::algorithms::{self, Tree};
use super::modules::Levels;
use super::prelude::*;
use super::select::{self, ReduceScatterBy};
use crate::datatype::Predefined;
use crate::group::Group;
use crate::p2p::ContextId;

/// A hash, its complement, and a byte more. Calls of this odd length count as long, so no short one passes for a probe.
pub const PROBE_BYTES: usize = 17;
type Probe = [u8; PROBE_BYTES];
type Probes = smallvec::SmallVec<[Probe; FEW_RANKS as usize]>;
/// The messages on the control channel, beside probes.
const OBJECTION: &[u8] = &[0];
const CANCELLATION: &[u8] = &[];

fn hash(value: impl Hash) -> u64 {
    ContextId::of(value).0
}

/// All that the steps of a long call depend on.
fn probe_of(sched: &Schedule, call: Call) -> Probe {
    let shape = match call {
        // Once all blocks are known to be long, each goes straight to its receiver.
        Call::Gather(_) | Call::Scatter(_) => 0,
        Call::Allgather(call) => hash(call.receive.bytes(sched.size)),
        Call::Alltoall(call) => hash((call.sent().bytes(1), call.receive.bytes(1))),
        Call::ReduceScatter(scatter) if !sched.is_inter() => {
            hash((call.length(sched.size), scatter.operands.input.count(), &scatter.ends))
        }
        _ => hash((call.length(sched.size), call.vector().map(Buffer::count))),
    };
    let bytes = [shape, !shape, 0].map(u64::to_le_bytes);
    std::array::from_fn(|at| bytes[at / 8][at % 8])
}

/// Notes a failure unless all ranks make the same long call. `hierarchy` is what would take `call` if it were short.
pub async fn verify(sched: &Schedule<'_>, call: Call<'_>, hierarchy: Option<Levels<'_>>) -> Result<()> {
    let agrees = match call {
        Call::Barrier(_) => true,
        Call::Alltoall(call) if !call.receive.are_even() => empty_blocks_pair_up(sched, call).await?,
        _ => {
            let probe = probe_of(sched, call);
            let all_match = run_probe(sched, call, hierarchy, probe).await?;
            if needs_control(sched, call) { all_are_long(sched, call, &probe).await? } else { all_match }
        }
    };
    if !agrees {
        sched.note_disagreement(None);
    }
    Ok(())
}

/// Whether each empty block is so to both its sender and its receiver, who may then leave it out.
async fn empty_blocks_pair_up(sched: &Schedule<'_>, call: &Alltoall) -> Result<bool> {
    let mark = |block: Buffer, from, to| if block.bytes() > 0 && from != to { hash((from, to)) } else { 0 };
    let marks =
        |other| mark(call.sent().get(other), sched.rank, other) ^ mark(call.receive.get(other), other, sched.rank);
    Ok(combine(sched, Builtin::Bxor, [(0..sched.size).map(marks).fold(0, |all, more| all ^ more)]).await? == [0])
}

/// Takes the steps of a short `call`. Returns whether all that came was equal to `probe`.
async fn run_probe(sched: &Schedule<'_>, call: Call<'_>, hierarchy: Option<Levels<'_>>, probe: Probe) -> Result<bool> {
    let (root, op) = (call.root().unwrap_or(Root::Beside), Reduction::builtin(Builtin::Bor, &Predefined::Byte.into())?);
    let is_direct =
        matches!(call, Call::ReduceScatter(call) if select::reduce_scatter(sched, call) == ReduceScatterBy::Direct);
    let has_blocks =
        is_direct || matches!(call, Call::Gather(_) | Call::Scatter(_) | Call::Allgather(_) | Call::Alltoall(_));
    let blocks = if has_blocks { sched.size as usize } else { 1 };
    let (mut sent, mut received) = (Probes::from_elem(probe, blocks), Probes::from_elem([0; PROBE_BYTES], blocks));
    // SAFETY: both vectors outlast the collective.
    let view = |all: &mut Probes| unsafe { Buffer::of_bytes(all.as_mut_ptr().cast(), blocks * PROBE_BYTES) };
    let operands = Operands { input: view(&mut sent), output: view(&mut received) };
    let [send, receive] =
        [&operands.input, &operands.output].map(|all| Blocks::Even { all: all.clone(), count: PROBE_BYTES });
    let at_root = |blocks| (root == Root::Here).then_some(blocks);
    let (own, even) = (Some(send.get(0)), true);
    let probe_call = match call {
        Call::Broadcast(_) => Call::Broadcast(&Broadcast { data: operands.input, root }),
        Call::Gather(_) => Call::Gather(&Gather { send: own, receive: at_root(receive), root, even }),
        Call::Scatter(_) => Call::Scatter(&Scatter { receive: Some(receive.get(0)), send: at_root(send), root, even }),
        Call::Allgather(_) => Call::Allgather(&Allgather { send: own, receive }),
        Call::Reduce(_) => Call::Reduce(&Reduce { operands, op, root }),
        Call::Scan(&Scan { exclusive, .. }) => Call::Scan(&Scan { operands, op, exclusive }),
        Call::Alltoall(Alltoall { send: None, .. }) => {
            operands.output.copy_from(&operands.input);
            Call::Alltoall(&Alltoall { send: None, receive })
        }
        _ if has_blocks => Call::Alltoall(&Alltoall { send: Some(send), receive }),
        _ => Call::Allreduce(&Allreduce { operands, op }),
    };
    hierarchy
        .as_ref()
        .map_or_else(|| algorithms::steps(sched, probe_call), |nodes| nodes.steps(sched, probe_call))
        .await?;
    Ok(received.iter().all(|theirs| *theirs == probe))
}

/// Whether a short call leaves some ranks without word of some others.
fn needs_control(sched: &Schedule, call: Call) -> bool {
    sched.is_inter() || call.root().is_some() || matches!(call, Call::Scan(_))
}

pub fn control_context(team: ContextId) -> ContextId {
    team.child("control")
}

/// A channel among all who take part in `call`, of one group or two.
fn control_channel(sched: &Schedule, call: Call) -> Channel {
    let (endpoint, addressed) = (sched.channel.endpoint(), sched.channel.addressed());
    let is_first =
        |a: &Group, b: &Group| endpoint.peers().address_of(a.peer(0)) < endpoint.peers().address_of(b.peer(0));
    let members: Group = match (sched.local.map(Channel::addressed), call.root()) {
        (None, _) => addressed.clone(),
        (Some(_), Some(Root::Here)) => addressed.iter().chain([endpoint.me()]).collect(),
        (Some(local), Some(Root::At(root))) => local.iter().chain([addressed.peer(root)]).collect(),
        (Some(local), _) if is_first(local, addressed) => local.iter().chain(addressed.iter()).collect(),
        (Some(local), _) => addressed.iter().chain(local.iter()).collect(),
    };
    let rank = members.rank_of(endpoint.me()).expect("this process takes part");
    sched.channel.part(control_context(sched.channel.id()), rank, members)
}

/// Probes go up a tree and down again. Ranks with short calls never join in, but some rank here hears of them, by its
/// own failure or by their objection, and cancels the call at all others.
async fn all_are_long(sched: &Schedule<'_>, call: Call<'_>, probe: &Probe) -> Result<bool> {
    let (channel, tag) = (control_channel(sched, call), sched.tag);
    let control = sched.on(&channel, true);
    let (tree, mut heard) = (Tree::new(&control, 0), if sched.has_failed() { OBJECTION } else { &probe[..] }.to_vec());
    for _ in tree.children() {
        if heard == probe {
            heard = receive_control(&channel, tag).await?;
        }
    }
    if let Some(parent) = tree.parent.filter(|_| heard == probe) {
        channel.send_bytes(probe, parent, tag).await?;
        heard = receive_control(&channel, tag).await?;
    }
    let (answer, audience): (_, Vec<_>) = match &heard[..] {
        CANCELLATION => return Ok(false),
        heard if heard == probe => (heard, tree.children().collect()),
        _ => (CANCELLATION, (1..control.size).map(|distance| control.ahead(distance)).collect()),
    };
    for rank in audience {
        channel.send_bytes(answer, rank, tag).await?;
    }
    Ok(heard == probe)
}

/// Posted, unlike [`Channel::receive_bytes`], so that a report of a deadlock shows it.
async fn receive_control(channel: &Channel, tag: i32) -> Result<Vec<u8>> {
    let mut message = [0; PROBE_BYTES];
    // SAFETY: the array outlasts the receive.
    let buffer = unsafe { Buffer::of_bytes(message.as_mut_ptr(), PROBE_BYTES) };
    channel.receive_internal(&buffer, None, tag).await.map(|status| message[..status.bytes].into())
}

/// Ends a short call that has failed: what had the wrong length may have been a probe, whose sender waits for word.
#[cold]
pub fn object<'a>(sched: &'a Schedule, call: Call<'a>) -> Steps<'a> {
    Box::pin(async move {
        if needs_control(sched, call) {
            let channel = control_channel(sched, call);
            for rank in sched.take_dissenters().into_iter().filter_map(|peer| channel.addressed().rank_of(peer)) {
                channel.send_bytes(OBJECTION, rank, sched.tag).await?;
            }
        }
        Ok(())
    })
}
