//! A datatype as a list of contiguous segments.

use tercet::datatype::Cursor;

use crate::datatype::any_type;
use crate::prelude::*;

#[repr(C)]
struct MPIX_Iov {
    /// From the buffer's address.
    iov_base: isize,
    iov_len: usize,
}

fn segments(mpi: &Engine, datatype: MPI_Datatype) -> Result<Cursor> {
    Ok(Cursor::new(any_type(mpi, datatype)?.layout(1)))
}

/// Counts the whole segments in the first `max_iov_bytes`, where -1 means all.
#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Type_iov_len(
    datatype: MPI_Datatype, max_iov_bytes: MPI_Count, iov_len: Out<MPI_Count>, actual_iov_bytes: Out<MPI_Count>,
) -> c_int {
    on_engine("MPIX_Type_iov_len", |mpi| {
        let most = if max_iov_bytes == -1 { usize::MAX } else { length_of("max_iov_bytes", max_iov_bytes)? };
        let ends = segments(mpi, datatype)?.scan(0, |end, (_, bytes)| {
            *end += bytes;
            Some(*end)
        });
        let (bytes, count) = ends.take_while(|&end| end <= most).zip(1usize..).last().unwrap_or_default();
        actual_iov_bytes.set_if_wanted(bytes as MPI_Count);
        iov_len.set_number("iov_len", count)
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Type_iov(
    datatype: MPI_Datatype, iov_offset: MPI_Count, iov: Out<MPIX_Iov>, max_iov_len: MPI_Count,
    actual_iov_len: Out<MPI_Count>,
) -> c_int {
    on_engine("MPIX_Type_iov", |mpi| {
        let (first, most) = (length_of("iov_offset", iov_offset)?, length_of("max_iov_len", max_iov_len)?);
        let mut count = 0usize;
        let wanted = segments(mpi, datatype)?.skip(first).take(most).inspect(|_| count += 1);
        iov.fill("iov", wanted.map(|(iov_base, iov_len)| MPIX_Iov { iov_base, iov_len }))?;
        actual_iov_len.set_number("actual_iov_len", count)
    })
}
