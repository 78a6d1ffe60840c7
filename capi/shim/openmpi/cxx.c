/* Open MPI 4's mpi.h defines C++ classes inline, so every C++ file that includes it imports these
   five symbols, even if it uses only the C functions. The rest of the bindings are in capi/cxx. */
#include <stdint.h>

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

extern const void *const datatype_table[] __asm__("_ZTVN3MPI8DatatypeE") __attribute__((weak));
typedef void Operation(const void *in, void *inout, int count, const struct object *datatype);
int PMPI_Op_commutative(void *op, int *commute);
int PMPIX_Op_create_x(void *function, void *destructor, int commute, void *state, void **op);
int tercet_replace_op(void *op, void **replacement);

static void apply(void *in, void *inout, int64_t count, void *datatype, Operation *function) {
    function(in, inout, count, &(struct object){datatype_table + 2, datatype});
}

void ompi_op_set_cxx_callback(void *op, Operation *function) {
    int commute;
    void *replacement;
    if (PMPI_Op_commutative(op, &commute) == 0 && PMPIX_Op_create_x(apply, 0, commute, function, &replacement) == 0)
        tercet_replace_op(op, &replacement);
}

/* MPI::Op::Init makes its operation with this function, which the call above replaces at once. */
void ompi_mpi_cxx_op_intercept(void *in, void *inout, int *count, void **datatype, Operation *function) {
    apply(in, inout, *count, *datatype, function);
}
