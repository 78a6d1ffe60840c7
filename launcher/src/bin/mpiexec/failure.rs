//! What ends mpiexec or a launch.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use tercet::error::Error;

/// One line for the user, and mpiexec's exit status.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub status: u8,
    pub message: String,
}

impl From<String> for Failure {
    /// Something was asked for that cannot be done.
    fn from(message: String) -> Self {
        Self { status: 2, message }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { status: 1, message: error.message().into() }
    }
}

pub fn complain(message: &str) {
    _ = io::stderr().write_all(format!("mpiexec: {message}\n").as_bytes());
}
