//! A thread's stack as text: a heading, and then a line for each call, from the innermost.
//!
//! It is written without allocating, since a signal may come within malloc, and read by any process that has the files.

use std::fmt::{self, Write};

use super::symbols::Symbols;
use super::{caller, loader};

pub const CAPACITY: usize = 8192;
const MOST_CALLS: usize = 48;
/// Calls that Tercet makes into these tell the user nothing.
const HELPERS: [&[u8]; 6] = [b"libc.so", b"linux-vdso", b"libuc", b"libfabric", b"libgcc_s", b"libasan"];

pub struct Text {
    bytes: [u8; CAPACITY],
    length: usize,
}

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.bytes.get_mut(self.length..self.length + text.len()).ok_or(fmt::Error)?.copy_from_slice(text.as_bytes());
        self.length += text.len();
        Ok(())
    }
}

impl Text {
    pub const EMPTY: Self = Self { bytes: [0; CAPACITY], length: 0 };

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.length]).unwrap_or_default()
    }

    /// Adds this thread's calls, from the instruction that a signal has `interrupted`. Those within Tercet count as
    /// one: the MPI function.
    pub fn add_calls(&mut self, mut interrupted: Option<usize>) {
        let (heading, mut calls, mut is_only_helpers) = (self.length, 0, true);
        // While within Tercet, the MPI function, once that is known.
        let mut within = None::<Option<&str>>;
        caller::walk(|frame| {
            let address = match interrupted.take_if(|at| *at == frame.address.wrapping_add(1)) {
                Some(exact) => exact,
                None if interrupted.is_some() => return true,
                None => frame.address,
            };
            if caller::is_own_code(address) {
                within = Some(within.flatten().or_else(|| caller::function_at(address)));
                return true;
            }
            if let Some(function) = within.take() {
                let function = function.or_else(|| caller::function_called_at(address));
                if std::mem::take(&mut is_only_helpers) && function.is_some() {
                    self.length = heading;
                }
                _ = write!(self, "\n{}", function.unwrap_or("Tercet"));
            }
            is_only_helpers &= loader::with_object_at(address, |path, _, _| is_helper(path)) == Some(true);
            calls += 1;
            self.write_char('\n').and_then(|()| caller::write_place(self, address)).is_ok() && calls < MOST_CALLS
        });
    }
}

fn is_helper(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    HELPERS.iter().any(|helper| name.starts_with(helper))
}

/// The calls of a [`Text`] in words, out to `main`.
pub fn calls(text: &str, symbols: &mut Symbols) -> Vec<String> {
    let mut calls: Vec<String> = text.lines().skip(1).flat_map(|place| symbols.calls(place)).collect();
    calls.iter().position(|call| call.starts_with("main ")).inspect(|&main| calls.truncate(main + 1));
    calls
}

/// The lines that tell how a thread died, below the heading.
pub fn death(text: &str, symbols: &mut Symbols) -> Vec<String> {
    let (heading, calls) = (text.lines().next().unwrap_or_default(), calls(text, symbols));
    let function = calls.first().filter(|call| call.starts_with("MPI_") && heading.contains("address"));
    let cause = function.and_then(|function| bad_argument(function, heading));
    calls.iter().map(|call| format!("in {call}")).chain(cause.map(|cause| format!("likely cause: {cause}"))).collect()
}

/// The buffer that a function reads or writes. Nothing is recorded on the way in, which would slow every call.
fn bad_argument(function: &str, heading: &str) -> Option<String> {
    const BY_NAME: [(&[&str], &str, &str); 8] = [
        (&["wait", "test", "start"], "the buffer of a pending send", "the buffer of a pending receive"),
        (&["replace", "file_"], "buf", "buf"),
        (&["reduce_local"], "inbuf", "inoutbuf"),
        (&["sendrecv", "gather", "scatter", "alltoall", "reduce", "scan"], "sendbuf", "recvbuf"),
        (&["send", "recv"], "buf", "buf"),
        (&["bcast"], "buffer", "buffer"),
        (&["accumulate", "fetch_and", "_swap"], "origin_addr", "result_addr"),
        (&["pack"], "inbuf", "outbuf"),
    ];
    let name = function.trim_end_matches("_c").to_ascii_lowercase();
    let (read, written) = match name.as_str() {
        "mpi_put" | "mpi_rput" | "mpi_get" | "mpi_rget" => ("origin_addr", "origin_addr"),
        _ => BY_NAME.iter().find(|row| row.0.iter().any(|part| name.contains(part))).map(|row| (row.1, row.2))?,
    };
    let argument = match (heading.contains("reading"), heading.contains("writing")) {
        (_, true) => written.into(),
        (false, _) if read != written => format!("{read} or {written}"),
        _ => read.into(),
    };
    Some(format!("in {function}, {argument} is not valid memory, or is too short for its count and datatype"))
}
