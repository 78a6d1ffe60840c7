/* Array sections of mpi_f08. MPI sees a section's elements as if they were contiguous, in array order. */
#include "glue.h"

USES(Fetch_and_op, const void *, void *, MPI_Datatype, int, MPI_Aint, MPI_Op, MPI_Win);
USES(Get_accumulate, const void *, int, MPI_Datatype, void *, int, MPI_Datatype, int, MPI_Aint, int, MPI_Datatype,
     MPI_Op, MPI_Win);
int tercet_fortran_section_type(const char *call, int kind, const int *object, const char *name, size_t run, int levels,
                                const void *level, MPI_Count count, MPI_Datatype item, MPI_Datatype *section);

void *contiguous(struct call *call, const char *name, const struct descriptor *section, enum copying copying) {
    struct layout layout;
    if (!is_scattered(call, name, section, &layout)) return buffer_of(section->base);
    if (copying != NO_COPY) return make_copy(call, &layout, copying == COPY_IN_AND_OUT);
    refuse(call, BAD_BUFFER, "%s is an array section with gaps after every %zu bytes, but must be contiguous", name,
           layout.run);
    return NULL;
}

struct data data_of(struct call *call, const char *name, const struct descriptor *section, int partitions,
                    MPI_Count count, MPI_Datatype datatype) {
    struct data data = {buffer_of(section->base), count, datatype};
    struct layout layout;
    MPI_Count items;
    /* A count that is negative or too large is left for the C function to report. */
    if (!is_scattered(call, name, section, &layout) || count <= 0 || partitions <= 0 || call->error ||
        __builtin_mul_overflow(count, partitions, &items))
        return data;
    call->error = tercet_fortran_section_type(call->name, call->kind, call->object, name, layout.run, layout.levels,
                                              layout.level, items, datatype, &data.datatype);
    if (!call->error) free_after(call, data.datatype);
    data.count = 1;
    return data;
}

/* A pair may lie across a gap, and MPI_Fetch_and_op takes no datatype that could say so. */
int fetch_and_op(struct call *call, struct descriptor *origin, struct descriptor *result, int *datatype, int *rank,
                 MPI_Aint *place, int *op, int *win) {
    MPI_Datatype type = Datatype_to_c(*datatype);
    struct data in = data_of(call, "origin_addr", origin, 1, 1, type), out = data_of(call, "result_addr", result, 1, 1, type);
    if (call->error) return call->error;
    if (in.datatype == type && out.datatype == type)
        return C_FUNCTION(call, Fetch_and_op)(in.address, out.address, type, *rank, *place, Op_to_c(*op), Win_to_c(*win));
    return C_FUNCTION(call, Get_accumulate)(in.address, 1, in.datatype, out.address, 1, out.datatype, *rank, *place, 1,
                                            type, Op_to_c(*op), Win_to_c(*win));
}
