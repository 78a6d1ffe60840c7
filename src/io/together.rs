//! What the processes of one file share: the order of their collective calls, and their failures.

use crate::coll::{Team, plain};
use crate::error::{Class, Error, Result};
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
            team.endpoint().transports().wake(team.endpoint().me());
        }
        outcome
    }
}

/// Fails everywhere if it failed anywhere. It is also a barrier.
pub(super) async fn agree<T>(team: &Team, outcome: Result<T>) -> Result<T> {
    let rank = if outcome.is_err() { team.rank().into() } else { i64::MAX };
    let [first_failed] = plain::min(team.begin(), [rank]).await?;
    let Ok(first_failed) = first_failed.try_into() else { return outcome };
    let report = outcome.as_ref().err().map(|error| (error.class() as usize, error.message()));
    let report = postcard::to_allocvec(&report.unwrap_or_default()).expect("text has an encoding");
    let report = plain::broadcast_bytes(team.begin(), report, first_failed).await?;
    let (class, message): (usize, &str) = postcard::from_bytes(&report).expect("the report of the same code");
    outcome.and(Err(Error::new(Class::ALL[class], format_args!("at rank {first_failed}: {message}"))))
}
