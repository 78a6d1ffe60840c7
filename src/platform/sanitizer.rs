//! Speaking to the address sanitizer or to valgrind's memcheck, if the process runs under one.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use super::caller::Frame;

/// Memcheck's client requests. The crates for them need valgrind's headers and libclang at build time.
const NO_ACCESS: usize = 0x4d43_0000;
const DEFINED: usize = NO_ACCESS + 2;
const CHECK_ADDRESSABLE: usize = NO_ACCESS + 4;
const DEFINED_IF_ADDRESSABLE: usize = NO_ACCESS + 11;

type OnRange<T> = extern "C" fn(address: usize, bytes: usize) -> T;

pub enum Sanitizer {
    Address {
        first_poisoned: OnRange<usize>,
        poison: OnRange<()>,
        unpoison: OnRange<()>,
        report: extern "C" fn(pc: usize, bp: usize, sp: usize, address: usize, writes: c_int, bytes: usize),
    },
    Memcheck,
}

/// Gives 0 unless the tool knows the request.
fn ask_valgrind(request: usize, address: usize, bytes: usize) -> usize {
    let (arguments, mut answer) = ([request, address, bytes, 0, 0, 0], 0);
    // SAFETY: the rotations add up to whole turns, so on a real processor this does nothing.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") &arguments, inout("rdx") answer, options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61", "orr x10, x10, x10",
            in("x4") &arguments, inout("x3") answer, options(nostack),
        );
    }
    answer
}

/// # Safety
/// `F` is the type of a pointer to the function.
unsafe fn function<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: the caller's promise. The program must not find this failure in `dlerror`.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        libc::dlerror();
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

pub fn is_under_memcheck() -> bool {
    ask_valgrind(DEFINED, 0, 0) != 0
}

/// Whether the process runs under the thread sanitizer.
pub fn looks_for_races() -> bool {
    // SAFETY: the type is that of the sanitizer's header.
    unsafe { function::<extern "C" fn()>(c"__tsan_init") }.is_some()
}

pub fn present() -> Option<&'static Sanitizer> {
    static PRESENT: OnceLock<Option<Sanitizer>> = OnceLock::new();
    // SAFETY: the types are those of <sanitizer/asan_interface.h>.
    let address = || unsafe {
        Some(Sanitizer::Address {
            first_poisoned: function(c"__asan_region_is_poisoned")?,
            poison: function(c"__asan_poison_memory_region")?,
            unpoison: function(c"__asan_unpoison_memory_region")?,
            report: function(c"__asan_report_error")?,
        })
    };
    PRESENT.get_or_init(|| if is_under_memcheck() { Some(Sanitizer::Memcheck) } else { address() }).as_ref()
}

/// Says that another process has written the bytes, or that they were made from whatever the program had.
pub fn mark_initialized(address: usize, bytes: usize) {
    ask_valgrind(DEFINED_IF_ADDRESSABLE, address, bytes);
}

impl Sanitizer {
    /// Whether the program may touch the bytes. If not, the tool reports it as the doing of `caller`.
    pub fn admits(&self, address: usize, bytes: usize, writes: bool, caller: impl FnOnce() -> Frame) -> bool {
        let Self::Address { first_poisoned, report, .. } = self else {
            return ask_valgrind(CHECK_ADDRESSABLE, address, bytes) == 0;
        };
        let bad = first_poisoned(address, bytes);
        if bad != 0 {
            let frame = caller();
            report(frame.address + 1, frame.bottom, frame.bottom, bad, writes.into(), bytes);
        }
        bad == 0
    }

    /// Has the tool report every access to the bytes, or no longer.
    pub fn forbid(&self, address: usize, bytes: usize, is_forbidden: bool) {
        match self {
            Self::Address { poison, unpoison, .. } => (if is_forbidden { poison } else { unpoison })(address, bytes),
            Self::Memcheck => _ = ask_valgrind(if is_forbidden { NO_ACCESS } else { DEFINED }, address, bytes),
        }
    }
}
