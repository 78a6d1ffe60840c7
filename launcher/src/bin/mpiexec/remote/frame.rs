//! What mpiexec and a proxy say to each other.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tercet::boot::control::Message;
use tercet::boot::deaths::Death;

use super::tunnel::{Traffic, TunnelId};
use crate::failure::Failure;
use crate::node::Launch;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Frame {
    /// Both ways: the sender is alive.
    Heartbeat,
    /// Both ways: a message on a rank's control connection.
    Control {
        connection: u64,
        message: Message,
    },
    /// Both ways: the stream has ended, or nobody reads it any more.
    StreamClosed {
        proc: usize,
        stream: usize,
    },
    /// Both ways.
    Tunnel(TunnelId, Traffic),
    /// From mpiexec, to pass on; from a proxy, which has got it.
    Signal {
        number: i32,
        ranks_only: bool,
    },

    /// From mpiexec. Each gets a `Started`.
    Start(Launch),
    /// Another host has failed to start its part of a spawned job.
    Cancel(BTreeSet<usize>),
    /// A spawned job has failed by itself, or a rank is cut off.
    Kill(std::ops::Range<usize>),
    Deaths(Vec<Death>),
    /// For standard input; none at its end. The next waits for `InputTaken`.
    Input(Vec<u8>),
    OutputTaken {
        bytes: usize,
    },
    /// All ranks have left this job, so its memory can go.
    Release {
        job: u64,
    },
    Finish {
        went_well: bool,
    },

    /// From a proxy.
    Started(Option<Failure>),
    HungUp {
        connection: u64,
    },
    Ended {
        proc: usize,
        raw_status: i32,
        ran_out_of_memory: bool,
    },
    Output {
        proc: usize,
        stream: usize,
        bytes: Vec<u8>,
    },
    InputTaken {
        is_wanted: bool,
    },
    Note {
        text: String,
        of_other_mpi: bool,
    },
    Failed(Failure),
}
