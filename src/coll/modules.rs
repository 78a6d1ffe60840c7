//! What may take a collective over from the flat algorithms: UCC first, then the hierarchy. A team owns its modules
//! and makes each when it is needed.

use once_cell::sync::OnceCell;

use super::compiled::{Operation, Steps};
use super::hierarchy::Hierarchy;
use super::team::Team;
use super::ucc::Membership;
use super::wire::Wire;
use crate::config;
use crate::error::Result;

pub struct Modules {
    ucc: OnceCell<Option<Membership>>,
    hierarchy: OnceCell<Option<Hierarchy>>,
}

impl Modules {
    /// `None` for the usual team, which has none.
    pub fn new(spans_nodes: bool) -> Option<Box<Self>> {
        fn cell<T>(wanted: bool) -> OnceCell<Option<T>> {
            if wanted { OnceCell::new() } else { OnceCell::with_value(None) }
        }
        let ucc = config::UCC.is_on();
        (ucc || spans_nodes).then(|| Box::new(Self { ucc: cell(ucc), hierarchy: cell(spans_nodes) }))
    }

    /// Returns whether a module did the work.
    pub fn run_now(&self, wire: &Wire, operation: Operation) -> Result<bool> {
        if let Some(ucc) = self.ucc.get_or_try_init(|| Membership::new(wire.team))?
            && ucc.run(wire.team, operation)?
        {
            return Ok(true);
        }
        self.plan(wire, operation).map_or(Ok(false), |steps| wire.team.endpoint().block_on(steps).map(|()| true))
    }

    pub fn parts(&self) -> impl Iterator<Item = &Team> {
        self.hierarchy.get().into_iter().flatten().flat_map(Hierarchy::parts)
    }

    pub fn plan<'a>(&'a self, wire: &'a Wire<'a>, operation: Operation<'a>) -> Option<Steps<'a>> {
        self.hierarchy.get_or_init(|| Hierarchy::new(wire.team.channel())).as_ref()?.plan(wire, operation)
    }
}
