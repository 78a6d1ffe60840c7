//! What the dynamic loader has loaded into this process.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The executable, whose path is empty, or a library.
pub struct Object {
    pub path: PathBuf,
    /// What the loader added to the file's addresses.
    pub bias: usize,
    pub headers: Vec<libc::Elf64_Phdr>,
}

pub fn objects() -> Vec<Object> {
    unsafe extern "C" fn note(object: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record with its name and headers, and `all` is the vector below.
        unsafe {
            let object = &*object;
            (*all.cast::<Vec<Object>>()).push(Object {
                path: OsStr::from_bytes(CStr::from_ptr(object.dlpi_name).to_bytes()).into(),
                bias: object.dlpi_addr as usize,
                headers: std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()).into(),
            });
        }
        0
    }
    let mut all = Vec::<Object>::new();
    // SAFETY: `note` gets the vector that it expects, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut all).cast()) };
    all
}

/// The paths of all loaded libraries, as the loader found them.
pub fn loaded_libraries() -> Vec<PathBuf> {
    objects().into_iter().map(|object| object.path).collect()
}

/// The most that a thread's thread-locals take, with their padding.
pub fn thread_local_bytes() -> usize {
    let blocks = objects().into_iter().flat_map(|object| object.headers).filter(|header| header.p_type == libc::PT_TLS);
    blocks.map(|block| (block.p_memsz + 2 * block.p_align) as usize).sum()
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

pub fn glibc_version() -> (u32, u32) {
    // SAFETY: it returns a constant string.
    let text = unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    let mut numbers = text.split('.').map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}
