//! UCX's callbacks.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::{Mutex, PoisonError};

use tercet_sys::ucx::*;

use super::{FRAME, PIECE};
use crate::transport::network::carrier::{Arrivals, Waybill};
use crate::transport::network::frame;

/// A piece that is still with its sender.
pub struct Offer {
    pub descriptor: *mut c_void,
    pub waybill: Waybill,
    pub to: *mut u8,
    pub bytes: usize,
}

#[derive(Default)]
pub struct Inflow {
    /// Set while the worker makes progress.
    arrivals: Cell<Option<NonNull<dyn Arrivals>>>,
    pub offers: RefCell<Vec<Offer>>,
    /// UCX does not promise on which thread it reports these.
    failures: Mutex<Vec<(ucp_ep_h, ucs_status_t)>>,
}

impl Inflow {
    fn argument(&self) -> *mut c_void {
        std::ptr::from_ref(self).cast_mut().cast()
    }

    pub fn handlers(&self) -> [ucp_am_handler_param_t; 2] {
        let field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID
            | UCP_AM_HANDLER_PARAM_FIELD_FLAGS
            | UCP_AM_HANDLER_PARAM_FIELD_CB
            | UCP_AM_HANDLER_PARAM_FIELD_ARG;
        [(FRAME, Some(on_frame as _)), (PIECE, Some(on_piece as _))].map(|(id, cb)| ucp_am_handler_param_t {
            field_mask: field_mask.into(),
            id,
            flags: UCP_AM_FLAG_WHOLE_MSG,
            cb,
            arg: self.argument(),
        })
    }

    pub fn error_handler(&self) -> ucp_err_handler_t {
        ucp_err_handler_t { cb: Some(on_failure), arg: self.argument() }
    }

    /// Passes what arrives during `progress` to `arrivals`.
    pub fn lend<T>(&self, arrivals: &mut (dyn Arrivals + 'static), progress: impl FnOnce() -> T) -> T {
        self.arrivals.set(Some(arrivals.into()));
        let result = progress();
        self.arrivals.set(None);
        result
    }

    pub fn take_failures(&self) -> Vec<(ucp_ep_h, ucs_status_t)> {
        std::mem::take(&mut self.failures.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// # Safety
/// As for `slice::from_raw_parts`, except that anything goes for no bytes.
unsafe fn bytes_at<'a>(start: *const c_void, length: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start.cast(), length) } }
}

unsafe extern "C" fn on_frame(
    inflow: *mut c_void, _: *const c_void, _: usize, data: *mut c_void, length: usize,
    facts: *const ucp_am_recv_param_t,
) -> ucs_status_t {
    // SAFETY: UCX passes the handler's argument and, unless it is a rendezvous, the data. The arrivals are on loan.
    unsafe {
        if let Some(mut arrivals) = (*inflow.cast::<Inflow>()).arrivals.get()
            && (*facts).recv_attr & u64::from(UCP_AM_RECV_ATTR_FLAG_RNDV) == 0
        {
            arrivals.as_mut().frame(bytes_at(data, length));
        }
    }
    UCS_OK
}

unsafe extern "C" fn on_piece(
    inflow: *mut c_void, header: *const c_void, header_length: usize, data: *mut c_void, bytes: usize,
    facts: *const ucp_am_recv_param_t,
) -> ucs_status_t {
    // SAFETY: as in `on_frame`; a landing has room for the piece.
    unsafe {
        let inflow = &*inflow.cast::<Inflow>();
        if let Some(mut arrivals) = inflow.arrivals.get()
            && let Some(waybill) = frame::words(bytes_at(header, header_length))
            && let Some(to) = arrivals.as_mut().landing(waybill, bytes)
        {
            if (*facts).recv_attr & u64::from(UCP_AM_RECV_ATTR_FLAG_RNDV) != 0 {
                inflow.offers.borrow_mut().push(Offer { descriptor: data, waybill, to, bytes });
                return UCS_INPROGRESS;
            }
            to.copy_from_nonoverlapping(data.cast(), bytes);
            arrivals.as_mut().landed(waybill, bytes);
        }
    }
    UCS_OK
}

unsafe extern "C" fn on_failure(inflow: *mut c_void, endpoint: ucp_ep_h, status: ucs_status_t) {
    // SAFETY: UCX passes the handler's argument.
    let failures = unsafe { &(*inflow.cast::<Inflow>()).failures };
    failures.lock().unwrap_or_else(PoisonError::into_inner).push((endpoint, status));
}
