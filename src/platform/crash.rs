//! Signal handlers that write down the stack: of a crash, and of a running rank when it is asked.
//!
//! A signal that the program handles or ignores is left to it. After its report a crash goes on as it would have.

use std::ffi::{c_int, c_void};
use std::fmt::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::{mem, ptr};

use super::stack::Text;
use super::{exit, process, signals};

/// Ignored by default, so it harms no process that lacks the handler.
pub const SAMPLING_SIGNAL: c_int = libc::SIGURG;
const CRASHES: [(c_int, &str); 5] = [
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGABRT, "SIGABRT"),
];
const PATIENCE_SECONDS: u32 = 10;
const SPARE_BYTES: usize = 512 << 10;

/// Both are given a [`Text`] within a signal handler.
pub struct Listeners {
    pub crashed: fn(&str),
    pub sampled: fn(&str),
}

static LISTENERS: OnceLock<Listeners> = OnceLock::new();
/// A forked child inherits the handlers, but is no rank.
static PID: AtomicU32 = AtomicU32::new(0);
/// For a thread whose own stack has overflowed. Its pages stay untouched until then.
static mut SPARE_STACK: [u8; SPARE_BYTES] = [0; _];

fn set_action(number: c_int, handler: usize, flags: c_int) {
    // SAFETY: all zeros is an action that blocks nothing, and the handlers are those of this file.
    unsafe {
        let action = libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..mem::zeroed() };
        libc::sigaction(number, &action, ptr::null_mut());
    }
}

fn handlers() -> impl Iterator<Item = (c_int, usize, c_int)> {
    let crashes =
        CRASHES.map(|(number, _)| (number, on_crash as *const () as usize, libc::SA_ONSTACK | libc::SA_NODEFER));
    crashes.into_iter().chain([(SAMPLING_SIGNAL, on_request as *const () as usize, libc::SA_RESTART)])
}

/// Changes this thread's stack for signals, if it is `from`.
fn replace_spare_stack(from: *mut c_void, to: libc::stack_t) {
    // SAFETY: the first call only fills a local. Only one thread is given the spare stack.
    unsafe {
        let mut present: libc::stack_t = mem::zeroed();
        if libc::sigaltstack(ptr::null(), &mut present) == 0 && present.ss_sp == from {
            libc::sigaltstack(&to, ptr::null_mut());
        }
    }
}

pub fn install(listeners: Listeners) {
    if LISTENERS.set(listeners).is_err() {
        return;
    }
    PID.store(std::process::id(), Relaxed);
    let spare = libc::stack_t { ss_sp: (&raw mut SPARE_STACK).cast(), ss_flags: 0, ss_size: SPARE_BYTES };
    replace_spare_stack(ptr::null_mut(), spare);
    for (number, handler, flags) in handlers() {
        if signals::action(number).sa_sigaction == libc::SIG_DFL {
            set_action(number, handler, flags | libc::SA_SIGINFO);
        }
    }
}

/// Before the library is unloaded.
pub fn uninstall() {
    if PID.swap(0, Relaxed) != 0 {
        let ours = handlers().filter(|&(number, handler, _)| signals::action(number).sa_sigaction == handler);
        ours.for_each(|(number, ..)| set_action(number, libc::SIG_DFL, 0));
        let none = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
        replace_spare_stack((&raw mut SPARE_STACK).cast(), none);
    }
}

fn listeners() -> Option<&'static Listeners> {
    LISTENERS.get().filter(|_| PID.load(Relaxed) == std::process::id())
}

/// The interrupted instruction, and what it did to the memory that it faulted on.
fn interrupted(context: Option<&libc::ucontext_t>) -> (Option<usize>, &'static str) {
    let Some(machine) = context.map(|context| &context.uc_mcontext) else { return (None, "at") };
    #[cfg(target_arch = "x86_64")]
    {
        const PAGE_FAULT: i64 = 14;
        let register = |number: c_int| machine.gregs[number as usize];
        let access = match (register(libc::REG_TRAPNO), register(libc::REG_ERR) & 0b1_0010) {
            (PAGE_FAULT, 0) => "reading",
            (PAGE_FAULT, 0b10) => "writing to",
            _ => "at",
        };
        (Some(register(libc::REG_RIP) as usize), access)
    }
    #[cfg(target_arch = "aarch64")]
    (Some(machine.pc as usize), "at")
}

extern "C" fn on_crash(number: c_int, facts: Option<&libc::siginfo_t>, context: Option<&libc::ucontext_t>) {
    static THREAD: AtomicUsize = AtomicUsize::new(0);
    static FIRST_SIGNAL: AtomicI32 = AtomicI32::new(0);
    static IS_REPORTED: AtomicBool = AtomicBool::new(false);
    static mut TEXT: Text = Text::EMPTY;
    let (text, mut fault) = (&raw mut TEXT, facts.filter(|facts| facts.si_code > 0));
    let mut fatal = number;
    if let Some(listeners) = listeners() {
        match THREAD.compare_exchange(0, process::thread_id(), Relaxed, Relaxed) {
            Ok(_) => {
                FIRST_SIGNAL.store(number, Relaxed);
                // SAFETY: only one thread gets here, once.
                let (text, (instruction, access)) = (unsafe { &mut *text }, interrupted(context));
                _ = text.write_str(CRASHES.iter().find(|known| known.0 == number).map_or("", |known| known.1));
                if let (Some(fault), libc::SIGSEGV | libc::SIGBUS) = (fault, number) {
                    // SAFETY: the kernel gives an address with these faults.
                    _ = write!(text, " {access} address {:p}", unsafe { fault.si_addr() });
                }
                text.add_calls(instruction);
            }
            // The stack is too damaged to walk any further.
            Err(thread) if thread == process::thread_id() => (fatal, fault) = (FIRST_SIGNAL.load(Relaxed), None),
            Err(_) => std::thread::sleep(std::time::Duration::from_secs(2 * u64::from(PATIENCE_SECONDS))),
        }
        if !IS_REPORTED.swap(true, Relaxed) {
            // SAFETY: the writer has finished, or will never go on.
            (listeners.crashed)(unsafe { &*text }.as_str());
        }
    }
    set_action(fatal, libc::SIG_DFL, 0);
    // A faulting instruction runs again, so that the core dump shows it.
    if fault.is_none() {
        // SAFETY: takes only a number.
        unsafe { libc::raise(fatal) };
    }
}

extern "C" fn on_request(_: c_int, _: Option<&libc::siginfo_t>, context: Option<&libc::ucontext_t>) {
    let Some(listeners) = listeners() else { return };
    // SAFETY: this thread's errno is always there.
    let errno = unsafe { *libc::__errno_location() };
    let mut text = Text::EMPTY;
    text.add_calls(interrupted(context).0);
    (listeners.sampled)(text.as_str());
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}

/// Runs `work` in a copy of a process whose heap may be damaged or locked, and says whether that went well.
pub fn try_in_copy(work: impl FnOnce()) -> bool {
    // SAFETY: unlike `fork`, the bare system call takes no lock. The copy ends here, whatever happens in it.
    unsafe {
        let copy = libc::syscall(libc::SYS_clone, libc::SIGCHLD as usize, 0usize, 0usize, 0usize, 0usize);
        if copy == 0 {
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            exit::die_after(PATIENCE_SECONDS);
            work();
            exit::at_once(0);
        }
        let mut status = 0;
        copy > 0 && libc::waitpid(copy as libc::pid_t, &mut status, 0) > 0 && status == 0
    }
}
