//! Notifications that a GPU's kernel can see (Intel MPI).

use crate::prelude::*;

fn no_notification(call: &str, win: MPI_Win) -> c_int {
    on(call, win, |_, _| super::lacking("notified one-sided operations"))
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
