//! A session: one library's own use of MPI, which begins with process sets and no communicator.

use super::hints::{MEMORY_KINDS_KEY, is_supported_kind, memory_kinds};
use crate::error;
use crate::error::Result;
use crate::group::Group;
use crate::object::{ErrorHandler, Info};
use crate::p2p::{Endpoint, SendBuffer};
use crate::sync::Lock;

pub struct Session {
    memory_kinds: String,
    pub error_handler: Lock<ErrorHandler>,
    pub send_buffer: SendBuffer,
}

impl Session {
    pub fn new(info: &Info, error_handler: ErrorHandler) -> Self {
        let given = memory_kinds();
        let mut kinds: Vec<&str> = given.split(',').collect();
        for kind in info.get(MEMORY_KINDS_KEY).unwrap_or_default().split(',').map(str::trim) {
            if is_supported_kind(kind) && !kinds.contains(&kind) {
                kinds.push(kind);
            }
        }
        Self {
            memory_kinds: kinds.join(","),
            error_handler: Lock::new(error_handler),
            send_buffer: SendBuffer::default(),
        }
    }

    /// Every session has the highest thread level, since threads may each open their own.
    pub fn info(&self) -> Info {
        [("thread_level", "MPI_THREAD_MULTIPLE"), (MEMORY_KINDS_KEY, &self.memory_kinds)].into_iter().collect()
    }
}

#[derive(Clone, Copy)]
pub enum ProcessSet {
    World,
    Own,
}

impl ProcessSet {
    pub const ALL: [Self; 2] = [Self::World, Self::Own];

    pub fn name(self) -> &'static str {
        match self {
            Self::World => "mpi://WORLD",
            Self::Own => "mpi://SELF",
        }
    }

    pub fn named(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|set| set.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| error!(Arg, "there is no process set \"{name}\", only mpi://WORLD and mpi://SELF"))
    }

    pub fn members(self, endpoint: &Endpoint) -> Group {
        match self {
            Self::World => endpoint.world(),
            Self::Own => Group::consecutive(endpoint.me(), 1),
        }
    }

    pub fn info(self, endpoint: &Endpoint) -> Info {
        [("mpi_size", self.members(endpoint).size().to_string().as_str())].into_iter().collect()
    }
}
