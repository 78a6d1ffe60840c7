//! A UCX worker, with its endpoints.

use std::ffi::CString;
use std::num::NonZeroU64;
use std::os::fd::BorrowedFd;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use tercet_sys::ucx::*;
use zerocopy::IntoBytes;

use super::api::Api;
use super::callbacks::{Callbacks, FRAME, PIECE};
use super::rdma::Keys;
use super::settings;
use crate::error::Result;
use crate::platform::adapters;
use crate::transport::interface::{
    Abilities, Access, Arrivals, ConnectionId, LARGEST_ACCESS, PieceHeader, Rdma, Route, Ticket, Transport, Wait,
    wants_rdma,
};
use crate::transport::network::frame::LARGEST_FRAME;

/// Up to this many segments, copying a get out of UCX's buffers is quicker than another round trip.
const EAGER_SEGMENTS: usize = 5;

/// An operation that UCX has not finished, and what it reads or writes.
struct Pending {
    request: ucs_status_ptr_t,
    purpose: Purpose,
}

enum Purpose {
    Send {
        id: ConnectionId,
        _memory: Vec<u8>,
        /// With its length, unless it is a frame.
        piece: Option<(PieceHeader, usize)>,
    },
    Receive(PieceHeader, usize),
    /// With no connection once that has been closed.
    Access(Option<ConnectionId>, Arc<Ticket>),
    Close,
    /// A send on a connection that has been closed, and whose number may be in use again.
    Orphan {
        _memory: Vec<u8>,
    },
}

#[derive(Clone, Copy)]
struct Connection {
    /// Null unless it is open.
    endpoint: ucp_ep_h,
    unsent: usize,
}

pub struct Worker {
    api: Api,
    context: ucp_context_h,
    worker: ucp_worker_h,
    descriptor: i32,
    /// Of the node's RDMA adapters.
    drivers: Vec<String>,
    keys: Keys,
    address: Vec<u8>,
    /// What every transport in use sends in one piece.
    segment_bytes: usize,
    at_once: ucp_request_param_t,
    connections: Vec<Connection>,
    pending: Vec<Pending>,
    failures: Vec<(ConnectionId, ucs_status_t)>,
    /// Where UCX's callbacks find it, however the worker moves.
    callbacks: Box<Callbacks>,
}

// SAFETY: the worker is made for use by one thread at a time, which `&mut self` ensures.
unsafe impl Send for Worker {}

fn options(flags: u32) -> ucp_request_param_t {
    ucp_request_param_t { op_attr_mask: UCP_OP_ATTR_FIELD_FLAGS, flags, ..Default::default() }
}

impl Worker {
    pub fn start() -> Result<Self> {
        let mut worker = Self {
            api: Api::load()?,
            context: null_mut(),
            worker: null_mut(),
            descriptor: -1,
            drivers: adapters::drivers(),
            keys: Keys::default(),
            address: Vec::new(),
            segment_bytes: 0,
            at_once: ucp_request_param_t {
                op_attr_mask: UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL,
                ..options(UCP_AM_SEND_FLAG_EAGER)
            },
            connections: Vec::new(),
            pending: Vec::new(),
            failures: Vec::new(),
            callbacks: Box::default(),
        };
        worker.make_context()?;
        worker.make_worker()?;
        Ok(worker)
    }

    /// Of UCX's transports, only those of mlx5 have all the atomics that it asks for.
    fn has_atomic_adapter(&self) -> bool {
        self.drivers.iter().any(|driver| driver == "mlx5_core")
    }

    fn make_context(&mut self) -> Result<()> {
        let (api, mut settings) = (&self.api, null_mut());
        let rdma = if wants_rdma(!self.drivers.is_empty()) { UCP_FEATURE_RMA } else { 0 };
        let atomics = if wants_rdma(self.has_atomic_adapter()) { UCP_FEATURE_AMO64 } else { 0 };
        let features = (UCP_FEATURE_AM | UCP_FEATURE_WAKEUP | rdma | atomics).into();
        let parameters = ucp_params_t { field_mask: UCP_PARAM_FIELD_FEATURES.into(), features, ..Default::default() };
        // SAFETY: every pointer is to a live value of the type that the call takes.
        unsafe {
            api.check("read its settings", (api.ucp_config_read)(null(), null(), &mut settings))?;
            for (name, value) in settings::changes(|name| std::env::var(format!("UCX_{name}")).ok()) {
                // Older releases take a transport's setting only without its prefix, and newer ones refuse it so.
                [name.trim_start_matches("TCP_"), name].into_iter().any(|name| {
                    let [name, value] = [name, &value].map(|text| CString::new(text).unwrap_or_default());
                    (api.ucp_config_modify)(settings, name.as_ptr(), value.as_ptr()) == UCS_OK
                });
            }
            let status = (api.ucp_init_version)(UCP_API_MAJOR, UCP_API_MINOR, &parameters, settings, &mut self.context);
            (api.ucp_config_release)(settings);
            api.check("start", status)
        }
    }

