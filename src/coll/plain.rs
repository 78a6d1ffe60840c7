//! Collectives on the engine's own data, within one group.
//!
//! As with any collective, a future that has been polled must be polled to its end.

use serde::Serialize;
use serde::de::DeserializeOwned;
use zerocopy::{FromBytes, IntoBytes};

use super::prelude::*;
use super::team::{Round, Team};
use crate::datatype::{Datatype, Predefined};
use crate::error;

/// What can travel as its bytes: it has no padding, and any bytes are a value.
pub trait Plain: FromBytes + IntoBytes + Copy {}

impl<T: FromBytes + IntoBytes + Copy> Plain for T {}

/// The bytes of `values`, which each function here keeps in place and untouched until its collective has ended.
fn view<T: Plain>(values: &mut [T]) -> Buffer {
    let bytes = values.as_mut_bytes();
    // SAFETY: see above.
    unsafe { Buffer::of_bytes(bytes.as_mut_ptr(), bytes.len()) }
}

fn integers(values: &mut [i64]) -> Operands {
    // SAFETY: as for `view`.
    Operands::in_place(unsafe { Buffer::new(values.as_mut_ptr().cast(), values.len(), Predefined::Int64T.into()) })
}

fn one_each<T: Plain>(values: &mut [T]) -> Blocks {
    Blocks::Even { all: view(values), count: size_of::<T>() }
}

fn listed(messages: &mut [Vec<u8>]) -> Blocks {
    Blocks::Listed(messages.iter_mut().map(|message| view(message)).collect())
}

fn zeroed(length: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length).map_err(|_| error!(NoMem, "cannot allocate {length} bytes"))?;
    bytes.resize(length, 0);
    Ok(bytes)
}

async fn broadcast_over<T: Plain>(round: &Round, values: &mut [T], root: Rank) -> Result<()> {
    round.run(&Broadcast { data: view(values), root: Root::of(root, round.team().rank()) }).await
}

pub async fn barrier(round: Round) -> Result<()> {
    round.run(&Barrier).await
}

/// The root's value.
pub async fn broadcast<T: Plain>(round: Round, value: T, root: Rank) -> Result<T> {
    let mut value = [value];
    broadcast_over(&round, &mut value, root).await?;
    Ok(value[0])
}

/// The root's bytes, of any length.
pub async fn broadcast_bytes(round: Round, mut bytes: Vec<u8>, root: Rank) -> Result<Vec<u8>> {
    // Messages between two ranks keep their order, so one round can serve one step after another.
    let length = broadcast(round.clone(), bytes.len(), root).await?;
    if length != bytes.len() {
        bytes = zeroed(length)?;
    }
    broadcast_over(&round, &mut bytes, root).await?;
    Ok(bytes)
}

/// Every rank's value.
pub async fn allgather<T: Plain>(round: Round, value: T) -> Result<Vec<T>> {
    let mut all = vec![value; round.team().size() as usize];
    round.run(&Allgather { send: None, receive: one_each(&mut all) }).await?;
    Ok(all)
}

/// The same as the team's next blocking collective. This rank's value is in its place already.
#[inline]
pub fn allgather_now<T: Plain>(team: &Team, all: &mut [T]) -> Result<()> {
    assert_eq!(all.len(), team.size() as usize);
    team.run(&Allgather { send: None, receive: one_each(all) })
}

/// Every rank's value, of a type that is not [`Plain`].
pub async fn allgather_encoded<T: Copy + Serialize + DeserializeOwned>(round: Round, value: T) -> Result<Vec<T>> {
    // No encoding of a number is twice as long as the number.
    let (count, garbled) = (2 * size_of::<T>() + 1, |cause| error!(Intern, "cannot exchange a value: {cause}"));
    let mut all = zeroed(count * round.team().size() as usize)?;
    postcard::to_slice(&value, &mut all[count * round.team().rank() as usize..][..count]).map_err(garbled)?;
    round.run(&Allgather { send: None, receive: Blocks::Even { all: view(&mut all), count } }).await?;
    all.chunks(count).map(|bytes| postcard::from_bytes(bytes).map_err(garbled)).collect()
}

/// Every rank's bytes, of any lengths.
pub async fn allgather_bytes(round: Round, mut bytes: Vec<u8>) -> Result<Vec<Vec<u8>>> {
    let lengths = allgather(round.clone(), bytes.len()).await?;
    let mut all = lengths.into_iter().map(zeroed).collect::<Result<Vec<_>>>()?;
    round.run(&Allgather { send: Some(view(&mut bytes)), receive: listed(&mut all) }).await?;
    Ok(all)
}

/// Takes a value for each rank, and returns one from each.
pub async fn alltoall<T: Plain>(round: Round, mut values: Vec<T>) -> Result<Vec<T>> {
    assert_eq!(values.len(), round.team().size() as usize);
    let mut received = values.clone();
    round.run(&Alltoall { send: Some(one_each(&mut values)), receive: one_each(&mut received) }).await?;
    Ok(received)
}

/// Takes bytes of any length for each rank, and returns those from each.
pub async fn alltoall_bytes(round: Round, mut messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
    let lengths = alltoall(round.clone(), messages.iter().map(Vec::len).collect()).await?;
    let mut received = lengths.into_iter().map(zeroed).collect::<Result<Vec<_>>>()?;
    round.run(&Alltoall { send: Some(listed(&mut messages)), receive: listed(&mut received) }).await?;
    Ok(received)
}

fn on_integers(op: Builtin) -> Result<Reduction> {
    Reduction::builtin(op, &Datatype::from(Predefined::Int64T))
}

async fn allreduce<const N: usize>(round: Round, op: Builtin, mut values: [i64; N]) -> Result<[i64; N]> {
    round.run(&Allreduce { op: on_integers(op)?, operands: integers(&mut values) }).await?;
    Ok(values)
}

pub async fn max<const N: usize>(round: Round, values: [i64; N]) -> Result<[i64; N]> {
    allreduce(round, Builtin::Max, values).await
}

pub async fn min<const N: usize>(round: Round, values: [i64; N]) -> Result<[i64; N]> {
    allreduce(round, Builtin::Min, values).await
}

pub async fn sum<const N: usize>(round: Round, values: [i64; N]) -> Result<[i64; N]> {
    allreduce(round, Builtin::Sum, values).await
}

/// The sum of the lower ranks' values.
pub async fn exclusive_sum(round: Round, value: i64) -> Result<i64> {
    let mut value = [value];
    round.run(&Scan { op: on_integers(Builtin::Sum)?, operands: integers(&mut value), exclusive: true }).await?;
    Ok(if round.team().rank() == 0 { 0 } else { value[0] })
}
