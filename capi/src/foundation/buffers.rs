//! From an address, a count and a datatype to the engine's buffer.

use tercet::datatype::{Buffer, Datatype, Run};
use tercet::engine::Engine;
use tercet::error::Result;
use tercet::{ensure, error};

use super::fast_paths;
use super::handles::{MPI_Datatype, Named};
use super::numbers::{Integer, count_of};
use super::pointers::Pointer;
use crate::abi::constants::MPI_IN_PLACE;

/// Where a null pointer ends up, also after a block's displacement is added to it.
const FIRST_PAGE: usize = 4096;

#[inline(always)]
fn is_sentinel(address: usize) -> bool {
    address < FIRST_PAGE || address == MPI_IN_PLACE
}

pub trait Buffers {
    /// A datatype that is fit for communication.
    fn datatype(&self, handle: MPI_Datatype) -> Result<Datatype>;

    #[inline(always)]
    fn buffer(&self, name: &str, address: impl Pointer, count: impl Integer, datatype: MPI_Datatype) -> Result<Buffer> {
        if let Some(element) = datatype.as_predefined()
            && let Ok(count) = u32::try_from(count.wide())
            && !is_sentinel(address.address())
            && fast_paths::are_open()
        {
            // SAFETY: the caller's word (see `pointers`), and so few elements do not overflow.
            return Ok(unsafe { Buffer::new(address.address() as *mut u8, count as usize, element.into()) });
        }
        self.any_buffer(name, address, count, datatype)
    }

    #[inline(never)]
    fn any_buffer(
        &self, name: &str, address: impl Pointer, count: impl Integer, datatype: MPI_Datatype,
    ) -> Result<Buffer> {
        let count = count_of("count", count)?;
        match self.datatype(datatype) {
            Ok(datatype) => buffer_of(name, address, count, datatype),
            // MPICH allows it, and programs signal each other this way.
            Err(_) if count == 0 && datatype == MPI_Datatype::NULL => Ok(Buffer::empty()),
            Err(error) => Err(error),
        }
    }
}

impl Buffers for Engine {
    #[inline(always)]
    fn datatype(&self, handle: MPI_Datatype) -> Result<Datatype> {
        match handle.as_predefined() {
            Some(predefined) => Ok(predefined.into()),
            None => committed(self, handle),
        }
    }
}

fn committed(mpi: &Engine, handle: MPI_Datatype) -> Result<Datatype> {
    let look = |place| mpi.objects.datatypes.with(place, |entry| entry.committed.then(|| entry.datatype.clone()));
    let datatype = handle.dynamic().and_then(look).ok_or_else(|| handle.invalid())?;
    datatype.ok_or_else(|| error!(Type, "the datatype {:#x} has not been committed", handle.address()))
}

#[inline(always)]
pub fn buffer_of(name: &str, address: impl Pointer, count: usize, datatype: Datatype) -> Result<Buffer> {
    let (address, bytes) = (address.address(), datatype.bytes_of(count)?);
    if is_sentinel(address) && bytes > 0 {
        check_sentinel(name, address, count, &datatype)?;
    }
    // SAFETY: the caller's word (see `pointers`), and the size does not overflow.
    let buffer = unsafe { Buffer::new(address as *mut u8, count, datatype) };
    if fast_paths::are_open() { Ok(buffer) } else { fast_paths::locate(buffer) }
}

/// The bytes of a sound buffer of fewer than 2^32 elements of a predefined datatype without gaps.
#[inline(always)]
pub fn run_of(address: impl Pointer, count: i64, datatype: MPI_Datatype) -> Option<Run> {
    let (address, size, count) = (address.address(), datatype.run_size()?, u32::try_from(count).ok()? as usize);
    if is_sentinel(address) {
        std::hint::cold_path();
        (count == 0).then_some(())?;
    }
    // SAFETY: the caller's word (see `pointers`).
    Some(unsafe { Run::new(address as *mut u8, count * size) })
}

/// So many bytes at an address that is no sentinel.
#[inline(always)]
pub fn run_at(address: usize, bytes: usize) -> Option<Run> {
    // SAFETY: the caller's word (see `pointers`).
    (!is_sentinel(address)).then(|| unsafe { Run::new(address as *mut u8, bytes) })
}

/// `MPI_BOTTOM` is null, and goes with a datatype of absolute addresses, none of which is in the first page.
#[cold]
fn check_sentinel(name: &str, address: usize, count: usize, datatype: &Datatype) -> Result<()> {
    ensure!(address != MPI_IN_PLACE, Buffer, "{name} is MPI_IN_PLACE, which is not allowed here");
    let first = address.wrapping_add_signed(datatype.true_lower_bound()).cast_signed().unsigned_abs();
    ensure!(first >= FIRST_PAGE, Buffer, "{name} is a null pointer, but count is {count}");
    Ok(())
}
