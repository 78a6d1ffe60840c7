//! How processes that share no communicator agree on a context, and how two groups talk through their leaders.

use std::hash::Hash;

use super::{tag, wire};
use crate::coll::{Team, plain};
use crate::error::Result;
use crate::group::{Group, Peer, Rank};
use crate::p2p::{Channel, ContextId, Endpoint};
use crate::sync::Shared;

/// A fresh channel among the members of `group`, who all call this with the same `key`, or `None` for a non-member.
///
/// They meet on a context hashed from the key and their addresses, where the first of them hands out the fresh one.
/// It waits until all have taken it, so that it cannot run ahead, and nothing is kept for the next meeting.
pub(super) async fn meet(endpoint: &Shared<Endpoint>, key: impl Hash, group: &Group) -> Result<Option<Channel>> {
    let Some(rank) = group.rank_of(endpoint.me()) else { return Ok(None) };
    let open = |context| Channel::open(endpoint, context, rank, group.clone());
    let place = open(ContextId::of(("meeting", key, wire::group_to_bytes(endpoint, group))));
    if rank != 0 {
        let (context, _) = place.receive_bytes(Some(0), tag::CONTEXT).await?;
        drop(place);
        let channel = open(wire::split_context(&context)?.0);
        channel.send_bytes(&[], 0, tag::ARRIVED).await?;
        return Ok(Some(channel));
    }
    let channel = open(endpoint.fresh_context());
    for member in 1..group.size() {
        place.send_bytes(&channel.id().0.to_le_bytes(), member, tag::CONTEXT).await?;
    }
    for member in 1..group.size() {
        channel.receive_bytes(Some(member), tag::ARRIVED).await?;
    }
    Ok(Some(channel))
}

/// An order of processes that every process sees alike.
pub(super) fn precedes(endpoint: &Endpoint, a: Peer, b: Peer) -> bool {
    endpoint.address_of(a) < endpoint.address_of(b)
}

/// Gives `bytes` to `partner`, who does the same, and returns the partner's.
async fn swap(channel: &Channel, partner: Rank, bytes: &[u8]) -> Result<Vec<u8>> {
    let endpoint = channel.endpoint();
    let speaks_first = precedes(endpoint, endpoint.me(), channel.addressed().peer(partner));
    if speaks_first {
        channel.send_bytes(bytes, partner, tag::SWAP).await?;
    }
    let (answer, _) = channel.receive_bytes(Some(partner), tag::SWAP).await?;
    if !speaks_first {
        channel.send_bytes(bytes, partner, tag::SWAP).await?;
    }
    Ok(answer)
}

/// Swaps bytes with another process that calls this with the same `key`.
pub(super) async fn swap_with_peer(
    endpoint: &Shared<Endpoint>, key: impl Hash, partner: Peer, bytes: &[u8],
) -> Result<Vec<u8>> {
    let me = endpoint.me();
    let pair = if precedes(endpoint, me, partner) { vec![me, partner] } else { vec![partner, me] };
    let channel = meet(endpoint, ("pair", key), &Group::from_peers(pair)).await?.expect("the pair has this process");
    swap(&channel, 1 - channel.rank(), bytes).await
}

/// Returns, on all members of a team between two groups, the `bytes` of the remote group's first member.
pub(super) async fn swap_between_groups(team: &Team, bytes: &[u8]) -> Result<Vec<u8>> {
    let answer = if team.rank() == 0 { swap(team.channel(), 0, bytes).await? } else { Vec::new() };
    plain::broadcast_bytes(team.local().begin(), answer, 0).await
}

/// Returns, on all members of `team`, what `lead` gives on `leader`, be it an error.
pub(super) async fn announce(
    team: &Team, leader: Rank, lead: impl AsyncFnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let outcome = if team.rank() == leader { lead().await } else { Ok(Vec::new()) };
    wire::outcome_from_bytes(plain::broadcast_bytes(team.begin(), wire::outcome_to_bytes(outcome), leader).await?)
}
