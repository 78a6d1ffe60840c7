//! The window object. Its calls are in `operations`, `active`, `passive` and `fast_path`.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::control::Extent;
use super::epoch::Epochs;
use super::hints::Hints;
use super::regions::Attachments;
use super::storage::{Flavor, Storage};
use super::targets::Targets;
use crate::coll::Team;
use crate::ensure;
use crate::error::Result;
use crate::group::{Group, Rank};
use crate::memory::device;
use crate::object::{Attributes, ErrorHandler, Handle, Info};
use crate::p2p::Endpoint;
use crate::sync::Lock;

/// Dropping one is local, and safe once all members have been through [`Window::take_leave`].
pub struct Window {
    /// First, so that other nodes are shut out before the memory goes.
    pub(super) targets: Targets,
    pub(super) epochs: Epochs,
    pub(super) has_written: AtomicBool,
    pub(super) polls: AtomicU32,
    pub(super) storage: Storage,
    pub(super) attachments: Lock<Attachments>,
    pub(super) hints: Lock<Hints>,
    pub(super) name: Lock<String>,
    pub(super) flavor: Flavor,
    pub session: Option<Handle>,
    /// `MPI_WIN_SIZE` and `MPI_WIN_DISP_UNIT` are pointers to these.
    pub size: isize,
    pub disp_unit: i32,
    pub attributes: Attributes,
    pub error_handler: Lock<ErrorHandler>,
}

impl Window {
    pub fn team(&self) -> &Team {
        &self.targets.team
    }

    pub fn group(&self) -> &Group {
        self.targets.group()
    }

    #[inline]
    pub fn members(&self) -> u32 {
        self.targets.members.len() as u32
    }

    pub(super) fn endpoint(&self) -> &Endpoint {
        self.targets.host.endpoint()
    }

    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    pub fn base(&self) -> *mut u8 {
        self.storage.base as *mut u8
    }

    pub fn disp_unit_of(&self, rank: Rank) -> usize {
        self.targets.get(rank).map_or(1, |target| target.extent.disp_unit)
    }

    pub fn name(&self) -> String {
        self.name.lock().clone()
    }

    pub fn set_name(&self, name: &str) {
        *self.name.lock() = name.into();
    }

    pub fn info(&self) -> Info {
        self.hints.lock().in_force()
    }

    pub fn set_info(&self, info: &Info) {
        self.hints.lock().update(info);
    }

    /// # Safety
    /// The memory must stay readable and writable until it is detached.
    pub unsafe fn attach(&self, base: usize, bytes: usize) -> Result<()> {
        self.require_dynamic()?;
        if device::find(base).is_some() {
            self.targets.host.target_service()?.start_helper()?;
        }
        self.attachments.lock().attach(
            &self.endpoint().transports().heap,
            self.targets.control.directory(),
            base,
            bytes,
        )
    }

    pub fn detach(&self, base: usize) -> Result<()> {
        self.require_dynamic()?;
        self.attachments.lock().detach(self.targets.control.directory(), base)
    }

    fn require_dynamic(&self) -> Result<()> {
        ensure!(self.flavor == Flavor::Dynamic, RmaFlavor, "{self} is not from MPI_Win_create_dynamic");
        Ok(())
    }

    /// What this process can load from and store to of a member's memory, or of the first member's that has any.
    pub fn shared_segment(&self, rank: Option<Rank>) -> Result<Extent> {
        ensure!(self.flavor != Flavor::Dynamic, RmaFlavor, "{self} is dynamic, so it has no fixed segments");
        let segment = |rank| self.targets.get(rank).map(|target| target.expose());
        let is_empty = |segment: &Result<Extent>| segment.as_ref().is_ok_and(|segment| segment.bytes == 0);
        let first =
            || (0..self.members()).map(segment).find(|segment| !is_empty(segment)).unwrap_or_else(|| segment(0));
        rank.map_or_else(first, segment)
    }
}

impl fmt::Display for Window {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name().as_str() {
            "" => write!(formatter, "the window"),
            name => write!(formatter, "window \"{name}\""),
        }
    }
}
