//! The tool interface, MPI_T. It has a life of its own, returns its own codes and calls no error handler.

mod categories;
mod control;
mod events;
mod performance;

use tercet::config::Setting;
use tercet::object::Kind;
use tercet::sync::ProcessLock;
use tercet::tool::mpi_t::{self, Measurement, Occurrence};

use crate::prelude::*;

/// A place in the tools' table; a pointer in C.
type ToolHandle = usize;
type MPI_T_enum = ToolHandle;

enum Entry {
    Control(&'static Setting),
    Session,
    Measurement { session: ToolHandle, measurement: Measurement },
    Registration(events::Registered),
    Occurrence(Occurrence),
}

static USERS: ProcessLock<usize> = ProcessLock::new(0);
static ENTRIES: ProcessLock<Table<Entry>> = ProcessLock::new(Table::new(Kind::Tool));

/// One of the `MPI_T_ERR_*` codes.
struct Refusal(c_int);
type Answer<T = ()> = std::result::Result<T, Refusal>;

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(if error.class() == Class::NoMem { MPI_T_ERR_MEMORY } else { MPI_T_ERR_INVALID })
    }
}

pub fn release() {
    mpi_t::stop_listening();
    ENTRIES.lock().drain();
}

fn on_tool(body: impl FnOnce() -> Answer) -> c_int {
    if *USERS.lock() == 0 {
        return MPI_T_ERR_NOT_INITIALIZED;
    }
    body().map_or_else(|Refusal(code)| code, |()| MPI_SUCCESS)
}

fn insert(entry: Entry) -> Answer<ToolHandle> {
    Ok(ENTRIES.lock().insert(entry).map_err(|_| Refusal(MPI_T_ERR_OUT_OF_HANDLES))?.0 as ToolHandle)
}

/// Refuses the handle unless `visit` accepts its entry.
fn with_entry<R>(handle: ToolHandle, visit: impl FnOnce(&mut Entry) -> Option<R>) -> Answer<R> {
    let visited = u32::try_from(handle).ok().and_then(|place| ENTRIES.lock().with(Handle(place), visit));
    visited.flatten().ok_or(Refusal(MPI_T_ERR_INVALID_HANDLE))
}

fn remove(handle: ToolHandle) {
    ENTRIES.lock().remove(Handle(handle as u32));
}

fn at<T: Clone>(list: &[T], index: c_int) -> Answer<T> {
    usize::try_from(index).ok().and_then(|index| list.get(index)).cloned().ok_or(Refusal(MPI_T_ERR_INVALID_INDEX))
}

fn count<T>(list: &[T], out: Out<c_int>) -> c_int {
    on_tool(|| Ok(out.set_number("the number", list.len())?))
}

fn index_by_name<T>(list: &[T], name: In<c_char>, out: Out<c_int>, is_named: impl Fn(&T, &str) -> bool) -> c_int {
    on_tool(|| {
        let name = name.text("name")?;
        let index = list.iter().position(|item| is_named(item, &name)).ok_or(Refusal(MPI_T_ERR_INVALID_NAME))?;
        Ok(out.set_number("the index", index)?)
    })
}

/// A buffer for a string and the place of its length; the program may leave out either.
struct Text(Out<c_char>, Out<c_int>);

impl Text {
    /// The length counts the terminator: that of what was written, or of all `text` if nothing was.
    fn set(self, text: &str) -> Answer {
        let Self(buffer, length) = self;
        if let Ok(room) = length.get("the length") {
            let asks_length = buffer.is_null() || room == 0;
            length.set_if_wanted(
                1 + if asks_length { text.len() as c_int } else { buffer.set_text("the string", text, room)? },
            );
        }
        Ok(())
    }
}

fn describe(name: Text, help: Text, texts: (&str, &str)) -> Answer {
    name.set(texts.0).and(help.set(texts.1))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_init_thread(required: c_int, provided: Out<c_int>) -> c_int {
    let Ok(level) = thread_level(required) else { return MPI_T_ERR_INVALID };
    provided.set_if_wanted(level);
    let mut users = USERS.lock();
    *users += 1;
    mpi_t::listen();
    MPI_SUCCESS
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_T_finalize() -> c_int {
    let mut users = USERS.lock();
    let Some(left) = users.checked_sub(1) else { return MPI_T_ERR_NOT_INITIALIZED };
    *users = left;
    if left == 0 {
        release();
    }
    MPI_SUCCESS
}
