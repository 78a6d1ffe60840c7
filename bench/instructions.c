/* Eight bytes go back and forth between two ranks. instructions.py counts what rank 0 spends in the two calls. */
#include <mpi.h>
#include <stddef.h>
#include <valgrind/callgrind.h>

enum { ROUNDS = 51 };

#define COUNTED(name, call) \
    do { \
        CALLGRIND_TOGGLE_COLLECT; \
        call; \
        CALLGRIND_TOGGLE_COLLECT; \
        CALLGRIND_DUMP_STATS_AT(name); \
    } while (0)

int main(void) {
    int rank;
    long word = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < ROUNDS; round++) {
        if (rank == 1) MPI_Recv(&word, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        COUNTED("send", MPI_Send(&word, 1, MPI_LONG, 1 - rank, 0, MPI_COMM_WORLD));
        if (rank == 1) continue;
        /* The answer arrives meanwhile, so that no polling in vain is counted. Sleeping would let a thread read it. */
        for (double start = MPI_Wtime(); MPI_Wtime() < start + 300e-6;) continue;
        COUNTED("receive", MPI_Recv(&word, 1, MPI_LONG, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        COUNTED("nothing", (void)0);
    }
    return MPI_Finalize();
}
