//! Partitioned communication.

use tercet::datatype::Buffer;
use tercet::request::{Request, State};

use super::arguments::other_end;
use crate::prelude::*;
use crate::request::on_request;

/// All the partitions as one buffer, and how many there are.
fn whole(
    mpi: &Engine, buf: impl Pointer, partitions: c_int, count: MPI_Count, datatype: MPI_Datatype, info: MPI_Info,
) -> Result<(Buffer, usize)> {
    read_info(info)?;
    let partitions = length_of("partitions", partitions)?;
    let total = count_of("count", count)?.checked_mul(partitions);
    let total = total.ok_or_else(|| error!(Count, "count is {count}, too many for {partitions} partitions"))?;
    // The datatype that Fortran makes for an array section covers all the partitions.
    let total = if mpi.datatype(datatype).is_ok_and(|made| made.section_items().is_some()) { 1 } else { total };
    Ok((mpi.buffer("buf", buf, total, datatype).inspect(|all| tool::given_buffer("buf", all))?, partitions))
}

fn mark_ready(mpi: &Engine, request: &Request, partitions: impl IntoIterator<Item = c_int>) -> Result<()> {
    let all = request.partitions()?;
    partitions.into_iter().try_for_each(|partition| all.mark_ready(&mpi.endpoint, partition))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Psend_init(
    buf: In<c_void>, partitions: c_int, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int,
    comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    on("MPI_Psend_init", comm, |mpi, on| {
        let (buffer, partitions) = whole(mpi, buf, partitions, count, datatype, info)?;
        let (other, tag, request) = (other_end(on, "dest", dest)?, send_tag(tag)?, request.check("request")?);
        give_request(mpi, request, comm, Request::partitioned_send(on.channel(), buffer, partitions, other, tag))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Precv_init(
    buf: Out<c_void>, partitions: c_int, count: MPI_Count, datatype: MPI_Datatype, source: c_int, tag: c_int,
    comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    on("MPI_Precv_init", comm, |mpi, on| {
        let (buffer, partitions) = whole(mpi, buf, partitions, count, datatype, info)?;
        let (other, tag, request) = (other_end(on, "source", source)?, send_tag(tag)?, request.check("request")?);
        give_request(mpi, request, comm, Request::partitioned_receive(on.channel(), buffer, partitions, other, tag))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Pready(partition: c_int, request: MPI_Request) -> c_int {
    on_request("MPI_Pready", request, |mpi, request| mark_ready(mpi, request, [partition]))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Pready_range(partition_low: c_int, partition_high: c_int, request: MPI_Request) -> c_int {
    on_request("MPI_Pready_range", request, |mpi, request| {
        let all = request.partitions()?;
        let is_ordered = all.index(partition_low)? <= all.index(partition_high)?;
        ensure!(is_ordered, Arg, "partition_low is {partition_low}, above partition_high, {partition_high}");
        mark_ready(mpi, request, partition_low..=partition_high)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Pready_list(
    length: c_int, array_of_partitions: In<c_int>, request: MPI_Request,
) -> c_int {
    on_request("MPI_Pready_list", request, |mpi, request| {
        let listed = array_of_partitions.slice("array_of_partitions", length_of("length", length)?)?;
        mark_ready(mpi, request, listed.iter().copied())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Parrived(request: MPI_Request, partition: c_int, flag: Out<c_int>) -> c_int {
    if request.is_null() {
        return anytime("MPI_Parrived", || flag.set_flag("flag", true));
    }
    on_request("MPI_Parrived", request, |mpi, request| {
        let all = request.partitions()?;
        ensure!(!all.is_send(), Request, "the request is a partitioned send, not a receive");
        let index = all.index(partition)?;
        let arrived = mpi
            .endpoint
            .poll(|| (all.has_arrived(index) || !matches!(request.state(), State::Pending(_))).then_some(()));
        flag.set_flag("flag", arrived.is_some())
    })
}
