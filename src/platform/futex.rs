//! Sleeping on a word that other processes may share.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

use rustix::thread::futex;

/// Sleeps while `word` holds `expected`. It may return early. Returns whether the limit ran out.
pub fn wait(word: &AtomicU32, expected: u32, limit: Option<Duration>) -> bool {
    #[cfg(test)]
    if let (Some(thread), Some(limit)) = (super::virtual_time::current(), limit) {
        return thread.sleep(Some((word, expected)), limit);
    }
    let limit = limit.and_then(|limit| limit.try_into().ok());
    futex::wait(word, futex::Flags::empty(), expected, limit.as_ref()) == Err(rustix::io::Errno::TIMEDOUT)
}

pub fn wake_all(word: &AtomicU32) {
    #[cfg(test)]
    super::virtual_time::current().inspect(|thread| thread.wake_all(word));
    _ = futex::wake(word, futex::Flags::empty(), i32::MAX as u32);
}
