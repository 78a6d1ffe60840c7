/* ranks: 4. Ranks finalize straight after an allgather, at random times, with communicators left unfreed. */
#include "check.h"

static void dawdle(void) { usleep(rand() % 2 * (rand() % 20000)); }

static void allgather(MPI_Comm comm, int count) {
    enum { MOST = 20000 };
    static int all[4 * MOST];
    CHECK(size_of(comm) <= 4);
    for (int i = 0; i < count; i++) all[rank_in(comm) * count + i] = rank_in(comm) * count + i;
    dawdle();
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, all, count, MPI_INT, comm);
    for (int i = 0; i < size_of(comm) * count; i++) CHECK_EQ(all[i], i);
    memset(all, 0, sizeof all);
}

int main(void) {
    MPI_Comm comms[3];
    MPI_Init(NULL, NULL);
    int rank = rank_in(MPI_COMM_WORLD);
    srand(getpid() + (unsigned)(MPI_Wtime() * 1e3) % 1000000);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, comms);
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, -rank, comms + 1);
    MPI_Comm_dup(MPI_COMM_WORLD, comms + 2);
    for (int i = 0; i < COUNT(comms); i++) allgather(comms[i], 1);
    allgather(MPI_COMM_WORLD, 20000);
    dawdle();
    return MPI_Finalize();
}
