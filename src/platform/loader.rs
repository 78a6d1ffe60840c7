//! What the dynamic loader has loaded into this process.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The executable, whose path is empty, or a library.
pub struct Object {
    pub path: PathBuf,
    /// What the loader added to the file's addresses.
    pub bias: usize,
    pub headers: Vec<libc::Elf64_Phdr>,
}

/// Shows `visit` each object's record, name and headers, until it gives something. Allocates nothing.
fn search<T>(mut visit: impl FnMut(&libc::dl_phdr_info, &[u8], &[libc::Elf64_Phdr]) -> Option<T>) -> Option<T> {
    type Step<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
    unsafe extern "C" fn note(object: *mut libc::dl_phdr_info, _: usize, step: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, and `step` is the closure below.
        unsafe { (*step.cast::<Step>())(&*object).into() }
    }
    let mut found = None;
    let mut step: Step = &mut |object| {
        // SAFETY: the loader's record has a name, and so many headers.
        let (name, headers) = unsafe {
            (CStr::from_ptr(object.dlpi_name), std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()))
        };
        found = visit(object, name.to_bytes(), headers);
        found.is_some()
    };
    // SAFETY: `note` gets the closure that it expects, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut step).cast()) };
    found
}

pub fn objects() -> Vec<Object> {
    let mut all = Vec::new();
    search(|object, name, headers| {
        let path = OsStr::from_bytes(name).into();
        all.push(Object { path, bias: object.dlpi_addr as usize, headers: headers.into() });
        None::<()>
    });
    all
}

/// The addresses of the segments of one type.
pub fn segments(bias: usize, headers: &[libc::Elf64_Phdr], kind: u32) -> impl Iterator<Item = Range<usize>> {
    let starts = headers.iter().filter(move |it| it.p_type == kind).map(move |it| (bias + it.p_vaddr as usize, it));
    starts.map(|(start, header)| start..start + header.p_memsz as usize)
}

/// Gives `visit` the path and the bias of the object that holds `address`, and that segment. Allocates nothing.
pub fn with_object_at<T>(address: usize, mut visit: impl FnMut(&[u8], usize, Range<usize>) -> T) -> Option<T> {
    search(|object, name, headers| {
        let bias = object.dlpi_addr as usize;
        segments(bias, headers, libc::PT_LOAD).find(|it| it.contains(&address)).map(|it| visit(name, bias, it))
    })
}

/// Changes whenever an object is loaded or unloaded.
pub fn generation() -> u64 {
    search(|object, _, _| Some(object.dlpi_adds + object.dlpi_subs)).unwrap_or_default()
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
pub fn mapped_files(pid: u32) -> Vec<(Range<usize>, PathBuf)> {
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
