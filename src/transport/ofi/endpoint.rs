//! A reliable connectionless endpoint, with its address vector and completion queue.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;

use rustc_hash::FxHashMap;
use tercet_sys::libfabric::*;

use super::provider::Provider;
use crate::error::Result;
use crate::transport::interface::{Access, Atomic, Ticket, Wait};

pub const ANYONE: fi_addr_t = fi_addr_t::MAX;
pub const TRY_AGAIN: i32 = -libc::EAGAIN;

/// Calls through an object's table of operations, as the header's inline functions do.
macro_rules! call {
    ($object:expr, $table:ident.$operation:ident($($argument:expr),*)) => {
        (*(*$object).$table).$operation.map_or(-libc::ENOSYS, |operation| operation($object.cast(), $($argument),*) as i32)
    };
}

/// What others give for the start of some registered memory, and its key.
pub type Key = [u64; 2];

pub enum Operation<'a> {
    Receive { to: *mut u8, bytes: usize, tag: Option<u64> },
    Send { from: *const u8, bytes: usize, tag: Option<u64> },
    Access(Access, Key, &'a Ticket),
}

pub struct Endpoint {
    fabric: *mut fid_fabric,
    domain: *mut fid_domain,
    addresses: *mut fid_av,
    queue: *mut fid_cq,
    endpoint: *mut fid_ep,
    registrations: FxHashMap<u64, *mut fid_mr>,
    /// For a provider that leaves the choice of keys to Tercet. Some have only 32 bits.
    last_key: u32,
    /// Not every provider has one.
    descriptor: Option<i32>,
    pub address: Vec<u8>,
    pub provider: Provider,
}

impl Endpoint {
    pub fn open(provider: Provider) -> Result<Self> {
        let (fabric, domain, addresses, queue, endpoint) = (null_mut(), null_mut(), null_mut(), null_mut(), null_mut());
        let mut it = Self {
            fabric,
            domain,
            addresses,
            queue,
            endpoint,
            registrations: FxHashMap::default(),
            last_key: 0,
            descriptor: None,
            address: vec![0; 256],
            provider,
        };
        let (api, info) = (&it.provider.api, it.provider.info);
        let mut addresses = fi_av_attr { type_: FI_AV_TABLE, ..Default::default() };
        let (mut descriptor, mut length) = (-1, it.address.len());
        // SAFETY: each object is open before it is used, and each begins with its `fid`.
        unsafe {
            api.check("open the fabric", api.fi_fabric((*info).fabric_attr, &mut it.fabric, null_mut()))?;
            api.check("open the device", call!(it.fabric, ops.domain(info, &mut it.domain, null_mut())))?;
            api.check("keep addresses", call!(it.domain, ops.av_open(&mut addresses, &mut it.addresses, null_mut())))?;
            let mut open_queue = |wait_obj| {
                let mut queue = fi_cq_attr { format: FI_CQ_FORMAT_MSG, wait_obj, ..Default::default() };
                call!(it.domain, ops.cq_open(&mut queue, &mut it.queue, null_mut()))
            };
            if open_queue(FI_WAIT_FD) != 0 {
                api.check("open a completion queue", open_queue(FI_WAIT_NONE))?;
            } else if call!(it.queue.cast::<fid>(), ops.control(FI_GETWAIT as i32, (&raw mut descriptor).cast())) == 0 {
                it.descriptor = Some(descriptor);
            }
            api.check("open an endpoint", call!(it.domain, ops.endpoint(info, &mut it.endpoint, null_mut())))?;
            let endpoint = it.endpoint.cast::<fid>();
            api.check("bind its addresses", call!(endpoint, ops.bind(it.addresses.cast(), 0)))?;
            api.check("bind its queue", call!(endpoint, ops.bind(it.queue.cast(), (FI_SEND | FI_RECV).into())))?;
            api.check("enable its endpoint", call!(endpoint, ops.control(FI_ENABLE as i32, null_mut())))?;
            api.check("tell its address", call!(it.endpoint, cm.getname(it.address.as_mut_ptr().cast(), &mut length)))?;
        }
        it.address.truncate(length);
        Ok(it)
    }

