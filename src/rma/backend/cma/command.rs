//! A piece of an operation, complete in itself.

use std::io;
use std::mem::MaybeUninit;

use smallvec::SmallVec;

use crate::platform::cpu_profile::{CpuProfile, LINE, prefetch};
use crate::platform::cross_memory::{self, Ranges, range};
use crate::rma::action::Action;
use crate::transport::Payload;

/// Small enough that origin and target work on an operation at the same time. A multiple of every element's size.
pub const PAYLOAD_BYTES: usize = 8 << 10;
pub const MAX_RUNS: usize = 512;
/// From this length on, a payload starts on a cache line of its own.
const SHORTEST_ALIGNED: usize = 8 * LINE;
/// The most that a command by reference copies, and the most that it combines, which is read into the cache first.
const LONGEST_COPY: usize = 256 << 10;
const LONGEST_COMBINATION: usize = 32 << 10;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Run {
    address: usize,
    bytes: usize,
}

/// Contiguous memory of the origin's, which the server has the kernel read the operand from or write the reply to.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Reference {
    pub pid: u32,
    pub address: usize,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
enum Location {
    InPayload,
    /// The payload is a [`Reference`].
    Referred,
    /// The same, but the kernel did not let the target in, so the origin has to serve it.
    Refused,
}

/// The payload holds the operand and then the target's old bytes. A command for a few elements, and its reply, fit
/// the cache line that announces it.
#[repr(C)]
pub struct Command {
    bytes: u32,
    run_count: u16,
    action: Action,
    fetches: bool,
    location: Location,
    first_run: Run,
    payload: [MaybeUninit<u8>; LINE / 2 + PAYLOAD_BYTES],
    further_runs: [Run; MAX_RUNS - 1],
}

// With the flag before it, the payload starts in the middle of that line.
const _: () = assert!(align_of::<Command>() + std::mem::offset_of!(Command, payload) == 32);

impl Command {
    /// Takes runs from `next_run`, which is given the most bytes that still fit, and at most `limit` in all.
    /// Returns how many bytes of the target the command covers.
    #[inline]
    pub fn fill(
        &mut self, action: Action, fetches: bool, limit: usize, next_run: impl FnMut(usize) -> (usize, usize),
    ) -> usize {
        (self.action, self.fetches, self.location) = (action, fetches, Location::InPayload);
        self.take_runs(limit.min(Self::room(action, fetches)).min(action.longest_piece()), next_run)
    }

    #[inline(always)]
    fn room(action: Action, fetches: bool) -> usize {
        PAYLOAD_BYTES / (action.operand_ratio() + usize::from(fetches)).next_power_of_two()
    }

    /// Whether one command takes a run of so many `bytes` as they lie.
    #[inline(always)]
    pub fn holds(action: Action, fetches: bool, bytes: usize) -> bool {
        bytes <= Self::room(action, fetches) && !action.has_padding()
    }

    /// The same for a get, a put or an accumulation whose data stays at the origin.
    pub fn fill_by_reference(
        &mut self, action: Action, data: Reference, limit: usize, next_run: impl FnMut(usize) -> (usize, usize),
    ) -> usize {
        (self.action, self.fetches, self.location) = (action, action == Action::Keep, Location::Referred);
        // SAFETY: the payload is larger.
        unsafe { self.payload.as_mut_ptr().cast::<Reference>().write_unaligned(data) };
        let room = if matches!(action, Action::Combine(..)) { LONGEST_COMBINATION } else { LONGEST_COPY };
        self.take_runs(limit.min(room), next_run)
    }

    #[inline]
    fn take_runs(&mut self, limit: usize, mut next_run: impl FnMut(usize) -> (usize, usize)) -> usize {
        let (mut total, mut count) = (0, 0);
        while total < limit && count < MAX_RUNS {
            let (address, bytes) = next_run(limit - total);
            *(if count == 0 { &mut self.first_run } else { &mut self.further_runs[count - 1] }) =
                Run { address, bytes };
            total += bytes;
            count += 1;
        }
        (self.bytes, self.run_count) = (total as u32, count as u16);
        total
    }

    pub fn bytes(&self) -> usize {
        self.bytes as usize
    }

    pub fn fetches(&self) -> bool {
        self.fetches
    }

    pub fn run_count(&self) -> u32 {
        self.run_count.into()
    }

    #[inline]
    pub fn operand(&mut self) -> *mut u8 {
        let start = if self.bytes() >= SHORTEST_ALIGNED { LINE / 2 } else { 0 };
        self.payload[start..].as_mut_ptr().cast()
    }

    #[inline]
    pub fn reply(&mut self) -> *mut u8 {
        self.operand().wrapping_add(self.bytes() * self.action.operand_ratio())
    }

    /// Ends the origin's reading of a reply.
    pub fn spend_reply(&mut self) {
        let is_overwritten = self.run_count == 1 && CpuProfile::this().overwrites(self.bytes());
        // SAFETY: the reply is that long, and the next server writes it anew.
        unsafe { Payload::new(self.reply(), self.bytes(), !is_overwritten) }.spend();
    }

    fn further_runs(&self) -> &[Run] {
        &self.further_runs[..usize::from(self.run_count) - 1]
    }

