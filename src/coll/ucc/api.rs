//! The part of `ucc/api/ucc.h` that Tercet uses. Each structure's mask says which of its fields are set.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::mem::ManuallyDrop;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use crate::error::Result;
use crate::platform::signals;
use crate::transport::Node;
use crate::{config, ensure, error};

pub const VERSION: (c_uint, c_uint) = (1, 2);

pub type Status = c_int;
/// Any of UCC's opaque handles.
pub type Handle = *mut c_void;

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr,)*) => {
        $(pub const $name: $type = $value;)*
        #[cfg(test)]
        pub const CONSTANTS: &[(&str, i64)] = &[$((stringify!($name), $name as i64)),*];
    };
}

constants! {
    UCC_OK: Status = 0,
    UCC_INPROGRESS: Status = 1,
    UCC_ERR_NOT_SUPPORTED: Status = -1,
    UCC_ERR_NOT_IMPLEMENTED: Status = -2,
    UCC_ERR_NO_MESSAGE: Status = -6,
    UCC_THREAD_SINGLE: c_uint = 0,
    UCC_LIB_PARAM_FIELD_THREAD_MODE: u64 = 1,
    UCC_CONTEXT_PARAM_FIELD_OOB: u64 = 1 << 2,
    UCC_TEAM_PARAM_FIELD_EP: u64 = 1 << 2,
    UCC_TEAM_PARAM_FIELD_EP_RANGE: u64 = 1 << 4,
    UCC_TEAM_PARAM_FIELD_EP_MAP: u64 = 1 << 10,
    UCC_COLLECTIVE_EP_RANGE_CONTIG: c_uint = 0,
    UCC_EP_MAP_ARRAY: c_uint = 3,
    UCC_COLL_TYPE_ALLGATHER: c_uint = 1,
    UCC_COLL_TYPE_ALLREDUCE: c_uint = 1 << 2,
    UCC_COLL_TYPE_ALLTOALL: c_uint = 1 << 3,
    UCC_COLL_TYPE_BARRIER: c_uint = 1 << 5,
    UCC_COLL_TYPE_BCAST: c_uint = 1 << 6,
    UCC_COLL_TYPE_REDUCE: c_uint = 1 << 11,
    UCC_COLL_ARGS_FIELD_FLAGS: u64 = 1,
    UCC_COLL_ARGS_FLAG_IN_PLACE: u64 = 1,
    UCC_MEMORY_TYPE_HOST: c_uint = 0,
    UCC_DT_INT8: u64 = 0,
    UCC_DT_INT16: u64 = 1 << 3,
    UCC_DT_INT32: u64 = 2 << 3,
    UCC_DT_INT64: u64 = 3 << 3,
    UCC_DT_UINT8: u64 = 5 << 3,
    UCC_DT_UINT16: u64 = 6 << 3,
    UCC_DT_UINT32: u64 = 7 << 3,
    UCC_DT_UINT64: u64 = 8 << 3,
    UCC_DT_FLOAT32: u64 = 11 << 3,
    UCC_DT_FLOAT64: u64 = 12 << 3,
    UCC_OP_SUM: c_uint = 0,
    UCC_OP_PROD: c_uint = 1,
    UCC_OP_MAX: c_uint = 2,
    UCC_OP_MIN: c_uint = 3,
    UCC_OP_BAND: c_uint = 7,
    UCC_OP_BOR: c_uint = 8,
    UCC_OP_BXOR: c_uint = 9,
}

/// A field whose name starts with `_` stands for a run of fields that stay zero. Addresses are `usize`.
macro_rules! structures {
    ($($name:ident = $c_name:literal { $($field:ident: $type:ty,)* })*) => {
        $(#[repr(C)]
        #[derive(Clone, Copy, Default)]
        pub struct $name { $(pub $field: $type,)* })*

        #[cfg(test)]
        pub const LAYOUTS: &[(&str, usize, &[(&str, usize)])] =
            &[$(($c_name, size_of::<$name>(), &[$((stringify!($field), std::mem::offset_of!($name, $field))),*])),*];
    };
}