    pub fn insert(&mut self, address: &[u8]) -> Option<fi_addr_t> {
        // The provider reads as much as its format takes.
        let (padded, mut number) = ([address, &[0; 256]].concat(), ANYONE);
        // SAFETY: both pointers are to one element.
        let count = unsafe { call!(self.addresses, ops.insert(padded.as_ptr().cast(), 1, &mut number, 0, null_mut())) };
        (count == 1).then_some(number)
    }

    /// For up to the provider's `inject_bytes`. No completion follows.
    #[inline(always)]
    pub fn inject(&mut self, to: fi_addr_t, bytes: &[u8]) -> bool {
        // SAFETY: the provider is done with the bytes when it returns.
        unsafe { call!(self.endpoint, msg.inject(bytes.as_ptr().cast(), bytes.len(), to)) == 0 }
    }

    /// # Safety
    /// The operation's memory, and an `fi_context2` at `context`, must last until it completes or this is dropped.
    #[inline(always)]
    pub unsafe fn post(&mut self, operation: Operation, peer: fi_addr_t, context: *mut c_void) -> i32 {
        let (endpoint, unregistered) = (self.endpoint, null_mut());
        // SAFETY: the caller's promise.
        unsafe {
            match operation {
                Operation::Receive { to, bytes, tag: None } => {
                    call!(endpoint, msg.recv(to.cast(), bytes, unregistered, peer, context))
                }
                Operation::Receive { to, bytes, tag: Some(tag) } => {
                    call!(endpoint, tagged.recv(to.cast(), bytes, unregistered, peer, tag, 0, context))
                }
                Operation::Send { from, bytes, tag: None } => {
                    call!(endpoint, msg.send(from.cast(), bytes, unregistered, peer, context))
                }
                Operation::Send { from, bytes, tag: Some(tag) } => {
                    call!(endpoint, tagged.send(from.cast(), bytes, unregistered, peer, tag, context))
                }
                Operation::Access(access, key, ticket) => self.access(access, key, ticket, peer, context),
            }
        }
    }

    /// # Safety
    /// As for [`Endpoint::post`].
    #[inline(never)]
    unsafe fn access(
        &mut self, access: Access, [base, key]: Key, ticket: &Ticket, peer: fi_addr_t, context: *mut c_void,
    ) -> i32 {
        let (endpoint, mut none, at) = (self.endpoint, null_mut(), |offset| base + offset as u64);
        let [operand, expected, before] =
            [&ticket.operand, &ticket.expected, &ticket.before].map(|it| it.as_ptr().cast());
        // SAFETY: the caller's promise. The provider is done with a message's lists when it returns.
        unsafe {
            match access {
                Access::Put { from, offset, bytes } => {
                    let message = fi_msg_rma {
                        msg_iov: &iovec { iov_base: from as _, iov_len: bytes },
                        desc: &mut none,
                        iov_count: 1,
                        addr: peer,
                        rma_iov: &fi_rma_iov { addr: at(offset), len: bytes, key },
                        rma_iov_count: 1,
                        context,
                        data: 0,
                    };
                    // What is injected need not be registered.
                    let inject = if bytes <= self.provider.inject_bytes { FI_INJECT } else { 0 };
                    call!(endpoint, rma.writemsg(&message, (FI_COMPLETION | FI_DELIVERY_COMPLETE | inject).into()))
                }
                Access::Get { to, offset, bytes } => {
                    call!(endpoint, rma.read(to as _, bytes, none, peer, at(offset), key, context))
                }
                Access::Atomic { atomic: Atomic::CompareSwap, offset } => call!(
                    endpoint,
                    atomic.compwrite(
                        operand,
                        1,
                        none,
                        expected,
                        none,
                        before,
                        none,
                        peer,
                        at(offset),
                        key,
                        FI_UINT64,
                        FI_CSWAP,
                        context
                    )
                ),
                Access::Atomic { atomic, offset } => {
                    let op = if atomic == Atomic::Add { FI_SUM } else { FI_ATOMIC_WRITE };
                    call!(
                        endpoint,
                        atomic.readwrite(operand, 1, none, before, none, peer, at(offset), key, FI_UINT64, op, context)
                    )
                }
                Access::Flush => unreachable!("a put ends only when it is delivered"),
            }
        }
    }

