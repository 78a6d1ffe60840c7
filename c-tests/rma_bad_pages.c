/* ranks: 2. When the kernel cannot reach a window's pages, the error gives its reason, at the call or at the flush. */
#include "check.h"
#include <sys/mman.h>
#include <sys/uio.h>

enum { PAGE = 4096, BYTES = 16 * PAGE };

/* While it is set, rank 1 stays outside MPI, where it would touch the pages itself. */
static volatile int is_away;
static struct { long pid; void *flag; } target;

static int copy_flag(int *value, int writes) {
    struct iovec here = {value, sizeof *value}, there = {target.flag, sizeof *value};
    return (writes ? process_vm_writev : process_vm_readv)(target.pid, &here, 1, &there, 1, 0) == sizeof *value;
}

static void get_in_vain(MPI_Win win, int calls, int bytes) {
    static char into[BYTES];
    char reason[MPI_MAX_ERROR_STRING];
    int error = MPI_SUCCESS, length;
    for (int i = 0; i < calls && !error; i++) error = MPI_Get(into + i * bytes, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, win);
    MPI_Error_string(error ? error : MPI_Win_flush(1, win), reason, &length);
    if (!strstr(reason, "Bad address")) FAIL("%d gets of %d bytes: %s", calls, bytes, reason);
    OK(MPI_Win_flush(1, win));
}

int main(void) {
    MPI_Win win;
    MPI_Init(NULL, NULL);
    int rank = rank_in(MPI_COMM_WORLD), flag = 0;
    target.pid = getpid(), target.flag = (void *)&is_away;
    MPI_Bcast(&target, sizeof target, MPI_BYTE, 1, MPI_COMM_WORLD);
    int may_attach = copy_flag(&flag, 0);
    MPI_Bcast(&may_attach, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (!may_attach) return puts("skipped: the kernel refuses cross-memory attach"), MPI_Finalize();
    void *pages = mmap(NULL, BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Win_create(pages, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    if (rank == 1)
        for (is_away = 1; is_away;) usleep(1000);
    if (rank == 0) {
        while (!flag) CHECK(copy_flag(&flag, 0)), usleep(1000);
        get_in_vain(win, 20, 8), get_in_vain(win, 1, 8), get_in_vain(win, 1, 2048), get_in_vain(win, 1, BYTES);
        CHECK(copy_flag(&(int){0}, 1));
    }
    OK(MPI_Win_unlock_all(win));
    OK(MPI_Win_free(&win));
    return MPI_Finalize();
}
