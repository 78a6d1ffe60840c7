//! One process's end of all its conversations.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::ContextId;
use super::context::Contexts;
use super::descriptor::State;
use super::inbox::{self, Inbox};
use super::matcher::Matcher;
use super::message::Body;
use super::outbox::Outbox;
use super::pending::Waits;
use super::select::Policy;
use crate::boot::Job;
use crate::config;
use crate::datatype::Scratch;
use crate::error::Result;
use crate::group::{Group, Peer};
use crate::peers::{Address, Peers};
use crate::progress::{ProgressThread, Services, Tasks};
use crate::sync::{Lock, Shared};
use crate::transport::{self, Cork, Transports};

pub struct Endpoint {
    pub(super) progress_thread: ProgressThread,
    overlaps: AtomicBool,
    /// The program is in a call that starts operations, and has no other thread in MPI.
    pub(super) is_starting: AtomicBool,
    /// Long transfers that the program has left alone. Some may be over.
    pub(super) left: Lock<Vec<State>>,
    pub(crate) tasks: Tasks,
    pub services: Services,
    pub(super) waits: Waits,
    pub(super) oversubscribed: bool,
    /// The memory that the last collective worked in, kept for the next.
    pub(crate) spare_scratch: Lock<Option<Scratch>>,
    pub(super) inbox: Inbox,
}

/// What the next endpoint of this process inherits: a peer that is a session ahead may already have written to it,
/// and rings are not reset.
#[derive(Default)]
pub struct Carried {
    contexts: Contexts,
    readers: inbox::Suspended,
    last_ticket: u64,
    pub(crate) transports: transport::Suspended,
}

/// How much is waiting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gauges {
    pub posted_receives: usize,
    pub unexpected_messages: usize,
    pub unexpected_bytes: u64,
    pub pending_sends: usize,
    pub tasks: usize,
}

impl Endpoint {
    /// A failure leaves `carried` for the next try.
    pub fn start(job: &Arc<Job>, carried: &mut Carried) -> Result<Shared<Self>> {
        let ranks_per_core = if config::CROWDING.is_on() { job.ranks_per_core() } else { 1 };
        let transports = Transports::start(job, ranks_per_core > 1, &mut carried.transports)?;
        let Carried { contexts, readers, last_ticket, .. } = std::mem::take(carried);
        let (policy, outbox) = (Policy::new(ranks_per_core), Outbox::new(transports, last_ticket));
        let (spares, is_throttling, wanted, trouble, tasks, services, waits, spare_scratch) = Default::default();
        let matcher = Matcher { contexts, spares, policy, is_throttling, wanted, trouble, outbox };
        let inbox = Inbox { readers: Default::default(), matcher };
        inbox.resume(readers);
        let ((progress_thread, overlaps, is_starting, left), oversubscribed) = (Default::default(), ranks_per_core > 1);
        Ok(Shared::new(Self {
            progress_thread,
            overlaps,
            is_starting,
            left,
            tasks,
            services,
            waits,
            oversubscribed,
            spare_scratch,
            inbox,
        }))
    }

    /// Lets go of everything that refers back to this endpoint.
    pub(super) fn suspend(&self) -> Carried {
        self.progress_thread.dismiss();
        self.tasks.abandon();
        self.services.remove_all();
        let outbound = self.outbox().outbound.iter();
        let senders = outbound.filter_map(|(peer, it)| Some((peer, std::mem::take(&mut *it.lock()).sender?)));
        let is_kept = |it: &super::Message| !self.peers().is_stranger(it.sender) && !matches!(it.body, Body::Local(_));
        Carried {
            transports: self.transports().suspend(senders),
            readers: self.inbox.suspend(),
            contexts: self.matcher().contexts.salvage(is_kept),
            last_ticket: self.outbox().tickets.count.get(),
        }
    }

    #[inline(always)]
    pub(super) fn matcher(&self) -> &Matcher {
        &self.inbox.matcher
    }

    #[inline(always)]
    pub(super) fn outbox(&self) -> &Outbox {
        &self.matcher().outbox
    }

    #[inline(always)]
    pub fn transports(&self) -> &Transports {
        &self.outbox().transports
    }

    /// For a call that starts several sends: those to one process share system calls.
    #[inline]
    pub fn cork(&self) -> Option<Cork> {
        self.transports()
            .running_network()
            .filter(|network| network.abilities.uses_kernel)
            .map(|network| network.cork())
    }

    #[inline(always)]
    pub fn peers(&self) -> &Peers {
        &self.transports().peers
    }

    #[inline(always)]
    pub fn me(&self) -> Peer {
        self.peers().me()
    }

    pub fn world(&self) -> Group {
        self.peers().world()
    }

    /// Whether the ranks on this node outnumber their cores, as this process sees it.
    #[inline(always)]
    pub fn oversubscribed(&self) -> bool {
        self.oversubscribed
    }

    /// Whether others may write into this process.
    pub fn takes_help(&self) -> bool {
        self.matcher().policy.takes_help
    }

    pub fn peer_at(&self, address: &Address) -> Result<Peer> {
        let (peer, is_new) = self.peers().at(address)?;
        self.transports().review_deaths();
        if is_new {
            self.transports().serve_other_jobs()?;
            self.inbox.forget_exited();
        }
        Ok(peer)
    }

    /// An id that no other call, in any process, returns.
    pub fn fresh_context(&self) -> ContextId {
        ContextId::of((self.peers().own(), self.outbox().tickets.count.add(1)))
    }

    /// From now on, a thread takes over the work that the program leaves alone.
    pub fn allow_progress_thread(&self) {
        self.overlaps.store(true, Relaxed);
    }

    #[inline(always)]
    pub(super) fn overlaps(&self) -> bool {
        self.overlaps.load(Relaxed)
    }

    pub fn gauges(&self) -> Gauges {
        let (posted_receives, unexpected_messages) = self.matcher().contexts.lengths();
        let pending_sends = self.outbox().outbound.iter().map(|(_, outbound)| outbound.lock().sends().count()).sum();
        let unexpected_bytes = self.inbox.readers.lock().reception.throttle.flow.total.bytes();
        Gauges { posted_receives, unexpected_messages, unexpected_bytes, pending_sends, tasks: self.tasks.len() }
    }
}
