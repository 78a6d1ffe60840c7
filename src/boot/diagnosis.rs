//! What a rank tells mpiexec about its death, its stack and its mistakes, and what it does when there is none.

use std::fmt::Write;
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};

use rustix::net::{SendFlags, send};
use serde::{Deserialize, Serialize};

use super::codec;
use crate::platform::crash::{self, Listeners};
use crate::platform::stack::{self, Text};
use crate::platform::symbols::Symbols;

/// The strings are borrowed within a signal handler.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Diagnosis<S = String> {
    /// A stack, under a heading that says how the rank died.
    Died(S),
    Sampled(S),
    /// A finding of the checker and its example, for mpiexec to print if the rank never gets to.
    Found(S, S),
    /// The rank sees to its findings itself.
    Withdrawn,
    /// The answer is `Noted`, once the debugger that started mpiexec has seen all ranks.
    AwaitDebugger,
    /// From any process of the user: has all ranks send their stacks. The answer is `Noted`.
    Sample,
    /// The answer is `Snapshot`, or `Noted` if some stacks are missing and that matters.
    Stacks {
        wants_all: bool,
    },
}

const NO_SOCKET: RawFd = -1;
static SOCKET: AtomicI32 = AtomicI32::new(NO_SOCKET);
static RANK: AtomicU32 = AtomicU32::new(0);

/// The connection to mpiexec must stay open until [`stop`].
pub(super) fn start(rank: u32, mpiexec: Option<RawFd>) {
    RANK.store(rank, Relaxed);
    SOCKET.store(mpiexec.unwrap_or(NO_SOCKET), Relaxed);
    crash::install(Listeners { crashed, sampled: |text| _ = tell(Diagnosis::Sampled(text)) });
}

pub fn stop() {
    crash::uninstall();
    SOCKET.store(NO_SOCKET, Relaxed);
}

/// `Message::Diagnosis`, which is the first variant, without allocating.
fn encode<'a>(diagnosis: &Diagnosis<&str>, room: &'a mut [u8]) -> Option<&'a [u8]> {
    codec::encode_into(&(0u8, diagnosis), room)
}

/// Says whether there is an mpiexec to hear it. One short write is never mixed with another thread's.
pub fn tell(diagnosis: Diagnosis<&str>) -> bool {
    let (socket, mut room) = (SOCKET.load(Relaxed), [0; stack::CAPACITY + 32]);
    let Some(frame) = encode(&diagnosis, &mut room).filter(|_| socket != NO_SOCKET) else { return false };
    // SAFETY: see `start`.
    let socket = unsafe { BorrowedFd::borrow_raw(socket) };
    rustix::io::retry_on_intr(|| send(socket, frame, SendFlags::NOSIGNAL)).is_ok()
}

fn print(text: &str) {
    _ = rustix::io::write(rustix::stdio::stderr(), text.as_bytes());
}

fn in_words(text: &str) -> String {
    stack::death(text, &mut Symbols::default()).iter().map(|line| format!("    {line}\n")).collect()
}

fn crashed(text: &str) {
    if tell(Diagnosis::Died(text)) {
        return;
    }
    let (heading, places) = text.split_once('\n').unwrap_or((text, ""));
    let mut first = Text::EMPTY;
    _ = writeln!(first, "tercet: rank {}: {heading}", RANK.load(Relaxed));
    if !crash::try_in_copy(|| print(&format!("{}{}", first.as_str(), in_words(text)))) {
        [first.as_str(), places, "\n"].into_iter().for_each(print);
    }
}

/// Shows where this thread is as it ends the job.
pub(super) fn report_abort() {
    let mut text = Text::EMPTY;
    _ = text.write_str("aborted");
    text.add_calls(None);
    if !tell(Diagnosis::Died(text.as_str())) {
        print(&in_words(text.as_str()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::boot::control::Message;

    #[test]
    fn a_signal_handler_writes_the_same_frame() {
        let usual = codec::encode(&Message::Diagnosis(Diagnosis::Died("stack".into())));
        assert_eq!(encode(&Diagnosis::Died("stack"), &mut [0; 64]), Some(&usual[..]));
    }
}
