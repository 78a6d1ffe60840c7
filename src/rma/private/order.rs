//! A piece of an operation, complete in itself.

use std::io;
use std::mem::MaybeUninit;

use crate::link::Payload;
use crate::os::cross_memory::{self, range};
use crate::rma::action::Action;

/// Small enough that origin and target work on an operation at the same time. A multiple of every element's size.
pub const PAYLOAD_BYTES: usize = 8 << 10;
const MAX_RUNS: usize = 512;

#[derive(Clone, Copy)]
#[repr(C)]
struct Run {
    address: usize,
    bytes: usize,
}

/// The payload holds the operand and then the target's old bytes. An order for a few elements, and its reply, fit
/// the cache line that announces it.
#[repr(C)]
pub struct Order {
    action: Action,
    fetches: bool,
    bytes: u16,
    run_count: u16,
    first_run: Run,
    payload: [MaybeUninit<u8>; PAYLOAD_BYTES],
    further_runs: [Run; MAX_RUNS - 1],
}

impl Order {
    /// Takes runs from `next_run`, which is given the most bytes that still fit, and at most `limit` in all.
    /// Returns how many bytes of the target the order covers.
    #[inline]
    pub fn aim(
        &mut self, action: Action, fetches: bool, limit: usize, mut next_run: impl FnMut(usize) -> (usize, usize),
    ) -> usize {
        let limit = limit.min(PAYLOAD_BYTES / (action.operand_ratio() + usize::from(fetches)).next_power_of_two());
        let (mut total, mut count) = (0, 0);
        while total < limit && count < MAX_RUNS {
            let (address, bytes) = next_run(limit - total);
            *(if count == 0 { &mut self.first_run } else { &mut self.further_runs[count - 1] }) =
                Run { address, bytes };
            total += bytes;
            count += 1;
        }
        (self.action, self.fetches, self.bytes, self.run_count) = (action, fetches, total as u16, count as u16);
        total
    }

    pub fn bytes(&self) -> usize {
        self.bytes.into()
    }

    pub fn operand(&mut self) -> *mut u8 {
        self.payload.as_mut_ptr().cast()
    }

    pub fn reply(&mut self) -> *mut u8 {
        let operand_bytes = self.bytes() * self.action.operand_ratio();
        self.payload[operand_bytes..].as_mut_ptr().cast()
    }

    fn runs(&self) -> impl Iterator<Item = Run> {
        std::iter::once(self.first_run).chain(self.further_runs[..usize::from(self.run_count) - 1].iter().copied())
    }

    /// # Safety
    /// The order's runs must be this process's window memory.
    pub unsafe fn carry_out(&mut self) {
        let (operand, reply) = (self.operand(), self.reply());
        let mut done = 0;
        for Run { address, bytes } in self.runs() {
            // SAFETY: the caller vouches for the run, and `aim` left room in the payload.
            unsafe {
                if self.fetches {
                    reply.add(done).copy_from_nonoverlapping(address as *const u8, bytes);
                }
                self.action.apply(operand.add(done), address as *mut u8, bytes);
            }
            done += bytes;
        }
        let further_runs = usize::from(self.run_count - 1) * size_of::<Run>();
        // SAFETY: the origin writes both anew for the next order, and the reply starts after the operand.
        unsafe {
            Payload::new(operand, reply.offset_from_unsigned(operand), true).spend();
            Payload::new(self.further_runs.as_mut_ptr().cast(), further_runs, true).spend();
        }
    }

    /// # Safety
    /// The order's runs must be window memory of process `pid`.
    pub unsafe fn carry_out_in(&mut self, pid: u32) -> io::Result<()> {
        let (operand, reply, bytes) = (self.operand(), self.reply(), self.bytes());
        let remote =
            || -> smallvec::SmallVec<[_; 32]> { self.runs().map(|run| range(run.address, run.bytes)).collect() };
        let mut scratch = [MaybeUninit::<u8>::uninit(); PAYLOAD_BYTES];
        let copy = scratch.as_mut_ptr().cast::<u8>();
        // SAFETY: the caller vouches for the runs; the copy, the operand and the reply each have room for them.
        unsafe {
            if self.fetches || self.action != Action::Replace {
                cross_memory::read(pid, &mut [range(copy as usize, bytes)], &mut remote())?;
            }
            if self.fetches {
                reply.copy_from_nonoverlapping(copy, bytes);
            }
            if self.action != Action::Keep {
                self.action.apply(operand, copy, bytes);
                cross_memory::write(pid, &mut [range(copy as usize, bytes)], &mut remote())?;
            }
        }
        Ok(())
    }
}
