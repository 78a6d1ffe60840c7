/* Integrates 4 / (1 + x^2) in slices, and goes on when ranks die: mpiexec --with-ft ulfm -n 4 ./recover */
#include <mpi.h>
#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>

enum { SLICES = 10, POINTS = 100000 };

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    int rank, size;
    double pi = 0;
    for (int slice = 0; slice < SLICES;) {
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &size);
        if (slice == 5 && size == 4 && rank == 0) raise(SIGKILL); /* the failure */

        double area = 0;
        for (int point = rank; point < POINTS; point += size) {
            double x = (slice + (point + 0.5) / POINTS) / SLICES;
            area += 4 / (1 + x * x) / POINTS / SLICES;
        }
        int ok = MPI_Allreduce(MPI_IN_PLACE, &area, 1, MPI_DOUBLE, MPI_SUM, comm) == MPI_SUCCESS;
        if (!ok) MPIX_Comm_revoke(comm); /* frees the ranks that still wait */

        /* Some ranks may have succeeded, so all decide together whether the slice counts. */
        if (MPIX_Comm_agree(comm, &ok) == MPI_SUCCESS && ok) {
            pi += area;
            slice++;
        } else {
            MPI_Comm living;
            MPIX_Comm_shrink(comm, &living);
            MPI_Comm_free(&comm);
            comm = living;
        }
    }
    if (rank == 0) printf("%d ranks found %.8f\n", size, pi);
    MPI_Finalize();
}
