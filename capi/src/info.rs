//! Info objects, which work at any time and from any thread.

use tercet::object::Kind;
use tercet::platform::process;
use tercet::sync::ProcessLock;

use crate::prelude::*;

static INFOS: ProcessLock<Table<Info>> = ProcessLock::new(Table::new(Kind::Info));

/// Only MPICH's limit leaves out the terminator.
const KEY_CAPACITY: c_int = MPI_MAX_INFO_KEY + matches!(ABI, Abi::Mpich) as c_int;

pub fn release() {
    INFOS.lock().drain();
}

pub fn change<R>(handle: MPI_Info, change: impl FnOnce(&mut Info) -> R) -> Result<R> {
    ensure!(handle != MPI_INFO_ENV, Info, "MPI_INFO_ENV cannot be changed");
    handle.dynamic().and_then(|place| INFOS.lock().with(place, change)).ok_or_else(|| handle.invalid())
}

fn look<R>(handle: MPI_Info, look: impl FnOnce(&Info) -> R) -> Result<R> {
    if handle == MPI_INFO_ENV {
        return Ok(look(&running_environment()));
    }
    change(handle, |info| look(info))
}

/// A copy of the hints that a call was given. `MPI_INFO_NULL` has none.
#[inline]
pub fn read_info(handle: MPI_Info) -> Result<Info> {
    if handle.is_null() { Ok(Info::new()) } else { look(handle, Info::clone) }
}

pub fn give_info(name: &str, out: Out<MPI_Info>, info: Info) -> Result<()> {
    out.check(name)?;
    let place = INFOS.lock().insert(info)?;
    out.set(name, MPI_Info::from_handle(place))
}

fn command_line() -> Vec<String> {
    std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect()
}

