//! UCX's registrations and remote keys. A key that travels is the memory's address, and then UCX's own.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use tercet_sys::ucx::*;

use super::api::Api;
use crate::transport::{Access, Atomic, Ticket};

const WORD: ucp_datatype_t = ((size_of::<u64>() as u32) << UCP_DATATYPE_SHIFT | UCP_DATATYPE_CONTIG) as _;

#[derive(Default)]
pub struct Keys {
    own: FxHashMap<u64, (ucp_context_h, ucp_mem_h)>,
    /// With the memory's address.
    imported: FxHashMap<u64, (ucp_rkey_h, u64)>,
}

impl Keys {
    /// # Safety
    /// The context and the memory must outlive the registration.
    pub unsafe fn register(
        &mut self, api: &Api, context: ucp_context_h, registration: u64, base: usize, bytes: usize,
    ) -> Option<Vec<u8>> {
        let field_mask = (UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH).into();
        let range = ucp_mem_map_params_t { field_mask, address: base as _, length: bytes, ..Default::default() };
        let (mut memory, mut packed, mut length) = (null_mut(), null_mut(), 0);
        // SAFETY: the caller's promise; UCX's buffer is read before it is released.
        unsafe {
            ((api.ucp_mem_map)(context, &range, &mut memory) == UCS_OK).then_some(())?;
            self.own.insert(registration, (context, memory));
            ((api.ucp_rkey_pack)(context, memory, &mut packed, &mut length) == UCS_OK).then_some(())?;
            let key = [&(base as u64).to_ne_bytes(), std::slice::from_raw_parts(packed.cast(), length)].concat();
            (api.ucp_rkey_buffer_release)(packed);
            Some(key)
        }
    }

    pub fn deregister(&mut self, api: &Api, registration: u64) {
        // SAFETY: each is unmapped once, within its context's life.
        self.own.remove(&registration).map(|(context, memory)| unsafe { (api.ucp_mem_unmap)(context, memory) });
    }

    /// # Safety
    /// The endpoint is open, and its other side has made the key.
    pub unsafe fn import(&mut self, api: &Api, endpoint: ucp_ep_h, number: u64, key: &[u8]) -> Option<()> {
        let ((base, packed), mut unpacked) = (key.split_first_chunk()?, null_mut());
        // SAFETY: the caller's promise.
        let status = unsafe { (api.ucp_ep_rkey_unpack)(endpoint, packed.as_ptr().cast(), &mut unpacked) };
        (status == UCS_OK).then(|| _ = self.imported.insert(number, (unpacked, u64::from_ne_bytes(*base))))
    }

    pub fn forget(&mut self, api: &Api, number: u64) {
        // SAFETY: each is destroyed once.
        self.imported.remove(&number).inspect(|&(key, _)| unsafe { (api.ucp_rkey_destroy)(key) });
    }

    /// Before the worker goes.
    pub fn clear(&mut self, api: &Api) {
        Vec::from_iter(self.imported.keys().copied()).into_iter().for_each(|number| self.forget(api, number));
        Vec::from_iter(self.own.keys().copied()).into_iter().for_each(|number| self.deregister(api, number));
    }

    /// # Safety
    /// The key was imported on the open endpoint and covers the access, whose buffer and ticket stay until it ends.
    pub unsafe fn access(
        &self, api: &Api, endpoint: ucp_ep_h, number: u64, access: Access, ticket: &Ticket,
    ) -> ucs_status_ptr_t {
        let ((key, base), plain) = (self.imported[&number], ucp_request_param_t::default());
        let at = |offset| base + offset as u64;
        // SAFETY: the caller's promise.
        unsafe {
            match access {
                Access::Put { from, offset, bytes } => {
                    (api.ucp_put_nbx)(endpoint, from as _, bytes, at(offset), key, &plain)
                }
                Access::Get { to, offset, bytes } => {
                    (api.ucp_get_nbx)(endpoint, to as _, bytes, at(offset), key, &plain)
                }
                Access::Flush => (api.ucp_ep_flush_nbx)(endpoint, &plain),
                Access::Atomic { atomic, offset } => {
                    let (operation, given) = match atomic {
                        Atomic::Add => (UCP_ATOMIC_OP_ADD, &ticket.operand),
                        Atomic::Swap => (UCP_ATOMIC_OP_SWAP, &ticket.operand),
                        // It takes the new value from where it will put the old one.
                        Atomic::CompareSwap => (UCP_ATOMIC_OP_CSWAP, &ticket.expected),
                    };
                    ticket.before.store(ticket.operand.load(Relaxed), Relaxed);
                    let options = ucp_request_param_t {
                        op_attr_mask: UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
                        datatype: WORD,
                        reply_buffer: ticket.before.as_ptr().cast(),
                        ..plain
                    };
                    (api.ucp_atomic_op_nbx)(endpoint, operation, given.as_ptr().cast(), 1, at(offset), key, &options)
                }
            }
        }
    }
}
