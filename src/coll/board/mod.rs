//! Barriers and allreduces directly in memory that a team shares. A step is then one cache line and no matching, and a
//! result is written once for many. Where ranks are oversubscribed, each needs one turn on a core where messages need two.

mod meeting;
mod memory;
mod plan;

use meeting::Reducing;
use memory::{Layout, Memory};
use once_cell::sync::OnceCell;
use plan::{Above, Plan};

use super::blocks::{segments, share};
use super::compiled::Operation;
use super::team::is_within_job;
use super::tuning::{CALLS_BEFORE_BOARD, OVERSUBSCRIBED_CALLS_BEFORE_BOARD, OVERSUBSCRIBED_RADIX};
use super::{Operands, Team, plain};
use crate::error::Result;
use crate::op::Kernel;
use crate::sync::Counter;
use crate::transport::Door;

/// A partial result of this size stays in the nearest cache.
const BLOCK_BYTES: usize = 4096;

/// Where a team's board will stand, once the team has been busy enough to repay it.
pub(super) struct Easel {
    board: OnceCell<Option<Box<Board>>>,
    calls: Counter,
}

impl Easel {
    pub fn new(is_on_one_node: bool) -> Self {
        Self {
            board: if is_on_one_node { OnceCell::new() } else { OnceCell::with_value(None) },
            calls: Counter::new(0),
        }
    }

    /// Returns whether the board did the work.
    #[inline(always)]
    pub fn run(&self, team: &Team, operation: Operation) -> Result<bool> {
        let reducing = match operation {
            Operation::Barrier(_) => None,
            Operation::Allreduce(call) if call.operands.input.bytes() > 0 => match call.op.packed_kernel() {
                Some((kernel, element)) => Some(Reducing { kernel, element, operands: &call.operands }),
                None => return Ok(false),
            },
            _ => return Ok(false),
        };
        let due = if is_flat(team) { OVERSUBSCRIBED_CALLS_BEFORE_BOARD } else { CALLS_BEFORE_BOARD };
        let board = match self.board.get() {
            Some(board) => board,
            None if self.calls.add(1) < due => return Ok(false),
            None => self.board.get_or_try_init(|| Board::new(team))?,
        };
        board.as_ref().map_or(Ok(false), |board| board.run(team, reducing.as_ref()))
    }
}

/// Whether all ranks read each other's notes, since each level of a tree would cost a turn on a core.
#[inline]
fn is_flat(team: &Team) -> bool {
    team.oversubscribed() && team.addressed_size() > 2
}

struct Board {
    memory: Memory,
    plan: Plan,
    /// Of those who read this rank's note, and its verdict.
    doors_above: Vec<Door>,
    doors_below: Vec<Door>,
    meetings: Counter,
}

impl Board {
    /// Collective over `team`. `None` at all ranks unless every one of them can map it.
    #[cold]
    fn new(team: &Team) -> Result<Option<Box<Self>>> {
        if !is_within_job(team.channel()) || is_flat(team) && team.size() > OVERSUBSCRIBED_RADIX {
            return Ok(None);
        }
        let (endpoint, layout) = (team.endpoint(), Layout::new(team.size(), is_flat(team)));
        let file = super::shared_file::share(team, || Memory::new_file(layout))?;
        let memory = file.and_then(|file| Memory::map(&file, layout));
        let [all_can] = endpoint.block_on(plain::min(team.begin(), [memory.is_some().into()]))?;
        let Some(memory) = memory.filter(|_| all_can == 1) else { return Ok(None) };

        let plan = if is_flat(team) { Plan::flat } else { Plan::tree }(team.rank(), team.size());
        let doors = |ranks: &[_]| {
            ranks.iter().filter_map(|&rank| endpoint.door_of(team.channel().addressed().peer(rank))).collect()
        };
        let doors_above = match &plan.above {
            Above::Parent(parent) => doors(&[*parent]),
            Above::Top(top) => doors(&top.ranks),
        };
        let (doors_below, meetings) = (doors(&plan.below.ranks), Counter::new(1));
        Ok(Some(Box::new(Self { memory, plan, doors_above, doors_below, meetings })))
    }

    /// A barrier unless it is `reducing`. Returns false for a vector that is too long.
    #[inline(never)]
    fn run(&self, team: &Team, reducing: Option<&Reducing>) -> Result<bool> {
        let (bytes, layout) = (reducing.map_or(0, |reducing| reducing.operands.input.bytes()), self.memory.layout());
        match reducing {
            _ if bytes <= layout.note_bytes() => self.meet(team, bytes, reducing)?,
            Some(&Reducing { kernel, element, operands }) if layout.stage_bytes > 0 => {
                self.reduce_in_slices(team, kernel, element, operands)?
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Each rank combines one slice of every segment, from the right as [`super::fold`] does.
    #[inline(never)]
    fn reduce_in_slices(&self, team: &Team, kernel: Kernel, element: usize, operands: &Operands) -> Result<()> {
        let (Operands { input, output }, result) = (operands, self.memory.stage(team.size()));
        for segment in segments(input.bytes() / element, self.memory.layout().stage_bytes / element) {
            let (offset, bytes) = (segment.start * element, segment.len() * element);
            let own = share(&(0..segment.len()), team.rank(), team.size());
            // Nobody else reads a rank's own slice, so it may stay where it is.
            let unstaged = input.contiguous().map(|start| start.wrapping_add(offset));
            let skipped = if unstaged.is_some() { own.start * element..own.end * element } else { 0..0 };
            let operand = |rank| unstaged.filter(|_| rank == team.rank()).unwrap_or(self.memory.stage(rank));
            // SAFETY: a segment fits a stage. Meetings part the writing of each stage, and of the result's disjoint
            // slices, from their reading.
            unsafe {
                for part in [0..skipped.start, skipped.end..bytes] {
                    input.pack(offset + part.start, self.memory.stage(team.rank()).add(part.start), part.len());
                }
                self.meet(team, input.bytes(), None)?;
                for block in segments(own.len(), BLOCK_BYTES / element) {
                    let start = (own.start + block.start) * element;
                    (0..team.size()).rev().map(|rank| operand(rank).add(start)).reduce(|partial, operand| {
                        kernel(operand, partial, result.add(start), block.len());
                        result.add(start)
                    });
                }
                self.meet(team, input.bytes(), None)?;
                output.unpack(offset, result, bytes);
            }
        }
        Ok(())
    }
}
