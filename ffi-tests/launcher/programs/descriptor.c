/* Calls mpi_f08's MPI_Send with a descriptor laid out as Intel's compilers do. */
#include <mpi.h>
#include <stdint.h>

void mpi_send_f08ts_(void *buf, int *count, int *datatype, int *dest, int *tag, int *comm, int *ierror);

int main(void) {
    int data[4] = {0}, count = 2, nobody = MPI_PROC_NULL, tag = 0;
    intptr_t descriptor[] = {(intptr_t)data, sizeof(int), 0, 0x3, 1, 0, count, 2 * sizeof(int), 1};
    MPI_Init(0, 0);
    int datatype = MPI_Type_toint(MPI_INT), comm = MPI_Comm_toint(MPI_COMM_WORLD);
    mpi_send_f08ts_(descriptor, &count, &datatype, &nobody, &tag, &comm, 0);
    return MPI_Finalize();
}
