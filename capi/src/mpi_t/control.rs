//! Control variables: the `TERCET_*` settings, under the same names.

use tercet::config::{self, Kind, Setting};
use tercet::datatype::Predefined;

use super::*;

type MPI_T_cvar_handle = ToolHandle;

/// The elements of a string variable, with its terminator.
const TEXT_CAPACITY: c_int = 256;

fn setting_of(handle: MPI_T_cvar_handle) -> Answer<&'static Setting> {
    with_entry(handle, |entry| if let Entry::Control(setting) = entry { Some(*setting) } else { None })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_cvar_get_num(num_cvar: Out<c_int>) -> c_int {
    count(config::ALL, num_cvar)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_cvar_get_index(name: In<c_char>, cvar_index: Out<c_int>) -> c_int {
    index_by_name(config::ALL, name, cvar_index, |setting, name| setting.name == name)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_cvar_get_info(
    cvar_index: c_int, name: Out<c_char>, name_len: Out<c_int>, verbosity: Out<c_int>, datatype: Out<MPI_Datatype>,
    enumtype: Out<MPI_T_enum>, desc: Out<c_char>, desc_len: Out<c_int>, bind: Out<c_int>, scope: Out<c_int>,
) -> c_int {
    on_tool(|| {
        let setting = at(config::ALL, cvar_index)?;
        let (element, reach) = match setting.kind {
            Kind::Switch => (Predefined::Int, MPI_T_SCOPE_ALL_EQ),
            Kind::Count | Kind::Bytes => (Predefined::UnsignedLongLong, MPI_T_SCOPE_ALL_EQ),
            Kind::Text | Kind::Choice(_) => (Predefined::Char, MPI_T_SCOPE_READONLY),
        };
        verbosity.set_if_wanted(MPI_T_VERBOSITY_TUNER_BASIC);
        datatype.set_if_wanted(element.into());
        enumtype.set_if_wanted(MPI_T_ENUM_NULL);
        bind.set_if_wanted(MPI_T_BIND_NO_OBJECT);
        scope.set_if_wanted(reach);
        describe(Text(name, name_len), Text(desc, desc_len), (setting.name, setting.help))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_cvar_handle_alloc(
    cvar_index: c_int, _obj_handle: Out<c_void>, handle: Out<MPI_T_cvar_handle>, count: Out<c_int>,
) -> c_int {
    on_tool(|| {
        let setting = at(config::ALL, cvar_index)?;
        count.set("count", if matches!(setting.kind, Kind::Text | Kind::Choice(_)) { TEXT_CAPACITY } else { 1 })?;
        Ok(handle.check("handle")?.set("handle", insert(Entry::Control(setting))?)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_cvar_handle_free(handle: Out<MPI_T_cvar_handle>) -> c_int {
    on_tool(|| {
        let freed = handle.get("handle")?;
        setting_of(freed)?;
        remove(freed);
        Ok(handle.set("handle", MPI_T_CVAR_HANDLE_NULL)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_cvar_read(handle: MPI_T_cvar_handle, buf: Out<c_void>) -> c_int {
    on_tool(|| {
        let setting = setting_of(handle)?;
        Ok(match setting.kind {
            Kind::Switch => buf.cast::<c_int>().set_number("buf", setting.get()),
            Kind::Count | Kind::Bytes => buf.cast().set("buf", setting.get()),
            Kind::Text | Kind::Choice(_) => {
                buf.cast::<c_char>().set_text("buf", &setting.text(), TEXT_CAPACITY).map(drop)
            }
        }?)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_cvar_write(handle: MPI_T_cvar_handle, buf: In<c_void>) -> c_int {
    on_tool(|| {
        let setting = setting_of(handle)?;
        setting.set(match setting.kind {
            Kind::Switch => length_of("buf", buf.cast::<c_int>().get("buf")?)? as u64,
            Kind::Count | Kind::Bytes => buf.cast().get("buf")?,
            Kind::Text | Kind::Choice(_) => return Err(Refusal(MPI_T_ERR_CVAR_SET_NEVER)),
        });
        Ok(())
    })
}
