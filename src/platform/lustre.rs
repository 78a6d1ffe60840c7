//! How Lustre stripes a file, by the interface of its header `lustre_user.h`.

use std::fs::OpenOptions;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::ioctl::{Opcode, opcode};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::disk_file::{LUSTRE_MAGIC, folder_of};

const LL_IOC_LOV_SETSTRIPE: Opcode = opcode::write::<libc::c_long>(b'f', 154);
const LL_IOC_LOV_GETSTRIPE: Opcode = opcode::write::<libc::c_long>(b'f', 155);
/// Creates a file without a layout.
const O_LOV_DELAY_CREATE: i32 = libc::O_NOCTTY | libc::O_ASYNC;
const LOV_USER_MAGIC_V1: u32 = 0x0bd1_0bd0;
const LOV_USER_MAGIC_V3: u32 = 0x0bd3_0bd0;
const LOV_PATTERN_RAID0: u32 = 1;
const LOV_MIN_STRIPE_SIZE: u32 = 64 << 10;
/// The kernel writes the whole layout, with an entry for each stripe. It is at most as long as an extended attribute.
const LONGEST_LAYOUT: usize = 64 << 10;

/// `struct lov_user_md_v1`, with which version 3 starts too. Zero stands for the folder's default.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Layout {
    magic: u32,
    pattern: u32,
    object: [u64; 2],
    stripe_size: u32,
    stripe_count: i16,
    /// The first storage target, or -1 for any.
    stripe_offset: i16,
}

const _: () = assert!(size_of::<Layout>() == 32);

/// Returns the layout that the call left in its argument.
fn layout_call(file: impl AsFd, request: Opcode, layout: Layout) -> Option<Layout> {
    let mut argument = vec![0; LONGEST_LAYOUT];
    layout.write_to_prefix(&mut argument).ok()?;
    // SAFETY: on Lustre, both requests touch only a layout at the argument.
    let outcome = unsafe { libc::ioctl(file.as_fd().as_raw_fd(), request as _, argument.as_mut_ptr()) };
    Layout::read_from_prefix(&argument).ok().filter(|_| outcome == 0).map(|(layout, _)| layout)
}

fn is_lustre(system: rustix::io::Result<rustix::fs::StatFs>) -> bool {
    system.is_ok_and(|system| system.f_type as u32 == LUSTRE_MAGIC)
}

/// The bytes of a stripe and the number of storage targets, unless the file has no plain layout on Lustre.
pub fn striping(file: impl AsFd) -> Option<(usize, usize)> {
    let question = Layout { magic: LOV_USER_MAGIC_V1, ..Layout::new_zeroed() };
    let layout = is_lustre(rustix::fs::fstatfs(&file)).then(|| layout_call(file, LL_IOC_LOV_GETSTRIPE, question))??;
    let is_plain = [LOV_USER_MAGIC_V1, LOV_USER_MAGIC_V3].contains(&layout.magic);
    (is_plain && layout.stripe_size > 0 && layout.stripe_count > 0)
        .then_some((layout.stripe_size as usize, layout.stripe_count as usize))
}

/// Creates a file on Lustre with stripes of `unit` bytes on `factor` targets, where 0 is the default and -1 all targets.
/// Returns whether the file is new. If Lustre refuses the numbers, the next opening gives it the default layout.
pub fn create_striped(path: &Path, permissions: u32, unit: u32, factor: i16) -> bool {
    if !is_lustre(rustix::fs::statfs(folder_of(path))) {
        return false;
    }
    let mut options = OpenOptions::new();
    options.write(true).create_new(true).mode(permissions).custom_flags(O_LOV_DELAY_CREATE);
    let Ok(file) = super::standard_streams::avoiding(|| options.open(path)) else { return false };
    let layout = Layout {
        magic: LOV_USER_MAGIC_V1,
        pattern: LOV_PATTERN_RAID0,
        object: [0; 2],
        stripe_size: unit.checked_next_multiple_of(LOV_MIN_STRIPE_SIZE).unwrap_or(0),
        stripe_count: factor,
        stripe_offset: -1,
    };
    layout_call(&file, LL_IOC_LOV_SETSTRIPE, layout);
    true
}
