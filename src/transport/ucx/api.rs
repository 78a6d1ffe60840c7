//! The part of libucp's interface that Tercet uses, and the loading of that library.
//!
//! UCX reads only the fields that a structure's mask names, so each is declared up to the last one used.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::mem::ManuallyDrop;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use crate::error::Result;
use crate::platform::signals;
use crate::{config, ensure, error};

const SONAME: &str = "libucp.so.0";
/// The version of the interface that these declarations follow.
pub const VERSION: (c_uint, c_uint) = (1, 13);

pub type Status = i8;
/// Any of UCX's handles.
pub type Handle = *mut c_void;
/// Null if the operation is done, a small negative number if it failed, and otherwise a request.
pub type Started = *mut c_void;

macro_rules! constants {
    ($($name:ident: $kind:ty = $value:expr;)*) => {
        $(pub const $name: $kind = $value;)*
        #[cfg(test)]
        pub const CONSTANTS: &[(&str, i64)] = &[$((stringify!($name), $name as i64)),*];
    };
}

constants! {
    UCS_OK: Status = 0;
    UCS_INPROGRESS: Status = 1;
    UCS_ERR_LAST: Status = -100;
    UCS_THREAD_MODE_SERIALIZED: c_int = 1;
    UCP_PARAM_FIELD_FEATURES: u64 = 1;
    UCP_FEATURE_WAKEUP: u64 = 1 << 4;
    UCP_FEATURE_AM: u64 = 1 << 6;
    UCP_WORKER_PARAM_FIELD_THREAD_MODE: u64 = 1;
    UCP_WORKER_ATTR_FIELD_ADDRESS: u64 = 1 << 1;
    UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER: u64 = 1 << 3;
    UCP_EP_PARAM_FIELD_REMOTE_ADDRESS: u64 = 1;
    UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE: u64 = 1 << 1;
    UCP_EP_PARAM_FIELD_ERR_HANDLER: u64 = 1 << 2;
    UCP_ERR_HANDLING_MODE_PEER: c_int = 1;
    UCP_EP_CLOSE_FLAG_FORCE: u32 = 1;
    UCP_AM_HANDLER_PARAM_FIELD_ID: u64 = 1;
    UCP_AM_HANDLER_PARAM_FIELD_FLAGS: u64 = 1 << 1;
    UCP_AM_HANDLER_PARAM_FIELD_CB: u64 = 1 << 2;
    UCP_AM_HANDLER_PARAM_FIELD_ARG: u64 = 1 << 3;
    UCP_AM_FLAG_WHOLE_MSG: u32 = 1;
    UCP_AM_SEND_FLAG_EAGER: u32 = 1 << 1;
    UCP_AM_SEND_FLAG_RNDV: u32 = 1 << 2;
    UCP_AM_RECV_ATTR_FLAG_RNDV: u64 = 1 << 17;
    UCP_OP_ATTR_FIELD_FLAGS: u32 = 1 << 4;
}

macro_rules! structures {
    ($($name:ident = $theirs:literal { $($field:ident: $kind:ty),* })*) => {
        $(#[repr(C)]
        pub struct $name { $(pub $field: $kind),* })*
        /// Their name for each structure, with the name, offset and size of each field.
        #[cfg(test)]
        pub const FIELDS: &[(&str, &str, usize, usize)] =
            &[$($(($theirs, stringify!($field), std::mem::offset_of!($name, $field), size_of::<$kind>())),*),*];
    };
}

pub type MessageCallback =
    unsafe extern "C" fn(*mut c_void, *const c_void, usize, *mut c_void, usize, *const MessageFacts) -> Status;

structures! {
    Parameters = "ucp_params_t" { field_mask: u64, features: u64 }
    WorkerParameters = "ucp_worker_params_t" { field_mask: u64, thread_mode: c_int }
    WorkerFacts = "ucp_worker_attr_t" {
        field_mask: u64, thread_mode: c_int, address_flags: u32, address: *mut u8, address_length: usize,
        max_am_header: usize
    }
    ErrorHandler = "ucp_err_handler_t" { cb: unsafe extern "C" fn(*mut c_void, Handle, Status), arg: *mut c_void }
    EndpointParameters = "ucp_ep_params_t" {
        field_mask: u64, address: *const u8, err_mode: c_int, err_handler: ErrorHandler
    }
    MessageHandler = "ucp_am_handler_param_t" {
        field_mask: u64, id: c_uint, flags: u32, cb: MessageCallback, arg: *mut c_void
    }
    MessageFacts = "ucp_am_recv_param_t" { recv_attr: u64 }
    Options = "ucp_request_param_t" { op_attr_mask: u32, flags: u32 }
}

