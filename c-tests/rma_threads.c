/* ranks: 2. Threads share a window, and make windows of their own, without losing an update. */
/* env: TERCET_SINGLE_COPY=off */
#include "windows.h"
#include <pthread.h>

enum { THREADS = 3, ROUNDS = 200 };
static struct window common;

static void *work(void *comm) {
    MPI_Win own;
    int one = 1, cell = 0, before, last = -1, right = neighbour(1);
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, *(MPI_Comm *)comm, &own);
    MPI_Win_fence(0, own);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Accumulate(&one, 1, MPI_INT, right, 0, 1, MPI_INT, MPI_SUM, own);
        MPI_Fetch_and_op(&one, &before, MPI_INT, 0, common.starts[0], MPI_SUM, common.win);
        MPI_Win_flush(0, common.win);
        CHECK(before > last);
        last = before;
    }
    MPI_Win_fence(0, own);
    CHECK_EQ(cell, ROUNDS);
    MPI_Win_free(&own);
    return NULL;
}

int main(int argc, char **argv) {
    MPI_Comm comms[THREADS];
    pthread_t threads[THREADS];
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        common = open_window(flavor, sizeof(int));
        MPI_Win_lock_all(0, common.win);
        for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, &comms[i]);
        for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
        MPI_Win_unlock_all(common.win);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank_in(MPI_COMM_WORLD) == 0) CHECK_EQ(*(int *)common.base, THREADS * ROUNDS * size_of(MPI_COMM_WORLD));
        close_window(&common);
    }
    return MPI_Finalize();
}
