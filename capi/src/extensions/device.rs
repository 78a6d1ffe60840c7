//! Operations that wait in a GPU's stream (MPICH), and notifications that a GPU's kernel can see (Intel MPI).

use crate::prelude::*;

fn no_enqueue() -> Result<()> {
    super::lacking("operations on a GPU's stream")
}

fn no_notification(call: &str, win: MPI_Win) -> c_int {
    on(call, win, |_, _| super::lacking("notified one-sided operations"))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Send_enqueue(
    _buf: In<c_void>, _count: c_int, _datatype: MPI_Datatype, _dest: c_int, _tag: c_int, comm: MPI_Comm,
) -> c_int {
    on("MPIX_Send_enqueue", comm, |_, _| no_enqueue())
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Isend_enqueue(
    _buf: In<c_void>, _count: c_int, _datatype: MPI_Datatype, _dest: c_int, _tag: c_int, comm: MPI_Comm,
    _request: Out<MPI_Request>,
) -> c_int {
    on("MPIX_Isend_enqueue", comm, |_, _| no_enqueue())
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Recv_enqueue(
    _buf: Out<c_void>, _count: c_int, _datatype: MPI_Datatype, _source: c_int, _tag: c_int, comm: MPI_Comm,
    _status: Out<MPI_Status>,
) -> c_int {
    on("MPIX_Recv_enqueue", comm, |_, _| no_enqueue())
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Irecv_enqueue(
    _buf: Out<c_void>, _count: c_int, _datatype: MPI_Datatype, _source: c_int, _tag: c_int, comm: MPI_Comm,
    _request: Out<MPI_Request>,
) -> c_int {
    on("MPIX_Irecv_enqueue", comm, |_, _| no_enqueue())
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Allreduce_enqueue(
    _sendbuf: In<c_void>, _recvbuf: Out<c_void>, _count: c_int, _datatype: MPI_Datatype, _op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    on("MPIX_Allreduce_enqueue", comm, |_, _| no_enqueue())
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Send_enqueue_c(
    _buf: In<c_void>, _count: MPI_Count, _datatype: MPI_Datatype, _dest: c_int, _tag: c_int, comm: MPI_Comm,
) -> c_int {
    on("MPIX_Send_enqueue_c", comm, |_, _| no_enqueue())
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Isend_enqueue_c(
    _buf: In<c_void>, _count: MPI_Count, _datatype: MPI_Datatype, _dest: c_int, _tag: c_int, comm: MPI_Comm,
    _request: Out<MPI_Request>,
) -> c_int {
    on("MPIX_Isend_enqueue_c", comm, |_, _| no_enqueue())
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Recv_enqueue_c(
    _buf: Out<c_void>, _count: MPI_Count, _datatype: MPI_Datatype, _source: c_int, _tag: c_int, comm: MPI_Comm,
    _status: Out<MPI_Status>,
) -> c_int {
    on("MPIX_Recv_enqueue_c", comm, |_, _| no_enqueue())
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Irecv_enqueue_c(
    _buf: Out<c_void>, _count: MPI_Count, _datatype: MPI_Datatype, _source: c_int, _tag: c_int, comm: MPI_Comm,
    _request: Out<MPI_Request>,
) -> c_int {
    on("MPIX_Irecv_enqueue_c", comm, |_, _| no_enqueue())
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Allreduce_enqueue_c(
    _sendbuf: In<c_void>, _recvbuf: Out<c_void>, _count: MPI_Count, _datatype: MPI_Datatype, _op: MPI_Op,
    comm: MPI_Comm,
) -> c_int {
    on("MPIX_Allreduce_enqueue_c", comm, |_, _| no_enqueue())
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Wait_enqueue(_request: Out<MPI_Request>, _status: Out<MPI_Status>) -> c_int {
    on_engine("MPIX_Wait_enqueue", |_| no_enqueue())
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Waitall_enqueue(
    _count: c_int, _array_of_requests: Out<MPI_Request>, _array_of_statuses: Out<MPI_Status>,
) -> c_int {
    on_engine("MPIX_Waitall_enqueue", |_| no_enqueue())
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Win_create_notify(win: MPI_Win, _notification_num: c_int) -> c_int {
    no_notification("MPIX_Win_create_notify", win)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Win_free_notify(win: MPI_Win) -> c_int {
    no_notification("MPIX_Win_free_notify", win)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Win_get_notify(
    win: MPI_Win, _notification_idx: c_int, _notification: Out<MPI_Count>,
) -> c_int {
    no_notification("MPIX_Win_get_notify", win)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Win_set_notify(win: MPI_Win, _notification_idx: c_int, _notification: MPI_Count) -> c_int {
    no_notification("MPIX_Win_set_notify", win)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Win_get_notify_request(
    win: MPI_Win, _notification_idx: c_int, _expected_value: MPI_Count, _request: Out<MPI_Request>,
) -> c_int {
    no_notification("MPIX_Win_get_notify_request", win)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Put_notify(
    _origin_addr: In<c_void>, _origin_count: c_int, _origin_datatype: MPI_Datatype, _target_rank: c_int,
    _target_disp: MPI_Aint, _target_count: c_int, _target_datatype: MPI_Datatype, _notification_idx: c_int,
    win: MPI_Win,
) -> c_int {
    no_notification("MPIX_Put_notify", win)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Get_notify(
    _origin_addr: Out<c_void>, _origin_count: c_int, _origin_datatype: MPI_Datatype, _target_rank: c_int,
    _target_disp: MPI_Aint, _target_count: c_int, _target_datatype: MPI_Datatype, _notification_idx: c_int,
    win: MPI_Win,
) -> c_int {
    no_notification("MPIX_Get_notify", win)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Put_notify_c(
    _origin_addr: In<c_void>, _origin_count: MPI_Count, _origin_datatype: MPI_Datatype, _target_rank: c_int,
    _target_disp: MPI_Aint, _target_count: MPI_Count, _target_datatype: MPI_Datatype, _notification_idx: c_int,
    win: MPI_Win,
) -> c_int {
    no_notification("MPIX_Put_notify_c", win)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Get_notify_c(
    _origin_addr: Out<c_void>, _origin_count: MPI_Count, _origin_datatype: MPI_Datatype, _target_rank: c_int,
    _target_disp: MPI_Aint, _target_count: MPI_Count, _target_datatype: MPI_Datatype, _notification_idx: c_int,
    win: MPI_Win,
) -> c_int {
    no_notification("MPIX_Get_notify_c", win)
}
