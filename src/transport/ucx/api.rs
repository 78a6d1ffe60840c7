//! Loading libucp.

use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::ops::Deref;

use tercet_sys::ucx::{Library, UCP_API_MAJOR, UCP_API_MINOR, UCS_OK, ucs_status_t};

use crate::error::Result;
use crate::platform::signals;
use crate::{config, ensure, error};

const SONAME: &str = "libucp.so.0";

pub struct Api {
    library: ManuallyDrop<Library>,
    pub version: String,
}

impl Deref for Api {
    type Target = Library;

    fn deref(&self) -> &Library {
        &self.library
    }
}

impl Api {
    /// The library is never unloaded: its threads and memory hooks would be left without code.
    pub fn load() -> Result<Self> {
        let chosen = config::UCX_LIBRARY.text();
        let path = if chosen.is_empty() { SONAME } else { &chosen };
        // SAFETY: libucp's initialisers have no preconditions.
        let library = signals::keeping_handlers(|| unsafe { Library::new(path) });
        let mut api = Self {
            library: ManuallyDrop::new(library.map_err(|cause| error!(Other, "{cause}"))?),
            version: String::new(),
        };
        let (mut major, mut minor, mut release) = (0, 0, 0);
        // SAFETY: all three are writable.
        unsafe { (api.ucp_get_version)(&mut major, &mut minor, &mut release) };
        let is_recent = (major, minor) >= (UCP_API_MAJOR, UCP_API_MINOR);
        ensure!(is_recent, Other, "{path} is UCX {major}.{minor}; install {UCP_API_MAJOR}.{UCP_API_MINOR} or later");
        api.version = format!("{major}.{minor}.{release}");
        Ok(api)
    }

    pub fn describe(&self, status: ucs_status_t) -> String {
        // SAFETY: it returns a static string for any number.
        unsafe { CStr::from_ptr((self.ucs_status_string)(status)) }.to_string_lossy().to_lowercase()
    }

    pub fn check(&self, action: &str, status: ucs_status_t) -> Result<()> {
        ensure!(status == UCS_OK, Other, "UCX cannot {action}: {}; check the UCX_* settings", self.describe(status));
        Ok(())
    }
}
