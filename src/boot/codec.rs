//! The frames of mpiexec's messages: a 32-bit length, the protocol's version, a value, and a newline,
//! without which srun would not pass a frame on.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Changes whenever a message does.
const PROTOCOL: u8 = 5;

/// The bytes are no message of this version.
#[derive(Debug, PartialEq)]
pub struct Malformed;

pub fn append(value: &impl Serialize, frames: &mut Vec<u8>) {
    let start = frames.len() + size_of::<u32>();
    frames.resize(start, 0);
    *frames = postcard::to_extend(&(PROTOCOL, value, b'\n'), std::mem::take(frames))
        .expect("every sequence knows its length");
    let length = (frames.len() - start) as u32;
    frames[start - size_of::<u32>()..start].copy_from_slice(&length.to_le_bytes());
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut frame = Vec::new();
    append(value, &mut frame);
    frame
}

/// The same without allocating, if there is room.
pub fn encode_into<'a>(value: &impl Serialize, room: &'a mut [u8]) -> Option<&'a [u8]> {
    let (length, rest) = room.split_first_chunk_mut()?;
    let body = postcard::to_slice(&(PROTOCOL, value, b'\n'), rest).ok()?.len();
    *length = (body as u32).to_le_bytes();
    room.get(..size_of::<u32>() + body)
}

/// Reads the first frame and moves past it, if all of it has come.
fn read<T: DeserializeOwned>(received: &mut &[u8]) -> Result<Option<T>, Malformed> {
    let Some((length, rest)) = received.split_first_chunk() else { return Ok(None) };
    let Some((body, rest)) = rest.split_at_checked(u32::from_le_bytes(*length) as usize) else { return Ok(None) };
    let Ok(((PROTOCOL, value), b"\n")) = postcard::take_from_bytes(body) else { return Err(Malformed) };
    *received = rest;
    Ok(Some(value))
}

fn consume<T>(received: &mut Vec<u8>, read: impl FnOnce(&mut &[u8]) -> T) -> T {
    let mut rest = &received[..];
    let value = read(&mut rest);
    received.drain(..received.len() - rest.len());
    value
}

/// Removes the first frame from `received` and reads it, if all of it has come.
pub fn take<T: DeserializeOwned>(received: &mut Vec<u8>) -> Result<Option<T>, Malformed> {
    consume(received, read)
}

/// The same for all whole frames.
pub fn take_all<T: DeserializeOwned>(received: &mut Vec<u8>) -> Result<Vec<T>, Malformed> {
    consume(received, |rest| std::iter::from_fn(|| read(rest).transpose()).collect())
}
