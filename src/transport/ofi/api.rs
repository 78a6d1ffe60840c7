//! Loading libfabric.

use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::ops::Deref;

use tercet_sys::libfabric::Library;

use crate::error::Result;
use crate::platform::signals;
use crate::{config, ensure, error};

const SONAME: &str = "libfabric.so.1";
/// A major and a minor number, in sixteen bits each. From the second on, efa uses RDMA on every device that has it.
const OLDEST_VERSION: u32 = 1 << 16 | 11;
const WANTED_VERSION: u32 = 1 << 16 | 18;

pub struct Api(ManuallyDrop<Library>);

impl Deref for Api {
    type Target = Library;

    fn deref(&self) -> &Library {
        &self.0
    }
}

impl Api {
    /// The library is never unloaded: its memory hooks would be left without code.
    pub fn load() -> Result<Self> {
        let chosen = config::OFI_LIBRARY.text();
        let path = if chosen.is_empty() { SONAME } else { &chosen };
        // SAFETY: libfabric's initialisers have no preconditions.
        let library = signals::keeping_handlers(|| unsafe { Library::new(path) });
        let api = Self(ManuallyDrop::new(library.map_err(|cause| error!(Other, "{cause}"))?));
        ensure!(api.version() >= OLDEST_VERSION, Other, "{path} is older than libfabric 1.11");
        Ok(api)
    }

    /// Of the interface that Tercet asks for.
    pub fn version(&self) -> u32 {
        // SAFETY: it takes nothing.
        unsafe { self.fi_version() }.min(WANTED_VERSION)
    }

    pub fn describe(&self, status: i32) -> String {
        // SAFETY: it returns a lasting string for any number.
        unsafe { CStr::from_ptr(self.fi_strerror(status.abs())) }.to_string_lossy().to_lowercase()
    }

    pub fn check(&self, action: &str, status: i32) -> Result<()> {
        ensure!(status >= 0, Other, "libfabric cannot {action}: {}; check the FI_* settings", self.describe(status));
        Ok(())
    }
}
