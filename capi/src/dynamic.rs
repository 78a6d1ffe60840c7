//! Dynamic processes: spawning, ports, names, joining and disconnecting.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use tercet::boot::{Listing, Program};
use tercet::comm::Communicator;
use tercet::comm::dynamic::{self, Names};

use super::communicator::{construct, release};
use crate::prelude::*;

fn os_text(argument: &str, text: In<c_char>) -> Result<OsString> {
    Ok(OsStr::from_bytes(text.bytes(argument)?).into())
}

fn read_program(command: In<c_char>, argv: Out<Out<c_char>>, maxprocs: c_int, info: MPI_Info) -> Result<Program> {
    // MPI_ARGV_NULL is a null pointer, which ends the list at once.
    let words = (0..).map_while(|index| argv.at(index).get("argv").ok().filter(|word| !word.is_null()));
    let arguments = words.map(|word| os_text("argv", word.into())).collect::<Result<_>>()?;
    dynamic::program(os_text("command", command)?, arguments, maxprocs, &read_info(info)?)
}

/// Makes a communicator that may reach another job.
fn meet(
    mpi: &Engine, argument: &str, new: Out<MPI_Comm>, making: impl Future<Output = Result<Communicator>>,
) -> Result<()> {
    mpi.job.mark_disconnected(false);
    construct(mpi, argument, new, making)
}

/// Only the root reads `programs`, so only the root knows how many error codes a failure needs.
fn spawn(
    call: &str, programs: impl FnOnce() -> Result<Vec<Program>>, root: c_int, comm: MPI_Comm, intercomm: Out<MPI_Comm>,
    array_of_errcodes: Out<c_int>,
) -> c_int {
    on(call, comm, |mpi, comm| {
        let mut processes = 0;
        let outcome = meet(mpi, "intercomm", intercomm, async {
            let count = |programs: &Vec<Program>| processes = programs.iter().map(|program| program.count).sum();
            let children = comm.spawn(root, &mpi.job, || programs().inspect(count)).await?;
            processes = children.require_inter()?.size();
            Ok(children)
        });
        if !array_of_errcodes.is_null() {
            let code = outcome.as_ref().map_or_else(|error| error_code(call, error), |()| MPI_SUCCESS);
            array_of_errcodes.fill("array_of_errcodes", (0..processes).map(|_| code))?;
        }
        outcome
    })
}

fn listing(port: &str) -> Listing {
    Listing::Port(dynamic::socket_name(port).into())
}

fn give_port_name(port_name: Out<c_char>, name: &str) -> Result<()> {
    port_name.set_text("port_name", name, MPI_MAX_PORT_NAME).map(drop)
}

