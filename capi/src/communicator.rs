//! Communicators: their accessors, and making and freeing them.

use tercet::coll::Barrier;
use tercet::comm::Communicator;
use tercet::comm::hardware::{RESOURCE_KEY, SplitType};
use tercet::p2p::Status;
use tercet::request::Request;

use super::group::{comparison, give_group};
use crate::prelude::*;

/// Runs a constructor to its end and hands out its result, which is MPI_COMM_NULL if it has none or fails.
/// No member leaves before all have come: the standard does not promise that, but programs rely on it.
pub fn construct<Made: Into<Option<Communicator>>>(
    mpi: &Engine, argument: &str, out: Out<MPI_Comm>, constructor: impl Future<Output = Result<Made>>,
) -> Result<()> {
    out.set(argument, MPI_Comm::NULL)?;
    match mpi.endpoint.block_on(constructor)?.into() {
        Some(made) => {
            // After a failure, some members may have left the constructor with an error.
            if !mpi.job.is_fault_tolerant() {
                made.team().agree_now().or_else(unless_revoked)?;
            }
            mpi.give(argument, out, Shared::new(made))
        }
        None => Ok(()),
    }
}

/// A member that is quicker may revoke a new communicator, and then needs the others to have it.
fn unless_revoked(error: Error) -> Result<()> {
    if error.class() == tercet::error::Class::Revoked { Ok(()) } else { Err(error) }
}

/// The guard of a call that gets its object's handle through a pointer.
pub fn on_pointed<H: Guarded>(
    call: &str, argument: &str, pointer: Out<H>, body: impl FnOnce(&Engine, H, &H::Object) -> Result<()>,
) -> c_int {
    match pointer.get(argument) {
        Ok(handle) => on(call, handle, |mpi, object| body(mpi, handle, object)),
        Err(error) => raise(call, error),
    }
}

/// Frees a communicator after its attributes' callbacks and `last_use` have run.
pub fn release(call: &str, comm: Out<MPI_Comm>, last_use: impl FnOnce(&Communicator) -> Result<()>) -> c_int {
    on_pointed(call, "comm", comm, |mpi, handle, object| {
        ensure!(handle.dynamic().is_some(), Comm, "{} is predefined", **object);
        object.attributes.delete_all(handle.address())?;
        last_use(object)?;
        mpi.take("comm", comm).map(drop)
    })
}

fn duplicate(
    mpi: &Engine, (handle, comm): (MPI_Comm, &Communicator), info: MPI_Info, newcomm: Out<MPI_Comm>, waits: bool,
) -> Result<()> {
    newcomm.set("newcomm", MPI_Comm::NULL)?;
    let hints = read_info(info)?;
    let copy = Shared::new_with(|| comm.duplicate());
    if waits {
        comm.team().run(&Barrier)?;
        copy.team().inherit(comm.team());
        copy.team().agree_now().or_else(unless_revoked)?;
    }
    copy.set_info(&hints);
    mpi.give("newcomm", newcomm, copy.clone())?;
    let copied = copy_attributes(handle, &comm.attributes, newcomm.get("newcomm")?, &copy.attributes);
    if copied.is_err() {
        mpi.take("newcomm", newcomm)?;
    }
    copied
}

