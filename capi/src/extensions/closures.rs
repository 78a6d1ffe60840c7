//! Operations and error handlers that carry state of the program's, with a destructor for it.

use tercet::datatype::Buffer;
use tercet::object::{UserHandler, UserOperation};

use crate::datatype::lend_handle;
use crate::errors::handlers::{EVERY_KIND, give, user_handler};
use crate::prelude::*;

type Destructor = Option<unsafe extern "C-unwind" fn(extra_state: *mut c_void)>;
type Handler<H> = Option<unsafe extern "C-unwind" fn(object: H, code: c_int, extra_state: *mut c_void)>;
type Operation = Option<unsafe extern "C-unwind" fn(*mut u8, *mut u8, MPI_Count, MPI_Datatype, *mut c_void)>;

struct State(Out<c_void>, Destructor);

impl State {
    fn pointer(&self) -> *mut c_void {
        self.0.pointer()
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if let Some(destroy) = self.1 {
            // SAFETY: the program's own function, with the state that it gave.
            unsafe { destroy(self.pointer()) }
        }
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Op_create_x(
    user_fn_x: Operation, destructor_fn: Destructor, commute: c_int, extra_state: Out<c_void>, op: Out<MPI_Op>,
) -> c_int {
    on_engine("MPIX_Op_create_x", |mpi| {
        let user_fn = user_fn_x.ok_or_else(|| error!(Arg, "user_fn_x is a null pointer"))?;
        let (op, state) = (op.check("op")?, State(extra_state, destructor_fn));
        let function = move |input: &Buffer, inout: &Buffer, datatype| {
            // SAFETY: the program's function gets the arguments that MPICH promises it.
            lend_handle(inout.datatype(), MPI_Datatype::from_address(datatype), |handle| unsafe {
                user_fn(input.address(), inout.address(), inout.count() as MPI_Count, handle, state.pointer());
            });
        };
        mpi.give("op", op, Shared::new(UserOperation { function: Box::new(function), commutes: commute != 0 }))
    })
}

/// For the C++ bindings, whose MPI::ERRORS_THROW_EXCEPTIONS suits every kind of object.
#[unsafe(no_mangle)]
extern "C-unwind" fn MPIR_Errhandler_create_for_all(
    function: extern "C-unwind" fn(c_int), out: Out<MPI_Errhandler>,
) -> c_int {
    let handler =
        UserHandler { serves: EVERY_KIND, call: Box::new(move |_, code| function(*code)), held: Lock::new(None) };
    anytime("MPI::Init", || give(out, ErrorHandler::User(Shared::new(handler))))
}

/// For Open MPI's C++ header, which makes an operation first and names its function later. It frees `replacement`.
#[unsafe(no_mangle)]
extern "C-unwind" fn tercet_replace_op(op: MPI_Op, replacement: Out<MPI_Op>) -> c_int {
    on_engine("MPI::Op::Init", |mpi| {
        let replacement = mpi.take("op", replacement)?;
        op.dynamic().and_then(|place| mpi.objects.ops.with(place, |old| *old = replacement)).ok_or_else(|| op.invalid())
    })
}

macro_rules! handlers {
    ($($name:ident $object:ty;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $name(
            function: Handler<$object>, destructor_fn: Destructor, extra_state: Out<c_void>, out: Out<MPI_Errhandler>,
        ) -> c_int {
            anytime(&stringify!($name)[1..], || {
                let function = function.ok_or_else(|| error!(Arg, "the function is a null pointer"))?;
                let (out, state) = (out.check("errhandler")?, State(extra_state, destructor_fn));
                // SAFETY: the program's function takes these arguments.
                give(out, user_handler(move |object, code| unsafe { function(object, *code, state.pointer()) }))
            })
        }
    )*};
}

handlers! {
    PMPIX_Comm_create_errhandler_x MPI_Comm;
    PMPIX_File_create_errhandler_x MPI_File;
    PMPIX_Session_create_errhandler_x MPI_Session;
    PMPIX_Win_create_errhandler_x MPI_Win;
}
