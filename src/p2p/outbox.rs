//! The sending side of an endpoint.

use zerocopy::IntoBytes;

use super::credit::share;
use super::descriptor::Send;
use super::message::Filling;
use super::outbound::Outbound;
use super::packet::{Kind, Ticket};
use super::select::{self, DataPath, Mode, Protocol, Space, Way};
use super::send_queue::Queued;
use super::tickets::Tickets;
use crate::config;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::group::Peer;
use crate::peers::PeerTable;
use crate::progress::{Activity, Idleness, Status};
use crate::sync::{Counter, Guard, Lock, Shared};
use crate::transport::{Label, PacketSender, Sender, Transports};

pub(super) struct Outbox {
    pub outbound: PeerTable<Lock<Outbound>>,
    /// The peers for which something waits.
    backlog: Lock<Vec<Peer>>,
    backlog_length: Counter,
    pub tickets: Tickets,
    pub transports: Transports,
}

impl Outbox {
    pub fn new(transports: Transports, last_ticket: u64) -> Self {
        let (outbound, (backlog, backlog_length)) =
            (PeerTable::new(transports.peers.own().job_size), Default::default());
        Self { outbound, backlog, backlog_length, tickets: Tickets::after(last_ticket), transports }
    }

    #[inline(always)]
    pub fn has_backlog(&self) -> bool {
        self.backlog_length.get() != 0
    }

