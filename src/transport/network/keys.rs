//! The keys to memory that is open to RDMA. Memory is registered when the first process asks for its key.

use std::sync::Arc;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::transport::ConnectionId;
use crate::transport::interface::Rdma;

#[derive(Clone, Copy, PartialEq)]
pub enum KeyState {
    Usable,
    /// The owner has none, and gives everybody that answer.
    Absent,
    Unusable,
}

struct Memory {
    base: usize,
    bytes: usize,
    /// Empty if the registration has failed.
    key: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Keys {
    /// By name.
    open: FxHashMap<u64, Memory>,
    /// By number.
    awaited: FxHashMap<u64, Arc<OnceLock<KeyState>>>,
    numbers: u64,
}

impl Keys {
    /// # Safety
    /// The memory must stay until it is closed.
    pub unsafe fn open(&mut self, name: u64, base: usize, bytes: usize) {
        self.open.insert(name, Memory { base, bytes, key: None });
    }

    pub fn close(&mut self, name: u64, rdma: Option<&mut dyn Rdma>) {
        if let (Some(Memory { key: Some(_), .. }), Some(rdma)) = (self.open.remove(&name), rdma) {
            rdma.deregister(name);
        }
    }

    /// Empty if there is none.
    pub fn key_of(&mut self, name: u64, rdma: Option<&mut dyn Rdma>) -> Vec<u8> {
        let (Some(Memory { base, bytes, key }), Some(rdma)) = (self.open.get_mut(&name), rdma) else {
            return Vec::new();
        };
        let register = || {
            // SAFETY: the promise made to `open`.
            unsafe { rdma.register(name, *base, *bytes) }.unwrap_or_else(|| {
                log::warn!("cannot register a window of {bytes} bytes, so it goes without RDMA; see `ulimit -l`");
                Vec::new()
            })
        };
        key.get_or_insert_with(register).clone()
    }

    /// The number for a key that is asked for next, and where its state will be.
    pub fn await_key(&mut self) -> (u64, Arc<OnceLock<KeyState>>) {
        self.numbers += 1;
        (self.numbers, self.awaited.entry(self.numbers).or_default().clone())
    }

    pub fn import(&mut self, id: ConnectionId, number: u64, key: &[u8], rdma: Option<&mut dyn Rdma>) {
        let Some(state) = self.awaited.remove(&number) else { return };
        let is_usable = !key.is_empty() && rdma.is_some_and(|rdma| rdma.import(id, number, key));
        state.get_or_init(|| match is_usable {
            true => KeyState::Usable,
            false if key.is_empty() => KeyState::Absent,
            false => KeyState::Unusable,
        });
    }

    pub fn forget(&mut self, number: u64, rdma: Option<&mut dyn Rdma>) {
        if let (None, Some(rdma)) = (self.awaited.remove(&number), rdma) {
            rdma.forget(number);
        }
    }
}
