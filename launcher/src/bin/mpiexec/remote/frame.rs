//! What mpiexec and a proxy say to each other.

use std::ffi::OsString;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use tercet::boot::control::Message;
use tercet::boot::deaths::Death;

use super::relay::Loss;
use super::tunnel::{Traffic, TunnelId};
use crate::failure::Failure;
use crate::node::Launch;
use crate::stalls::{Quiet, Report};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Frame {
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

    /// From mpiexec: start a child by this command.
    LogIn {
        host: usize,
        words: Vec<OsString>,
        directory: OsString,
        fanout: usize,
    },
    /// Give up the children that have never answered.
    AbandonLogins,
    /// If the parent is lost, mpiexec will come to a socket of this name.
    OutliveParent(String),
    /// Each gets a `Started`.
    Start(Launch),
    /// Another host has failed to start its part of a spawned job.
    Cancel(Range<usize>),
    /// A spawned job has failed by itself, or a rank is cut off.
    Kill(Range<usize>),
    Deaths(Vec<Death>),
    /// For standard input; none at its end. The next waits for `InputTaken`.
    Input(#[serde(with = "serde_bytes")] Vec<u8>),
    OutputTaken {
        bytes: usize,
    },
    /// All ranks have left this job, so its memory can go.
    Release {
        job: u64,
    },
    /// The answer is the next `Quiet`.
    LookAgain(u64),
    /// The answer is `Stalls`.
    Survey,
    Finish {
        went_well: bool,
    },

    /// From a proxy.
    Started(Option<Failure>),
    Lost(usize, Loss),
    Quiet((u64, Quiet)),
    Stalls(Vec<Report>),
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
        #[serde(with = "serde_bytes")]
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
