//! An operation whose data the kernel can carry straight between the two processes.

use std::io;

use crate::datatype::Buffer;
use crate::platform::cross_memory::{self, MAX_RANGES, Ranges, range};
use crate::rma::action::{Action, Operation};
use crate::rma::pieces::Pieces;

/// From these lengths on, the kernel may copy sooner than two processes pass the data along.
const LONG_COPY: usize = 16 << 10;
const LONG_RUN: usize = 2 << 10;
/// The same for the runs of a target that calls the kernel itself.
const LONG_OWN_RUN: usize = 256;
/// From this length on, a second core saves more than the command to it costs.
const SHARED_COPY: usize = 32 << 10;

pub struct Transfer<'a> {
    pub pid: u32,
    /// A get, a put, or an accumulation that fetches nothing.
    pub action: Action,
    pub local: &'a Buffer,
    pub target: &'a Buffer,
    /// Whether the target may reach into this process.
    is_open: bool,
}

impl<'a> Transfer<'a> {
    pub const CLASSES: usize = 3;

    #[inline]
    pub fn new(pid: u32, operation: Operation<'a>, target: &'a Buffer, is_open: bool) -> Option<Self> {
        Some(Self { pid, action: operation.action, local: operation.only_buffer()?, target, is_open })
    }

    /// Operations of one class cost about the same for each byte.
    pub fn class(&self) -> usize {
        usize::from(self.action != Action::Keep) + usize::from(!self.is_copy())
    }

    pub fn is_copy(&self) -> bool {
        matches!(self.action, Action::Keep | Action::Replace)
    }

    /// Whether it is quick for the origin to call the kernel.
    #[inline]
    pub fn suits_origin(&self) -> bool {
        self.is_copy() && has_runs_of(LONG_RUN, self.local) && has_runs_of(LONG_RUN, self.target)
    }

    /// Whether it is quick for the target to, on its own or beside the origin.
    #[inline]
    pub fn suits_target(&self) -> bool {
        self.is_open
            && has_runs_of(LONG_OWN_RUN, self.target)
            && self.local.contiguous().is_some()
            && (self.local.bytes() >= SHARED_COPY || !self.suits_origin())
    }

    /// Copies the first `bytes` without the target's help.
    ///
    /// # Safety
    /// As for [`Transfer::copy_next`].
    pub unsafe fn copy(&self, bytes: usize) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy_next(&mut Pieces::of(self.local), &mut Pieces::of(self.target), bytes) }
    }

    /// # Safety
    /// Unless `bytes` is zero, it is a copy, its target lies in window memory, and both have that many bytes left.
    pub unsafe fn copy_next(&self, locals: &mut Pieces, remotes: &mut Pieces, mut bytes: usize) -> io::Result<()> {
        let copy = if self.action == Action::Keep { cross_memory::read } else { cross_memory::write };
        while bytes > 0 {
            let (mut here, mut there) = (Ranges::new(), Ranges::new());
            while bytes > 0 && here.len().max(there.len()) < MAX_RANGES {
                let piece = remotes.take(locals.available().min(bytes));
                extend(&mut here, locals.take(piece.1));
                extend(&mut there, piece);
                bytes -= piece.1;
            }
            // SAFETY: the ranges lie in the buffers, for which the caller vouches.
            unsafe { copy(self.pid, &mut here, &mut there) }?;
        }
        Ok(())
    }
}

#[inline]
fn has_runs_of(length: usize, buffer: &Buffer) -> bool {
    buffer.bytes() >= LONG_COPY && buffer.bytes() / length >= buffer.layout().run_count()
}

/// The kernel pins pages range by range, so ranges that touch are joined.
fn extend(ranges: &mut Ranges, (address, bytes): (usize, usize)) {
    match ranges.last_mut() {
        Some(last) if last.iov_base as usize + last.iov_len == address => last.iov_len += bytes,
        _ => ranges.push(range(address, bytes)),
    }
}
