//! Taking a long message straight out of its sender's memory.

use super::Endpoint;
use super::wire::Kind;
use crate::datatype::Buffer;
use crate::group::Peer;
use crate::memory::Place;
use crate::platform::cross_memory::{self, range};
use crate::transport::{Payload, SharedCopy};

/// A message that is still with its sender.
pub(super) struct Offer {
    /// Zero unless it is contiguous.
    pub address: usize,
    /// Nowhere unless it is in the sender's heap.
    pub place: Place,
    pub has_large_ring: bool,
}

impl Endpoint {
    /// Copies the first `bytes`, unless they had better come through the ring, or have to.
    pub(super) fn copy_across(&self, sender: Peer, offer: &Offer, buffer: &Buffer, bytes: usize) -> bool {
        let Some(to) = buffer.contiguous().filter(|_| offer.address != 0) else { return false };
        // Two cores streaming through a ring that stays in cache beat the kernel's page-by-page copy.
        let prefers_ring = offer.has_large_ring
            && bytes < self.streams_below
            && self.door_of(sender).is_some_and(|door| door.is_attentive());
        if prefers_ring || !self.single_copy_with(sender) {
            return false;
        }
        let pid = self.pid_of(sender);
        let view = if offer.place.is_somewhere() { self.view(sender, offer.place).ok() } else { None };
        // SAFETY: both sides hold `bytes`, within which `pull` stays, and the sender keeps its data until it is answered.
        let read = |at: usize, length: usize| unsafe {
            let Some(view) = &view else {
                let [mut here, mut there] = [to as usize, offer.address].map(|start| [range(start + at, length)]);
                return cross_memory::read(pid, &mut here, &mut there);
            };
            Payload::new((view.address() + at) as *const u8, length, false).spend_into(to.add(at), length, bytes);
            Ok(())
        };
        let invite = |SharedCopy { serial, from, to, bytes }| {
            // Without the invitation the receiver merely copies everything itself.
            let _ = self.answer(sender, Kind::Invite.label(), &[serial, from as u64, to as u64, bytes as u64]);
        };
        // SAFETY: the receive's buffer holds `bytes`.
        let pulled = unsafe {
            self.mailbox.door.pull(offer.address, to as usize, bytes, read, self.takes_help.then_some(invite))
        };
        if let Err(cause) = &pulled {
            log::info!("single copy from process {pid} failed ({cause}); using the ring");
            if cause.raw_os_error() != Some(libc::EFAULT) {
                self.peers.get(sender).forbid_single_copy();
            }
        }
        pulled.is_ok()
    }
}
