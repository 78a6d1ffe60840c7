/* ranks: 2 3. Request-based operations that are longer than a target takes at once keep their order, and end with their
   requests, a flush or an unlock. */
/* env: TERCET_RDMA=on */
#include "check.h"

enum { N = 800000 };

static int sent[N], first[N], second[N];

static void check_all(const int *values, int factor, int extra) {
    for (int i = 0; i < N; i++) CHECK_EQ(values[i], factor * i + (i == N - 1 ? extra : 0));
}

int main(void) {
    MPI_Win win;
    MPI_Request requests[4];
    int rank, *own, five = 5;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int next = (rank + 1) % size_of(MPI_COMM_WORLD);
    for (int i = 0; i < N; i++) sent[i] = i;
    MPI_Win_allocate(sizeof sent, sizeof *sent, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
    MPI_Rput(sent, N, MPI_INT, next, 0, N, MPI_INT, win, requests);
    MPI_Win_flush(next, win);
    MPI_Raccumulate(sent, N, MPI_INT, next, 0, N, MPI_INT, MPI_SUM, win, requests + 1);
    MPI_Rget_accumulate(sent, N, MPI_INT, first, N, MPI_INT, next, 0, N, MPI_INT, MPI_SUM, win, requests + 2);
    MPI_Accumulate(&five, 1, MPI_INT, next, N - 1, 1, MPI_INT, MPI_SUM, win);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    check_all(first, 2, 0);
    MPI_Win_flush(next, win);
    MPI_Rget(first, N, MPI_INT, next, 0, N, MPI_INT, win, requests);
    MPI_Rget(second, N, MPI_INT, next, 0, N, MPI_INT, win, requests + 1);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    check_all(first, 3, five);
    MPI_Win_unlock(next, win);
    check_all(second, 3, five);
    MPI_Wait(requests + 1, MPI_STATUS_IGNORE);

    MPI_Win_free(&win);
    return MPI_Finalize();
}
