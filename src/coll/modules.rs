//! What may take a collective over from the flat algorithms: UCC first, then the board or the hierarchy. A team owns
//! its modules and makes each when it is needed.

use once_cell::sync::OnceCell;

use super::board::Board;
use super::compiled::{Operation, Steps};
use super::hierarchy::Hierarchy;
use super::team::Team;
use super::tuning::CALLS_BEFORE_BOARD;
use super::ucc::Membership;
use super::wire::Wire;
use crate::config;
use crate::error::Result;
use crate::sync::Counter;

pub struct Modules {
    ucc: OnceCell<Option<Membership>>,
    hierarchy: OnceCell<Option<Hierarchy>>,
    board: OnceCell<Option<Board>>,
    /// Those that a board could have served.
    calls: Counter,
}

impl Modules {
    /// `None` for the usual team, which has none.
    pub fn new(spans_nodes: bool, suits_board: bool) -> Option<Box<Self>> {
        fn cell<T>(wanted: bool) -> OnceCell<Option<T>> {
            if wanted { OnceCell::new() } else { OnceCell::with_value(None) }
        }
        let ucc = config::UCC.is_on();
        (ucc || spans_nodes || suits_board).then(|| {
            Box::new(Self {
                ucc: cell(ucc),
                hierarchy: cell(spans_nodes),
                board: cell(suits_board),
                calls: Counter::default(),
            })
        })
    }

    /// Returns whether a module did the work.
    pub fn run_now(&self, wire: &Wire, operation: Operation) -> Result<bool> {
        if let Some(ucc) = self.ucc.get_or_try_init(|| Membership::new(wire.team))?
            && ucc.run(wire.team, operation)?
        {
            return Ok(true);
        }
        if Board::serves(operation)
            && self.calls.add(1) >= CALLS_BEFORE_BOARD
            && let Some(board) = self.board.get_or_try_init(|| Board::new(wire.team))?
        {
            return board.run(wire.team, operation).map(|()| true);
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