/// A structure with zeroes after it, so that UCX may copy it whole.
#[repr(C)]
pub struct Padded<T>(pub T, [u64; PADDING / 8]);
pub const PADDING: usize = 256;

pub fn padded<T>(value: T) -> Padded<T> {
    Padded(value, [0; _])
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Api { $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?),* }

        impl Api {
            fn find(library: &Library) -> std::result::Result<Self, libloading::Error> {
                // SAFETY: the types are those of ucp.h.
                unsafe { Ok(Self { $($name: *library.get(concat!(stringify!($name), "\0").as_bytes())?),* }) }
            }
        }
    };
}

functions! {
    ucs_status_string(Status) -> *const c_char;
    ucp_get_version(*mut c_uint, *mut c_uint, *mut c_uint);
    ucp_config_read(*const c_char, *const c_char, *mut Handle) -> Status;
    ucp_config_modify(Handle, *const c_char, *const c_char) -> Status;
    ucp_config_release(Handle);
    ucp_init_version(c_uint, c_uint, *const Padded<Parameters>, Handle, *mut Handle) -> Status;
    ucp_cleanup(Handle);
    ucp_worker_create(Handle, *const Padded<WorkerParameters>, *mut Handle) -> Status;
    ucp_worker_destroy(Handle);
    ucp_worker_query(Handle, *mut Padded<WorkerFacts>) -> Status;
    ucp_worker_release_address(Handle, *mut u8);
    ucp_worker_set_am_recv_handler(Handle, *const Padded<MessageHandler>) -> Status;
    ucp_worker_progress(Handle) -> c_uint;
    ucp_worker_get_efd(Handle, *mut c_int) -> Status;
    ucp_worker_arm(Handle) -> Status;
    ucp_ep_create(Handle, *const Padded<EndpointParameters>, *mut Handle) -> Status;
    ucp_ep_close_nbx(Handle, *const Padded<Options>) -> Started;
    ucp_am_send_nbx(Handle, c_uint, *const u8, usize, *const u8, usize, *const Padded<Options>) -> Started;
    ucp_am_recv_data_nbx(Handle, *mut c_void, *mut u8, usize, *const Padded<Options>) -> Started;
    ucp_request_check_status(Handle) -> Status;
    ucp_request_free(Handle);
}

impl Api {
    /// The library is never unloaded: its threads and memory hooks would be left without code.
    pub fn load() -> Result<Self> {
        let chosen = config::UCX_LIBRARY.text();
        let path = if chosen.is_empty() { SONAME } else { &chosen };
        // SAFETY: libucp's initialisers have no preconditions.
        let library = signals::keeping_handlers(|| unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) });
        let api = library.and_then(|library| Self::find(&ManuallyDrop::new(library))).map_err(|cause| {
            error!(
                Other,
                "a job on several nodes needs UCX, but {cause}; install it on every node (Debian: libucx0, \
                 conda-forge: ucx), or name its libucp in TERCET_UCX_LIBRARY"
            )
        })?;
        let (mut major, mut minor, mut release) = (0, 0, 0);
        // SAFETY: all three are writable.
        unsafe { (api.ucp_get_version)(&mut major, &mut minor, &mut release) };
        ensure!((major, minor) >= VERSION, Other, "{path} is UCX {major}.{minor}; install 1.13 or later");
        Ok(api)
    }

    pub fn describe(&self, status: Status) -> String {
        // SAFETY: it returns a static string for any number.
        unsafe { CStr::from_ptr((self.ucs_status_string)(status)) }.to_string_lossy().to_lowercase()
    }

    pub fn check(&self, action: &str, status: Status) -> Result<()> {
        ensure!(status == UCS_OK, Other, "UCX cannot {action}: {}; check the UCX_* settings", self.describe(status));
        Ok(())
    }
}
