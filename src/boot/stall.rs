//! What a thread tells mpiexec while it sleeps in an MPI call and nothing wakes it.

use serde::{Deserialize, Serialize};

/// What a process has to do with a message or a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    Receives,
    Sends,
    WantsLock,
    /// Waits for a step of a collective operation.
    Collective,
    /// Has a message that no receive has matched.
    Keeps,
    HoldsLock,
}

/// Something unfinished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub role: Role,
    pub context: u64,
    /// The communicator, window or file that has this context, in words.
    pub object: String,
    /// A job and a rank in it; `None` for any.
    pub peer: Option<(u64, u32)>,
    pub tag: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stall {
    pub job: u64,
    pub pid: u32,
    pub thread: usize,
    /// Changes whenever anything wakes the process.
    pub doorbell: u32,
    /// How many of its threads could do something that matters to MPI, this one included; the most, if unknown.
    pub threads: usize,
    /// A signal handler may yet end the wait.
    pub awaits_signal: bool,
    /// Its share of the packets that are on their way between nodes, wrapping.
    pub balance: u64,
    /// The other jobs that could wake it.
    pub partners: Vec<u64>,
    pub call: String,
    /// The caller, for [`crate::platform::symbols::source_line`].
    pub place: String,
    pub items: Vec<Item>,
}