structures! {
    LibraryParameters = "ucc_lib_params_t" { mask: u64, thread_mode: c_uint, _rest: [u64; 3], }
    OutOfBand = "ucc_oob_coll_t" {
        allgather: Option<unsafe extern "C" fn(*mut u8, *mut u8, usize, Handle, *mut Handle) -> Status>,
        req_test: Option<unsafe extern "C" fn(Handle) -> Status>,
        req_free: Option<unsafe extern "C" fn(Handle) -> Status>,
        coll_info: usize,
        n_oob_eps: u32,
        oob_ep: u32,
    }
    ContextParameters = "ucc_context_params_t" { mask: u64, _kind: u64, oob: OutOfBand, _rest: [u64; 3], }
    RankMap = "ucc_ep_map_t" { r#type: c_uint, ep_num: u64, array: [usize; 2], }
    TeamParameters = "ucc_team_params_t" {
        mask: u64, _order: [u64; 3], ep: u64, _list: usize, ep_range: c_uint, _others: [u64; 14], ep_map: RankMap, _id: u64,
    }
    Data = "ucc_coll_buffer_info_t" { buffer: usize, count: u64, datatype: u64, mem_type: c_uint, }
    Arguments = "ucc_coll_args_t" {
        mask: u64, coll_type: c_uint, src: Data, _varying_source: u64, dst: Data, _varying_destination: u64,
        op: c_uint, flags: u64, root: u64, _rest: [u64; 10],
    }
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            library: ManuallyDrop<Library>,
        }

        impl Api {
            fn find(library: ManuallyDrop<Library>) -> std::result::Result<Self, libloading::Error> {
                // SAFETY: the types are those of the header.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* library }) }
            }
        }
    };
}

functions! {
    ucc_status_string(Status) -> *const c_char;
    ucc_lib_config_read(*const c_char, *const c_char, *mut Handle) -> Status;
    ucc_lib_config_release(Handle);
    ucc_init_version(c_uint, c_uint, *const LibraryParameters, Handle, *mut Handle) -> Status;
    ucc_finalize(Handle) -> Status;
    ucc_context_config_read(Handle, *const c_char, *mut Handle) -> Status;
    ucc_context_config_release(Handle);
    ucc_context_create(Handle, *const ContextParameters, Handle, *mut Handle) -> Status;
    ucc_context_progress(Handle) -> Status;
    ucc_context_destroy(Handle) -> Status;
    ucc_team_create_post(*mut Handle, u32, *const TeamParameters, *mut Handle) -> Status;
    ucc_team_create_test(Handle) -> Status;
    ucc_team_destroy(Handle) -> Status;
    ucc_collective_init(*mut Arguments, *mut *mut Status, Handle) -> Status;
    ucc_collective_post(*mut Status) -> Status;
    ucc_collective_finalize(*mut Status) -> Status;
}

impl Api {
    /// The library stays loaded, as the UCX beneath it has to.
    pub fn load() -> Result<Self> {
        let path = config::UCC_LIBRARY.text();
        crate::platform::standard_streams::avoid_from_now_on();
        // SAFETY: libucc's initialisers have no preconditions.
        let library = signals::keeping_handlers(|| unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) });
        library.and_then(|library| Self::find(ManuallyDrop::new(library))).map_err(|cause| {
            let cure = "install UCC on every node (conda-forge: ucc), or name its libucc in TERCET_UCC_LIBRARY";
            error!(Other, "TERCET_UCC is on, but {cause}; {cure}")
        })
    }

    /// UCC names a host by its kernel, so it takes containers on one machine for one host, and then refuses equal
    /// process ids. It has no setting for this. Its record of the process is changed only if that starts as expected.
    pub fn tell_apart(&self, node: Node) {
        // SAFETY: the function takes nothing, and the record is longer than a word. No thread is inside UCC.
        unsafe {
            if let Ok(system_id) = self.library.get::<unsafe extern "C" fn() -> u64>(b"ucc_get_system_id")
                && let Ok(host) = self.library.get::<*mut u64>(b"ucc_local_proc")
                && **host == system_id()
            {
                **host ^= node.0;
            }
        }
    }

    pub fn check(&self, action: &str, status: Status) -> Result<()> {
        // SAFETY: it returns a static string for any number.
        let why = || unsafe { CStr::from_ptr((self.ucc_status_string)(status)) }.to_string_lossy().to_lowercase();
        ensure!(status == UCC_OK, Other, "UCC cannot {action}: {}", why());
        Ok(())
    }
}
