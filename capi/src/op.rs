//! Reduction operations.

use std::convert::identity;

use tercet::datatype::Buffer;
use tercet::object::UserOperation;
use tercet::op::Reduction;

use crate::datatype::lend_handle;
use crate::prelude::*;

impl Stored for MPI_Op {
    type Object = Shared<UserOperation>;

    fn table(mpi: &Engine) -> &Table<Self::Object> {
        &mpi.objects.ops
    }
}

pub trait Reductions {
    /// For a collective or local reduction. It stays good after the program frees either handle.
    fn reduction(&self, op: MPI_Op, datatype: MPI_Datatype) -> Result<Reduction>;
}

impl Reductions for Engine {
    #[inline(always)]
    fn reduction(&self, op: MPI_Op, datatype: MPI_Datatype) -> Result<Reduction> {
        let Some(builtin) = op.as_builtin() else { return user_reduction(self, op, datatype) };
        ensure!(builtin.commutes(), Op, "op is {}, which is for one-sided calls only", builtin.name());
        let datatype = self.datatype(datatype)?;
        Reduction::builtin(builtin, &datatype).inspect(|_| tool::reducing(builtin, &datatype))
    }
}

fn user_reduction(mpi: &Engine, op: MPI_Op, datatype: MPI_Datatype) -> Result<Reduction> {
    let operation = mpi.get(op)?.into_owned();
    let commutes = operation.commutes;
    Ok(Reduction::user(move |input, inout| (operation.function)(input, inout, datatype.address()), commutes))
}

/// The function is given its datatype in the form that `in_language` makes of it.
fn create<Count: Integer, Given: 'static>(
    call: &str, user_fn: UserFunction<Count>, commute: c_int, op: Out<MPI_Op>, in_language: fn(MPI_Datatype) -> Given,
) -> c_int {
    on_engine(call, |mpi| {
        let user_fn = user_fn.ok_or_else(|| error!(Arg, "user_fn is a null pointer"))?;
        let function = move |input: &Buffer, inout: &Buffer, datatype| {
            let total = inout.count();
            // A function whose count is an `int` gets more than that in pieces.
            let piece = if Count::narrow(total as i64).is_some() { total.max(1) } else { 1 << 30 };
            lend_handle(inout.datatype(), MPI_Datatype::from_address(datatype), |handle| {
                for first in (0..total).step_by(piece) {
                    let count = piece.min(total - first);
                    let [input, inout] = [input, inout].map(|buffer| buffer.elements(first, count).address().cast());
                    let mut count = Count::narrow(count as i64).expect("a piece fits the count");
                    let mut given = in_language(handle);
                    // SAFETY: the program's function gets the arguments that the standard promises it.
                    unsafe { user_fn(input, inout, &mut count, (&raw mut given).cast()) };
                }
            });
        };
        mpi.give("op", op, Shared::new(UserOperation { function: Box::new(function), commutes: commute != 0 }))
    })
}

fn reduce_local(
    call: &str, inbuf: In<c_void>, inoutbuf: Out<c_void>, count: impl Integer, datatype: MPI_Datatype, op: MPI_Op,
) -> c_int {
    on_engine(call, |mpi| {
        let (input, inout) =
            (mpi.buffer("inbuf", inbuf, count, datatype)?, mpi.buffer("inoutbuf", inoutbuf, count, datatype)?);
        let reduction = mpi.reduction(op, datatype)?;
        ensure!(inout.bytes() == 0 || input.address() != inout.address(), Buffer, "inbuf and inoutbuf are the same");
        let _tracked = [tool::accessing(&input, false), tool::accessing(&inout, true)];
        reduction.apply(&input, &inout);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Op_create(user_fn: MPI_User_function, commute: c_int, op: Out<MPI_Op>) -> c_int {
    create("MPI_Op_create", user_fn, commute, op, identity)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Op_create_c(user_fn: MPI_User_function_c, commute: c_int, op: Out<MPI_Op>) -> c_int {
    create("MPI_Op_create_c", user_fn, commute, op, identity)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tercet_fortran_create_op(user_fn: MPI_User_function, commute: c_int, op: Out<MPI_Op>) -> c_int {
    create("MPI_Op_create", user_fn, commute, op, |datatype| crate::fortran::argument(datatype.to_int()))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tercet_fortran_create_op_c(
    user_fn: MPI_User_function_c, commute: c_int, op: Out<MPI_Op>,
) -> c_int {
    create("MPI_Op_create_c", user_fn, commute, op, |datatype| crate::fortran::argument(datatype.to_int()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Op_free(op: Out<MPI_Op>) -> c_int {
    on_engine("MPI_Op_free", |mpi| match op.get("op")?.as_builtin() {
        Some(builtin) => Err(error!(Op, "op is {}, which cannot be freed", builtin.name())),
        None => mpi.take("op", op).map(drop),
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Op_commutative(op: MPI_Op, commute: Out<c_int>) -> c_int {
    on_engine("MPI_Op_commutative", |mpi| match op.as_builtin() {
        Some(builtin) => commute.set_flag("commute", builtin.commutes()),
        None => commute.set_flag("commute", mpi.get(op)?.commutes),
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Reduce_local(
    inbuf: In<c_void>, inoutbuf: Out<c_void>, count: c_int, datatype: MPI_Datatype, op: MPI_Op,
) -> c_int {
    reduce_local("MPI_Reduce_local", inbuf, inoutbuf, count, datatype, op)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Reduce_local_c(
    inbuf: In<c_void>, inoutbuf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op,
) -> c_int {
    reduce_local("MPI_Reduce_local_c", inbuf, inoutbuf, count, datatype, op)
}
