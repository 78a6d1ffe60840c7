//! The target's side: this process's queue, and those who serve it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use super::queue::{CommandQueue, ENTRIES};
use crate::error::{Error, Result};
use crate::memory::{Block, Heap, Place};
use crate::platform::thread::spawn_without_signals;
use crate::progress::Service;

pub struct TargetService {
    queue: Block,
    helper: Mutex<Option<JoinHandle<()>>>,
    closing: AtomicBool,
}

impl TargetService {
    pub fn new(heap: &Heap) -> Result<Arc<Self>> {
        let queue = heap.allocate(size_of::<CommandQueue>(), align_of::<CommandQueue>())?;
        // SAFETY: the block is new, large enough and aligned.
        unsafe { CommandQueue::reset(queue.address() as *mut CommandQueue) };
        Ok(Arc::new(Self { queue, helper: Mutex::new(None), closing: AtomicBool::new(false) }))
    }

    #[inline]
    fn queue(&self) -> &CommandQueue {
        // SAFETY: `open` made a queue there.
        unsafe { &*(self.queue.address() as *const CommandQueue) }
    }

    pub fn place(&self) -> Place {
        self.queue.place()
    }

    /// Starts the helper thread unless it runs. It keeps the service alive until [`TargetService::stop_helper`].
    pub fn start_helper(self: &Arc<Self>) -> Result<()> {
        let mut helper = self.helper.lock().unwrap_or_else(PoisonError::into_inner);
        if helper.is_none() {
            let service = self.clone();
            let thread = spawn_without_signals("tercet-rma", move || service.help());
            *helper = Some(thread.map_err(|cause| Error::from_os("start the thread that serves windows", &cause))?);
        }
        Ok(())
    }

    pub fn stop_helper(&self) {
        if let Some(helper) = self.helper.lock().unwrap_or_else(PoisonError::into_inner).take() {
            self.closing.store(true, SeqCst);
            self.queue().wake_helper();
            // A panic there has already been reported.
            let _ = helper.join();
        }
    }

    /// Carries out all that origins have posted so far.
    pub fn drain(&self) {
        // SAFETY: as in `poll`.
        self.queue().drain(|command| unsafe { command.execute() });
    }

    fn help(&self) {
        while !self.closing.load(SeqCst) {
            self.queue().sleep(|| self.queue().has_commands() || self.closing.load(SeqCst));
            // Another server may leave without having seen the newest command, so this one cannot sleep yet.
            if !self.poll() && self.queue().has_commands() {
                std::thread::yield_now();
            }
        }
    }
}

impl Service for TargetService {
    #[inline]
    fn poll(&self) -> bool {
        // SAFETY: origins check their commands against the memory that this process exposes.
        self.queue().has_commands() && self.queue().serve(ENTRIES, |command| unsafe { command.execute() })
    }
}
