//! Loading libucc.

use std::ffi::{CStr, c_uint};
use std::mem::ManuallyDrop;

use tercet_sys::ucc::{Library, UCC_OK, ucc_status_t};

use crate::error::Result;
use crate::platform::signals;
use crate::{config, ensure, error};

/// The oldest release that has all that Tercet uses.
pub const VERSION: (c_uint, c_uint) = (1, 2);

/// The library stays loaded, as the UCX beneath it has to.
pub fn load() -> Result<ManuallyDrop<Library>> {
    // SAFETY: libucc's initialisers have no preconditions.
    let library = signals::keeping_handlers(|| unsafe { Library::new(config::UCC_LIBRARY.text()) });
    library.map(ManuallyDrop::new).map_err(|cause| {
        let cure = "install UCC on every node (conda-forge: ucc), or name its libucc in TERCET_UCC_LIBRARY";
        error!(Other, "TERCET_UCC is on, but {cause}; {cure}")
    })
}

pub fn check(api: &Library, action: &str, status: ucc_status_t) -> Result<()> {
    // SAFETY: it returns a static string for any number.
    let why = || unsafe { CStr::from_ptr(api.ucc_status_string(status)) }.to_string_lossy().to_lowercase();
    ensure!(status == UCC_OK, Other, "UCC cannot {action}: {}", why());
    Ok(())
}
