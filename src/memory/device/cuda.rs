//! NVIDIA's driver API, as `cuda.h` declares it.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};

use libloading::os::unix::Library;
use smallvec::SmallVec;

use super::driver::{Allocation, Driver, Handle, IpcHandle};
use super::kernels::{THREADS, ptx};
use crate::error;
use crate::error::Result;

const ATTRIBUTE_CONTEXT: c_int = 1;
const ATTRIBUTE_MEMORY_TYPE: c_int = 2;
const ATTRIBUTE_SYNC_MEMOPS: c_int = 6;
const ATTRIBUTE_BUFFER_ID: c_int = 7;
const ATTRIBUTE_IS_MANAGED: c_int = 8;
const ATTRIBUTE_DEVICE_ORDINAL: c_int = 9;
const ATTRIBUTE_RANGE_START_ADDR: c_int = 11;
const ATTRIBUTE_RANGE_SIZE: c_int = 12;
const MEMORYTYPE_HOST: usize = 1;
const STREAM_NON_BLOCKING: c_uint = 1;
const MEMHOSTALLOC_PORTABLE: c_uint = 1;
const IPC_MEM_LAZY_ENABLE_PEER_ACCESS: c_uint = 1;

#[repr(C)]
struct CUipcMemHandle(IpcHandle);

/// Each function becomes a method that turns its code into an error. One that the library lacks fails when it is called.
macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct Cuda {
            $($name: Option<unsafe extern "C" fn($($type),*) -> c_int>,)*
            _library: Library,
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Cuda {
            pub fn new(library: Library) -> Self {
                // SAFETY: these are the functions' types, and the library is kept.
                unsafe {
                    Self { $($name: library.get(stringify!($name).as_bytes()).ok().map(|found| *found),)* _library: library }
                }
            }

            $(unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                // SAFETY: the caller's promise.
                match self.$name.map(|function| unsafe { function($($argument),*) }) {
                    Some(0) => Ok(()),
                    code => Err(self.failure(stringify!($name), code)),
                }
            })*
        }
    };
}

functions! {
    cuGetErrorName(code: c_int, name: *mut *const c_char);
    cuPointerGetAttributes(count: c_uint, attributes: *const c_int, values: *mut *mut usize, address: usize);
    cuPointerSetAttribute(value: *const c_uint, attribute: c_int, address: usize);
    cuDeviceGet(device: *mut c_int, ordinal: c_int);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    cuDevicePrimaryCtxRelease_v2(device: c_int);
    cuCtxPushCurrent_v2(context: Handle);
    cuCtxPopCurrent_v2(context: *mut Handle);
    cuStreamCreate(stream: *mut Handle, flags: c_uint);
    cuStreamDestroy_v2(stream: Handle);
    cuStreamSynchronize(stream: Handle);
    cuMemHostAlloc(address: *mut usize, bytes: usize, flags: c_uint);
    cuMemFreeHost(address: usize);
    cuMemcpyAsync(to: usize, from: usize, bytes: usize, stream: Handle);
    cuModuleLoadData(module: *mut Handle, image: *const c_char);
    cuModuleUnload(module: Handle);
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuLaunchKernel(
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared_bytes: c_uint, stream: Handle, parameters: *const *const usize, extra: *mut c_void
    );
    cuIpcGetMemHandle(handle: *mut CUipcMemHandle, base: usize);
    cuIpcOpenMemHandle_v2(base: *mut usize, handle: CUipcMemHandle, flags: c_uint);
    cuIpcCloseMemHandle(base: usize);
}

/// What `call` writes through its pointer.
fn made<T: Default>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&raw mut value).map(|()| value)
}

impl Cuda {
    #[cold]
    fn failure(&self, function: &str, code: Option<c_int>) -> error::Error {
        let Some(code) = code else { return error!(Other, "the CUDA driver has no {function}") };
        let mut name = null();
        // SAFETY: the driver gives a static string, or fails.
        let is_known = function != "cuGetErrorName" && unsafe { self.cuGetErrorName(code, &raw mut name) }.is_ok();
        // SAFETY: as above.
        let name = if is_known { unsafe { CStr::from_ptr(name) } } else { c"an unknown error" };
        error!(Other, "{function} returned {} ({code})", name.to_string_lossy())
    }

    fn device(&self, ordinal: i32) -> Result<c_int> {
        // SAFETY: it writes one number.
        made(|device| unsafe { self.cuDeviceGet(device, ordinal) })
    }
}