/// The copy needs no message before its first collective, so the request is complete from the start.
fn start_duplicate(
    call: &str, handle: MPI_Comm, info: MPI_Info, newcomm: Out<MPI_Comm>, request: Out<MPI_Request>,
) -> c_int {
    on(call, handle, |mpi, comm| {
        request.check("request")?;
        duplicate(mpi, (handle, comm), info, newcomm, false)?;
        give_request(mpi, request, handle, Request::completed(Status::EMPTY))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_size(comm: MPI_Comm, size: Out<c_int>) -> c_int {
    on("MPI_Comm_size", comm, |_, comm| size.set_number("size", comm.size()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_rank(comm: MPI_Comm, rank: Out<c_int>) -> c_int {
    on("MPI_Comm_rank", comm, |_, comm| rank.set_number("rank", comm.rank()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_group(comm: MPI_Comm, group: Out<MPI_Group>) -> c_int {
    on("MPI_Comm_group", comm, |mpi, comm| give_group(mpi, "group", group, comm.scoped(comm.group())))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_compare(comm1: MPI_Comm, comm2: MPI_Comm, result: Out<c_int>) -> c_int {
    on("MPI_Comm_compare", comm1, |mpi, comm| result.set("result", comparison(comm.compare(&*mpi.get(comm2)?))))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_set_name(comm: MPI_Comm, comm_name: In<c_char>) -> c_int {
    on("MPI_Comm_set_name", comm, |_, comm| comm_name.text("comm_name").map(|name| comm.set_name(name.trim_end())))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_get_name(comm: MPI_Comm, comm_name: Out<c_char>, resultlen: Out<c_int>) -> c_int {
    let give = |name: &str| resultlen.set("resultlen", comm_name.set_text("comm_name", name, MPI_MAX_OBJECT_NAME)?);
    if comm.is_null() {
        return on_engine("MPI_Comm_get_name", |_| give("MPI_COMM_NULL"));
    }
    on("MPI_Comm_get_name", comm, |_, comm| give(&comm.name()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_set_info(comm: MPI_Comm, info: MPI_Info) -> c_int {
    on("MPI_Comm_set_info", comm, |_, comm| read_info(info).map(|info| comm.set_info(&info)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_get_info(comm: MPI_Comm, info_used: Out<MPI_Info>) -> c_int {
    on("MPI_Comm_get_info", comm, |_, comm| give_info("info_used", info_used, comm.info()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_dup(comm: MPI_Comm, newcomm: Out<MPI_Comm>) -> c_int {
    on_all("MPI_Comm_dup", comm, |mpi, object| duplicate(mpi, (comm, object), MPI_Info::NULL, newcomm, true))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_dup_with_info(comm: MPI_Comm, info: MPI_Info, newcomm: Out<MPI_Comm>) -> c_int {
    on_all("MPI_Comm_dup_with_info", comm, |mpi, object| duplicate(mpi, (comm, object), info, newcomm, true))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_idup(comm: MPI_Comm, newcomm: Out<MPI_Comm>, request: Out<MPI_Request>) -> c_int {
    start_duplicate("MPI_Comm_idup", comm, MPI_Info::NULL, newcomm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_idup_with_info(
    comm: MPI_Comm, info: MPI_Info, newcomm: Out<MPI_Comm>, request: Out<MPI_Request>,
) -> c_int {
    start_duplicate("MPI_Comm_idup_with_info", comm, info, newcomm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_create(comm: MPI_Comm, group: MPI_Group, newcomm: Out<MPI_Comm>) -> c_int {
    on_all("MPI_Comm_create", comm, |mpi, comm| {
        construct(mpi, "newcomm", newcomm, comm.create(&mpi.get(group)?.members))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_create_group(
    comm: MPI_Comm, group: MPI_Group, tag: c_int, newcomm: Out<MPI_Comm>,
) -> c_int {
    on("MPI_Comm_create_group", comm, |mpi, comm| {
        construct(mpi, "newcomm", newcomm, comm.create_group(&mpi.get(group)?.members, send_tag(tag)?))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_split(comm: MPI_Comm, color: c_int, key: c_int, newcomm: Out<MPI_Comm>) -> c_int {
    on_all("MPI_Comm_split", comm, |mpi, comm| {
        construct(mpi, "newcomm", newcomm, comm.split((color != MPI_UNDEFINED).then_some(color), key))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_split_type(
    comm: MPI_Comm, split_type: c_int, key: c_int, info: MPI_Info, newcomm: Out<MPI_Comm>,
) -> c_int {
    on_all("MPI_Comm_split_type", comm, |mpi, comm| {
        newcomm.check("newcomm")?;
        let split_type = match split_type {
            MPI_UNDEFINED => None,
            MPI_COMM_TYPE_SHARED => Some(SplitType::Shared),
            MPI_COMM_TYPE_HW_GUIDED => Some(SplitType::HardwareGuided),
            MPI_COMM_TYPE_HW_UNGUIDED => Some(SplitType::HardwareUnguided),
            MPI_COMM_TYPE_RESOURCE_GUIDED => Some(SplitType::ResourceGuided),
            _ => return Err(error!(Arg, "split_type is {split_type}, which is no MPI_COMM_TYPE_ constant")),
        };
        construct(mpi, "newcomm", newcomm, comm.split_by_type(split_type, key, &read_info(info)?))?;
        // An unguided split tells the caller, in the caller's own info, which resource it went by.
        if split_type == Some(SplitType::HardwareUnguided)
            && info.dynamic().is_some()
            && let Ok(part) = mpi.get(newcomm.get("newcomm")?)
            && let Some(resource) = part.info().get(RESOURCE_KEY)
        {
            crate::info::change(info, |info| info.set(RESOURCE_KEY, resource))?;
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Get_hw_resource_info(hw_info: Out<MPI_Info>) -> c_int {
    anytime("MPI_Get_hw_resource_info", || give_info("hw_info", hw_info, tercet::comm::hardware::confinement()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_free(comm: Out<MPI_Comm>) -> c_int {
    release("MPI_Comm_free", comm, |_| Ok(()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_test_inter(comm: MPI_Comm, flag: Out<c_int>) -> c_int {
    on("MPI_Comm_test_inter", comm, |_, comm| flag.set_flag("flag", comm.is_inter()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_remote_size(comm: MPI_Comm, size: Out<c_int>) -> c_int {
    on("MPI_Comm_remote_size", comm, |_, comm| size.set_number("size", comm.require_inter()?.size()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_remote_group(comm: MPI_Comm, group: Out<MPI_Group>) -> c_int {
    on("MPI_Comm_remote_group", comm, |mpi, comm| give_group(mpi, "group", group, comm.scoped(comm.require_inter()?)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Intercomm_create(
    local_comm: MPI_Comm, local_leader: c_int, peer_comm: MPI_Comm, remote_leader: c_int, tag: c_int,
    newintercomm: Out<MPI_Comm>,
) -> c_int {
    on_all("MPI_Intercomm_create", local_comm, |mpi, comm| {
        let bridge = || Ok(mpi.get(peer_comm)?.into_owned());
        construct(mpi, "newintercomm", newintercomm, comm.create_inter(local_leader, bridge, remote_leader, tag))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Intercomm_merge(intercomm: MPI_Comm, high: c_int, newintracomm: Out<MPI_Comm>) -> c_int {
    on_all("MPI_Intercomm_merge", intercomm, |mpi, comm| {
        construct(mpi, "newintracomm", newintracomm, comm.merge(high != 0))
    })
}
