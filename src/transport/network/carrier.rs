//! What the network asks of whatever moves its bytes.

use std::os::fd::BorrowedFd;

use super::Line;

/// Goes with a piece of a fetch: the receiver's key, the fetch's number, and the piece's offset.
pub type Waybill = [u64; 3];

/// Delivers everything exactly once, in any order, or reports the line as broken.
pub trait Carrier: Send {
    /// What another carrier needs to connect to this one.
    fn address(&self) -> Vec<u8>;

    fn connect(&mut self, line: Line, address: &[u8]);

    /// Gives the frame back if it is done with it.
    fn send(&mut self, line: Line, frame: Vec<u8>) -> Option<Vec<u8>>;

    /// Sends memory as it lies, in pieces of its own choice. The waybill's offset is that of `from`.
    ///
    /// # Safety
    /// `from` must stay readable for `bytes` until they have landed.
    unsafe fn send_in_place(&mut self, line: Line, waybill: Waybill, from: *const u8, bytes: usize);

    /// How many sends have not left yet.
    fn unsent(&self, line: Line) -> usize;

    /// Drops what is unsent, unless told to `flush` it.
    fn close(&mut self, line: Line, flush: bool);

    /// Whether all sends and closes are over.
    fn is_idle(&self) -> bool;

    /// Returns whether anything happened.
    fn progress(&mut self, arrivals: &mut (dyn Arrivals + 'static)) -> bool;

    /// A descriptor that becomes readable when `progress` has work, or `None` if it has some now.
    fn arm(&mut self) -> Option<BorrowedFd<'_>>;
}

pub trait Arrivals {
    fn frame(&mut self, frame: &[u8]);

    /// Where a piece of `bytes` is to be written, if it is expected.
    fn landing(&mut self, waybill: Waybill, bytes: usize) -> Option<*mut u8>;

    fn landed(&mut self, waybill: Waybill, bytes: usize);

    fn broken(&mut self, line: Line, cause: &str);
}
