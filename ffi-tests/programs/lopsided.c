/* Known traffic on 3 ranks, of which the last is slow. The argument names the communicator. */
#include <mpi.h>
#include <unistd.h>

int main(int argc, char **argv) {
    static char data[4096];
    MPI_Comm ring;
    MPI_Win win;
    void *base;
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &ring);
    MPI_Comm_set_name(ring, argv[1]);
    MPI_Comm_rank(ring, &rank);
    for (int i = 0; i < 100; i++) {
        if (rank == 0) MPI_Send(data, 1024, MPI_CHAR, 1, 0, ring);
        if (rank == 1) MPI_Recv(data, sizeof data, MPI_CHAR, 0, 0, ring, MPI_STATUS_IGNORE);
    }
    MPI_Win_allocate(64, 1, MPI_INFO_NULL, ring, &base, &win);
    MPI_Win_fence(0, win);
    if (rank == 2) MPI_Put(data, 40, MPI_CHAR, 0, 0, 40, MPI_CHAR, win);
    MPI_Win_fence(0, win);
    if (rank == 2) usleep(500000);
    MPI_Barrier(ring);
    MPI_Finalize();
    return 0;
}
