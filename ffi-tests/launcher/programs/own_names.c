/* A module for `plugins.c` with C functions of its own whose names are also those of Fortran's MPI procedures. */
#include <mpi.h>

int mpi_comm_size(int times) {
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    return times * size;
}

int mpi_barrier(void) { return 7; }
int (*const table[])(void) = {mpi_barrier};

int missed(void) { return (mpi_comm_size(21) != 42) + (table[0]() != 7); }
