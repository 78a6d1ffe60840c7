//! Moves packets between processes: through shared memory on a node, and by [`network`] between nodes.
//! It matches nothing.
//!
//! A job shares one sparse file. Each rank has a [`Door`] there, and a row of rings, of which a sender
//! claims one when it first has something to say.

mod address;
mod bell;
mod copy;
mod door;
mod ends;
mod mailbox;
pub mod network;
mod pairs;
mod pallets;
mod payload;
mod processor;
mod ring;
mod shuttle;
mod single_copy;
#[cfg(test)]
mod tests;
mod ucx;

pub use address::{Address, Node};
pub use copy::{copy_bytes, copy_short};
pub use door::Door;
pub use ends::{Sends, Yields};
pub use mailbox::{Bookmark, Inlet, Mailbox, Outlet, POLLED_RINGS};
pub use network::{Fetch, Handler, LARGEST_POST, Line, Network, Post, Traffic};
pub use pallets::LARGEST_PALLET;
pub use payload::Payload;
pub use processor::{Processor, allow_for_answer, prefetch};
pub use ring::{INLINE_BYTES, Label, Packet};
pub use single_copy::SharedCopy;
pub use ucx::has_ucx;

/// What `ring`, `shuttle`, `pallets` and `bell` are made of; the model checker swaps in its own.
mod primitives {
    pub use std::sync::atomic::{AtomicU32, AtomicU64};

    #[repr(transparent)]
    pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

    impl<T> UnsafeCell<T> {
        #[inline(always)]
        pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
            read(self.0.get())
        }

        #[inline(always)]
        pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
            write(self.0.get())
        }
    }
}
