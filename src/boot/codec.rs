//! The frames of mpiexec's messages: a 32-bit length, the protocol's version, a value, and a newline,
//! without which srun would not pass a frame on.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Changes whenever a message does.
const PROTOCOL: u8 = 4;

/// The bytes are no message of this version.
#[derive(Debug, PartialEq)]
pub struct Malformed;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let body = postcard::to_allocvec(&(PROTOCOL, value, b'\n')).expect("every sequence knows its length");
    [&(body.len() as u32).to_le_bytes()[..], &body].concat()
}

/// The same without allocating, if there is room.
pub fn encode_into<'a>(value: &impl Serialize, room: &'a mut [u8]) -> Option<&'a [u8]> {
    let (length, rest) = room.split_first_chunk_mut()?;
    let body = postcard::to_slice(&(PROTOCOL, value, b'\n'), rest).ok()?.len();
    *length = (body as u32).to_le_bytes();
    room.get(..size_of::<u32>() + body)
}

/// Removes the first frame from `received` and reads it, if all of it has come.
pub fn take<T: DeserializeOwned>(received: &mut Vec<u8>) -> Result<Option<T>, Malformed> {
    let Some((length, rest)) = received.split_first_chunk() else { return Ok(None) };
    let Some(body) = rest.get(..u32::from_le_bytes(*length) as usize) else { return Ok(None) };
    let Ok(((PROTOCOL, value), b"\n")) = postcard::take_from_bytes(body) else { return Err(Malformed) };
    received.drain(..length.len() + body.len());
    Ok(Some(value))
}