    #[inline(always)]
    pub fn to(&self, peer: Peer) -> Guard<'_, Outbound> {
        self.outbound.get(peer).lock()
    }

    pub fn new_send(&self, to: Peer, label: Label, data: &Buffer, is_answered: bool) -> Shared<Send> {
        let is_on_node = || to != self.transports.peers.me() && !self.transports.is_remote(to);
        Send::new(to, label, data, if is_answered { self.tickets.issue(is_on_node()) } else { (0, None) })
    }

    /// A short synchronous send on a node. Its packet leaves first, and the rest is done while that travels.
    #[inline]
    pub fn inject_synchronous(&self, to: Peer, label: Label, data: &Buffer) -> Option<Shared<Send>> {
        let is_one_packet = |it: &Guard<Outbound>| matches!(&it.sender, Some(Sender::Ring(ring)) if select::fits_one_packet(ring, data.bytes()));
        let mut outbound = self.outbound.get(to).try_lock().filter(is_one_packet)?;
        let (issued, bytes) = (self.tickets.issue(true), data.bytes());
        let (start, words) = (Kind::Start.with(label), [bytes as u64, issued.0]);
        // SAFETY: the range is the whole of the data.
        outbound.try_inject(bytes, |ring| unsafe { ring.try_send_data(start, &words, data, 0, bytes) }).then_some(())?;
        let send = Send::new(to, label, data, issued);
        outbound.queue.unanswered.insert(send.ticket, send.clone());
        Some(send)
    }

    #[inline]
    pub fn protocol(&self, to: Peer, data: &Buffer, mode: Mode, is_exchange: impl Fn() -> bool) -> Protocol {
        let space = |bytes| match is_exchange() {
            false if self.to(to).has_space_for(bytes) => Space::Enough,
            true if self.to(to).may_trade(bytes) => Space::InExchange,
            _ => Space::TooLittle,
        };
        let way = match self.transports.running_network().filter(|_| self.transports.is_remote(to)) {
            // It is staged in parts, and copied only once in a rendezvous.
            _ if data.is_on_device() => Way::Other,
            Some(network) => Way::Network(&network.abilities),
            None => Way::Ring(&space),
        };
        select::protocol(data.bytes(), mode, way)
    }

    /// Returns the send, and whether it is the first to wait for the peer's credit.
    pub fn start_send(
        &self, to: Peer, label: Label, data: &Buffer, mode: Mode, protocol: Protocol,
    ) -> Result<(Shared<Send>, bool)> {
        let kind_of_memory = |start| self.transports.heap.kind_of(start as usize, data.bytes());
        let (kind, end, mapping) = match protocol {
            Protocol::Inject => (Kind::Whole, data.bytes(), None),
            Protocol::Eager | Protocol::Traded => (Kind::Start, data.bytes(), None),
            Protocol::Rendezvous if self.transports.is_remote(to) => (Kind::Rts, 0, None),
            Protocol::Rendezvous if data.is_on_device() => (Kind::Rts, 0, data.export().map(|it| it.as_bytes().into())),
            Protocol::Rendezvous => {
                let place = data.contiguous().and_then(|start| kind_of_memory(start).place());
                (Kind::Rts, 0, place.map(|place| place.to_bytes().into()))
            }
        };
        let send = self.new_send(to, label, data, kind == Kind::Rts || mode == Mode::Synchronous);
        let is_traded = protocol == Protocol::Traded;
        let queued =
            Queued { send: send.clone(), kind, is_traded, offset: 0, end, mapping, staging: Default::default() };
        self.enqueue(to, |outbound| {
            let was_holding = outbound.is_holding();
            outbound.submit(queued);
            (send, outbound.is_holding() && !was_holding)
        })
    }

    #[cold]
    fn connect(&self, to: Peer) -> Result<Guard<'_, Outbound>> {
        self.transports.peers.check(to)?;
        // A ring may be claimed only once, but the launcher's answer about another node can take long.
        let remote = self.transports.is_remote(to).then(|| self.transports.connect(to)).transpose()?;
        let mut outbound = self.to(to);
        if outbound.sender.is_none() {
            outbound.sender = Some(remote.map_or_else(|| self.transports.connect(to), Ok)?);
            outbound.credit.add(share(config::UNEXPECTED_BUDGET.get(), self.transports.peers.own().job_size.into()));
        }
        Ok(outbound)
    }

    /// Lets `add` queue something, connecting first if need be, and sends what fits.
    fn enqueue<T>(&self, to: Peer, add: impl FnOnce(&mut Outbound) -> T) -> Result<T> {
        let mut outbound = self.to(to);
        if outbound.sender.is_none() {
            drop(outbound);
            outbound = self.connect(to)?;
        }
        outbound.credit.allow_inject(false);
        let (result, was_listed) = (add(&mut outbound), outbound.is_listed);
        let moved = outbound.flush();
        let is_new_backlog = !was_listed && Self::relist(&mut outbound);
        drop(outbound);
        if is_new_backlog {
            self.backlog.lock().push(to);
            self.backlog_length.add(1);
        }
        // Another thread may sleep on what has just left, or be the only one that stays to send the rest.
        if is_new_backlog || (was_listed && moved) {
            self.transports.wake_threads();
        }
        Ok(result)
    }

    fn relist(outbound: &mut Outbound) -> bool {
        outbound.is_listed = !outbound.is_flushed();
        outbound.credit.allow_inject(!outbound.is_listed && select::is_eager_allowed());
        outbound.is_listed
    }

    /// Acts on the peer's reply to something that was sent, so the way there is open unless the peer has failed.
    pub fn on_reply(&self, from: Peer, act: impl FnOnce(&mut Outbound)) {
        _ = self.enqueue(from, act);
    }

    pub fn answer(&self, to: Peer, label: Label, words: &[u64]) -> Result<()> {
        if let Outbound { sender: Some(Sender::Ring(ring)), queue, .. } = &mut *self.to(to)
            && queue.answers.is_empty()
            && ring.try_send(label, words, 0, |_| ())
        {
            return Ok(());
        }
        self.enqueue(to, |outbound| outbound.queue.answers.push_back((label, words.into())))
    }

    /// Asks for the data of a rendezvous, which lies at `address`.
    pub fn request_data(&self, sender: Peer, ticket: Ticket, path: DataPath, address: usize, filling: Filling) {
        let receive = filling.receive.clone();
        let asked = self.enqueue(sender, |outbound| match (path, &outbound.sender, receive.buffer.contiguous()) {
            (DataPath::Get, Some(Sender::Network(connection)), Some(to)) => {
                let fin = (Kind::Fin.label(), ticket);
                // SAFETY: the sender's buffer stays until that FIN, and the receive's until the get is done.
                let get = unsafe { connection.network.get(connection.id, address, to, filling.end, fin) };
                outbound.gets.push((get, filling));
            }
            _ => {
                outbound.queue.answers.push_back((Kind::Cts.label(), [ticket, filling.end as u64][..].into()));
                outbound.pipelined.push_back(filling);
            }
        });
        if let Err(error) = asked {
            receive.completion.finish(error.into());
        }
    }

    pub fn on_answer(&self, receiver: Peer, ticket: Ticket, is_cancelled: bool) {
        match self.to(receiver).queue.answered(ticket) {
            Some(send) if is_cancelled => send.finish_cancelled(),
            Some(send) => send.completion.finish(Status::EMPTY.into()),
            None => {}
        }
    }

    /// Tells the receivers whose credit a wait for `awaited` may need. Returns whether there are any.
    pub fn report_blocked(&self, awaited: Option<Peer>, idleness: Idleness) -> bool {
        let backlog = self.backlog.lock();
        backlog.iter().filter(|&&peer| awaited.is_none_or(|awaited| awaited == peer)).fold(false, |any, &peer| {
            let mut outbound = self.to(peer);
            outbound.report_blocked(idleness);
            any | outbound.is_holding()
        })
    }

    pub fn flush_backlog(&self) -> Activity {
        let Some(mut backlog) = self.backlog.try_lock() else { return Activity::Contended };
        let mut moved = false;
        backlog.retain(|&peer| {
            let mut outbound = self.to(peer);
            let gets = outbound.gets.len();
            outbound.queue.awaits_cells = false;
            moved |= outbound.flush() || outbound.gets.len() < gets;
            let stays = Self::relist(&mut outbound);
            if !stays {
                self.backlog_length.subtract(1);
            }
            stays
        });
        moved.into()
    }
}
