/* Open MPI 4's mpi.h defines C++ classes inline, so every C++ file that includes it imports these
   five symbols, even if it uses only the C functions. */
#include <stdio.h>
#include <stdlib.h>

/* Each of those classes is a virtual table and a C handle. */
struct object {
    const void *virtual_table;
    void *handle;
};

extern char ompi_mpi_comm_null[];
int MPI_Win_free(void **win);
int MPI_Type_free(void **datatype);

void construct_comm(struct object *comm) __asm__("_ZN3MPI4CommC2Ev");
void free_win(struct object *win) __asm__("_ZN3MPI3Win4FreeEv");
void free_datatype(struct object *datatype) __asm__("_ZN3MPI8Datatype4FreeEv");

/* The class is abstract: the constructor of the derived class sets the virtual table. */
void construct_comm(struct object *comm) { comm->handle = ompi_mpi_comm_null; }
void free_win(struct object *win) { MPI_Win_free(&win->handle); }
void free_datatype(struct object *datatype) { MPI_Type_free(&datatype->handle); }

/* Only MPI::Op::Init reaches these two. */
void ompi_op_set_cxx_callback(void) {
    fputs("tercet: MPI::Op::Init: the C++ bindings, which MPI 3.0 removed, are not supported; use MPI_Op_create\n",
          stderr);
    abort();
}
void ompi_mpi_cxx_op_intercept(void) __attribute__((alias("ompi_op_set_cxx_callback")));
