//! Finds the driver that the program has loaded, whenever it does.

use std::ffi::OsStr;
use std::sync::Arc;

use libloading::os::unix::{Library, RTLD_LAZY};

use super::cuda::Cuda;
use super::driver::{Allocation, Driver};
use crate::error;
use crate::error::Result;
use crate::platform::load_counter::LoadCounter;
use crate::platform::loader::loaded_libraries;
use crate::sync::ProcessLock;

type Vendor = (&'static str, fn(Library) -> Arc<dyn Driver>);

/// Each with how its library's name starts.
const VENDORS: &[Vendor] = &[CUDA];
const CUDA: Vendor = ("libcuda.so", |library| Arc::new(Cuda::new(library)));

static DRIVER: ProcessLock<Option<Arc<dyn Driver>>> = ProcessLock::new(None);
static NO_DRIVER: LoadCounter = LoadCounter::unsettled();

pub(super) fn driver() -> Option<Arc<dyn Driver>> {
    if NO_DRIVER.is_settled() {
        return None;
    }
    let mut driver = DRIVER.lock().clone();
    if driver.is_none() {
        NO_DRIVER.settle_if(|| {
            driver = loaded_libraries().iter().find_map(|path| {
                let name = path.file_name()?.to_str()?;
                adopt(VENDORS.iter().find(|vendor| name.starts_with(vendor.0))?, path.as_ref(), libc::RTLD_NOLOAD)
            });
            driver.is_none()
        });
    }
    driver
}

fn adopt((_, make): &Vendor, path: &OsStr, flags: i32) -> Option<Arc<dyn Driver>> {
    // SAFETY: a driver may be loaded at any time.
    let driver = make(unsafe { Library::open(Some(path), RTLD_LAZY | flags) }.ok()?);
    log::info!("buffers may be in the memory of {}", path.display());
    Some(DRIVER.lock().get_or_insert(driver).clone())
}

pub(super) fn forget_driver() {
    let driver = DRIVER.lock().take();
    NO_DRIVER.unsettle();
    drop(driver);
}

/// The kind of memory that the loaded driver brings.
pub fn driver_name() -> Option<&'static str> {
    driver().map(|driver| driver.name())
}

/// For a program that asks about CUDA before it has used it. Returns whether the machine has the driver.
pub fn load_cuda() -> bool {
    driver().or_else(|| adopt(&CUDA, "libcuda.so.1".as_ref(), 0)).is_some()
}

/// Waits for one of the program's streams.
///
/// # Safety
/// It is live.
pub unsafe fn wait_for_stream(stream: usize) -> Result<()> {
    let driver = driver().ok_or_else(|| error!(Other, "the program has loaded no GPU's driver"))?;
    // SAFETY: the caller's promise. A stream knows its context, and a default stream means the program's current one.
    unsafe { driver.synchronize(stream) }
}

/// The device or managed memory that holds an address.
pub fn find(address: usize) -> Option<Allocation> {
    driver()?.find(address).filter(|allocation| !allocation.is_pinned)
}
