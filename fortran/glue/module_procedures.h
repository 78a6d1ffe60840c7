/* The code behind the modules' own procedures and types. Only the generated entry points include
   this: they export it under each ABI's names, and an alias needs its target in the same file. */
#include "glue.h"
#include <string.h>

#define ENTRY __attribute__((used)) static
#define UNUSED __attribute__((unused))

/* Exports a name such as mpi_comm_rank, unless a module has a C function of its own by that name, as Rmpi does. The
   loader would bind the module's calls to ours, which comes first. */
#define YIELDING(name, function) \
    static __typeof__(function) *choose_##name(void) { return own_function(#name, function); } \
    __typeof__(function) name __attribute__((ifunc("choose_" #name)));

ENTRY int handles_are_equal(int *left, int *right) { return *left == *right; }
ENTRY int handles_differ(int *left, int *right) { return *left != *right; }

/* MPI_F_sync_reg has done its work once the compiler must assume that the variable changed. */
ENTRY void keep_in_memory(void) {}

/* ---- MPI_Sizeof ---- */

ENTRY void size_of_element(struct descriptor *array, int *size, int *ierror) {
    struct call call = {.name = "MPI_Sizeof"};
    *size = (int)element_size(&call, "x", array);
    report(call.error, ierror);
}

SIZE_QUERIES(ENTRY void size_is_, int)

/* ---- Predefined callbacks ---- */

#define COPY(name, Value, copied) \
    ENTRY void name(UNUSED int *object, UNUSED int *keyval, UNUSED void *state, Value *in, Value *out, int *flag, \
                    int *ierror) { \
        if (copied) *out = *in; \
        *flag = copied; \
        *ierror = MPI_SUCCESS; \
    }
COPY(copy_attribute, MPI_Aint, true)
COPY(copy_narrow_attribute, int, true)
COPY(copy_no_attribute, int, false)

ENTRY void delete_no_attribute(UNUSED int *object, UNUSED int *keyval, UNUSED void *value, UNUSED void *state,
                               int *ierror) {
    *ierror = MPI_SUCCESS;
}

/* MPI_CONVERSION_FN_NULL is recognised by its address and never called. */
ENTRY void convert_nothing(void) {}

/* ---- What gfortran keeps about a type, for CLASS(*) variables ---- */

struct type_record {
    int hash;
    size_t size;
    const void *parent, *initial_value, *copy, *finalize, *deallocate;
};

#define LAYOUT(layout, bytes) \
    enum { layout##_size = bytes }; \
    ENTRY void copy_##layout(const void *from, void *to) { memcpy(to, from, bytes); }
LAYOUT(handle, sizeof(int))
LAYOUT(status, sizeof(int) * STATUS_WORDS)
LAYOUT(pointer, sizeof(void *))

#define TYPE_RECORD(record, initial, layout, type_hash) \
    _Alignas(8) char initial[layout##_size]; \
    struct type_record record = {.hash = type_hash, .size = layout##_size, .initial_value = initial, .copy = copy_##layout}
