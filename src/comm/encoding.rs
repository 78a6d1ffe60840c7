//! Groups and errors as bytes that mean the same to every process.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error;
use crate::error::{Class, Error, Result};
use crate::group::Group;
use crate::p2p::Endpoint;
use crate::peers::Address;

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("a vector takes any value")
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes)
        .map_err(|_| error!(Other, "the other side did not answer as this version of Tercet does"))
}

pub(super) fn encode_outcome(outcome: Result<impl Serialize>) -> Vec<u8> {
    encode(&outcome.map_err(|error| (error.class(), error.message().to_owned())))
}

pub(super) fn decode_outcome<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    decode::<std::result::Result<T, (Class, String)>>(bytes)?.map_err(|(class, message)| Error::new(class, message))
}

pub(super) fn addresses_of(endpoint: &Endpoint, group: &Group) -> Vec<Address> {
    group.iter().map(|peer| endpoint.peers().address_of(peer)).collect()
}
