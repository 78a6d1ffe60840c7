//! UCX's callbacks.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, PoisonError};

use tercet_sys::ucx::*;
use zerocopy::FromBytes;

use crate::transport::interface::{Arrivals, PieceHeader};

/// The active messages.
pub const FRAME: u32 = 0;
pub const PIECE: u32 = 1;

/// A piece that is still with its sender.
pub struct Rts {
    pub descriptor: *mut c_void,
    pub piece: PieceHeader,
    pub to: *mut u8,
    pub bytes: usize,
}

#[derive(Default)]
pub struct Callbacks {
    /// Set while the worker makes progress.
    arrivals: Cell<Option<NonNull<dyn Arrivals>>>,
    rendezvous: RefCell<Vec<Rts>>,
    /// UCX does not promise on which thread it reports these.
    failures: Mutex<Vec<(ucp_ep_h, ucs_status_t)>>,
    /// Set after either list has grown.
    has_news: AtomicBool,
}

impl Callbacks {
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

    /// Passes what arrives during `progress` to `arrivals`, which it gives back from memory: that spares saving registers.
    #[inline(always)]
    pub fn lend<'a, T>(
        &self, arrivals: &'a mut dyn Arrivals, progress: impl FnOnce() -> T,
    ) -> (T, &'a mut dyn Arrivals) {
        // SAFETY: only the lifetime changes, and the loan ends here; nothing else writes to the cell.
        unsafe {
            self.arrivals.set(Some(std::mem::transmute::<&mut dyn Arrivals, NonNull<dyn Arrivals>>(arrivals)));
            (progress(), self.arrivals.take().unwrap_unchecked().as_mut())
        }
    }

    #[inline(always)]
    pub fn has_news(&self) -> bool {
        self.has_news.load(Relaxed)
    }

    pub fn take_news(&self) -> (Vec<Rts>, Vec<(ucp_ep_h, ucs_status_t)>) {
        if !self.has_news() || !self.has_news.swap(false, Acquire) {
            return Default::default();
        }
        (self.rendezvous.take(), std::mem::take(&mut self.failures.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

/// # Safety
/// As for `slice::from_raw_parts`, except that anything goes for no bytes.
unsafe fn bytes_at<'a>(start: *const c_void, length: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start.cast(), length) } }
}

unsafe extern "C" fn on_frame(
    callbacks: *mut c_void, _: *const c_void, _: usize, data: *mut c_void, length: usize,
    facts: *const ucp_am_recv_param_t,
) -> ucs_status_t {
    // SAFETY: UCX passes the handler's argument and, unless it is a rendezvous, the data. The arrivals are on loan.
    unsafe {
        if let Some(mut arrivals) = (*callbacks.cast::<Callbacks>()).arrivals.get()
            && (*facts).recv_attr & u64::from(UCP_AM_RECV_ATTR_FLAG_RNDV) == 0
            && length > 0
        {
            arrivals.as_mut().frame(bytes_at(data, length));
        }
    }
    UCS_OK
}

unsafe extern "C" fn on_piece(
    callbacks: *mut c_void, header: *const c_void, header_length: usize, data: *mut c_void, bytes: usize,
    facts: *const ucp_am_recv_param_t,
) -> ucs_status_t {
    // SAFETY: as in `on_frame`; a get_target has room for the piece.
    unsafe {
        let callbacks = &*callbacks.cast::<Callbacks>();
        if let Some(mut arrivals) = callbacks.arrivals.get()
            && let Ok(piece) = PieceHeader::read_from_bytes(bytes_at(header, header_length))
            && let Some(to) = arrivals.as_mut().get_target(piece, bytes)
        {
            if (*facts).recv_attr & u64::from(UCP_AM_RECV_ATTR_FLAG_RNDV) != 0 {
                callbacks.rendezvous.borrow_mut().push(Rts { descriptor: data, piece, to, bytes });
                callbacks.has_news.store(true, Release);
                return UCS_INPROGRESS;
            }
            to.copy_from_nonoverlapping(data.cast(), bytes);
            arrivals.as_mut().piece_arrived(piece, bytes);
        }
    }
    UCS_OK
}

unsafe extern "C" fn on_failure(callbacks: *mut c_void, endpoint: ucp_ep_h, status: ucs_status_t) {
    // SAFETY: UCX passes the handler's argument.
    let Callbacks { failures, has_news, .. } = unsafe { &*callbacks.cast() };
    failures.lock().unwrap_or_else(PoisonError::into_inner).push((endpoint, status));
    has_news.store(true, Release);
}
