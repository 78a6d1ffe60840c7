//! What Tercet needs of a vendor's driver. Another vendor is one more file, and a line in `discovery`.

use std::ffi::CStr;
use std::ops::Range;

use crate::error::Result;

/// A context, stream or module, as the driver names it.
pub type Handle = usize;
pub type IpcHandle = [u8; 64];

/// A piece of memory that the driver knows. It is looked up for each use, since addresses are handed out again.
#[derive(Clone, Debug)]
pub struct Allocation {
    pub(super) range: Range<usize>,
    /// Never given to another allocation of this process.
    pub(super) id: u64,
    /// Zero for memory from a pool, which belongs to the device alone.
    pub(super) context: Handle,
    pub(super) device: i32,
    /// The processor reaches it like any other memory of the host.
    pub(super) is_pinned: bool,
}

/// # Safety
/// For the unsafe methods, the handles are live, a context is current, and memory is accessible until the stream is idle.
#[allow(clippy::missing_safety_doc)]
pub trait Driver: Send + Sync {
    /// As in `mpi_memory_alloc_kinds`.
    fn name(&self) -> &'static str;
    fn find(&self, address: usize) -> Option<Allocation>;

    fn retain_primary_context(&self, device: i32) -> Result<Handle>;
    unsafe fn release_primary_context(&self, device: i32) -> Result<()>;
    unsafe fn push_context(&self, context: Handle) -> Result<()>;
    unsafe fn pop_context(&self) -> Result<()>;

    /// One that does not wait for the program's streams.
    unsafe fn create_stream(&self) -> Result<Handle>;
    unsafe fn destroy_stream(&self, stream: Handle) -> Result<()>;
    unsafe fn synchronize(&self, stream: Handle) -> Result<()>;

    /// Host memory that kernels reach under the same address.
    unsafe fn allocate_pinned(&self, bytes: usize) -> Result<usize>;
    unsafe fn free_pinned(&self, address: usize) -> Result<()>;
    /// Between any two kinds of memory.
    unsafe fn copy(&self, to: usize, from: usize, bytes: usize, stream: Handle) -> Result<()>;

    /// The module of the kernels that `kernels` describes.
    unsafe fn load_kernels(&self) -> Result<Handle>;
    unsafe fn unload_kernels(&self, module: Handle) -> Result<()>;
    /// Each block has `kernels::THREADS`.
    unsafe fn launch(
        &self, module: Handle, name: &CStr, blocks: [u32; 2], with: &[usize], stream: Handle,
    ) -> Result<()>;

    unsafe fn export(&self, base: usize) -> Result<IpcHandle>;
    unsafe fn open(&self, handle: IpcHandle) -> Result<usize>;
    unsafe fn close(&self, base: usize) -> Result<()>;
}
