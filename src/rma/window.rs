//! The window object.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::Host;
use super::control::{Control, Extent};
use super::create::Storage;
use super::epoch::Hold;
use super::far::Far;
use super::hints::Hints;
use super::regions::Attachments;
use super::target::Target;
use crate::coll::Team;
use crate::ensure;
use crate::error::Result;
use crate::group::{Group, Rank};
use crate::heap::Block;
use crate::object::{Attributes, ErrorHandler, Handle, Info};
use crate::sync::{Counter, Lock, Shared};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Create,
    Allocate,
    Dynamic,
    Shared,
}

/// Dropping one is local, and safe once all members have been through [`Window::barrier`].
pub struct Window {
    /// First, so that other nodes are shut out before the memory goes.
    pub(super) far: Option<Box<Far>>,
    /// The epoch that is open on all targets at once.
    pub(super) everyone: Hold,
    pub(super) has_written: AtomicBool,
    pub(super) polls: AtomicU32,
    /// How many targets are locked one by one.
    pub(super) locks: Counter,
    pub(super) targets: Box<[Target]>,
    pub(super) started: Lock<Option<Vec<Rank>>>,
    /// How many origins the open exposure epoch has.
    pub(super) posted: Lock<Option<u32>>,
    pub(super) flavor: Flavor,
    /// Whether the members with private memory run helper threads, because some member cannot attach.
    pub(super) has_helpers: bool,
    /// This process's own.
    pub(super) control: Control,
    pub(super) attachments: Lock<Attachments>,
    pub(super) hints: Lock<Hints>,
    pub(super) name: Lock<String>,
    pub(super) session: Option<Handle>,
    /// `MPI_WIN_SIZE` and `MPI_WIN_DISP_UNIT` are pointers to these.
    pub(super) size: isize,
    pub(super) disp_unit: i32,
    pub attributes: Attributes,
    pub error_handler: Lock<ErrorHandler>,
    pub(super) team: Team,
    pub(super) _control_block: Block,
    pub(super) _storage: Storage,
    pub(super) host: Shared<Host>,
}

impl Window {
    pub fn team(&self) -> &Team {
        &self.team
    }

    pub fn group(&self) -> &Group {
        self.team.channel().addressed()
    }

    #[inline]
    pub fn members(&self) -> u32 {
        self.targets.len() as u32
    }

    pub(super) fn rank(&self) -> Rank {
        self.team.rank()
    }

    /// Call after changing a control block in a way that the member may be waiting for.
    pub(super) fn wake(&self, rank: Rank) -> Result<()> {
        if let Some(member) = self.far_member(rank) {
            return member.nudge();
        }
        self.host.endpoint().wake(self.group().peer(rank));
        Ok(())
    }

    pub fn session(&self) -> Option<Handle> {
        self.session
    }

    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    pub fn base(&self) -> *mut u8 {
        self.control.extent().base as *mut u8
    }

    pub fn size(&self) -> &isize {
        &self.size
    }

    pub fn disp_unit(&self) -> &i32 {
        &self.disp_unit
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

    pub fn attach(&self, base: usize, bytes: usize) -> Result<()> {
        self.require_dynamic()?;
        self.attachments.lock().attach(self.host.heap(), self.control.directory(), base, bytes)
    }

    pub fn detach(&self, base: usize) -> Result<()> {
        self.require_dynamic()?;
        self.attachments.lock().detach(self.control.directory(), base)
    }

    fn require_dynamic(&self) -> Result<()> {
        ensure!(self.flavor == Flavor::Dynamic, RmaFlavor, "{self} is not from MPI_Win_create_dynamic");
        Ok(())
    }

    /// What this process can load from and store to of a member's memory, or of the first member's that has any.
    pub fn shared_segment(&self, rank: Option<Rank>) -> Result<Extent> {
        ensure!(self.flavor != Flavor::Dynamic, RmaFlavor, "{self} is dynamic, so it has no fixed segments");
        let Some(rank) = rank else {
            for rank in 0..self.members() {
                let segment = self.shared_segment(Some(rank))?;
                if segment.bytes > 0 {
                    return Ok(segment);
                }
            }
            return self.shared_segment(Some(0));
        };
        if let Some(member) = self.far_member(rank) {
            return Ok(Extent { base: 0, bytes: 0, ..*member.extent() });
        }
        let reach = self.reach(rank)?;
        let extent = reach.control.extent();
        let (base, bytes) = reach.expose().map_or((0, 0), |base| (base, extent.bytes));
        Ok(Extent { base, bytes, disp_unit: extent.disp_unit })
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
