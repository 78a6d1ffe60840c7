/* Uses every kind of memory that two ranks share, and long messages, after a first session. */
#include <mpi.h>
#include <stdio.h>

enum { CELLS = 1 << 19 };
static int own[CELLS], theirs[CELLS];

static int wrong_cells(MPI_Comm comm, int partner, int sent, int expected) {
    int wrong = 0;
    for (int i = 0; i < CELLS; i++) own[i] = sent;
    MPI_Sendrecv(own, CELLS, MPI_INT, partner, 0, theirs, CELLS, MPI_INT, partner, 0, comm, MPI_STATUS_IGNORE);
    for (int i = 0; i < CELLS; i++) wrong += theirs[i] != expected;
    return wrong;
}

static int wrong_in_window(MPI_Win win, const int *cell, int rank) {
    int value = 20 + rank;
    MPI_Win_fence(0, win);
    MPI_Put(&value, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    int wrong = *cell != 21 - rank;
    MPI_Win_free(&win);
    return wrong;
}

int main(void) {
    int rank, sum, *cell;
    MPI_Session session;
    MPI_Win win;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_finalize(&session);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int wrong = wrong_cells(MPI_COMM_WORLD, 1 - rank, 10 + rank, 11 - rank);
    MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &win);
    wrong += wrong_in_window(win, cell, rank);
    MPI_Win_create(own, sizeof own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    wrong += wrong_in_window(win, own, rank);
    for (int i = 0; i < 2000; i++) MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD), wrong += sum != 1;
    printf("%d wrong\n", wrong);
    return MPI_Finalize();
}