    fn make_worker(&mut self) -> Result<()> {
        let (api, thread_mode) = (&self.api, UCS_THREAD_MODE_SERIALIZED);
        let field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE.into();
        let parameters = ucp_worker_params_t { field_mask, thread_mode, ..Default::default() };
        let field_mask = (UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER).into();
        let mut facts = ucp_worker_attr_t { field_mask, ..Default::default() };
        // SAFETY: as in `make_context`; the callbacks outlives the worker.
        unsafe {
            api.check("make a worker", (api.ucp_worker_create)(self.context, &parameters, &mut self.worker))?;
            for handler in self.callbacks.handlers() {
                api.check("take a handler", (api.ucp_worker_set_am_recv_handler)(self.worker, &handler))?;
            }
            api.check("wait for events", (api.ucp_worker_get_efd)(self.worker, &mut self.descriptor))?;
            api.check("tell its address", (api.ucp_worker_query)(self.worker, &mut facts))?;
            self.address = std::slice::from_raw_parts(facts.address.cast::<u8>(), facts.address_length).into();
            (api.ucp_worker_release_address)(self.worker, facts.address);
        }
        self.segment_bytes = (facts.max_am_header.saturating_sub(size_of::<PieceHeader>()) & !1023).max(1024);
        log::debug!("UCX sends up to {} bytes in one piece", self.segment_bytes);
        Ok(())
    }

    fn connection(&mut self, id: ConnectionId) -> &mut Connection {
        let length = self.connections.len().max(id.0 as usize + 1);
        self.connections.resize(length, Connection { endpoint: null_mut(), unsent: 0 });
        &mut self.connections[id.0 as usize]
    }

    /// Keeps an operation that goes on; else gives its status and purpose back.
    fn follow(&mut self, started: ucs_status_ptr_t, purpose: Purpose) -> Option<(ucs_status_t, Purpose)> {
        if (UCS_ERR_LAST.into()..=0).contains(&(started as isize)) {
            return Some((started as ucs_status_t, purpose));
        }
        if let Purpose::Send { id, .. } = purpose {
            self.connection(id).unsent += 1;
        }
        self.pending.push(Pending { request: started, purpose });
        None
    }

    /// Sends `memory` as a frame, or else as the header of the `piece` at `data`. Gives it back if that has left.
    ///
    /// # Safety
    /// `data` must stay readable until it has left.
    unsafe fn transmit(
        &mut self, id: ConnectionId, flags: u32, memory: Vec<u8>, piece: Option<(PieceHeader, *const [u8])>,
    ) -> Option<Vec<u8>> {
        let (endpoint, send) = (self.connection(id).endpoint, self.api.ucp_am_send_nbx);
        if endpoint.is_null() {
            return None;
        }
        let (handler, header, data) = match piece {
            Some((_, data)) => (PIECE, &memory[..], data),
            None => (FRAME, &[][..], &raw const memory[..]),
        };
        // SAFETY: the endpoint is open, `memory` is kept until the message has left, and the caller vouches for the rest.
        let started = unsafe {
            send(endpoint, handler, header.as_ptr().cast(), header.len(), data.cast(), data.len(), &options(flags))
        };
        let piece = piece.map(|(header, data)| (header, data.len()));
        match self.follow(started, Purpose::Send { id, _memory: memory, piece })? {
            (UCS_OK, Purpose::Send { _memory: memory, .. }) => Some(memory),
            (status, _) => (self.failures.push((id, status)), None).1,
        }
    }

    /// Acts on what UCX's progress has left to do. Returns whether either has `moved` anything.
    #[inline(never)]
    fn follow_up(&mut self, arrivals: &mut dyn Arrivals, moved: bool) -> bool {
        let (offers, failures) = self.callbacks.take_news();
        for rts in offers {
            let (receive, options) = (self.api.ucp_am_recv_data_nbx, options(0));
            // SAFETY: UCX keeps the offer until this call, and the get_target has room for it.
            let started = unsafe { receive(self.worker, rts.descriptor, rts.to.cast(), rts.bytes, &options) };
            if let Some((UCS_OK, _)) = self.follow(started, Purpose::Receive(rts.piece, rts.bytes)) {
                arrivals.piece_arrived(rts.piece, rts.bytes);
            }
        }
        let moved = self.reap(arrivals) || moved;
        for (endpoint, status) in failures {
            let id = self.connections.iter().position(|connection| connection.endpoint == endpoint);
            self.failures.extend(id.map(|id| (ConnectionId(id as u32), status)));
        }
        let has_failures = !self.failures.is_empty();
        self.failures.drain(..).for_each(|(id, status)| arrivals.broken(id, &self.api.describe(status)));
        moved || has_failures
    }

