//! What the processes of one file share: the order of their collective calls, and their failures.

use serde::Serialize;
use serde::de::DeserializeOwned;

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

/// Rank 0's value.
pub(super) async fn of_first_rank<T: Serialize + DeserializeOwned>(team: &Team, value: T) -> Result<T> {
    // No encoding of a number is twice as long as the number.
    let mut bytes = const {
        assert!(2 * size_of::<T>() <= 128);
        [0; 128]
    };
    postcard::to_slice(&value, &mut bytes).expect("the value fits");
    Ok(postcard::from_bytes(&plain::broadcast(team.begin(), bytes, 0).await?).expect("a value of the same code"))
}

/// Fails everywhere if it failed anywhere. It is also a barrier.
pub(super) async fn agree<T>(team: &Team, outcome: Result<T>) -> Result<T> {
    agree_on_any(team, outcome, false).await.map(|(value, _)| value)
}

/// The same, and tells whether `flag` is set on any process.
pub(super) async fn agree_on_any<T>(team: &Team, outcome: Result<T>, flag: bool) -> Result<(T, bool)> {
    let rank = if outcome.is_err() { team.rank().into() } else { i64::MAX };
    let [first_failed, any] = plain::min(team.begin(), [rank, -i64::from(flag)]).await?;
    let outcome = outcome.map(|value| (value, any != 0));
    let Ok(first_failed) = first_failed.try_into() else { return outcome };
    let report = outcome.as_ref().err().map(|error| (error.class() as usize, error.message()));
    let report = postcard::to_allocvec(&report.unwrap_or_default()).expect("text has an encoding");
    let report = plain::broadcast_bytes(team.begin(), report, first_failed).await?;
    let (class, message): (usize, &str) = postcard::from_bytes(&report).expect("the report of the same code");
    outcome.and(Err(Error::new(Class::ALL[class], format_args!("at rank {first_failed}: {message}"))))
}
