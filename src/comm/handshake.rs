//! How processes that share no communicator agree on a context, and how two groups talk through their leaders.

use std::hash::Hash;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::encoding::{addresses_of, decode, decode_outcome, encode, encode_outcome};
use crate::coll::{Team, plain};
use crate::error::Result;
use crate::group::{Group, Peer, Rank};
use crate::p2p::{Channel, ContextId, Endpoint};
use crate::progress::until;
use crate::sync::Shared;

/// An internal tag. Collectives use higher ones.
const SWAP_TAG: i32 = 2;

/// A fresh team among the members of `group`, who all call this with the same `key`, or `None` for a non-member.
///
/// The first of them hands out its context, on one that is hashed from the key and their addresses. A team's first
/// collective waits for all members, so none can run ahead into the next use of that key. The revocation of one of
/// its `parents` ends the wait.
pub(super) async fn fresh_team(
    endpoint: &Shared<Endpoint>, key: impl Hash, group: &Group, parents: &[&Team],
) -> Result<Option<Team>> {
    let Some(rank) = group.rank_of(endpoint.me()) else { return Ok(None) };
    let open = |context| Channel::open(endpoint, context, rank, group.clone());
    let known = Team::new(open(ContextId::of(("handshake", key, addresses_of(endpoint, group)))));
    let interrupt = async {
        known.channel().interrupt(&until(|| parents.iter().find_map(|it| it.channel().check_revocation().err())).await);
        std::future::pending().await
    };
    let context = futures_lite::future::or(interrupt, plain::broadcast(known.begin(), endpoint.fresh_context().0, 0));
    let fresh = Team::new(open(ContextId(context.await?)));
    fresh.inherit(&known);
    Ok(Some(fresh))
}

/// An order of processes that every process sees alike.
pub(super) fn precedes(endpoint: &Endpoint, a: Peer, b: Peer) -> bool {
    endpoint.peers().address_of(a) < endpoint.peers().address_of(b)
}

/// Gives `bytes` to `partner`, who does the same, and returns the partner's.
async fn swap(channel: &Channel, partner: Rank, bytes: &[u8]) -> Result<Vec<u8>> {
    let endpoint = channel.endpoint();
    let speaks_first = precedes(endpoint, endpoint.me(), channel.addressed().peer(partner));
    if speaks_first {
        channel.send_bytes(bytes, partner, SWAP_TAG).await?;
    }
    let (answer, _) = channel.receive_bytes(Some(partner), SWAP_TAG).await?;
    if !speaks_first {
        channel.send_bytes(bytes, partner, SWAP_TAG).await?;
    }
    Ok(answer)
}

/// Swaps bytes with another process that calls this with the same `key`.
pub(super) async fn swap_with_peer(
    endpoint: &Shared<Endpoint>, key: impl Hash, partner: Peer, bytes: &[u8], parents: &[&Team],
) -> Result<Vec<u8>> {
    let me = endpoint.me();
    let pair = if precedes(endpoint, me, partner) { vec![me, partner] } else { vec![partner, me] };
    let team = fresh_team(endpoint, ("pair", key), &Group::from_peers(pair), parents)
        .await?
        .expect("the pair has this process");
    swap(team.channel(), 1 - team.rank(), bytes).await
}

/// Returns, on all members of a team between two groups, the `value` of the remote group's first member.
pub(super) async fn swap_between_groups<T: Serialize + DeserializeOwned>(team: &Team, value: &T) -> Result<T> {
    let answer = if team.rank() == 0 { swap(team.channel(), 0, &encode(value)).await? } else { Vec::new() };
    decode(&plain::broadcast_bytes(team.local().begin(), answer, 0).await?)
}

/// Returns, on all members of `team`, what `lead` gives on `leader`, be it an error.
pub(super) async fn announce<T: Serialize + DeserializeOwned>(
    team: &Team, leader: Rank, lead: impl AsyncFnOnce() -> Result<T>,
) -> Result<T> {
    let outcome = if team.rank() == leader { encode_outcome(lead().await) } else { Vec::new() };
    decode_outcome(&plain::broadcast_bytes(team.begin(), outcome, leader).await?)
}
