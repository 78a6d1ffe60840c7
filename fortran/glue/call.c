/* The temporaries and the errors of one call. */
#include "glue.h"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

USES(Type_free, MPI_Datatype *);
int tercet_fortran_refuse(const char *name, int kind, const int *object, int refusal, const char *why);

struct temporary {
    struct temporary *next;
    MPI_Datatype datatype;
    max_align_t bytes[];
};

void refuse(struct call *call, enum refusal refusal, const char *format, ...) {
    char why[256];
    va_list values;
    va_start(values, format);
    vsnprintf(why, sizeof why, format, values);
    va_end(values);
    if (!call->error) call->error = tercet_fortran_refuse(call->name, call->kind, call->object, refusal, why);
}

static void *allocate_after_header(struct call *call, size_t header, size_t count, size_t size) {
    void *memory = count <= (PTRDIFF_MAX - header) / size ? malloc(header + count * size) : NULL;
    if (!memory) refuse(call, NO_MEMORY, "no memory for %zu items of %zu bytes", count, size);
    return memory;
}

void *allocate(struct call *call, size_t count, size_t size) { return allocate_after_header(call, 0, count, size); }

void *temporary(struct call *call, size_t count, size_t size) {
    struct temporary *new = allocate_after_header(call, sizeof *new, count, size);
    if (!new) return NULL;
    *new = (struct temporary){.next = call->temporaries};
    call->temporaries = new;
    return new->bytes;
}

void free_after(struct call *call, MPI_Datatype datatype) {
    if (temporary(call, 0, 1))
        call->temporaries->datatype = datatype;
    else
        PMPI_Type_free(&datatype);
}

void clean_up(struct call *call, int *request) {
    if (call->copies) settle_copies(call, request);
    for (struct temporary *old; (old = call->temporaries); free(old)) {
        call->temporaries = old->next;
        if (old->datatype) PMPI_Type_free(&old->datatype);
    }
}

extern char mpi_fortran_integer8_ __attribute__((weak));

void check_integer_width(struct call *call) {
    if (&mpi_fortran_integer8_)
        refuse(call, WRONG_LINK, "the program was compiled with 8-byte default integers, so it must also be linked with "
               "mpifort -fdefault-integer-8");
}