// Each unsafe method is the driver's call, under the trait's contract.
#[allow(unsafe_op_in_unsafe_fn)]
impl Driver for Cuda {
    fn name(&self) -> &'static str {
        "cuda"
    }

    /// Needs no context. It gives zeros for memory that the driver does not know, and fails before `cuInit`.
    fn find(&self, address: usize) -> Option<Allocation> {
        const ATTRIBUTES: [c_int; 8] = [
            ATTRIBUTE_MEMORY_TYPE,
            ATTRIBUTE_IS_MANAGED,
            ATTRIBUTE_CONTEXT,
            ATTRIBUTE_DEVICE_ORDINAL,
            ATTRIBUTE_BUFFER_ID,
            ATTRIBUTE_RANGE_START_ADDR,
            ATTRIBUTE_RANGE_SIZE,
            ATTRIBUTE_SYNC_MEMOPS,
        ];
        const { assert!(cfg!(target_endian = "little"), "narrower values land in the low bytes of their words") };
        let mut values = [0; ATTRIBUTES.len()];
        let mut places = values.each_mut().map(|value| &raw mut *value);
        // SAFETY: no value is longer than a word.
        unsafe { self.cuPointerGetAttributes(places.len() as _, ATTRIBUTES.as_ptr(), places.as_mut_ptr(), address) }
            .ok()?;
        let [memory_type, is_managed, context, device, id, start, bytes, synchronises] = values;
        if memory_type == 0 {
            return None;
        }
        let is_pinned = memory_type == MEMORYTYPE_HOST && is_managed == 0;
        if !is_pinned && synchronises == 0 {
            // Else the program's cuMemcpy may return before its data is there. Memory from pools refuses this.
            // SAFETY: it reads one number.
            _ = unsafe { self.cuPointerSetAttribute(&1, ATTRIBUTE_SYNC_MEMOPS, address) };
        }
        Some(Allocation { range: start..start + bytes, id: id as u64, context, device: device as i32, is_pinned })
    }

    fn retain_primary_context(&self, device: i32) -> Result<Handle> {
        // SAFETY: it writes one handle.
        made(|context| unsafe { self.cuDevicePrimaryCtxRetain(context, self.device(device)?) })
    }

    unsafe fn release_primary_context(&self, device: i32) -> Result<()> {
        self.cuDevicePrimaryCtxRelease_v2(self.device(device)?)
    }

    unsafe fn push_context(&self, context: Handle) -> Result<()> {
        self.cuCtxPushCurrent_v2(context)
    }

    unsafe fn pop_context(&self) -> Result<()> {
        made(|context| self.cuCtxPopCurrent_v2(context)).map(drop)
    }

    unsafe fn create_stream(&self) -> Result<Handle> {
        made(|stream| self.cuStreamCreate(stream, STREAM_NON_BLOCKING))
    }

    unsafe fn destroy_stream(&self, stream: Handle) -> Result<()> {
        self.cuStreamDestroy_v2(stream)
    }

    unsafe fn synchronize(&self, stream: Handle) -> Result<()> {
        self.cuStreamSynchronize(stream)
    }

    unsafe fn allocate_pinned(&self, bytes: usize) -> Result<usize> {
        made(|address| self.cuMemHostAlloc(address, bytes, MEMHOSTALLOC_PORTABLE))
    }

    unsafe fn free_pinned(&self, address: usize) -> Result<()> {
        self.cuMemFreeHost(address)
    }

    unsafe fn copy(&self, to: usize, from: usize, bytes: usize, stream: Handle) -> Result<()> {
        self.cuMemcpyAsync(to, from, bytes, stream)
    }

    unsafe fn load_kernels(&self) -> Result<Handle> {
        let text = CString::new(ptx()).expect("PTX is text");
        made(|module| self.cuModuleLoadData(module, text.as_ptr()))
    }

    unsafe fn unload_kernels(&self, module: Handle) -> Result<()> {
        self.cuModuleUnload(module)
    }

    unsafe fn launch(
        &self, module: Handle, name: &CStr, [x, y]: [u32; 2], with: &[usize], stream: Handle,
    ) -> Result<()> {
        let function = made(|function| self.cuModuleGetFunction(function, module, name.as_ptr()))?;
        let parameters: SmallVec<[_; 4]> = with.iter().map(|parameter| &raw const *parameter).collect();
        self.cuLaunchKernel(function, x, y, 1, THREADS as _, 1, 1, 0, stream, parameters.as_ptr(), null_mut())
    }

    unsafe fn export(&self, base: usize) -> Result<IpcHandle> {
        let mut handle = CUipcMemHandle([0; _]);
        self.cuIpcGetMemHandle(&raw mut handle, base).map(|()| handle.0)
    }

    unsafe fn open(&self, handle: IpcHandle) -> Result<usize> {
        made(|base| self.cuIpcOpenMemHandle_v2(base, CUipcMemHandle(handle), IPC_MEM_LAZY_ENABLE_PEER_ACCESS))
    }

    unsafe fn close(&self, base: usize) -> Result<()> {
        self.cuIpcCloseMemHandle(base)
    }
}
