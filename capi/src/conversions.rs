//! Handles as integers, and statuses between languages. A Fortran status has the words of a C one.

use crate::prelude::*;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_toint(comm: MPI_Comm) -> c_int {
    comm.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_fromint(comm: c_int) -> MPI_Comm {
    Named::from_int(comm)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_c2f(comm: MPI_Comm) -> MPI_Fint {
    comm.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_f2c(comm: MPI_Fint) -> MPI_Comm {
    Named::from_int(comm)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Errhandler_toint(errhandler: MPI_Errhandler) -> c_int {
    errhandler.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Errhandler_fromint(errhandler: c_int) -> MPI_Errhandler {
    Named::from_int(errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Errhandler_c2f(errhandler: MPI_Errhandler) -> MPI_Fint {
    errhandler.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Errhandler_f2c(errhandler: MPI_Fint) -> MPI_Errhandler {
    Named::from_int(errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_toint(file: MPI_File) -> c_int {
    file.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_fromint(file: c_int) -> MPI_File {
    Named::from_int(file)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_c2f(file: MPI_File) -> MPI_Fint {
    file.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_f2c(file: MPI_Fint) -> MPI_File {
    Named::from_int(file)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_toint(group: MPI_Group) -> c_int {
    group.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_fromint(group: c_int) -> MPI_Group {
    Named::from_int(group)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_c2f(group: MPI_Group) -> MPI_Fint {
    group.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_f2c(group: MPI_Fint) -> MPI_Group {
    Named::from_int(group)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_toint(info: MPI_Info) -> c_int {
    info.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_fromint(info: c_int) -> MPI_Info {
    Named::from_int(info)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_c2f(info: MPI_Info) -> MPI_Fint {
    info.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_f2c(info: MPI_Fint) -> MPI_Info {
    Named::from_int(info)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Message_toint(message: MPI_Message) -> c_int {
    message.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Message_fromint(message: c_int) -> MPI_Message {
    Named::from_int(message)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Message_c2f(message: MPI_Message) -> MPI_Fint {
    message.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Message_f2c(message: MPI_Fint) -> MPI_Message {
    Named::from_int(message)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Op_toint(op: MPI_Op) -> c_int {
    op.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Op_fromint(op: c_int) -> MPI_Op {
    Named::from_int(op)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Op_c2f(op: MPI_Op) -> MPI_Fint {
    op.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Op_f2c(op: MPI_Fint) -> MPI_Op {
    Named::from_int(op)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Request_toint(request: MPI_Request) -> c_int {
    request.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Request_fromint(request: c_int) -> MPI_Request {
    Named::from_int(request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Request_c2f(request: MPI_Request) -> MPI_Fint {
    request.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Request_f2c(request: MPI_Fint) -> MPI_Request {
    Named::from_int(request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_toint(session: MPI_Session) -> c_int {
    session.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_fromint(session: c_int) -> MPI_Session {
    Named::from_int(session)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_c2f(session: MPI_Session) -> MPI_Fint {
    session.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_f2c(session: MPI_Fint) -> MPI_Session {
    Named::from_int(session)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_toint(datatype: MPI_Datatype) -> c_int {
    datatype.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_fromint(datatype: c_int) -> MPI_Datatype {
    Named::from_int(datatype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_c2f(datatype: MPI_Datatype) -> MPI_Fint {
    datatype.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_f2c(datatype: MPI_Fint) -> MPI_Datatype {
    Named::from_int(datatype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_toint(win: MPI_Win) -> c_int {
    win.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_fromint(win: c_int) -> MPI_Win {
    Named::from_int(win)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_c2f(win: MPI_Win) -> MPI_Fint {
    win.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_f2c(win: MPI_Fint) -> MPI_Win {
    Named::from_int(win)
}

fn copy_status<From, To>(call: &str, from: In<From>, to: Out<To>) -> c_int {
    anytime(call, || {
        let (status, to) = (from.cast().status("the source")?, to.cast::<MPI_Status>());
        ensure!(!to.is_ignored(), Arg, "the destination is MPI_STATUS_IGNORE");
        to.set("the destination", status)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Status_c2f(c_status: In<MPI_Status>, f_status: Out<MPI_Fint>) -> c_int {
    copy_status("MPI_Status_c2f", c_status, f_status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Status_c2f08(c_status: In<MPI_Status>, f08_status: Out<MPI_F08_status>) -> c_int {
    copy_status("MPI_Status_c2f08", c_status, f08_status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Status_f2c(f_status: In<MPI_Fint>, c_status: Out<MPI_Status>) -> c_int {
    copy_status("MPI_Status_f2c", f_status, c_status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Status_f2f08(f_status: In<MPI_Fint>, f08_status: Out<MPI_F08_status>) -> c_int {
    copy_status("MPI_Status_f2f08", f_status, f08_status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Status_f082c(f08_status: In<MPI_F08_status>, c_status: Out<MPI_Status>) -> c_int {
    copy_status("MPI_Status_f082c", f08_status, c_status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Status_f082f(f08_status: In<MPI_F08_status>, f_status: Out<MPI_Fint>) -> c_int {
    copy_status("MPI_Status_f082f", f08_status, f_status)
}