    /// # Safety
    /// The memory must stay until it is deregistered or this is dropped.
    pub unsafe fn register(&mut self, registration: u64, base: usize, bytes: usize) -> Option<Key> {
        self.last_key = self.last_key.wrapping_add(1);
        let (access, key, mut region) = ((FI_REMOTE_READ | FI_REMOTE_WRITE).into(), self.last_key.into(), null_mut());
        // SAFETY: the caller's promise; the region is open before it is used, and begins with its `fid`.
        unsafe {
            let has_mode = |mode| (*(*self.provider.info).domain_attr).mr_mode as u32 & mode != 0;
            (call!(self.domain, mr.reg(base as _, bytes, access, 0, key, 0, &mut region, null_mut())) == 0)
                .then_some(())?;
            self.registrations.insert(registration, region);
            let is_enabled = !has_mode(FI_MR_ENDPOINT)
                || (call!(region.cast::<fid>(), ops.bind(self.endpoint.cast(), 0)) == 0
                    && call!(region.cast::<fid>(), ops.control(FI_ENABLE as i32, null_mut())) == 0);
            is_enabled.then(|| [if has_mode(FI_MR_VIRT_ADDR) { base as u64 } else { 0 }, (*region).key])
        }
    }

    pub fn deregister(&mut self, registration: u64) {
        // SAFETY: each is closed once.
        self.registrations.remove(&registration).map(|region| unsafe { call!(region.cast::<fid>(), ops.close()) });
    }

    /// The operation still completes, perhaps with an error.
    pub fn cancel(&mut self, context: *mut c_void) {
        // SAFETY: the provider only looks the context up.
        _ = unsafe { call!(self.endpoint, ops.cancel(context)) };
    }

    /// Makes progress, and gives some completions. `None` if the next is an error.
    #[inline(always)]
    pub fn poll<'a>(&mut self, entries: &'a mut [MaybeUninit<fi_cq_msg_entry>]) -> Option<&'a [fi_cq_msg_entry]> {
        // SAFETY: the queue has this format, and writes as many entries as it says.
        unsafe {
            let count = call!(self.queue, ops.read(entries.as_mut_ptr().cast(), entries.len()));
            (count != -(FI_EAVAIL as i32))
                .then(|| std::slice::from_raw_parts(entries.as_ptr().cast(), count.max(0) as usize))
        }
    }

    /// The context of an operation that has failed, and its error.
    pub fn take_error(&mut self) -> Option<(*mut c_void, i32)> {
        // Later releases have a longer entry.
        let mut error = [fi_cq_err_entry::default(); 2];
        // SAFETY: there is room for one.
        (unsafe { call!(self.queue, ops.readerr(error.as_mut_ptr(), 0)) } > 0)
            .then_some((error[0].op_context, error[0].err))
    }

    pub fn arm(&mut self) -> Wait<'_> {
        let Some(descriptor) = self.descriptor else { return Wait::Blind };
        // SAFETY: the list is of one open queue, which keeps its descriptor open.
        unsafe {
            match call!(self.fabric, ops.trywait(&mut self.queue.cast(), 1)) {
                0 => Wait::Descriptor(BorrowedFd::borrow_raw(descriptor)),
                TRY_AGAIN => Wait::Busy,
                _ => Wait::Blind,
            }
        }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        let objects: [*mut fid; _] =
            [self.endpoint.cast(), self.queue.cast(), self.addresses.cast(), self.domain.cast(), self.fabric.cast()];
        for object in
            self.registrations.values().map(|region| region.cast()).chain(objects).filter(|object| !object.is_null())
        {
            // SAFETY: each is closed once, after those that depend on it.
            _ = unsafe { call!(object, ops.close()) };
        }
    }
}
