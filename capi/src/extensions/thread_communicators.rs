//! MPICH's communicators whose ranks are threads.

use crate::communicator::on_pointed;
use crate::prelude::*;

fn refuse() -> Result<()> {
    super::lacking("thread communicators")
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_test_threadcomm(comm: MPI_Comm, flag: Out<c_int>) -> c_int {
    on("MPIX_Comm_test_threadcomm", comm, |_, _| flag.set_flag("flag", false))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Threadcomm_init(
    comm: MPI_Comm, _num_threads: c_int, _newthreadcomm: Out<MPI_Comm>,
) -> c_int {
    on("MPIX_Threadcomm_init", comm, |_, _| refuse())
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Threadcomm_start(threadcomm: MPI_Comm) -> c_int {
    on("MPIX_Threadcomm_start", threadcomm, |_, _| refuse())
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Threadcomm_finish(threadcomm: MPI_Comm) -> c_int {
    on("MPIX_Threadcomm_finish", threadcomm, |_, _| refuse())
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Threadcomm_free(threadcomm: Out<MPI_Comm>) -> c_int {
    on_pointed("MPIX_Threadcomm_free", "threadcomm", threadcomm, |_, _, _| refuse())
}
