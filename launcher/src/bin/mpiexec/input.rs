//! The pipes by which a host's ranks get a copy of mpiexec's standard input, a piece at a time.

use std::io::{self, PipeWriter, Write};
use std::process::Stdio;

use tercet::error::Error;
use tercet::platform::poll::{self, PollSet};

#[derive(Default)]
pub struct InputPipes {
    /// Each with how much of the piece it has taken.
    pipes: Vec<(PipeWriter, usize)>,
    piece: Vec<u8>,
}

impl InputPipes {
    pub fn open(&mut self) -> Result<Stdio, Error> {
        let (reader, writer) = io::pipe().map_err(|cause| Error::from_os("make a pipe", &cause))?;
        self.pipes.push((writer, 0));
        Ok(reader.into())
    }

    /// An empty piece ends the input.
    pub fn feed(&mut self, piece: Vec<u8>) {
        self.pipes.retain_mut(|(_, taken)| {
            *taken = 0;
            !piece.is_empty()
        });
        self.piece = piece;
    }

    pub fn register<T>(&self, poll_set: &mut PollSet<T>, event: impl Fn() -> T) {
        let behind = self.pipes.iter().filter(|(_, taken)| *taken < self.piece.len());
        behind.for_each(|(pipe, _)| poll_set.writable(pipe, event()));
    }

    /// Writes what fits. When all have taken the piece, says once whether any rank still reads.
    pub fn advance(&mut self) -> Option<bool> {
        let piece = &self.piece;
        self.pipes.retain_mut(|(pipe, taken)| {
            while *taken < piece.len() && poll::is_writable(&*pipe) {
                let Ok(written) = pipe.write(&piece[*taken..piece.len().min(*taken + libc::PIPE_BUF)]) else {
                    return false;
                };
                *taken += written;
            }
            true
        });
        let is_taken = !piece.is_empty() && self.pipes.iter().all(|(_, taken)| *taken == piece.len());
        is_taken.then(|| self.piece.clear()).map(|()| !self.pipes.is_empty())
    }
}