/// The guard of the calls on service names. None of them knows any info key.
fn on_service(
    call: &str, service_name: In<c_char>, info: MPI_Info, body: impl FnOnce(&Engine, &str) -> Result<()>,
) -> c_int {
    on_engine(call, |mpi| read_info(info).and_then(|_| body(mpi, &service_name.text("service_name")?)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_spawn(
    command: In<c_char>, argv: Out<Out<c_char>>, maxprocs: c_int, info: MPI_Info, root: c_int, comm: MPI_Comm,
    intercomm: Out<MPI_Comm>, array_of_errcodes: Out<c_int>,
) -> c_int {
    let programs = || Ok(vec![read_program(command, argv, maxprocs, info)?]);
    spawn("MPI_Comm_spawn", programs, root, comm, intercomm, array_of_errcodes)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_spawn_multiple(
    count: c_int, array_of_commands: Out<Out<c_char>>, array_of_argv: Out<Out<Out<c_char>>>,
    array_of_maxprocs: In<c_int>, array_of_info: In<MPI_Info>, root: c_int, comm: MPI_Comm, intercomm: Out<MPI_Comm>,
    array_of_errcodes: Out<c_int>,
) -> c_int {
    let programs = || {
        let count = length_of("count", count)?;
        let commands = array_of_commands.cast::<In<c_char>>().slice("array_of_commands", count)?;
        let argvs = (!array_of_argv.is_null()).then(|| array_of_argv.slice("array_of_argv", count)).transpose()?;
        let (maxprocs, infos) =
            (array_of_maxprocs.slice("array_of_maxprocs", count)?, array_of_info.slice("array_of_info", count)?);
        (0..count)
            .map(|at| read_program(commands[at], argvs.map_or(Out::NULL, |argvs| argvs[at]), maxprocs[at], infos[at]))
            .collect()
    };
    spawn("MPI_Comm_spawn_multiple", programs, root, comm, intercomm, array_of_errcodes)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_get_parent(parent: Out<MPI_Comm>) -> c_int {
    on_engine("MPI_Comm_get_parent", |mpi| {
        parent.set("parent", mpi.parent().map_or(MPI_Comm::NULL, MPI_Comm::from_handle))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Open_port(info: MPI_Info, port_name: Out<c_char>) -> c_int {
    on_engine("MPI_Open_port", |mpi| {
        read_info(info)?;
        port_name.check("port_name")?;
        let name = mpi.ports.open(&mpi.endpoint)?;
        mpi.job.advertise(listing(&name), Some(dynamic::socket_name(&name)));
        give_port_name(port_name, &name)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Close_port(port_name: In<c_char>) -> c_int {
    on_engine("MPI_Close_port", |mpi| {
        let name = port_name.text("port_name")?;
        mpi.ports.close(&name).map(|()| mpi.job.advertise(listing(&name), None))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_accept(
    port_name: In<c_char>, info: MPI_Info, root: c_int, comm: MPI_Comm, newcomm: Out<MPI_Comm>,
) -> c_int {
    on("MPI_Comm_accept", comm, |mpi, comm| {
        let name = || read_info(info).and_then(|_| Ok(port_name.text("port_name")?.into()));
        meet(mpi, "newcomm", newcomm, comm.accept(root, &mpi.ports, name))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_connect(
    port_name: In<c_char>, info: MPI_Info, root: c_int, comm: MPI_Comm, newcomm: Out<MPI_Comm>,
) -> c_int {
    on("MPI_Comm_connect", comm, |mpi, comm| {
        let port = || {
            let (name, info) = (String::from(port_name.text("port_name")?), read_info(info)?);
            mpi.job.find_port(listing(&name));
            Ok((name, info))
        };
        meet(mpi, "newcomm", newcomm, comm.connect(root, port))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_join(fd: c_int, intercomm: Out<MPI_Comm>) -> c_int {
    on("MPI_Comm_join", MPI_COMM_SELF, |mpi, own| meet(mpi, "intercomm", intercomm, own.join(fd)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_disconnect(comm: Out<MPI_Comm>) -> c_int {
    let code = release("MPI_Comm_disconnect", comm, Communicator::disconnect);
    lifecycle::running().filter(|mpi| mpi.job.parent_port().is_some()).inspect(|mpi| mpi.note_disconnection());
    code
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Publish_name(service_name: In<c_char>, info: MPI_Info, port_name: In<c_char>) -> c_int {
    on_service("MPI_Publish_name", service_name, info, |mpi, service| {
        let port = port_name.text("port_name")?;
        mpi.names.publish(mpi.job.id(), service, &port)?;
        mpi.job.advertise(Listing::Service(service.into()), Some(&port));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Unpublish_name(service_name: In<c_char>, info: MPI_Info, port_name: In<c_char>) -> c_int {
    on_service("MPI_Unpublish_name", service_name, info, |mpi, service| {
        mpi.names.unpublish(service, &port_name.text("port_name")?)?;
        mpi.job.advertise(Listing::Service(service.into()), None);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Lookup_name(service_name: In<c_char>, info: MPI_Info, port_name: Out<c_char>) -> c_int {
    on_service("MPI_Lookup_name", service_name, info, |mpi, service| {
        let in_job = mpi.job.find_port(Listing::Service(service.into()));
        give_port_name(port_name, &in_job.map_or_else(|| Names::look_up(mpi.job.id(), service), Ok)?)
    })
}
