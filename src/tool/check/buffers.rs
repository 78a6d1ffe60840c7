//! A send's buffer must stay as it is until the program has learnt that the send is complete.

use std::hash::{DefaultHasher, Hasher};

use super::findings::{self, here};
use super::messages;
use crate::comm::Communicator;
use crate::datatype::Buffer;
use crate::p2p::Outgoing;
use crate::request::{Observed, Observer, Request};
use crate::sync::{Lock, Shared};
use crate::tool::state;

struct Guarded<W> {
    data: Buffer,
    /// Until it has been compared, or the program has freed the request and may know of its end by other means.
    checksum: Lock<Option<u64>>,
    request: Request,
    withdraw: W,
    finding: String,
}

fn checksum(data: &Buffer) -> u64 {
    let (mut hasher, mut piece) = (DefaultHasher::new(), [0; 4096]);
    for offset in (0..data.bytes()).step_by(piece.len()) {
        let piece = &mut piece[..(data.bytes() - offset).min(4096)];
        data.pack_into(offset, piece);
        hasher.write(piece);
    }
    hasher.finish()
}

impl<W: Fn() + Send + Sync> Observer for Guarded<W> {
    fn starting(&self) {}

    fn completed(&self) {
        let Some(before) = self.checksum.lock().take() else { return };
        if self.request.outcome().status.cancelled {
            (self.withdraw)();
        } else if checksum(&self.data) != before {
            findings::note(self.finding.clone(), || {
                format!("{} bytes, until {}", self.data.bytes(), state::current_call())
            });
        }
    }

    fn abandoned(&self) {
        self.checksum.lock().take();
    }
}

#[cold]
pub fn guard_send(comm: &Communicator, outgoing: &Outgoing, request: Request) -> Request {
    if outgoing.to.is_none() {
        return request;
    }
    let observer = Box::new(Guarded {
        data: outgoing.data.clone(),
        checksum: Lock::new(Some(checksum(&outgoing.data))),
        request: request.clone(),
        withdraw: messages::withdrawal(),
        finding: format!("the buffer of {} at {} changed before the send was complete", state::current_call(), here()),
    });
    Request::Observed(Shared::new(Observed { request, observer, endpoint: comm.endpoint().clone() }))
}
