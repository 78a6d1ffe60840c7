/* MPIX_Comm_iagree and MPIX_Comm_ishrink, which write to the program's own variable when their request completes. */
#include "glue.h"

typedef int Starter(int wide, MPI_Comm comm, int *result, MPI_Request *request);
Starter tercet_fortran_iagree, tercet_fortran_ishrink;

static int start(Starter *starter, bool wide, int *comm, int *result, int *request) {
    MPI_Request started = 0;
    int error = starter(wide, Comm_to_c(*comm), result, &started);
    give_Request(started, request);
    return error;
}

int start_agreeing(struct call *call, bool wide, int *comm, int *flag, int *request) {
    return call->error ? call->error : start(tercet_fortran_iagree, wide, comm, flag, request);
}

int start_shrinking(struct call *call, bool wide, int *comm, int *newcomm, int *request) {
    return call->error ? call->error : start(tercet_fortran_ishrink, wide, comm, newcomm, request);
}
