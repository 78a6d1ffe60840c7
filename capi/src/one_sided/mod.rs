//! One-sided communication.

mod fast_path;
mod operations;
mod synchronisation;
mod windows;

use tercet::rma::Window;

use crate::prelude::*;

impl Stored for MPI_Win {
    type Object = Shared<Window>;

    #[inline(always)]
    fn table(mpi: &Engine) -> &Table<Self::Object> {
        &mpi.objects.windows
    }
}

impl Guarded for MPI_Win {
    fn error_handler(window: &Self::Object) -> &Lock<ErrorHandler> {
        &window.error_handler
    }
}

impl Attributed for MPI_Win {
    fn attributes(window: &Self::Object) -> &Attributes {
        &window.attributes
    }
}
