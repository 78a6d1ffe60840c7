//! Task run-times poll hundreds of requests again and again. That need not take a look at each.

use crate::p2p::Endpoint;
use crate::sync::Lock;

/// Shorter arrays are looked at sooner than remembered, and longer ones are not worth their memory.
const WORTHWHILE_BYTES: std::ops::Range<usize> = 64..1 << 20;

/// The last array of handles in which every request was a pending send or receive, and the count of events then.
#[derive(Default)]
pub struct IdleRequests(Lock<(u64, Vec<u8>)>);

impl IdleRequests {
    /// Lets `look` say whether all of `handles` are pending, unless they are known to be.
    #[inline(always)]
    pub fn unless_known(&self, endpoint: &Endpoint, handles: &[u8], look: impl FnOnce() -> bool) {
        let events = endpoint.transports().events.get();
        let mut last = WORTHWHILE_BYTES.contains(&handles.len()).then(|| self.0.try_lock()).flatten();
        if !last.as_ref().is_some_and(|last| last.0 == events && last.1 == handles)
            && look()
            && let Some(last) = &mut last
        {
            last.0 = events;
            handles.clone_into(&mut last.1);
        }
    }

    /// A pending request has been freed, and its handle may come to name another.
    pub fn forget(&self) {
        self.0.lock().1.clear();
    }
}
