//! What the processes of one file share: the order of their collective calls, their failures, and a file pointer.

use std::sync::atomic::AtomicUsize;

use crate::coll::{Team, plain};
use crate::error::{Class, Error, Result};
use crate::heap::{Block, Heap, Owner, Place, View};
use crate::progress::until;
use crate::sync::{Counter, Shared};

/// Makes a file's collective calls run one at a time, in the order of the calls, so that each can use the team for
/// any number of steps.
#[derive(Default)]
pub(super) struct Queue {
    issued: Counter,
    serving: Counter,
}

/// A place in the queue. It must be used.
pub(super) struct Ticket {
    queue: Shared<Queue>,
    number: u64,
}

impl Ticket {
    pub fn take(queue: &Shared<Queue>) -> Self {
        Self { queue: queue.clone(), number: queue.issued.add(1) }
    }

    pub async fn run<T>(self, team: &Team, call: impl Future<Output = T>) -> T {
        until(|| (self.queue.serving.get() == self.number).then_some(())).await;
        let outcome = call.await;
        if self.queue.serving.add(1) + 1 != self.queue.issued.get() {
            team.endpoint().wake(team.endpoint().me());
        }
        outcome
    }
}

/// Fails everywhere if it failed anywhere. It is also a barrier.
pub(super) async fn agree<T>(team: &Team, outcome: Result<T>) -> Result<T> {
    let rank = if outcome.is_err() { team.rank().into() } else { i64::MAX };
    let [first_failed] = plain::min(team.begin(), [rank]).await?;
    let Ok(first_failed) = first_failed.try_into() else { return outcome };
    let report = outcome.as_ref().err().map(|error| [&[error.class() as u8], error.message().as_bytes()].concat());
    let report = plain::broadcast_bytes(team.begin(), report.unwrap_or_default(), first_failed).await?;
    let message = String::from_utf8_lossy(&report[1..]);
    outcome.and(Err(Error::new(Class::ALL[usize::from(report[0])], format_args!("at rank {first_failed}: {message}"))))
}

/// The shared file pointer: a word of rank 0's shared memory, so that moving it needs nothing of rank 0.
pub(super) enum SharedPointer {
    Own(Block),
    Mapped(View),
}

impl SharedPointer {
    /// Collective. It starts at rank 0's `position`.
    pub async fn new(team: &Team, heap: &Heap, position: usize) -> Result<Self> {
        let own = (team.rank() == 0).then(|| heap.allocate(size_of::<usize>(), align_of::<usize>())).transpose();
        let own = agree(team, own).await?;
        let place = own.as_ref().map_or(Place::default(), Block::place);
        let own = own.map(Self::Own).inspect(|own| own.word().store(position, super::ORDERING));
        let place = plain::broadcast(team.begin(), place, 0).await?;
        let first = team.channel().addressed().peer(0);
        let map = || heap.view(Owner { number: first.0, pid: team.endpoint().pid_of(first) }, place).map(Self::Mapped);
        agree(team, own.map_or_else(map, Ok)).await
    }

    pub fn word(&self) -> &AtomicUsize {
        let address = match self {
            Self::Own(block) => block.address(),
            Self::Mapped(view) => view.address(),
        };
        // SAFETY: the memory is aligned, stays mapped while `self` lives, and is only ever used as this atomic.
        unsafe { AtomicUsize::from_ptr(address as *mut usize) }
    }
}
