//! Groups, contexts and errors as bytes that mean the same to every process.

use crate::error;
use crate::error::{Class, Error, Result};
use crate::group::Group;
use crate::p2p::{ContextId, Endpoint};
use crate::transport::Address;

fn garbled() -> Error {
    error!(Other, "the other side did not answer as this version of Tercet does")
}

pub(super) fn group_to_bytes(endpoint: &Endpoint, group: &Group) -> Vec<u8> {
    group.iter().flat_map(|peer| endpoint.address_of(peer).to_bytes()).collect()
}

/// Makes a peer of every member.
pub(super) fn group_from_bytes(endpoint: &Endpoint, bytes: &[u8]) -> Result<Group> {
    let (addresses @ [_, ..], []) = bytes.as_chunks() else { return Err(garbled()) };
    addresses.iter().map(|address| endpoint.peer_at(&Address::from_bytes(address))).collect()
}

pub(super) fn with_context(context: ContextId, rest: &[u8]) -> Vec<u8> {
    [&context.0.to_le_bytes(), rest].concat()
}

/// The inverse of [`with_context`].
pub(super) fn split_context(bytes: &[u8]) -> Result<(ContextId, &[u8])> {
    let (context, rest) = bytes.split_first_chunk().ok_or_else(garbled)?;
    Ok((ContextId(u64::from_le_bytes(*context)), rest))
}

pub(super) fn list_to_bytes(items: &[Vec<u8>]) -> Vec<u8> {
    items.iter().flat_map(|item| (item.len() as u32).to_le_bytes().into_iter().chain(item.iter().copied())).collect()
}

pub(super) fn list_from_bytes(mut bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(move || {
        let (length, rest) = bytes.split_first_chunk()?;
        bytes = rest;
        bytes.split_off(..u32::from_le_bytes(*length) as usize).map(<[u8]>::to_vec)
    })
}

pub(super) fn numbers_to_bytes(numbers: impl IntoIterator<Item = i32>) -> Vec<u8> {
    numbers.into_iter().flat_map(i32::to_le_bytes).collect()
}

/// The numbers, `N` at a time.
pub(super) fn records_from_bytes<const N: usize>(bytes: &[u8]) -> impl Iterator<Item = [i32; N]> {
    bytes.as_chunks().0.as_chunks::<N>().0.iter().map(|record| record.map(i32::from_le_bytes))
}

const SUCCESS: u8 = u8::MAX;

pub(super) fn outcome_to_bytes(outcome: Result<Vec<u8>>) -> Vec<u8> {
    let (mut bytes, verdict) = match outcome {
        Ok(bytes) => (bytes, SUCCESS),
        Err(error) => (error.message().into(), error.class() as u8),
    };
    bytes.push(verdict);
    bytes
}

pub(super) fn outcome_from_bytes(mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    match bytes.pop().ok_or_else(garbled)? {
        SUCCESS => Ok(bytes),
        class => {
            let class = Class::ALL.get(usize::from(class)).ok_or_else(garbled)?;
            Err(Error::new(*class, String::from_utf8_lossy(&bytes)))
        }
    }
}
