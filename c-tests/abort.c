/* ranks: 1 3. MPI_Abort does not return, ends ranks that are waiting, and its code is the job's status. */
#include "check.h"

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank_in(MPI_COMM_WORLD) == 0) MPI_Abort(MPI_COMM_WORLD, 0);
    else MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    FAIL("still running after MPI_Abort");
}