    /// Returns whether any operation has ended.
    fn reap(&mut self, arrivals: &mut dyn Arrivals) -> bool {
        let before = self.pending.len();
        self.pending.retain(|Pending { request, purpose }| {
            // SAFETY: the request is live until it is freed here.
            let status = unsafe { (self.api.ucp_request_check_status)(*request) };
            if status == UCS_INPROGRESS {
                return true;
            }
            // SAFETY: as above.
            unsafe { (self.api.ucp_request_free)(*request) };
            match *purpose {
                Purpose::Send { id, piece, .. } => {
                    self.connections[id.0 as usize].unsent -= 1;
                    piece.filter(|_| status == UCS_OK).inspect(|&(piece, bytes)| arrivals.piece_left(id, piece, bytes));
                    self.failures.extend((status != UCS_OK).then_some((id, status)));
                }
                Purpose::Receive(piece, bytes) if status == UCS_OK => arrivals.piece_arrived(piece, bytes),
                Purpose::Access(Some(id), ref ticket) if status == UCS_OK => arrivals.accessed(id, ticket),
                Purpose::Access(id, _) => self.failures.extend(id.map(|id| (id, status))),
                // The endpoint's error handler reports the cause.
                Purpose::Receive(..) | Purpose::Close | Purpose::Orphan { .. } => {}
            }
            false
        });
        self.pending.len() < before
    }
}

impl Transport for Worker {
    fn name(&self) -> String {
        "UCX".into()
    }

    fn abilities(&self) -> Abilities {
        // Only TCP is given segments that hold any frame.
        let uses_kernel = self.segment_bytes >= LARGEST_FRAME || self.drivers.is_empty();
        Abilities {
            largest_payload: 64 << 10,
            inject_bytes: self.segment_bytes,
            uses_kernel,
            has_zero_copy: true,
            serves_own_node: false,
            has_rdma: wants_rdma(!uses_kernel),
            has_atomics: wants_rdma(!uses_kernel && self.has_atomic_adapter()),
            largest_access: LARGEST_ACCESS,
        }
    }

    fn address(&self) -> Vec<u8> {
        self.address.clone()
    }

    fn connect(&mut self, id: ConnectionId, address: &[u8]) {
        crate::platform::standard_streams::avoid_from_now_on();
        let fields =
            UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
        let parameters = ucp_ep_params_t {
            field_mask: fields.into(),
            address: address.as_ptr().cast(),
            err_mode: UCP_ERR_HANDLING_MODE_PEER,
            err_handler: self.callbacks.error_handler(),
            ..Default::default()
        };
        let mut endpoint = null_mut();
        // SAFETY: the address is another worker's, and the callbacks outlives the endpoint.
        match unsafe { (self.api.ucp_ep_create)(self.worker, &parameters, &mut endpoint) } {
            UCS_OK => self.connection(id).endpoint = endpoint,
            status => self.failures.push((id, status)),
        }
    }

    fn route(&self, id: ConnectionId) -> Option<Route> {
        NonZeroU64::new(self.connections.get(id.0 as usize)?.endpoint as u64).map(Route)
    }

    unsafe fn inject(&mut self, route: Route, frame: &[u8]) -> bool {
        let (send, endpoint) = (self.api.ucp_am_send_nbx, route.0.get() as ucp_ep_h);
        // SAFETY: the endpoint is open, and with these options UCX either is done with the frame or refuses it.
        unsafe { send(endpoint, FRAME, null(), 0, frame.as_ptr().cast(), frame.len(), &self.at_once) }.is_null()
    }

    fn send(&mut self, id: ConnectionId, frame: Vec<u8>) -> Option<Vec<u8>> {
        // SAFETY: there is no piece.
        unsafe { self.transmit(id, UCP_AM_SEND_FLAG_EAGER, frame, None) }
    }

