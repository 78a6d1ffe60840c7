//! What the dynamic loader has loaded into this process.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The paths of all loaded libraries, as the loader found them.
pub fn loaded_libraries() -> Vec<PathBuf> {
    unsafe extern "C" fn note(object: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record with a C string in it, and `paths` is the vector below.
        unsafe {
            let name = OsStr::from_bytes(CStr::from_ptr((*object).dlpi_name).to_bytes());
            (*paths.cast::<Vec<PathBuf>>()).push(name.into());
        }
        0
    }
    let mut paths = Vec::<PathBuf>::new();
    // SAFETY: `note` gets the vector that it expects, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast()) };
    paths
}

/// The file that holds this code. Unlike the loader's name for it, the path survives a change of directory.
pub fn own_file() -> Option<PathBuf> {
    let here = own_file as *const () as usize;
    mapped_files(std::process::id()).into_iter().find(|(range, _)| range.contains(&here)).map(|(_, path)| path)
}

/// The files that a process has mapped, and where.
pub fn mapped_files(pid: u32) -> Vec<(std::ops::Range<usize>, PathBuf)> {
    let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let parse = |line: &[u8]| {
        let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let (start, end) = str::from_utf8(fields).ok()?.split(' ').next()?.split_once('-')?;
        let address = |text| usize::from_str_radix(text, 16).ok();
        Some((address(start)?..address(end)?, OsStr::from_bytes(path).into()))
    };
    maps.split(|&byte| byte == b'\n').filter_map(parse).collect()
}
