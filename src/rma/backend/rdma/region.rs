//! One member's memory as the network sees it: its key, and the accesses that are under way.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use once_cell::sync::OnceCell;

use crate::error::Result;
use crate::group::Peer;
use crate::progress::until;
use crate::rma::Host;
use crate::sync::{Lock, Shared};
use crate::transport::{Access, KeyState, RemoteKey, Ticket};

/// How many operations may be under way before the origin waits.
const MOST_OPEN: u64 = 1024;

/// Operations have positions, counted from one.
#[derive(Default)]
struct Open {
    tickets: VecDeque<Arc<Ticket>>,
    /// The position before the first ticket's.
    ended: u64,
    /// Whether a put has followed the last flush.
    has_put: bool,
    /// The last accumulating operation, and offsets that enclose those which have not ended.
    last_ordered: u64,
    ordered: Range<usize>,
}

impl Open {
    fn issued(&self) -> u64 {
        self.ended + self.tickets.len() as u64
    }

    fn ended(&mut self) -> u64 {
        while self.tickets.pop_front_if(|ticket| ticket.open.load(Acquire) == 0).is_some() {
            self.ended += 1;
        }
        self.ended
    }
}

pub struct Region {
    key: OnceCell<RemoteKey>,
    open: Lock<Open>,
    host: Shared<Host>,
    peer: Peer,
    window: u64,
    /// In its owner's addresses.
    pub base: usize,
}

impl Region {
    pub fn new(host: Shared<Host>, peer: Peer, window: u64, base: usize) -> Self {
        Self { key: OnceCell::new(), open: Lock::default(), host, peer, window, base }
    }

    /// Asks for the key the first time, and gives `None` until it has come.
    pub fn key_state(&self) -> Result<Option<KeyState>> {
        let transports = self.host.endpoint().transports();
        let fetch = || Ok(RemoteKey::fetch(transports.network()?, transports.connection_to(self.peer)?, self.window));
        self.key.get_or_try_init(fetch).map(RemoteKey::state)
    }

    pub async fn await_key(&self) -> Result<Option<KeyState>> {
        until(|| self.host.unless_failed(self.peer, !matches!(self.key_state(), Ok(None)))).await?;
        self.key_state()
    }

    /// Starts one operation, and returns its position. An accumulating one has its offsets `ordered`.
    ///
    /// # Safety
    /// The key is usable, the accesses lie in the window, and their buffers stay until the position is reached.
    pub unsafe fn post(
        &self, accesses: impl Iterator<Item = Access>, ticket: Arc<Ticket>, ordered: Option<Range<usize>>,
    ) -> u64 {
        let open = &mut *self.open.lock();
        let accesses = accesses.inspect(|access| open.has_put |= matches!(access, Access::Put { .. }));
        // SAFETY: the caller's promise.
        unsafe { self.key.get().expect("the key is usable").access(accesses, &ticket) };
        open.tickets.push_back(ticket);
        if let Some(new) = ordered {
            let old = if open.ended() < open.last_ordered { &open.ordered } else { &new };
            (open.ordered, open.last_ordered) = (old.start.min(new.start)..old.end.max(new.end), open.issued());
        }
        open.issued()
    }

    /// The position at which the operations so far are complete: here, or unless `locally` at the target too.
    pub fn flush(&self, locally: bool) -> u64 {
        let open = &mut *self.open.lock();
        if let Some(key) = self.key.get().filter(|_| !locally && std::mem::take(&mut open.has_put)) {
            let ticket = Arc::default();
            // SAFETY: a put has used the key.
            unsafe { key.access([Access::Flush].into_iter(), &ticket) };
            open.tickets.push_back(ticket);
        }
        open.issued()
    }

    pub async fn reach(&self, position: u64) -> Result<()> {
        until(|| {
            let is_reached = self.open.lock().ended() >= position;
            self.host.unless_failed(self.peer, is_reached)
        })
        .await
    }

    pub fn space(&self) -> impl Future<Output = Result<()>> {
        self.reach(self.flush(true).saturating_sub(MOST_OPEN))
    }

    /// Ends with the accumulating operations so far.
    pub fn drain_ordered(&self) -> impl Future<Output = Result<()>> {
        self.reach(self.open.lock().last_ordered)
    }

    /// Whether an accumulating operation on some of these offsets may be under way.
    pub fn is_ordered_at(&self, offsets: &Range<usize>) -> bool {
        let open = &mut *self.open.lock();
        open.ended() < open.last_ordered && open.ordered.start < offsets.end && offsets.start < open.ordered.end
    }

    pub fn is_settled(&self) -> bool {
        let open = &mut *self.open.lock();
        !open.has_put && open.ended() == open.issued()
    }
}
