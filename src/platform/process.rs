//! This process as a member of a job, and what /proc says about others.

use std::ffi::CStr;
use std::fs;
use std::sync::OnceLock;

use rustix::process::{self, PTracer, Pid};

use super::cross_memory::{self, range};

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
}

pub fn user() -> u32 {
    process::geteuid().as_raw()
}

/// Tells live threads apart. Unlike the standard library's, it allocates nothing.
pub fn thread_id() -> usize {
    // SAFETY: no precondition.
    unsafe { libc::pthread_self() as usize }
}

pub fn random() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    // The keys come from the kernel, but a forked child shares them.
    RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()))
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

fn namespace(kind: &str) -> Option<u64> {
    rustix::fs::stat(format!("/proc/self/ns/{kind}")).ok().map(|namespace| namespace.st_ino)
}

/// The same number in all processes that reach each other's abstract sockets, and so can share memory.
pub fn machine() -> u64 {
    use std::hash::BuildHasher;
    let boot = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    rustc_hash::FxBuildHasher.hash_one((boot, namespace("net"), host_name()))
}

/// Equal in two processes of a machine only if a process id means the same to both.
pub fn pid_namespace() -> u64 {
    static NAMESPACE: OnceLock<u64> = OnceLock::new();
    *NAMESPACE.get_or_init(|| namespace("pid").unwrap_or_else(random))
}

/// Under Yama, lets `ancestor` and its descendants use cross-memory attach on this process.
pub fn admit_descendants_of(ancestor: u32) {
    // Without Yama it fails and is not needed.
    _ = process::set_ptracer(Pid::from_raw(ancestor as i32).map_or(PTracer::None, PTracer::ProcessID));
}

/// Makes C's `stdout` write each line at once if it is a pipe, so that a crash loses none.
pub fn flush_piped_output_by_line() {
    let is_pipe =
        rustix::fs::fstat(rustix::stdio::stdout()).is_ok_and(|facts| facts.st_mode & libc::S_IFMT == libc::S_IFIFO);
    // SAFETY: `setvbuf` without a buffer only sets a flag of the C library's own stream.
    unsafe {
        let is_unbuffered = __fbufsize(stdout) == 1;
        if is_pipe && !is_unbuffered {
            libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0);
            libc::fflush(stdout);
        }
    }
}

pub struct Lineage {
    pub parent: u32,
    pub has_ended: bool,
}

pub fn lineage(pid: u32) -> Option<Lineage> {
    // The name has at most 64 bytes, and the wanted fields come right after it.
    let mut status = [0; 128];
    let length = std::io::Read::read(&mut fs::File::open(format!("/proc/{pid}/stat")).ok()?, &mut status).ok()?;
    let after_name = status[..length].rsplit(|&byte| byte == b')').next()?;
    let fields: Vec<&str> = str::from_utf8(after_name).ok()?.split_whitespace().collect();
    Some(Lineage { parent: fields.get(1)?.parse().ok()?, has_ended: matches!(fields[0], "Z" | "X") })
}

pub fn has_ended(pid: u32) -> bool {
    lineage(pid).map_or_else(|| !is_alive(pid), |facts| facts.has_ended)
}

/// Whether `file` is a terminal that another process group has the use of.
pub fn is_in_background(file: &fs::File) -> bool {
    rustix::termios::tcgetpgrp(file).is_ok_and(|foreground| foreground != process::getpgrp())
}

/// Whether the process was started with this `NAME=value` in its environment.
pub fn was_started_with(pid: u32, assignment: &str) -> bool {
    fs::read(format!("/proc/{pid}/environ"))
        .is_ok_and(|all| all.split(|&byte| byte == 0).any(|entry| entry == assignment.as_bytes()))
}

pub fn holds_memory_file(pid: u32, name: &CStr) -> bool {
    let target = format!("/memfd:{} (deleted)", name.to_string_lossy());
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.filter_map(|entry| fs::read_link(entry.path()).ok()).any(|link| link.as_os_str() == target.as_str())
}

/// Whether a process of this id exists.
pub fn is_alive(pid: u32) -> bool {
    Pid::from_raw(pid as i32).is_some_and(|pid| process::test_kill_process(pid).is_ok())
}

/// Whether ranks could read each other's memory: no filter forbids the call, and Yama heeds `admit_descendants_of`.
pub fn can_attach_to_siblings() -> bool {
    let (source, mut copy) = (1u8, 0u8);
    let [mut from, mut to] = [&raw const source, &raw mut copy].map(|byte| [range(byte as usize, 1)]);
    // SAFETY: copies one local byte to another.
    let copied = unsafe { cross_memory::read(std::process::id(), &mut to, &mut from) };
    let yama = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    copied.is_ok() && !matches!((yama.trim(), user()), ("3", _) | ("2", 1..))
}

/// Whether this process has memory at all of the addresses.
pub fn is_mapped(range: std::ops::Range<usize>) -> bool {
    let start = range.start / rustix::param::page_size() * rustix::param::page_size();
    // SAFETY: with this flag the call only looks at the mappings.
    let looked = unsafe { rustix::mm::msync(start as *mut _, range.end - start, rustix::mm::MsyncFlags::ASYNC) };
    looked != Err(rustix::io::Errno::NOMEM)
}
