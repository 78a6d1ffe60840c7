//! A quick walk up the stack of x86-64. Most frames have one size at each return address, so the unwinder, which takes
//! a microsecond, is asked only once.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const PLACE_BITS: u32 = 12;
const WORD: usize = size_of::<usize>();
/// By DWARF's numbers.
const FRAME_POINTER: c_int = 6;
const GO_ON: c_int = 0;
const STOP: c_int = 4;

/// A return address, and in the low 16 bits its frame's words, or none if they vary.
static SIZES: [AtomicU64; 1 << PLACE_BITS] = [const { AtomicU64::new(0) }; _];

type Visit<'a> = &'a mut dyn FnMut(*mut c_void) -> bool;

unsafe extern "C" {
    fn _Unwind_Backtrace(step: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int, visit: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    fn _Unwind_GetGR(context: *mut c_void, register: c_int) -> usize;
}

fn entry(address: usize) -> &'static AtomicU64 {
    &SIZES[address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - PLACE_BITS)]
}

/// The return address and the extent of the nearest frame that is not `inner`, if all sizes on the way are known.
/// The extent is empty if that frame's own size varies.
#[inline(never)]
pub fn first_outside(is_inner: fn(usize) -> bool) -> Option<(usize, Range<usize>)> {
    let (start, start_bottom): (usize, usize);
    // SAFETY: it only reads two registers.
    unsafe { std::arch::asm!("lea {}, [rip]", "mov {}, rsp", out(reg) start, out(reg) start_bottom) };
    let (mut address, mut bottom) = (start, start_bottom);
    loop {
        let known = entry(address).load(Relaxed) as usize;
        if known >> 16 != address {
            // No jump: this frame has to stay on the stack.
            return std::hint::black_box(learn(start, start_bottom, is_inner));
        }
        let top = bottom + WORD * (known & 0xffff);
        if address != start && !is_inner(address) {
            return Some((address, bottom..top));
        }
        (top > bottom).then_some(())?;
        // SAFETY: a frame ends with the address to return to.
        (address, bottom) = (unsafe { std::ptr::with_exposed_provenance::<usize>(top - WORD).read_volatile() }, top);
    }
}

#[cold]
#[inline(never)]
fn learn(start: usize, start_bottom: usize, is_inner: fn(usize) -> bool) -> Option<(usize, Range<usize>)> {
    unsafe extern "C" fn step(context: *mut c_void, visit: *mut c_void) -> c_int {
        // SAFETY: it is the argument of the call below.
        if unsafe { (*visit.cast::<Visit>())(context) } { GO_ON } else { STOP }
    }
    let (mut below, mut found) = ((start, start_bottom, 0), None);
    let mut visit: Visit = &mut |context| {
        // SAFETY: the context is the unwinder's, which knows the registers that a callee saves.
        let (next, top, next_base) =
            unsafe { (_Unwind_GetIP(context), _Unwind_GetCFA(context), _Unwind_GetGR(context, FRAME_POINTER)) };
        if top <= start_bottom {
            below.2 = next_base;
            return true;
        }
        let (address, bottom, base) = std::mem::replace(&mut below, (next, top, next_base));
        // A frame that is aligned or grows at run time is addressed from a register that points into it.
        let may_vary = (bottom..top).contains(&base) && base.is_multiple_of(2 * WORD);
        let words = u16::try_from(top.wrapping_sub(bottom) / WORD).ok().filter(|_| !may_vary);
        entry(address).store((address as u64) << 16 | u64::from(words.unwrap_or(0)), Relaxed);
        found = (address != start && !is_inner(address)).then_some((address, bottom..top));
        found.is_none()
    };
    // SAFETY: `step` gets the closure that it expects.
    unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
    found
}
