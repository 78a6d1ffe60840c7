//! One atomic word of rank 0's, such as a file pointer, that a team uses with no help from rank 0's program.

use super::action::{Action, Operation};
use super::backend::active_message::{self, Registration};
use super::backend::{Backend, Mapped};
use super::control::{Control, Exposure, Extent};
use super::host::Host;
use crate::coll::Team;
use crate::datatype::{Buffer, Predefined};
use crate::ensure;
use crate::error::Result;
use crate::memory::{Block, MemoryKind, Place, View};
use crate::op::Builtin;
use crate::sync::Shared;

const BYTES: usize = size_of::<u64>();

pub struct AtomicWord {
    backend: Backend,
    /// Other nodes are shut out before the block goes.
    _kept: (Option<Registration>, Option<Block>, Option<View>),
}

impl AtomicWord {
    /// For rank 0. `name` tells it from other words and windows. The place is for [`AtomicWord::join`].
    pub fn new(host: &Shared<Host>, team: &Team, name: u64, value: u64) -> Result<(Self, Place)> {
        let (endpoint, block) = (host.endpoint(), host.endpoint().transports().heap.allocate(BYTES, BYTES)?);
        let (base, kind) = (block.address(), MemoryKind::SharedHeap(block.place()));
        let exposure = Exposure { extent: Extent { base, bytes: BYTES, disp_unit: 1 }, kind, ..Exposure::default() };
        let (control, place) = Control::allocate(&endpoint.transports().heap, 0, exposure)?;
        let dispatcher =
            (!endpoint.peers().holds(team.channel().addressed())).then(|| host.dispatcher()).transpose()?;
        // SAFETY: the block is dropped after this.
        let registration = dispatcher.map(|all| unsafe { all.register(name, control.clone()) });
        let backend = Backend::Mapped(Mapped { base, control, peer: endpoint.me(), host: host.clone() });
        let word = Self { backend, _kept: (registration, Some(block), None) };
        word.swap(value).map(|_| (word, place))
    }

    /// For the other ranks.
    ///
    /// # Safety
    /// Rank 0 got `place` from [`AtomicWord::new`], and keeps its word while this one is used.
    pub unsafe fn join(host: &Shared<Host>, team: &Team, name: u64, place: Place) -> Result<Self> {
        let (endpoint, peer, host) = (host.endpoint(), team.channel().addressed().peer(0), host.clone());
        if !endpoint.peers().is_local(peer) {
            let origin = active_message::Origin { host, peer, window: name, members: 0, counters: Default::default() };
            return Ok(Self { backend: Backend::ActiveMessage(origin), _kept: Default::default() });
        }
        // SAFETY: the caller's promise.
        let control = unsafe { Control::of_peer(endpoint.transports().view(peer, place)?, 0) };
        let view = endpoint.transports().view(peer, control.exposure().kind.place().unwrap_or_default())?;
        let backend = Backend::Mapped(Mapped { base: view.address(), control, peer, host });
        Ok(Self { backend, _kept: (None, None, Some(view)) })
    }

    pub fn fetch_add(&self, amount: u64) -> Result<u64> {
        self.fetch(Action::Combine(Builtin::Sum, Predefined::Int64T), amount)
    }

    pub fn swap(&self, value: u64) -> Result<u64> {
        self.fetch(Action::Replace, value)
    }

    fn fetch(&self, action: Action, mut operand: u64) -> Result<u64> {
        let mut before = 0;
        // SAFETY: all three are one word, and the flush waits for the result.
        unsafe {
            let [operand, result, target] = [&raw mut operand, &raw mut before, self.backend.base() as *mut u64]
                .map(|word| Buffer::of_bytes(word.cast(), BYTES));
            let operation = Operation { action, atomic: true, operand: &operand, result: Some(&result) };
            self.backend.execute(operation, &target, BYTES)?;
        }
        ensure!(self.backend.flush(true).is_ok(), ProcFailed, "rank 0 has failed, or has already closed its side");
        Ok(before)
    }
}
