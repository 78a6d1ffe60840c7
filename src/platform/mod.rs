//! Every system call, behind safe types.

pub mod adapters;
pub mod bulk;
pub mod caller;
pub mod census;
pub mod children;
pub mod clock;
pub mod cpu_profile;
pub mod cpus;
pub mod crash;
pub mod cross_memory;
pub mod debug_file;
pub mod disk_file;
pub mod exit;
pub mod file_server;
pub mod fork;
#[cfg(target_arch = "x86_64")]
mod frame_sizes;
pub mod futex;
pub mod heap_blocks;
pub mod import_table;
pub mod load_counter;
pub mod loader;
pub mod local_socket;
pub mod lustre;
mod mapped_file;
pub mod memory_file;
pub mod notice;
pub mod poll;
pub mod process;
pub mod sanitizer;
pub mod signals;
pub mod socket;
pub mod stack;
pub mod standard_streams;
pub mod symbols;
pub mod tcp;
pub mod thread;
pub mod variables;
pub mod watchpoint;

/// Turns a system call's -1 into `errno`.
fn checked(result: impl TryInto<usize>) -> std::io::Result<usize> {
    result.try_into().map_err(|_| std::io::Error::last_os_error())
}
#[cfg(test)]
pub mod virtual_time;