fn environment(command_line: &[String]) -> Info {
    let (command, arguments) = command_line.split_first().unzip();
    let entries = [
        ("command", command.cloned()),
        ("argv", arguments.filter(|words| !words.is_empty()).map(|words| words.join(" "))),
        ("maxprocs", ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"].iter().find_map(|name| std::env::var(name).ok())),
        ("host", Some(process::host_name())),
        ("arch", Some(std::env::consts::ARCH.into())),
        ("wdir", std::env::current_dir().ok().map(|folder| folder.display().to_string())),
        (
            "mpi_initial_errhandler",
            Some(std::env::var(tercet::boot::control::HANDLER_VARIABLE).unwrap_or("mpi_errors_are_fatal".into())),
        ),
        ("mpi_memory_alloc_kinds", Some(tercet::comm::memory_kinds())),
    ];
    let clipped = |value: String| value[..value.floor_char_boundary(MPI_MAX_INFO_VAL as usize - 1)].to_owned();
    entries.into_iter().filter_map(|(key, value)| Some((key, clipped(value?)))).collect()
}

/// `MPI_INFO_ENV` also has what is known only once MPI runs; `MPI_Info_create_env` gives the same at any time.
fn running_environment() -> Info {
    let mut info = environment(&command_line());
    if let Some(job) = lifecycle::job() {
        info.set("maxprocs", job.size().to_string());
    }
    let level = lifecycle::world().map(|world| world.thread_level);
    if let Some((_, name)) = lifecycle::THREAD_LEVELS.iter().find(|(known, _)| Some(*known) == level) {
        info.set("thread_level", *name);
    }
    info
}

fn key_of<'call>(key: In<c_char>) -> Result<Cow<'call, str>> {
    ensure!(!key.is_null(), InfoKey, "key is a null pointer");
    let (length, longest) = (key.bytes("key")?.len(), KEY_CAPACITY as usize - 1);
    ensure!((1..=longest).contains(&length), InfoKey, "key has {length} characters, but must have 1 to {longest}");
    key.text("key")
}

/// Sets `flag`, and passes the value on if there is one.
fn with_value(info: MPI_Info, key: In<c_char>, flag: Out<c_int>, found: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let key = key_of(key)?;
    look(info, |info| {
        let value = info.get(&key);
        flag.set_flag("flag", value.is_some())?;
        value.map_or(Ok(()), found)
    })?
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_create(info: Out<MPI_Info>) -> c_int {
    anytime("MPI_Info_create", || give_info("info", info, Info::new()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_create_env(argc: c_int, argv: Out<Out<c_char>>, info: Out<MPI_Info>) -> c_int {
    anytime("MPI_Info_create_env", || {
        let given = if argv.is_null() { &[] } else { argv.slice("argv", length_of("argc", argc)?)? };
        let given = given.iter().map(|word| Ok(word.text("argv")?.into_owned())).collect::<Result<Vec<_>>>()?;
        give_info("info", info, environment(&if given.is_empty() { command_line() } else { given }))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_dup(info: MPI_Info, newinfo: Out<MPI_Info>) -> c_int {
    anytime("MPI_Info_dup", || give_info("newinfo", newinfo, look(info, Info::clone)?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_free(info: Out<MPI_Info>) -> c_int {
    anytime("MPI_Info_free", || {
        let handle = info.get("info")?;
        ensure!(handle != MPI_INFO_ENV, Info, "MPI_INFO_ENV cannot be freed");
        handle.dynamic().and_then(|place| INFOS.lock().remove(place)).ok_or_else(|| handle.invalid())?;
        info.set("info", MPI_INFO_NULL)
    })
}

pub fn set(info: MPI_Info, key: In<c_char>, value: &str) -> Result<()> {
    let (length, longest) = (value.len(), MPI_MAX_INFO_VAL as usize);
    ensure!(length <= longest, InfoValue, "value has {length} characters, but MPI_MAX_INFO_VAL is {longest}");
    let key = key_of(key)?;
    change(info, |info| info.set(key, value))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_set(info: MPI_Info, key: In<c_char>, value: In<c_char>) -> c_int {
    anytime("MPI_Info_set", || {
        ensure!(!value.is_null(), InfoValue, "value is a null pointer");
        set(info, key, &value.text("value")?)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_delete(info: MPI_Info, key: In<c_char>) -> c_int {
    anytime("MPI_Info_delete", || {
        let key = key_of(key)?;
        ensure!(change(info, |info| info.delete(&key))?, InfoNokey, "the info has no key \"{key}\"");
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_get(
    info: MPI_Info, key: In<c_char>, valuelen: c_int, value: Out<c_char>, flag: Out<c_int>,
) -> c_int {
    anytime("MPI_Info_get", || {
        let capacity = length_of("valuelen", valuelen)? + 1;
        with_value(info, key, flag, |text| value.set_text("value", text, capacity).map(drop))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_get_string(
    info: MPI_Info, key: In<c_char>, buflen: Out<c_int>, value: Out<c_char>, flag: Out<c_int>,
) -> c_int {
    anytime("MPI_Info_get_string", || with_value(info, key, flag, |text| value.set_sized_text("value", text, buflen)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_get_valuelen(
    info: MPI_Info, key: In<c_char>, valuelen: Out<c_int>, flag: Out<c_int>,
) -> c_int {
    anytime("MPI_Info_get_valuelen", || with_value(info, key, flag, |text| valuelen.set_number("valuelen", text.len())))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_get_nkeys(info: MPI_Info, nkeys: Out<c_int>) -> c_int {
    anytime("MPI_Info_get_nkeys", || nkeys.set_number("nkeys", look(info, |info| info.iter().len())?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_get_nthkey(info: MPI_Info, n: c_int, key: Out<c_char>) -> c_int {
    anytime("MPI_Info_get_nthkey", || {
        look(info, |info| {
            let beyond = || error!(Arg, "n is {n}, but the info has {} keys", info.iter().len());
            let text = info.nth_key(length_of("n", n)?).ok_or_else(beyond)?;
            key.set_text("key", text, KEY_CAPACITY).map(drop)
        })?
    })
}
