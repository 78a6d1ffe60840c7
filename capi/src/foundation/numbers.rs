//! Counts, ranks and tags: from C's signed integers of any width to the engine's.

use std::ffi::c_int;
use std::fmt::Display;

use tercet::error::Result;
use tercet::group::Rank;
use tercet::{ensure, error};

use crate::abi::constants::{MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_PROC_NULL};

pub const TAG_UPPER_BOUND: c_int = c_int::MAX;

/// Lets a function and its large-count twin share one body.
pub trait Integer: Copy + Display + Send + Sync + 'static {
    /// Saturates.
    fn wide(self) -> i64;
    fn narrow(number: i64) -> Option<Self>;
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Integer for $type {
            #[inline(always)]
            fn wide(self) -> i64 {
                i64::try_from(self).unwrap_or(i64::MAX)
            }

            #[inline(always)]
            fn narrow(number: i64) -> Option<Self> {
                Self::try_from(number).ok()
            }
        }
    )*};
}

integers!(i32 u32 i64 u64 isize usize);

#[inline(always)]
pub fn count_of(name: &str, count: impl Integer) -> Result<usize> {
    usize::narrow(count.wide()).ok_or_else(move || error!(Count, "{name} is {count}, but must not be negative"))
}

/// Like [`count_of`], for a number that counts no data.
#[inline(always)]
pub fn length_of(name: &str, length: impl Integer) -> Result<usize> {
    usize::narrow(length.wide()).ok_or_else(move || error!(Arg, "{name} is {length}, but must not be negative"))
}

#[inline(always)]
pub fn send_tag(tag: c_int) -> Result<i32> {
    ensure!(tag >= 0, Tag, "tag is {}, but must not be negative", { tag });
    Ok(tag)
}

/// `None` is `MPI_ANY_TAG`.
#[inline(always)]
pub fn receive_tag(tag: c_int) -> Result<Option<i32>> {
    if tag == MPI_ANY_TAG { Ok(None) } else { send_tag(tag).map(Some) }
}

#[inline(always)]
pub fn rank_of(name: &str, rank: c_int, size: u32) -> Result<Rank> {
    if (rank as u32) < size { Ok(rank as Rank) } else { Err(bad_rank(name, rank, size)) }
}

/// `None` is `MPI_PROC_NULL`.
#[inline(always)]
pub fn target_of(name: &str, rank: c_int, size: u32) -> Result<Option<Rank>> {
    if rank == MPI_PROC_NULL { Ok(None) } else { rank_of(name, rank, size).map(Some) }
}

#[cold]
fn bad_rank(name: &str, rank: c_int, size: u32) -> tercet::error::Error {
    let rank = match rank {
        MPI_ANY_SOURCE => "MPI_ANY_SOURCE".into(),
        MPI_PROC_NULL => "MPI_PROC_NULL".into(),
        _ => rank.to_string(),
    };
    match size {
        0 => error!(Rank, "{name} is {rank}, but the group is empty"),
        _ => error!(Rank, "{name} is {rank}, but the ranks are 0 to {}", size - 1),
    }
}
