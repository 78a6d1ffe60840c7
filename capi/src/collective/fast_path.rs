//! The commonest blocking reductions, by the shortest way: a predefined datatype and operation, sound
//! arguments, no tool. Any other call is declined before anything is done, and its body checks the arguments one by one.

use tercet::coll::{Collective, Operands};
use tercet::comm::Communicator;
use tercet::datatype::Buffer;
use tercet::op::Reduction;

use super::modes::blocking;
use super::reduction::Vectors;
use crate::foundation::buffers::run_of;
use crate::foundation::fast_paths::out_of_line;
use crate::prelude::*;

#[inline(always)]
fn plain(&Vectors(input, output, datatype, op): &Vectors, count: i64) -> Option<(Operands, Reduction)> {
    let (element, output) = (datatype.as_predefined()?, run_of(output, count, datatype)?.start());
    let input = match input.is_in_place() {
        true => output,
        false => Some(run_of(input, count, datatype)?.start()).filter(|&input| input != output)?,
    };
    let op = Reduction::of_elements(op.as_builtin().filter(|op| op.commutes())?, element)?;
    // SAFETY: `run_of` vouches for both.
    let buffer = |start| unsafe { Buffer::new(start, count as usize, element.into()) };
    Some((Operands { input: buffer(input), output: buffer(output) }, op))
}

/// For a call in which every rank has both vectors. `make` and `describe` give the same collective.
#[inline(always)]
pub fn reduction<C: Collective + tool::Described, N: Integer>(
    name: &'static str, comm: MPI_Comm, vectors: Vectors, count: N, make: impl FnOnce(Operands, Reduction) -> C,
    describe: impl FnOnce(&Engine, &Communicator, Vectors, N) -> Result<C>,
) -> c_int {
    if let Some(mpi) = lifecycle::running().filter(|_| fast_paths::are_open())
        && let Ok(communicator) = mpi.get(comm)
        && !communicator.is_inter()
        && let Some((operands, op)) = plain(&vectors, count.wide())
    {
        let outcome = communicator.team().run(&make(operands, op));
        return outcome.map_or_else(|error| raise_on(name, comm, error), |()| MPI_SUCCESS);
    }
    out_of_line(move || blocking(name, comm, |mpi, comm| describe(mpi, comm, vectors, count)))
}