    unsafe fn send_in_place(
        &mut self, id: ConnectionId, [key, number, start]: PieceHeader, from: *const u8, bytes: usize,
    ) -> usize {
        let is_eager = bytes <= EAGER_SEGMENTS * self.segment_bytes;
        let (step, flags) =
            if is_eager { (self.segment_bytes, UCP_AM_SEND_FLAG_EAGER) } else { (bytes, UCP_AM_SEND_FLAG_RNDV) };
        let send = |offset| {
            let (header, length) = ([key, number, start + offset as u64], step.min(bytes - offset));
            let data = std::ptr::slice_from_raw_parts(from.wrapping_add(offset), length);
            // SAFETY: the caller's promise.
            unsafe { self.transmit(id, flags, header.as_bytes().into(), Some((header, data))) }.map(|_| length)
        };
        (0..bytes).step_by(step).filter_map(send).sum()
    }

    fn rdma(&mut self) -> Option<&mut dyn Rdma> {
        Some(self)
    }

    fn unsent(&self, id: ConnectionId) -> usize {
        self.connections.get(id.0 as usize).map_or(0, |connection| connection.unsent)
    }

    fn close(&mut self, id: ConnectionId, flush: bool) {
        let endpoint = std::mem::replace(&mut self.connection(id).endpoint, null_mut());
        self.connection(id).unsent = 0;
        self.failures.retain(|&(failed, _)| failed != id);
        for Pending { purpose, .. } in &mut self.pending {
            match purpose {
                Purpose::Send { id: to, _memory: memory, .. } if *to == id => {
                    *purpose = Purpose::Orphan { _memory: std::mem::take(memory) };
                }
                Purpose::Access(to, _) if *to == Some(id) => *to = None,
                _ => {}
            }
        }
        if !endpoint.is_null() {
            let options = options(if flush { 0 } else { UCP_EP_CLOSE_FLAG_FORCE });
            // SAFETY: the endpoint was open, and is not used again.
            self.follow(unsafe { (self.api.ucp_ep_close_nbx)(endpoint, &options) }, Purpose::Close);
        }
    }

    fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    fn progress(&mut self, arrivals: &mut dyn Arrivals) -> bool {
        // SAFETY: the worker is live.
        let (events, arrivals) =
            self.callbacks.lend(arrivals, || unsafe { (self.api.ucp_worker_progress)(self.worker) });
        let is_quiet = !self.callbacks.has_news() && self.pending.len() | self.failures.len() == 0;
        if is_quiet { events != 0 } else { self.follow_up(arrivals, events != 0) }
    }

    fn arm(&mut self) -> Wait<'_> {
        // SAFETY: the worker is live, and keeps its descriptor open.
        unsafe {
            match (self.api.ucp_worker_arm)(self.worker) {
                UCS_OK => Wait::Descriptor(BorrowedFd::borrow_raw(self.descriptor)),
                UCS_ERR_BUSY => Wait::Busy,
                _ => Wait::Blind,
            }
        }
    }
}

impl Rdma for Worker {
    unsafe fn register(&mut self, registration: u64, base: usize, bytes: usize) -> Option<Vec<u8>> {
        // SAFETY: the context is live, and the rest is the caller's promise.
        unsafe { self.keys.register(&self.api, self.context, registration, base, bytes) }
    }

    fn deregister(&mut self, registration: u64) {
        self.keys.deregister(&self.api, registration);
    }

    fn import(&mut self, id: ConnectionId, number: u64, key: &[u8]) -> bool {
        let endpoint = self.connection(id).endpoint;
        // SAFETY: the endpoint is open, and its other side has made the key.
        !endpoint.is_null() && unsafe { self.keys.import(&self.api, endpoint, number, key) }.is_some()
    }

    fn forget(&mut self, number: u64) {
        self.keys.forget(&self.api, number);
    }

    unsafe fn access(&mut self, id: ConnectionId, key: u64, access: Access, ticket: &Arc<Ticket>) -> bool {
        let endpoint = self.connection(id).endpoint;
        if endpoint.is_null() {
            return false;
        }
        // SAFETY: the endpoint is open, the ticket is kept until the end, and the rest is the caller's promise.
        let started = unsafe { self.keys.access(&self.api, endpoint, key, access, ticket) };
        if !started.is_null() {
            let failure = self.follow(started, Purpose::Access(Some(id), ticket.clone()));
            self.failures.extend(failure.map(|(status, _)| (id, status)));
        }
        started.is_null()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.keys.clear(&self.api);
        (0..self.connections.len() as u32).for_each(|id| self.close(ConnectionId(id), false));
        // SAFETY: each handle is released once, and the memory of pending sends outlives the worker.
        unsafe {
            if !self.worker.is_null() {
                while (self.api.ucp_worker_progress)(self.worker) != 0 {}
                self.pending.iter().for_each(|pending| (self.api.ucp_request_free)(pending.request));
                (self.api.ucp_worker_destroy)(self.worker);
            }
            if !self.context.is_null() {
                (self.api.ucp_cleanup)(self.context);
            }
        }
    }
}
