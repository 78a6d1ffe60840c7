/* Eight bytes go back and forth between two ranks. instructions.py counts what rank 0 spends in the two calls. */
#include <mpi.h>
#include <unistd.h>

enum { ROUNDS = 101 };
static volatile int status;
static long word;

__attribute__((noinline)) void counted_send(int to) { status = MPI_Send(&word, 1, MPI_LONG, to, 0, MPI_COMM_WORLD); }

__attribute__((noinline)) void counted_receive(int from) {
    status = MPI_Recv(&word, 1, MPI_LONG, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < ROUNDS; round++) {
        if (rank == 1) counted_receive(0);
        counted_send(1 - rank);
        /* The answer arrives meanwhile, so that no polling in vain is counted. */
        if (rank == 0) usleep(300), counted_receive(1);
    }
    return MPI_Finalize();
}
