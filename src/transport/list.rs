//! Every transport between nodes. A job uses the first that is installed.

use super::interface::Transport;
use super::ucx;
use crate::error::Result;

pub struct Listing {
    pub name: &'static str,
    pub is_installed: fn() -> bool,
    pub(super) start: fn() -> Result<Box<dyn Transport>>,
}

pub static TRANSPORTS: &[Listing] = &[Listing { name: "UCX", is_installed: ucx::is_installed, start: ucx::start }];

/// With none installed, the first says what to install.
pub(super) fn start() -> Result<Box<dyn Transport>> {
    (TRANSPORTS.iter().find(|listing| (listing.is_installed)()).unwrap_or(&TRANSPORTS[0]).start)()
}
