/* ranks: 3. Communicators and windows that have run collectives leave nothing behind. Usage: PROGRAM [CYCLES] */
#include "gauges.h"

enum { SLACK = 256 << 10 };

static void cycle(void) {
    MPI_Comm comm;
    MPI_Win window;
    int ranks = 1;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(ranks, size_of(comm));
    MPI_Win_create(&ranks, sizeof ranks, 1, MPI_INFO_NULL, comm, &window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv) {
    int cycles = argc > 1 ? atoi(argv[1]) : 1000;
    MPI_Init(&argc, &argv);
    for (int i = 0; i < 200; i++) cycle();
    long before = heap_bytes();
    for (int i = 0; i < cycles; i++) cycle();
    long growth = heap_bytes() - before;
    if (rank_in(MPI_COMM_WORLD) == 0) printf("the heap grew by %ld bytes in %d cycles\n", growth, cycles);
    CHECK(growth < SLACK);
    return MPI_Finalize();
}
