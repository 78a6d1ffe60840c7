//! The target's side: serving one request. It runs on any thread, so it uses nothing of `sync`.

use std::mem::MaybeUninit;
use std::slice;
use std::sync::atomic::Ordering::{AcqRel, SeqCst};
use std::sync::atomic::{AtomicU64, fence};

use super::request::{Request, Run, decode_run};
use crate::rma::action::Action;
use crate::rma::control::Control;
use crate::rma::regions;

/// Something of this process's that other nodes use.
#[derive(Clone, Copy)]
pub enum Site {
    Window { control: usize, members: u32, dynamic: bool },
    Word(usize),
}

/// Posts the answer: it is given the length, and what fills that many bytes.
pub type Answer<'a> = &'a mut dyn FnMut(usize, &mut dyn FnMut(&mut [MaybeUninit<u8>]));

impl Site {
    /// Answers once, or refuses by returning `None`.
    ///
    /// # Safety
    /// The site's memory must still be there.
    pub unsafe fn serve(self, request: Request, body: &[u8], answer: Answer) -> Option<()> {
        let mut answer_with = |bytes: &[u8]| answer(bytes.len(), &mut |room| _ = room.write_copy_of_slice(bytes));
        let (control, members, dynamic) = match self {
            Site::Window { control, members, dynamic } => {
                // SAFETY: the caller's promise.
                (unsafe { Control::at(control, members, None) }, members, dynamic)
            }
            Site::Word(address) => {
                // SAFETY: the caller's promise.
                let word = unsafe { AtomicU64::from_ptr(address as *mut u64) };
                let before = match request {
                    Request::Add(amount) => word.fetch_add(amount, SeqCst),
                    Request::Swap(value) => word.swap(value, SeqCst),
                    _ => return None,
                };
                answer_with(&before.to_le_bytes());
                return Some(());
            }
        };
        match request {
            Request::Order { action, fetches, atomic, runs } => {
                let order = Order::read(action, runs, body).filter(|order| order.is_inside(&control, dynamic))?;
                let _alone = atomic.then(|| control.atomic().lock(|| ()));
                // SAFETY: the runs lie in the window, and the lengths were checked.
                answer(if fetches { order.bytes } else { 0 }, &mut |reply| unsafe { order.carry_out(reply) });
            }
            Request::Lock(kind, origin) => answer_with(&[control.queue_for_lock(kind, origin).into()]),
            Request::Claim(origin) => answer_with(&[control.claim_lock(origin).into()]),
            Request::Unlock(kind) => {
                let mut next = vec![0; members.div_ceil(8) as usize];
                control.unlock(kind, |rank| next[rank as usize / 8] |= 1 << (rank % 8));
                answer_with(&next);
            }
            Request::Post(target) => {
                control.announce_post(target);
                answer_with(&[]);
            }
            Request::Complete => {
                control.announce_completion();
                answer_with(&[]);
            }
            _ => return None,
        }
        Some(())
    }
}

struct Order<'a> {
    action: Action,
    runs: &'a [[u8; size_of::<Run>()]],
    operand: &'a [u8],
    bytes: usize,
}

impl<'a> Order<'a> {
    fn read(action: Action, runs: usize, body: &'a [u8]) -> Option<Self> {
        let (runs, operand) = body.split_at_checked(runs.checked_mul(size_of::<Run>())?)?;
        let runs = runs.as_chunks().0;
        let bytes = runs.iter().map(decode_run).try_fold(0usize, |sum, run| sum.checked_add(run[1]))?;
        (operand.len() == bytes.checked_mul(action.operand_ratio())?).then_some(Self { action, runs, operand, bytes })
    }

    fn is_inside(&self, control: &Control, dynamic: bool) -> bool {
        let mut ranges =
            self.runs.iter().map(decode_run).map(|[address, bytes]| (address, address.saturating_add(bytes)));
        if dynamic {
            return control.directory().consult_own(|all| ranges.all(|(start, end)| regions::cover(all, start, end)));
        }
        let own = control.extent();
        ranges.all(|(start, end)| own.base <= start && end - own.base <= own.bytes)
    }

    /// Each run's address, its offset in the packed form, and its length.
    fn pieces(&self) -> impl Iterator<Item = (*mut u8, usize, usize)> {
        self.runs.iter().map(decode_run).scan(0, |offset, [address, bytes]| {
            *offset += bytes;
            Some((address as *mut u8, *offset - bytes, bytes))
        })
    }

    /// `reply` is empty, or as long as the runs. A comparison is of all the runs together.
    unsafe fn carry_out(&self, reply: &mut [MaybeUninit<u8>]) {
        // SAFETY: the caller vouches for the runs.
        let contents = |run, bytes| unsafe { slice::from_raw_parts(run, bytes) };
        let action = match self.action {
            Action::ReplaceIfEqual => {
                let expected = &self.operand[self.bytes..];
                let equal =
                    self.pieces().all(|(run, offset, bytes)| contents(run, bytes) == &expected[offset..][..bytes]);
                if equal { Action::Replace } else { Action::Keep }
            }
            action => action,
        };
        for (run, offset, bytes) in self.pieces() {
            if !reply.is_empty() {
                reply[offset..][..bytes].write_copy_of_slice(contents(run, bytes));
            }
            // SAFETY: as above, and `read` checked the operand's length.
            unsafe { action.apply(self.operand.as_ptr().wrapping_add(offset), run, bytes) };
        }
        // The origin's flush ends with the answer, and whatever it then orders or tells a neighbour comes after this.
        fence(AcqRel);
    }
}
