/* A profiling tool that reports each MPI_Allreduce it sees. */
#include <mpi.h>
#include <stdio.h>

int MPI_Allreduce(const void *from, void *to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    puts("tool saw MPI_Allreduce");
    return PMPI_Allreduce(from, to, count, type, op, comm);
}
