//! The node's RDMA adapters.

use std::fs;

/// Each one's driver in the kernel; empty for an adapter made in software.
pub fn drivers() -> Vec<String> {
    let adapters = ["/sys/class/infiniband", "/sys/class/cxi"].into_iter().flat_map(fs::read_dir).flatten().flatten();
    let drivers = adapters.map(|adapter| fs::read_link(adapter.path().join("device/driver")).unwrap_or_default());
    drivers.map(|driver| driver.file_name().unwrap_or_default().to_string_lossy().into()).collect()
}
