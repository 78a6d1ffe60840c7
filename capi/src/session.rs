//! Sessions, their process sets, and communicators that have no parent.

use tercet::comm::{Communicator, ProcessSet, ScopedGroup, Session};

use super::communicator::{construct, on_pointed};
use super::group::give_group;
use crate::prelude::*;

impl Stored for MPI_Session {
    type Object = Shared<Session>;

    fn table(mpi: &Engine) -> &Table<Shared<Session>> {
        &mpi.objects.sessions
    }
}

impl Guarded for MPI_Session {
    fn error_handler(session: &Shared<Session>) -> &Lock<ErrorHandler> {
        &session.error_handler
    }
}

/// The guard of a call that makes an `H` from no other object, and so raises errors on the handler that it is given.
fn with_handler<H: Guarded>(
    call: &str, errhandler: MPI_Errhandler, body: impl FnOnce(ErrorHandler) -> Result<()>,
) -> c_int {
    match read_error_handler::<H>(errhandler) {
        Ok(handler) => {
            body(handler.clone()).map_or_else(|error| raise_through(call, &handler, H::NULL, error), |()| MPI_SUCCESS)
        }
        Err(error) => raise(call, error),
    }
}

fn read_tag<'call>(stringtag: In<c_char>) -> Result<&'call [u8]> {
    let tag = stringtag.bytes("stringtag")?;
    ensure!(tag.len() <= MPI_MAX_STRINGTAG_LEN as usize, Arg, "stringtag is longer than MPI_MAX_STRINGTAG_LEN");
    Ok(tag)
}

async fn with_hints(
    info: MPI_Info, made: impl Future<Output = Result<Option<Communicator>>>,
) -> Result<Option<Communicator>> {
    let hints = read_info(info)?;
    Ok(made.await?.inspect(|made| made.set_info(&hints)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_init(
    info: MPI_Info, errhandler: MPI_Errhandler, session: Out<MPI_Session>,
) -> c_int {
    with_handler::<MPI_Session>("MPI_Session_init", errhandler, |handler| {
        session.check("session")?;
        let info = read_info(info)?;
        let mpi = lifecycle::begin_session()?;
        mpi.give("session", session, Shared::new(Session::new(&info, handler)))
            .inspect_err(|_| lifecycle::end_session())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_finalize(session: Out<MPI_Session>) -> c_int {
    let code = on_pointed("MPI_Session_finalize", "session", session, |mpi, handle, _| {
        mpi.end_scope(handle.dynamic())?;
        mpi.take("session", session).map(drop)
    });
    // Outside the guard, which borrows the engine that this may stop.
    if code == MPI_SUCCESS {
        lifecycle::end_session();
    }
    code
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_get_info(session: MPI_Session, info_used: Out<MPI_Info>) -> c_int {
    on("MPI_Session_get_info", session, |_, session| give_info("info_used", info_used, session.info()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_get_num_psets(
    session: MPI_Session, info: MPI_Info, npset_names: Out<c_int>,
) -> c_int {
    on("MPI_Session_get_num_psets", session, |_, _| {
        read_info(info)?;
        npset_names.set_number("npset_names", ProcessSet::ALL.len())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_get_nth_pset(
    session: MPI_Session, info: MPI_Info, n: c_int, pset_len: Out<c_int>, pset_name: Out<c_char>,
) -> c_int {
    on("MPI_Session_get_nth_pset", session, |_, _| {
        read_info(info)?;
        let missing = || error!(Arg, "n is {n}, but there are {} process sets", ProcessSet::ALL.len());
        pset_name.set_sized_text("pset_name", ProcessSet::ALL.get(n as usize).ok_or_else(missing)?.name(), pset_len)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_get_pset_info(
    session: MPI_Session, pset_name: In<c_char>, info: Out<MPI_Info>,
) -> c_int {
    on("MPI_Session_get_pset_info", session, |mpi, _| {
        give_info("info", info, ProcessSet::named(&pset_name.text("pset_name")?)?.info(&mpi.endpoint))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_from_session_pset(
    session: MPI_Session, pset_name: In<c_char>, newgroup: Out<MPI_Group>,
) -> c_int {
    on("MPI_Group_from_session_pset", session, |mpi, _| {
        let members = ProcessSet::named(&pset_name.text("pset_name")?)?.members(&mpi.endpoint);
        give_group(mpi, "newgroup", newgroup, ScopedGroup { members, session: session.dynamic() })
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_create_from_group(
    group: MPI_Group, stringtag: In<c_char>, info: MPI_Info, errhandler: MPI_Errhandler, newcomm: Out<MPI_Comm>,
) -> c_int {
    with_handler::<MPI_Comm>("MPI_Comm_create_from_group", errhandler, |handler| {
        let mpi = engine()?;
        let group = mpi.get(group)?;
        let made = Communicator::from_group(&mpi.endpoint, &group, read_tag(stringtag)?, handler);
        construct(mpi, "newcomm", newcomm, with_hints(info, made))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Intercomm_create_from_groups(
    local_group: MPI_Group, local_leader: c_int, remote_group: MPI_Group, remote_leader: c_int, stringtag: In<c_char>,
    info: MPI_Info, errhandler: MPI_Errhandler, newintercomm: Out<MPI_Comm>,
) -> c_int {
    with_handler::<MPI_Comm>("MPI_Intercomm_create_from_groups", errhandler, |handler| {
        let mpi = engine()?;
        // Only the leader has to give a valid remote group.
        let (local, remote) = (mpi.get(local_group)?, mpi.get(remote_group).ok());
        let remote = (remote.as_ref().map(|remote| &remote.members), remote_leader);
        let made = Communicator::inter_from_groups(
            &mpi.endpoint,
            (&local, local_leader),
            remote,
            read_tag(stringtag)?,
            handler,
        );
        construct(mpi, "newintercomm", newintercomm, with_hints(info, made))
    })
}
