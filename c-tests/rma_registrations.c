/* ranks: 3. Every rank that could have registered a window's pages with a network is seen to let go of them. */
/* abis: standard */
#include "check.h"
#include <sys/mman.h>
#include <sys/syscall.h>

enum { BYTES = 16 << 20 };
static char *registered[3];

/* Watches the call as UCX's cache of registrations does. */
int madvise(void *start, size_t bytes, int advice) {
    for (int i = 0; i < COUNT(registered) && (advice == MADV_DONTNEED || advice == MADV_REMOVE); i++)
        if ((char *)start <= registered[i] && registered[i] + BYTES <= (char *)start + bytes) registered[i] = NULL;
    return syscall(SYS_madvise, start, bytes, advice);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (int shared = 0; shared < 2; shared++) {
        MPI_Win win;
        MPI_Aint bytes;
        int unit;
        char *base;
        (shared ? MPI_Win_allocate_shared : MPI_Win_allocate)(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
        for (int rank = 0; rank < COUNT(registered); rank++) {
            MPI_Win_shared_query(win, rank, &bytes, &unit, &registered[rank]);
            CHECK(registered[rank] && bytes == BYTES);
        }
        memset(base, 0, BYTES); /* A registration brings every page in. */
        MPI_Win_free(&win);
        for (int rank = 0; rank < COUNT(registered); rank++) CHECK(!registered[rank]);
    }
    return MPI_Finalize();
}
