//! Where in the program a call into this library came from.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::fmt::{self, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::loader;

/// One call on a thread's stack.
#[derive(Clone, Copy, Default)]
pub struct Frame {
    /// Within the instruction that the function is at.
    pub address: usize,
    /// Its stack pointer, and that of its caller.
    pub bottom: usize,
    pub top: usize,
}

/// Takes no lock, so that a signal handler may ask.
pub fn is_own_code(address: usize) -> bool {
    static BOUNDS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
    if BOUNDS.iter().any(|bound| bound.load(Relaxed) == 0) {
        loader::with_object_at(place as *const () as usize, |_, _, segment| {
            BOUNDS[0].store(segment.start, Relaxed);
            BOUNDS[1].store(segment.end, Relaxed);
        });
    }
    (BOUNDS[0].load(Relaxed)..BOUNDS[1].load(Relaxed)).contains(&address)
}

/// Shows `visit` this thread's frames, from the innermost, for as long as it says so. Allocates nothing.
pub fn walk(mut visit: impl FnMut(Frame) -> bool) {
    let mut inner = None;
    let step = |frame: &backtrace::Frame| {
        // The address is the one to return to, which may belong to the next line.
        let (address, bottom) = ((frame.ip() as usize).wrapping_sub(1), frame.sp() as usize);
        inner.replace(Frame { address, bottom, top: 0 }).is_none_or(|inner| visit(Frame { top: bottom, ..inner }))
    };
    // SAFETY: Linux's unwinder needs no lock.
    unsafe { backtrace::trace_unsynchronized(step) };
}

/// The innermost frame of this thread that is `wanted`.
pub fn find(mut wanted: impl FnMut(Frame) -> bool) -> Option<Frame> {
    let mut found = None;
    walk(|frame| {
        found = wanted(frame).then_some(frame);
        found.is_none()
    });
    found
}

/// The nearest call on this thread's stack from outside the library.
pub fn frame() -> Frame {
    frame_if(|frame| frame.top > frame.bottom)
}

/// The same, where its top does not matter.
pub fn frame_without_top() -> Frame {
    frame_if(|_| true)
}

/// Asks the unwinder unless the remembered sizes give a frame that `suffices`.
fn frame_if(suffices: fn(&Frame) -> bool) -> Frame {
    #[cfg(target_arch = "x86_64")]
    let known = super::frame_sizes::first_outside(is_own_code);
    #[cfg(not(target_arch = "x86_64"))]
    let known: Option<(usize, Range<usize>)> = None;
    let known =
        known.map(|(next, extent)| Frame { address: next.wrapping_sub(1), bottom: extent.start, top: extent.end });
    known.filter(suffices).or_else(|| find(|frame| !is_own_code(frame.address))).unwrap_or_default()
}

/// The addresses of the stack that this thread was started with.
pub fn thread_stack() -> Range<usize> {
    thread_local!(static KNOWN: Cell<Option<(usize, usize)>> = const { Cell::new(None) });
    // SAFETY: the attributes are read and destroyed only once they have been filled.
    let (start, bytes) = KNOWN.get().unwrap_or_else(|| unsafe {
        let (mut attributes, mut start, mut bytes) = (std::mem::zeroed(), std::ptr::null_mut(), 0);
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut bytes);
            libc::pthread_attr_destroy(&mut attributes);
        }
        (start as usize, bytes)
    });
    KNOWN.set(Some((start, bytes)));
    start..start + bytes
}

/// The MPI function whose entry point holds `address`, which is in this library.
pub fn function_at(address: usize) -> Option<&'static str> {
    // SAFETY: all zeros is an empty record, and `dladdr` only compares the address. A name that it gives is a C string,
    // which lasts as long as the library.
    let name = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address as *const c_void, &mut found);
        (!found.dli_sname.is_null()).then(|| CStr::from_ptr(found.dli_sname))
    };
    Some(name?.to_str().ok()?.trim_start_matches(['P', 'p']))
}

/// The MPI function that the program has called at `address`, for one that has left no frame by ending in a jump.
pub fn function_called_at(address: usize) -> Option<&'static str> {
    fn read<const N: usize>(start: usize) -> Option<[u8; N]> {
        loader::with_object_at(start, |_, _, segment| start + N <= segment.end).filter(|&is_mapped| is_mapped)?;
        // SAFETY: the bytes lie in a loaded segment.
        Some(unsafe { (start as *const [u8; N]).read_volatile() })
    }
    let relative = |end: usize| Some(end.wrapping_add_signed(i32::from_le_bytes(read(end - 4)?) as isize));
    let end = address.checked_add(1).filter(|&end| cfg!(target_arch = "x86_64") && end > 6)?;
    // The call goes through the table of imports, by itself or by way of a stub with a jump.
    let slot = match read(end - 6)? {
        [0xff, 0x15] => relative(end)?,
        [_, 0xe8] => {
            let stub = relative(end)?;
            relative(stub + read::<8>(stub)?.windows(2).position(|code| code == [0xff, 0x25])? + 6)?
        }
        _ => return None,
    };
    Some(usize::from_ne_bytes(read(slot)?)).filter(|&target| is_own_code(target)).and_then(function_at)
}

/// The MPI function that this thread is in.
pub fn function() -> Option<String> {
    let mut name = None;
    walk(|Frame { address, .. }| {
        name = if is_own_code(address) { function_at(address) } else { function_called_at(address) };
        name.is_none() && is_own_code(address)
    });
    name.map(Into::into)
}

/// Writes an address as `FILE+0xADDRESS`, which any process that has the file can turn into a line of source.
/// Allocates nothing.
pub fn write_place(out: &mut impl Write, address: usize) -> fmt::Result {
    let written = loader::with_object_at(address, |path, bias, _| {
        let (mut own, mut path) = ([0; 1024], path);
        if path.is_empty() {
            let length = rustix::fs::readlinkat_raw(rustix::fs::CWD, c"/proc/self/exe", &mut own).unwrap_or(0);
            path = &own[..length];
        }
        path.utf8_chunks().try_for_each(|chunk| out.write_str(chunk.valid()))?;
        write!(out, "+{:#x}", address - bias)
    });
    written.unwrap_or_else(|| out.write_str("an unknown place"))
}

pub fn place_of(address: usize) -> String {
    let mut place = String::new();
    _ = write_place(&mut place, address);
    place
}

/// The place of [`frame`].
pub fn place() -> String {
    place_of(frame().address)
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[repr(align(128))]
    struct Aligned(#[expect(dead_code)] u8);

    /// Both ways to the thread's start in the C library, from below frames of fixed and of varying size.
    #[inline(never)]
    fn descend(path: u32) {
        #[inline(never)]
        fn aligned(path: u32) {
            let local = Aligned(0);
            descend(path);
            black_box(&local);
        }
        match path {
            0 | 1 => {
                let (quick, slow) = (frame(), find(|frame| !is_own_code(frame.address)).unwrap());
                assert_eq!((quick.address, quick.bottom, quick.top), (slow.address, slow.bottom, slow.top));
            }
            _ if path.is_multiple_of(2) => descend(path / 2),
            _ => aligned(path / 2),
        }
        black_box(path);
    }

    #[test]
    fn remembered_sizes_lead_to_the_unwinders_frame() {
        (1..64).cycle().take(200).for_each(descend);
    }
}