    fn runs(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        std::iter::once(&self.first_run).chain(self.further_runs()).map(|run| (run.address, run.bytes))
    }

    fn ranges(&self) -> Ranges {
        self.runs().map(|(address, bytes)| range(address, bytes)).collect()
    }

    fn reference(&mut self) -> Option<Reference> {
        // SAFETY: `fill_by_reference` wrote it.
        (self.location != Location::InPayload)
            .then(|| unsafe { self.payload.as_mut_ptr().cast::<Reference>().read_unaligned() })
    }

    /// Returns false, having combined nothing, if only the origin can serve it.
    ///
    /// # Safety
    /// The command's runs must be this process's window memory.
    pub unsafe fn execute(&mut self) -> bool {
        // They come over while the first run is served.
        self.further_runs().chunks(4).for_each(|runs| prefetch(runs.as_ptr()));
        // SAFETY: the caller's promise; `fill` left room in the payload, and the origin writes both ranges anew.
        unsafe {
            if let Some(data) = self.reference() {
                if self.location == Location::Referred && self.reach_into_origin(data).is_err() {
                    self.location = Location::Refused;
                }
                return self.location == Location::Referred;
            }
            let (operand, reply) = (self.operand(), self.reply());
            self.apply(operand, reply);
            let (operand_bytes, further_runs) = (reply.offset_from_unsigned(operand), size_of_val(self.further_runs()));
            Payload::new(operand, operand_bytes, !CpuProfile::this().overwrites(operand_bytes)).spend();
            Payload::new(self.further_runs.as_mut_ptr().cast(), further_runs, true).spend();
        }
        true
    }

    #[inline]
    unsafe fn apply(&self, operand: *const u8, reply: *mut u8) {
        // SAFETY: the caller vouches for the runs, the operand and, if it is wanted, the reply.
        unsafe { self.action.apply_to_runs(self.runs(), operand, self.fetches.then_some(reply)) }
    }

    /// The kernel pins only the other process's pages, so scattered runs are cheap on this side.
    #[inline(never)]
    unsafe fn reach_into_origin(&self, Reference { pid, address }: Reference) -> io::Result<()> {
        let remote = &mut [range(address, self.bytes())];
        // SAFETY: the caller vouches for the runs, the origin offered its range, and the copy has room.
        unsafe {
            match self.action {
                Action::Keep => cross_memory::write(pid, &mut self.ranges(), remote),
                Action::Replace => cross_memory::read(pid, &mut self.ranges(), remote),
                _ => {
                    let mut copy = Box::<[u8]>::new_uninit_slice(self.bytes());
                    cross_memory::read(pid, &mut [range(copy.as_mut_ptr() as usize, self.bytes())], remote)?;
                    self.apply(copy.as_ptr().cast(), std::ptr::null_mut());
                    Ok(())
                }
            }
        }
    }

    /// # Safety
    /// This is the command's origin unless it holds its data, and its runs must be window memory of process `pid`.
    pub unsafe fn execute_in(&mut self, pid: u32) -> io::Result<()> {
        let (operand, reply) = match self.reference() {
            Some(Reference { address, .. }) => (address as *mut u8, address as *mut u8),
            None => (self.operand(), self.reply()),
        };
        let local = |start: *mut u8| [range(start as usize, self.bytes())];
        // SAFETY: the caller vouches for the runs; the operand and the reply each have room for them.
        unsafe {
            match (self.action, self.fetches) {
                (Action::Keep, true) => cross_memory::read(pid, &mut local(reply), &mut self.ranges()),
                (Action::Replace, false) => cross_memory::write(pid, &mut local(operand), &mut self.ranges()),
                _ => self.apply_to_copy(pid, operand, reply),
            }
        }
    }

    /// Reads the runs, changes them here and writes them back. Those that overlap share their bytes in the copy.
    unsafe fn apply_to_copy(&self, pid: u32, operand: *const u8, reply: *mut u8) -> io::Result<()> {
        // Each is an address, a length and an offset in the copy.
        let mut joined: SmallVec<[_; 4]> = self.runs().map(|(address, bytes)| (address, bytes, 0)).collect();
        joined.sort_unstable_by_key(|run| run.0);
        joined.dedup_by(|run, last| {
            let touches = run.0 <= last.0 + last.1;
            match touches {
                true => last.1 = last.1.max(run.0 + run.1 - last.0),
                false => run.2 = last.2 + last.1,
            }
            touches
        });
        let bytes = joined.last().map_or(0, |last| last.2 + last.1);
        let mut scratch = Box::<[u8]>::new_uninit_slice(bytes);
        let copy = scratch.as_mut_ptr() as usize;
        let remote = || joined.iter().map(|run| range(run.0, run.1)).collect::<Ranges>();
        let in_copy = self.runs().map(|(address, bytes)| {
            let (start, _, offset) = joined[joined.partition_point(|run| run.0 <= address) - 1];
            (copy + offset + (address - start), bytes)
        });
        // SAFETY: the caller vouches for the runs, the operand and the reply, and the copy has room for the runs.
        unsafe {
            cross_memory::read(pid, &mut [range(copy, bytes)], &mut remote())?;
            self.action.apply_to_runs(in_copy, operand, self.fetches.then_some(reply));
            cross_memory::write(pid, &mut [range(copy, bytes)], &mut remote())
        }
    }
}
