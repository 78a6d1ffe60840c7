//! What may take a collective over from the flat algorithms. A team owns its modules and makes each at first use.

use once_cell::sync::OnceCell;

use super::compiled::{Operation, Steps};
use super::hierarchy::Hierarchy;
use super::wire::Wire;
use crate::error::Result;

#[derive(Default)]
pub struct Modules {
    hierarchy: OnceCell<Option<Hierarchy>>,
}

impl Modules {
    /// `None` for a team on one node, which has none.
    pub fn new(spans_nodes: bool) -> Option<Box<Self>> {
        spans_nodes.then(Box::default)
    }

    /// Returns whether a module did the work.
    pub fn run_now(&self, wire: &Wire, operation: Operation) -> Result<bool> {
        self.plan(wire, operation).map_or(Ok(false), |steps| wire.team.endpoint().block_on(steps).map(|()| true))
    }

    pub fn plan<'a>(&'a self, wire: &'a Wire<'a>, operation: Operation<'a>) -> Option<Steps<'a>> {
        self.hierarchy.get_or_init(|| Hierarchy::new(wire.team.channel())).as_ref()?.plan(wire, operation)
    }
}
