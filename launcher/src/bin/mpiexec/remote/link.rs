//! The frames between mpiexec and one proxy, as a stream of bytes each way that other proxies may carry.
//!
//! Each end keeps what it has sent until the other has confirmed it, so that the stream can go on by another route.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use tercet::boot::codec::{self, Malformed};

use super::frame::Frame;
use super::relay::Packet;

/// An end that has nothing to say confirms this many bytes at a time.
const CONFIRMED_AT_ONCE: usize = 16 << 10;

#[derive(Clone, Default)]
pub struct Outbox(Rc<RefCell<Vec<u8>>>);

impl Outbox {
    pub fn send(&self, frame: &Frame) {
        codec::append(frame, &mut self.0.borrow_mut());
    }
}

#[derive(Default)]
pub struct Link {
    pub outbox: Outbox,
    kept: VecDeque<u8>,
    /// Where in the stream `kept` begins.
    kept_from: usize,
    received: usize,
    confirmed: usize,
    unfinished: Vec<u8>,
    must_repeat: bool,
    wants_repeat: bool,
}

impl Link {
    pub fn has_heard(&self) -> bool {
        self.received > 0 || self.kept_from > 0
    }

    /// After a change of route: both ends send again what may have been lost.
    pub fn repeat(&mut self) {
        (self.must_repeat, self.wants_repeat) = (true, true);
    }

    pub fn take_packet(&mut self) -> Option<Packet> {
        let mut bytes = self.outbox.0.take();
        if bytes.is_empty() && !self.must_repeat && self.received - self.confirmed < CONFIRMED_AT_ONCE {
            return None;
        }
        self.kept.extend(&bytes);
        if std::mem::take(&mut self.must_repeat) {
            bytes = self.kept.clone().into();
        }
        self.confirmed = self.received;
        let (offset, wants_repeat) =
            (self.kept_from + self.kept.len() - bytes.len(), std::mem::take(&mut self.wants_repeat));
        Some(Packet { host: None, offset, bytes, received: self.received, wants_repeat })
    }

    /// A packet that comes after a gap is dropped, since a repeat follows.
    pub fn accept(&mut self, packet: &Packet) -> Result<Vec<Frame>, Malformed> {
        let confirmed = packet.received.saturating_sub(self.kept_from).min(self.kept.len());
        self.kept.drain(..confirmed);
        self.kept_from += confirmed;
        self.must_repeat |= packet.wants_repeat;
        let new =
            self.received.checked_sub(packet.offset).and_then(|known| packet.bytes.get(known..)).unwrap_or_default();
        self.received += new.len();
        self.unfinished.extend(new);
        codec::take_all(&mut self.unfinished)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_come_once_and_in_order_over_routes_that_break() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut ends, mut sent, mut got): ([Link; 2], [usize; 2], [usize; 2]) = Default::default();
        for step in 0..5000 {
            let (from, is_last) = (step % 2, step >= 4990);
            if !is_last {
                ends[from].outbox.send(&Frame::Output {
                    proc: sent[from],
                    stream: 0,
                    bytes: vec![0; random.usize(..999)],
                });
                sent[from] += 1;
            }
            if step == 4990 || (!is_last && random.u8(..30) == 0) {
                ends[0].repeat();
            }
            let Some(packet) = ends[from].take_packet().filter(|_| is_last || random.u8(..20) > 0) else { continue };
            for frame in ends[1 - from].accept(&packet).unwrap() {
                assert!(matches!(frame, Frame::Output { proc, .. } if proc == got[from]));
                got[from] += 1;
            }
        }
        assert_eq!(got, sent);
        assert!(ends.iter().all(|end| end.kept.len() < CONFIRMED_AT_ONCE));
    }
}
