//! The target's side: this process's desk, and those who serve it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use super::desk::{Desk, TRAYS};
use crate::error::{Error, Result};
use crate::heap::{Block, Heap, Place};
use crate::platform::thread::spawn_without_signals;
use crate::progress::Service;

pub struct Office {
    desk: Block,
    helper: Mutex<Option<JoinHandle<()>>>,
    closing: AtomicBool,
}

impl Office {
    pub fn open(heap: &Heap) -> Result<Arc<Self>> {
        let desk = heap.allocate(size_of::<Desk>(), align_of::<Desk>())?;
        // SAFETY: the block is new, large enough and aligned.
        unsafe { Desk::clear(desk.address() as *mut Desk) };
        Ok(Arc::new(Self { desk, helper: Mutex::new(None), closing: AtomicBool::new(false) }))
    }

    #[inline]
    fn desk(&self) -> &Desk {
        // SAFETY: `open` made a desk there.
        unsafe { &*(self.desk.address() as *const Desk) }
    }

    pub fn place(&self) -> Place {
        self.desk.place()
    }

    /// Starts the helper thread unless it runs. It keeps the office alive until [`Office::dismiss_helper`].
    pub fn hire_helper(self: &Arc<Self>) -> Result<()> {
        let mut helper = self.helper.lock().unwrap_or_else(PoisonError::into_inner);
        if helper.is_none() {
            let office = self.clone();
            let thread = spawn_without_signals("tercet-rma", move || office.help());
            *helper = Some(thread.map_err(|cause| Error::from_os("start the thread that serves windows", &cause))?);
        }
        Ok(())
    }

    pub fn dismiss_helper(&self) {
        if let Some(helper) = self.helper.lock().unwrap_or_else(PoisonError::into_inner).take() {
            self.closing.store(true, SeqCst);
            self.desk().ring();
            // A panic there has already been reported.
            let _ = helper.join();
        }
    }

    fn help(&self) {
        while !self.closing.load(SeqCst) {
            self.desk().doze(|| self.desk().has_orders() || self.closing.load(SeqCst));
            // Another server may leave without having seen the newest order, so this one cannot sleep yet.
            if !self.poll() && self.desk().has_orders() {
                std::thread::yield_now();
            }
        }
    }
}

impl Service for Office {
    #[inline]
    fn poll(&self) -> bool {
        // SAFETY: origins check their orders against the memory that this process exposes.
        self.desk().has_orders() && self.desk().serve(TRAYS, |order| unsafe { order.carry_out() })
    }
}
