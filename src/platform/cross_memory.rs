//! Copying straight to and from another process's memory.

use std::io;

use libc::iovec;

/// The most ranges that one side of a call may have.
pub const MAX_RANGES: usize = 1024;

pub type Ranges = smallvec::SmallVec<[iovec; 16]>;

pub fn range(address: usize, bytes: usize) -> iovec {
    iovec { iov_base: address as *mut _, iov_len: bytes }
}

/// Fills `local` from `remote`. Both lists have the same total length, and are used up.
///
/// # Safety
/// The `local` ranges must be writable.
pub unsafe fn read(pid: u32, local: &mut [iovec], remote: &mut [iovec]) -> io::Result<()> {
    // SAFETY: the caller's promise.
    unsafe { transfer(libc::process_vm_readv, pid, local, remote) }
}

/// Fills `remote` from `local`. Both lists have the same total length, and are used up.
///
/// # Safety
/// The other process must have offered the `remote` ranges for writing.
pub unsafe fn write(pid: u32, local: &mut [iovec], remote: &mut [iovec]) -> io::Result<()> {
    // SAFETY: the caller's promise.
    unsafe { transfer(libc::process_vm_writev, pid, local, remote) }
}

type Call =
    unsafe extern "C" fn(libc::pid_t, *const iovec, libc::c_ulong, *const iovec, libc::c_ulong, libc::c_ulong) -> isize;

unsafe fn transfer(call: Call, pid: u32, mut local: &mut [iovec], mut remote: &mut [iovec]) -> io::Result<()> {
    let mut moved = 0;
    loop {
        // One call stops at 2 GiB or at `MAX_RANGES`.
        (local, remote) = (skip(local, moved), skip(remote, moved));
        if local.is_empty() || remote.is_empty() {
            return Ok(());
        }
        let (locals, remotes) = (local.len().min(MAX_RANGES) as _, remote.len().min(MAX_RANGES) as _);
        // SAFETY: the lists are that long, and the caller vouches for their ranges.
        moved = super::checked(unsafe { call(pid as _, local.as_ptr(), locals, remote.as_ptr(), remotes, 0) })?;
        if moved == 0 {
            return Err(io::Error::from_raw_os_error(libc::EFAULT));
        }
    }
}

fn skip(mut ranges: &mut [iovec], mut bytes: usize) -> &mut [iovec] {
    while let Some(first) = ranges.first_mut() {
        if first.iov_len > bytes {
            *first = range(first.iov_base as usize + bytes, first.iov_len - bytes);
            break;
        }
        bytes -= first.iov_len;
        ranges = &mut ranges[1..];
    }
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_ranges_than_one_call_takes() {
        let source: Vec<u16> = (0..6000).collect();
        let mut copy = vec![0u16; 3000];
        let mut remote: Vec<_> = source.iter().step_by(2).map(|word| range(word as *const _ as usize, 2)).collect();
        // SAFETY: `copy` is writable.
        match unsafe { read(std::process::id(), &mut [range(copy.as_mut_ptr() as usize, 6000)], &mut remote) } {
            Ok(()) => assert!(copy.iter().zip(0..).all(|(&word, n)| word == 2 * n)),
            Err(refusal) => assert!(matches!(refusal.raw_os_error(), Some(libc::EPERM | libc::ENOSYS))),
        }
    }
}
