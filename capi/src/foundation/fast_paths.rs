//! The fast paths are open while no tool is on and no GPU's driver is loaded. One comparison covers both.

use tercet::datatype::Buffer;
use tercet::error::Result;
use tercet::memory::device;
use tercet::platform::load_counter::LoadCounter;
use tercet::tool;

/// Each library that is loaded closes them, until the next buffer on a general path.
static OPEN: LoadCounter = LoadCounter::unsettled();

#[inline(always)]
pub fn are_open() -> bool {
    OPEN.is_settled()
}

/// Keeps the general path's frame off a fast one.
#[inline(never)]
pub fn out_of_line<T>(body: impl FnOnce() -> T) -> T {
    body()
}

/// Finds out which kind of memory the buffer is in, and opens the fast paths if they may be.
#[cold]
#[inline(never)]
pub fn locate(buffer: Buffer) -> Result<Buffer> {
    let mut has_driver = false;
    OPEN.settle_if(|| {
        has_driver = device::driver_name().is_some();
        !has_driver && !tool::is_on()
    });
    if has_driver { buffer.located() } else { Ok(buffer) }
}
