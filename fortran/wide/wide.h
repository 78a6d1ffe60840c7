/* What the entry points for 8-byte default integers convert their arguments with. Only they include this. */
#include "glue.h"
#include <string.h>

typedef int64_t Wide;

/* No handle, and no number that MPI gives. */
enum { UNWRITTEN = INT_MIN };
/* What goes in: nothing, numbers that must fit, logicals, or the low halves. */
enum reading { UNREAD, NUMBERS, TRUTHS, WORDS };

static inline bool fits(Wide number) { return number == (int)number; }

static inline void report_wide(int error, Wide *ierror) {
    if (ierror) *ierror = error;
}

static inline int narrow(struct call *call, const char *name, const Wide *wide, enum reading reading) {
    if (reading == UNREAD) return UNWRITTEN;
    if (reading == NUMBERS && !fits(*wide))
        refuse(call, TOO_LARGE, "%s has the value %lld, but must fit in 32 bits", name, (long long)*wide);
    return reading == TRUTHS ? *wide != 0 : (int)*wide;
}

/* A sentinel stays itself. */
static int *narrow_all(struct call *call, const char *name, Wide *wide, Wide count, enum reading reading) {
    if (sentinel_at(wide) != NO_SENTINEL) return (int *)wide;
    int *items = call->error ? NULL : temporary(call, count > 0 ? count : 0, sizeof *items);
    for (Wide i = 0; items && i < count; i++) items[i] = narrow(call, name, wide + i, reading);
    return items;
}

static inline void widen(const int *items, Wide *wide, Wide count, enum reading reading) {
    for (Wide i = 0; items && items != (int *)wide && i < count; i++)
        if (reading != UNREAD || items[i] != UNWRITTEN) wide[i] = items[i];
}

/* For an array whose length is known only after the call, which filled its first half. */
static void widen_in_place(Wide *wide, Wide count) {
    for (int item; sentinel_at(wide) == NO_SENTINEL && count-- > 0; wide[count] = item)
        memcpy(&item, (int *)wide + count, sizeof item);
}

/* ---- The lengths that procedures.txt names ---- */

static int dimensions(struct call *call) {
    int count = 0;
    if (!call->error) call->error = PMPI_Cartdim_get(Comm_to_c(*call->object), &count);
    return count;
}

static Wide sum(__attribute__((unused)) struct call *call, const int *items, const int *count) {
    Wide total = 0;
    for (int i = 0; items && i < *count; i++) total += items[i];
    return total;
}

static int last(__attribute__((unused)) struct call *call, const int *items, const int *count) {
    return items && *count > 0 ? items[*count - 1] : 0;
}

static int at_root(struct call *call, const int *root, const int *count) {
    int rank = -1;
    if (!call->error) call->error = PMPI_Comm_rank(Comm_to_c(*call->object), &rank);
    return rank == *root ? *count : 0;
}

/* After a failure, only the first code is sure to be there. */
static int count_spawned(int intercomm, int unless_known) {
    if (intercomm != UNWRITTEN && Comm_to_c(intercomm) != MPI_COMM_NULL) PMPI_Comm_remote_size(Comm_to_c(intercomm), &unless_known);
    return unless_known;
}

/* ---- The modules' own procedures ---- */

Wide mpi_i8_handles_are_equal(Wide *left, Wide *right) { return *left == *right; }
Wide mpi_i8_handles_differ(Wide *left, Wide *right) { return *left != *right; }

void mpi_i8_size_of_element(struct descriptor *array, Wide *size, Wide *ierror) {
    struct call call = {.name = "MPI_Sizeof"};
    *size = element_size(&call, "x", array);
    report_wide(call.error, ierror);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

void mpi_i8_copy_attribute(Wide *object, Wide *keyval, void *state, Wide *in, Wide *out, Wide *flag, Wide *ierror) {
    *out = *in, *flag = true, *ierror = MPI_SUCCESS;
}

void mpi_i8_copy_no_attribute(Wide *object, Wide *keyval, void *state, Wide *in, Wide *out, Wide *flag, Wide *ierror) {
    *flag = false, *ierror = MPI_SUCCESS;
}

void mpi_i8_delete_no_attribute(Wide *object, Wide *keyval, Wide *value, void *state, Wide *ierror) { *ierror = MPI_SUCCESS; }

SIZE_QUERIES(void mpi_i8_size_is_, Wide)
