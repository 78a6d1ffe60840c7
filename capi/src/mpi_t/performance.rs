//! Performance variables. Each is one `unsigned long long`, bound to no object.

use tercet::datatype::Predefined;
use tercet::tool::mpi_t::{Variable, VariableClass};

use super::*;

type MPI_T_pvar_session = ToolHandle;
type MPI_T_pvar_handle = ToolHandle;

fn class_of(variable: &Variable) -> c_int {
    match variable.class() {
        VariableClass::Level => MPI_T_PVAR_CLASS_LEVEL,
        VariableClass::Counter => MPI_T_PVAR_CLASS_COUNTER,
    }
}

fn check_session(session: MPI_T_pvar_session) -> Answer {
    with_entry(session, |entry| matches!(entry, Entry::Session).then_some(()))
        .or(Err(Refusal(MPI_T_ERR_INVALID_SESSION)))
}

fn handles_of(wanted: MPI_T_pvar_session) -> Vec<MPI_T_pvar_handle> {
    let belongs = |entry: &Entry| matches!(entry, Entry::Measurement { session, .. } if *session == wanted);
    ENTRIES.lock().handles_where(belongs).into_iter().map(|handle| handle.0 as ToolHandle).collect()
}

fn with_measurement<R>(
    wanted: MPI_T_pvar_session, handle: MPI_T_pvar_handle, visit: impl FnOnce(&mut Measurement) -> Answer<R>,
) -> Answer<R> {
    check_session(wanted)?;
    with_entry(handle, |entry| match entry {
        Entry::Measurement { session, measurement } if *session == wanted => Some(visit(measurement)),
        _ => None,
    })?
}

fn counter(measurement: &mut Measurement, refusal: c_int) -> Answer<&mut Measurement> {
    if measurement.class == VariableClass::Counter { Ok(measurement) } else { Err(Refusal(refusal)) }
}

/// A level refuses the change, unless it is only one of `MPI_T_PVAR_ALL_HANDLES`.
fn change(
    session: MPI_T_pvar_session, handle: MPI_T_pvar_handle, refusal: c_int, change: fn(&mut Measurement),
) -> c_int {
    let change_one =
        |handle| with_measurement(session, handle, |measurement| counter(measurement, refusal).map(change));
    on_tool(|| {
        if handle != MPI_T_PVAR_ALL_HANDLES {
            return change_one(handle);
        }
        handles_of(session).into_iter().for_each(|handle| _ = change_one(handle));
        check_session(session)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_pvar_get_num(num_pvar: Out<c_int>) -> c_int {
    count(&Variable::all(), num_pvar)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_pvar_get_index(name: In<c_char>, var_class: c_int, pvar_index: Out<c_int>) -> c_int {
    let is_named = |variable: &Variable, name: &str| variable.name == name && class_of(variable) == var_class;
    index_by_name(&Variable::all(), name, pvar_index, is_named)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_pvar_get_info(
    pvar_index: c_int, name: Out<c_char>, name_len: Out<c_int>, verbosity: Out<c_int>, var_class: Out<c_int>,
    datatype: Out<MPI_Datatype>, enumtype: Out<MPI_T_enum>, desc: Out<c_char>, desc_len: Out<c_int>, bind: Out<c_int>,
    readonly: Out<c_int>, continuous: Out<c_int>, atomic: Out<c_int>,
) -> c_int {
    on_tool(|| {
        let variable = at(&Variable::all(), pvar_index)?;
        let is_level = variable.class() == VariableClass::Level;
        var_class.set_if_wanted(class_of(&variable));
        datatype.set_if_wanted(Predefined::UnsignedLongLong.into());
        verbosity.set_if_wanted(MPI_T_VERBOSITY_USER_BASIC);
        enumtype.set_if_wanted(MPI_T_ENUM_NULL);
        bind.set_if_wanted(MPI_T_BIND_NO_OBJECT);
        readonly.set_if_wanted(is_level.into());
        continuous.set_if_wanted(is_level.into());
        atomic.set_if_wanted((!is_level).into());
        describe(Text(name, name_len), Text(desc, desc_len), (&variable.name, &variable.help))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_pvar_session_create(session: Out<MPI_T_pvar_session>) -> c_int {
    on_tool(|| Ok(session.check("session")?.set("session", insert(Entry::Session)?)?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_pvar_session_free(session: Out<MPI_T_pvar_session>) -> c_int {
    on_tool(|| {
        let freed = session.get("session")?;
        check_session(freed)?;
        handles_of(freed).into_iter().chain([freed]).for_each(remove);
        Ok(session.set("session", MPI_T_PVAR_SESSION_NULL)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_pvar_handle_alloc(
    session: MPI_T_pvar_session, pvar_index: c_int, _obj_handle: Out<c_void>, handle: Out<MPI_T_pvar_handle>,
    count: Out<c_int>,
) -> c_int {
    on_tool(|| {
        check_session(session)?;
        let measurement = Measurement::of(&at(&Variable::all(), pvar_index)?);
        count.set("count", 1)?;
        Ok(handle.check("handle")?.set("handle", insert(Entry::Measurement { session, measurement })?)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_pvar_handle_free(session: MPI_T_pvar_session, handle: Out<MPI_T_pvar_handle>) -> c_int {
    on_tool(|| {
        let freed = handle.get("handle")?;
        with_measurement(session, freed, |_| Ok(()))?;
        remove(freed);
        Ok(handle.set("handle", MPI_T_PVAR_HANDLE_NULL)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_pvar_start(session: MPI_T_pvar_session, handle: MPI_T_pvar_handle) -> c_int {
    change(session, handle, MPI_T_ERR_PVAR_NO_STARTSTOP, |counter| counter.set_running(true))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_pvar_stop(session: MPI_T_pvar_session, handle: MPI_T_pvar_handle) -> c_int {
    change(session, handle, MPI_T_ERR_PVAR_NO_STARTSTOP, |counter| counter.set_running(false))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_pvar_reset(session: MPI_T_pvar_session, handle: MPI_T_pvar_handle) -> c_int {
    change(session, handle, MPI_T_ERR_PVAR_NO_WRITE, |counter| _ = counter.replace(0))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_pvar_read(
    session: MPI_T_pvar_session, handle: MPI_T_pvar_handle, buf: Out<c_void>,
) -> c_int {
    on_tool(|| with_measurement(session, handle, |measured| Ok(buf.cast().set("buf", measured.read(engine().ok()))?)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_pvar_readreset(
    session: MPI_T_pvar_session, handle: MPI_T_pvar_handle, buf: Out<c_void>,
) -> c_int {
    let take = |measurement: &mut Measurement| Ok(counter(measurement, MPI_T_ERR_PVAR_NO_WRITE)?.replace(0));
    on_tool(|| Ok(buf.cast().check("buf")?.set("buf", with_measurement(session, handle, take)?)?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_pvar_write(
    session: MPI_T_pvar_session, handle: MPI_T_pvar_handle, buf: In<c_void>,
) -> c_int {
    on_tool(|| {
        with_measurement(session, handle, |measurement| {
            counter(measurement, MPI_T_ERR_PVAR_NO_WRITE)?.replace(buf.cast().get("buf")?);
            Ok(())
        })
    })
}
