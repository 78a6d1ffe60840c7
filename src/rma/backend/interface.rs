use std::pin::Pin;

use crate::datatype::Buffer;
use crate::error::Result;
use crate::group::Rank;
use crate::rma::action::Operation;
use crate::rma::control::Signal;
use crate::rma::ticket_lock::LockKind;

/// Ends as a local flush would, and with the same result.
pub type LocalCompletion = Pin<Box<dyn Future<Output = Result<()>> + Send>>;

/// How an origin reaches one target. Epochs, ranges and lengths are checked above it.
pub trait RmaBackend {
    /// Where the target's memory starts, in the addresses that this back end takes.
    fn base(&self) -> usize;

    /// Puts, gets or accumulates on the first `bytes` of `target`.
    ///
    /// # Safety
    /// `target` lies in the window, and the operation's buffers are long enough. They stay until a flush.
    unsafe fn execute(&self, operation: Operation, target: &Buffer, bytes: usize) -> Result<()>;

    /// The same for a call that gives a request, and so should not wait for the target.
    ///
    /// # Safety
    /// As for `execute`.
    unsafe fn start(&self, operation: Operation, target: &Buffer, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.execute(operation, target, bytes) }
    }

    /// The same for a put that no flush has to complete, since the target drains its queue at the end of the epoch.
    ///
    /// # Safety
    /// As for `execute`.
    unsafe fn post(&self, operation: Operation, target: &Buffer, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.execute(operation, target, bytes) }
    }

    /// For the operations so far. `None` if a local flush does not wait for the target.
    fn local_completion(&self) -> Option<LocalCompletion> {
        None
    }

    /// Whether a flush would have nothing to do or to report.
    fn is_settled(&self) -> bool {
        true
    }

    /// Returns whether the origin has the lock that it asked for.
    fn signal(&self, signal: Signal) -> Result<bool>;

    /// Calls `notify` for the members whose turn has come.
    fn unlock(&self, kind: LockKind, notify: &mut dyn FnMut(Rank)) -> Result<()>;

    /// Waits until results have come, and unless `locally` until all is done at the target. Also reports what has gone wrong
    /// since the last flush.
    fn flush(&self, _locally: bool) -> Result<()> {
        Ok(())
    }
}
