//! A member of a window, as an origin sees it. Nothing of it is mapped before its first use.

use std::sync::OnceLock;

use super::Window;
use super::control::Control;
use super::epoch::Hold;
use super::private::Courier;
use crate::error::Result;
use crate::group::{Peer, Rank};
use crate::heap::{ExposedView, Place, View};

pub(super) struct Target {
    control: Place,
    pub hold: Hold,
    reach: OnceLock<Box<Reach>>,
}

pub(super) struct Reach {
    pub peer: Peer,
    pub control: Control,
    /// Where the member's base is in this process, if it is.
    pub mapped: Option<usize>,
    pub courier: Option<Courier>,
    memory: Option<View>,
    exposed: OnceLock<ExposedView>,
}

impl Target {
    pub fn new(control: Place) -> Self {
        Self { control, hold: Hold::default(), reach: OnceLock::new() }
    }

    #[inline(always)]
    pub fn reached(&self) -> Option<&Reach> {
        self.reach.get().map(Box::as_ref)
    }
}

impl Reach {
    /// The member's base, for the program's own loads and stores.
    pub fn expose(&self) -> Option<usize> {
        self.memory.as_ref().map(|view| self.exposed.get_or_init(|| view.expose(self.control.extent().bytes)));
        self.mapped
    }

    fn new(window: &Window, rank: Rank, control: Place) -> Result<Self> {
        let (host, group) = (&window.host, window.group());
        let (endpoint, peer) = (host.endpoint(), group.peer(rank));
        let (address, view) = host.map(peer, control)?;
        // SAFETY: the member announced this place, and keeps the block until all have left the window.
        let control = unsafe { Control::at(address, group.size(), view) };
        let exposure = *control.exposure();
        let mut reach = Self { peer, control, mapped: None, courier: None, memory: None, exposed: OnceLock::new() };
        if peer == endpoint.me() {
            reach.mapped = Some(exposure.extent.base);
        } else if exposure.memory.is_somewhere() {
            let (base, view) = host.map(group.peer(exposure.holder.unwrap_or(rank)), exposure.memory)?;
            (reach.mapped, reach.memory) = (Some(base), view);
        } else if exposure.desk.is_somewhere() {
            let pid = (!window.has_helpers || endpoint.single_copy_with(peer)).then(|| endpoint.pid_of(peer));
            // SAFETY: the member announced its desk there.
            reach.courier = Some(unsafe { Courier::new(peer, pid, host.view(peer, exposure.desk)?) });
        }
        Ok(reach)
    }
}

impl Window {
    /// For a member on this node.
    #[inline]
    pub(super) fn reach(&self, rank: Rank) -> Result<&Reach> {
        match self.targets[rank as usize].reach.get() {
            Some(reach) => Ok(reach),
            None => self.reach_first(rank),
        }
    }

    /// Does beforehand what could fail when a member is first used.
    pub(super) fn prepare(&self, rank: Rank) -> Result<()> {
        if self.far_member(rank).is_some() { Ok(()) } else { self.reach(rank).map(drop) }
    }

    #[cold]
    fn reach_first(&self, rank: Rank) -> Result<&Reach> {
        let target = &self.targets[rank as usize];
        let reach = Reach::new(self, rank, target.control)?;
        Ok(target.reach.get_or_init(|| Box::new(reach)))
    }
}
