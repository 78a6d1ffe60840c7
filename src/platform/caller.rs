//! Where in the program a call into this library came from.

use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::path::Path;

use once_cell::sync::OnceCell;

use super::loader::{self, Object};

/// The object that has `address` in one of its loaded segments, and that segment.
fn segment_at(address: usize) -> Option<(Range<usize>, Object)> {
    loader::objects().into_iter().find_map(|object| {
        let loaded = object.headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
        let starts = loaded.map(|header| (object.bias + header.p_vaddr as usize, header.p_memsz as usize));
        Some((starts.map(|(start, bytes)| start..start + bytes).find(|range| range.contains(&address))?, object))
    })
}

/// Shows `inside` each call on this thread's stack that the library made, and returns the first that it did not.
fn walk_out(mut inside: impl FnMut(usize)) -> usize {
    static OWN_CODE: OnceCell<Range<usize>> = OnceCell::new();
    let own_code = OWN_CODE.get_or_init(|| segment_at(place as *const () as usize).map_or(0..0, |found| found.0));
    let mut address = 0;
    let visit = |frame: &backtrace::Frame| {
        // The address is the one to return to, which may belong to the next line.
        address = (frame.ip() as usize).wrapping_sub(1);
        own_code.contains(&address).then(|| inside(address)).is_some()
    };
    // SAFETY: Linux's unwinder needs no lock.
    unsafe { backtrace::trace_unsynchronized(visit) };
    address
}

fn exported_name_at(address: usize) -> Option<String> {
    // SAFETY: all zeros is an empty record, `dladdr` only compares the address, and a name that it gives is a C string.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address as *const c_void, &mut found);
        (!found.dli_sname.is_null()).then(|| CStr::from_ptr(found.dli_sname).to_string_lossy().into())
    }
}

/// The MPI function that this thread is in, unless it has left no frame by ending in a jump.
pub fn function() -> Option<String> {
    let mut name = None;
    walk_out(|address| name = name.take().or_else(|| exported_name_at(address)));
    name.map(|name| name.trim_start_matches(['P', 'p']).into())
}

/// The nearest call on this thread's stack from outside the library, as `FILE+0xADDRESS`, which any process that
/// has the file can give to [`source_line`].
pub fn place() -> String {
    let address = walk_out(|_| ());
    let Some((_, Object { path, bias, .. })) = segment_at(address) else { return "an unknown place".into() };
    let file = if path.as_os_str().is_empty() { std::env::current_exe().unwrap_or_default() } else { path };
    format!("{}+{:#x}", file.display(), address - bias)
}

fn last_part(path: &str) -> String {
    Path::new(path).file_name().unwrap_or_default().display().to_string()
}

/// `solver.c:12` where the file has debug information, else the function, if its symbol is left.
pub fn source_line(place: &str) -> String {
    let Some((file, offset)) = place.rsplit_once("+0x") else { return place.into() };
    let bare = format!("{}+0x{offset}", last_part(file));
    let (Ok(tables), Ok(address)) = (addr2line::Loader::new(file), u64::from_str_radix(offset, 16)) else {
        return bare;
    };
    match (tables.find_location(address), tables.find_symbol(address)) {
        (Ok(Some(addr2line::Location { file: Some(source), line: Some(line), .. })), _) => {
            format!("{}:{line}", last_part(source))
        }
        (_, Some(symbol)) => format!("{} in {bare}", addr2line::demangle_auto(symbol.into(), None)),
        _ => bare,
    }
}
