//! UCX's callbacks.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::{Mutex, PoisonError};

use super::api::*;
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
    failures: Mutex<Vec<(Handle, Status)>>,
}

impl Inflow {
    fn argument(&self) -> *mut c_void {
        std::ptr::from_ref(self).cast_mut().cast()
    }

    pub fn handlers(&self) -> [MessageHandler; 2] {
        let field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID
            | UCP_AM_HANDLER_PARAM_FIELD_FLAGS
            | UCP_AM_HANDLER_PARAM_FIELD_CB
            | UCP_AM_HANDLER_PARAM_FIELD_ARG;
        [(FRAME, on_frame as MessageCallback), (PIECE, on_piece)].map(|(id, cb)| MessageHandler {
            field_mask,
            id,
            flags: UCP_AM_FLAG_WHOLE_MSG,
            cb,
            arg: self.argument(),
        })
    }

    pub fn error_handler(&self) -> ErrorHandler {
        ErrorHandler { cb: on_failure, arg: self.argument() }
    }

    /// Passes what arrives during `progress` to `arrivals`.
    pub fn lend<T>(&self, arrivals: &mut (dyn Arrivals + 'static), progress: impl FnOnce() -> T) -> T {
        self.arrivals.set(Some(arrivals.into()));
        let result = progress();
        self.arrivals.set(None);
        result
    }

    pub fn take_failures(&self) -> Vec<(Handle, Status)> {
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
    inflow: *mut c_void, _: *const c_void, _: usize, data: *mut c_void, length: usize, facts: *const MessageFacts,
) -> Status {
    // SAFETY: UCX passes the handler's argument and, unless it is a rendezvous, the data. The arrivals are on loan.
    unsafe {
        if let Some(mut arrivals) = (*inflow.cast::<Inflow>()).arrivals.get()
            && (*facts).recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV == 0
        {
            arrivals.as_mut().frame(bytes_at(data, length));
        }
    }
    UCS_OK
}

unsafe extern "C" fn on_piece(
    inflow: *mut c_void, header: *const c_void, header_length: usize, data: *mut c_void, bytes: usize,
    facts: *const MessageFacts,
) -> Status {
    // SAFETY: as in `on_frame`; a landing has room for the piece.
    unsafe {
        let inflow = &*inflow.cast::<Inflow>();
        if let Some(mut arrivals) = inflow.arrivals.get()
            && let Some(waybill) = frame::words(bytes_at(header, header_length))
            && let Some(to) = arrivals.as_mut().landing(waybill, bytes)
        {
            if (*facts).recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV != 0 {
                inflow.offers.borrow_mut().push(Offer { descriptor: data, waybill, to, bytes });
                return UCS_INPROGRESS;
            }
            to.copy_from_nonoverlapping(data.cast(), bytes);
            arrivals.as_mut().landed(waybill, bytes);
        }
    }
    UCS_OK
}

unsafe extern "C" fn on_failure(inflow: *mut c_void, endpoint: Handle, status: Status) {
    // SAFETY: UCX passes the handler's argument.
    let failures = unsafe { &(*inflow.cast::<Inflow>()).failures };
    failures.lock().unwrap_or_else(PoisonError::into_inner).push((endpoint, status));
}
