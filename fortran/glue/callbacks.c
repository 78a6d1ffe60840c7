/* The procedures that take Fortran callbacks, and attributes, whose values mean other things than in C. */
#include "glue.h"
#include <pthread.h>
#include <stdlib.h>

enum { WIDE, NARROW }; /* Attribute values of MPI_ADDRESS_KIND, or MPI 1's default integers */
int tercet_fortran_create_keyval(int kind, int width, void *copy, void *delete, int *keyval, intptr_t state);
int tercet_fortran_set_attr(int kind, int width, int object, int keyval, intptr_t value);
int tercet_fortran_get_attr(int kind, int object, int keyval, intptr_t *value, int *flag);
int tercet_fortran_create_errhandler(int kind, void *function, int *errhandler);
int tercet_fortran_create_op(void *function, int commute, MPI_Op *op);
int tercet_fortran_create_op_c(void *function, int commute, MPI_Op *op);
USES(Grequest_start, void *, void *, void *, void *, MPI_Request *);
USES(Register_datarep, const char *, void *, void *, void *, void *);
USES(Register_datarep_c, const char *, void *, void *, void *, void *);
USES(Op_create, void *, int, MPI_Op *);
USES(Comm_create_errhandler, void *, MPI_Errhandler *);
USES(Win_create_errhandler, void *, MPI_Errhandler *);
USES(Session_create_errhandler, void *, MPI_Errhandler *);

#pragma GCC diagnostic ignored "-Wunused-parameter" /* Every helper is given the call. */

int create_keyval(struct call *call, enum kind kind, void *copy, void *delete, int *keyval, MPI_Aint *state) {
    return tercet_fortran_create_keyval(kind, WIDE, copy, delete, keyval, *state);
}

int create_narrow_keyval(struct call *call, void *copy, void *delete, int *keyval, int *state) {
    return tercet_fortran_create_keyval(OF_COMM, NARROW, copy, delete, keyval, *state);
}

int set_attribute(struct call *call, enum kind kind, int *object, int *keyval, MPI_Aint *value) {
    return tercet_fortran_set_attr(kind, WIDE, *object, *keyval, *value);
}

int get_attribute(struct call *call, enum kind kind, int *object, int *keyval, MPI_Aint *value, int *flag) {
    return tercet_fortran_get_attr(kind, *object, *keyval, value, flag);
}

int put_narrow_attribute(struct call *call, int *comm, int *keyval, int *value) {
    return tercet_fortran_set_attr(OF_COMM, NARROW, *comm, *keyval, *value);
}

int get_narrow_attribute(struct call *call, int *comm, int *keyval, int *value, int *flag) {
    MPI_Aint wide = 0;
    int error = get_attribute(call, OF_COMM, comm, keyval, &wide, flag);
    if (!error && *flag) *value = (int)wide;
    return error;
}

/* MPICH's handles are Fortran's, so C can call these callbacks as they are, and a tool sees the C call. */
int create_errhandler(struct call *call, enum kind kind, void *function, int *errhandler) {
#ifdef TERCET_ABI_mpich
    if (kind == OF_COMM) return C_FUNCTION(call, Comm_create_errhandler)(function, errhandler);
    if (kind == OF_WIN) return C_FUNCTION(call, Win_create_errhandler)(function, errhandler);
    if (kind == OF_SESSION) return C_FUNCTION(call, Session_create_errhandler)(function, errhandler);
#endif
    return tercet_fortran_create_errhandler(kind, function, errhandler);
}

int create_op(struct call *call, bool large, void *function, int *commute, int *op) {
#ifdef TERCET_ABI_mpich
    if (!large) return C_FUNCTION(call, Op_create)(function, *commute != 0, op);
#endif
    MPI_Op created = 0;
    int error = (large ? tercet_fortran_create_op_c : tercet_fortran_create_op)(function, *commute, &created);
    give_Op(created, op);
    return error;
}

/* The three callbacks and the state of a generalized request or a data representation. All are
   listed, so that those which MPI never gives back are freed when the library is unloaded. */
struct callbacks {
    void (*function[3])();
    MPI_Aint state, *variable;
    struct callbacks *previous, *next;
};
enum { QUERY, FREE, CANCEL };
enum { READ, WRITE, EXTENT };
static struct callbacks kept = {.previous = &kept, .next = &kept};
static pthread_mutex_t kept_lock = PTHREAD_MUTEX_INITIALIZER;

static struct callbacks *keep(struct call *call, void *first, void *second, void *third, MPI_Aint *state) {
    struct callbacks *new = allocate(call, 1, sizeof *new);
    if (!new) return NULL;
    pthread_mutex_lock(&kept_lock);
    *new = (struct callbacks){{first, second, third}, *state, state, &kept, kept.next};
    new->previous->next = new->next->previous = new;
    pthread_mutex_unlock(&kept_lock);
    return new;
}

static void discard(struct callbacks *old) {
    pthread_mutex_lock(&kept_lock);
    old->previous->next = old->next;
    old->next->previous = old->previous;
    pthread_mutex_unlock(&kept_lock);
    free(old);
}

__attribute__((destructor)) static void discard_all(void) {
    for (struct callbacks *old = kept.next, *next; old != &kept; old = next) {
        next = old->next;
        discard(old);
    }
}

/* A callback gets the value that the state had at the start, so that may have been a temporary. One
   that changes it expects the program's variable to change, as it does with MPICH and Open MPI. */
#define RUN(callbacks, which, ...) \
    MPI_Aint before = callbacks->state; \
    callbacks->function[which](__VA_ARGS__); \
    if (callbacks->state != before) *callbacks->variable = callbacks->state

/* A little-endian 8-byte integer serves a callback whose default integers have either size. */
typedef int64_t Argument;

static Argument datatype_argument(MPI_Datatype datatype) {
    int type = 0;
    give_Datatype(datatype, &type);
    return type;
}

static int query_request(void *state, MPI_Status *status) {
    struct callbacks *callbacks = state;
    Argument error = MPI_SUCCESS;
    RUN(callbacks, QUERY, &callbacks->state, status, &error);
    return error;
}

static int query_wide_request(void *state, MPI_Status *status) {
    int *narrow = (int *)status;
    int64_t words[STATUS_WORDS];
    for (int i = 0; i < STATUS_WORDS; i++) words[i] = narrow[i];
    int error = query_request(state, (void *)words);
    for (int i = 0; i < STATUS_WORDS; i++) narrow[i] = words[i];
    return error;
}

static int free_request(void *state) {
    struct callbacks *callbacks = state;
    Argument error = MPI_SUCCESS;
    RUN(callbacks, FREE, &callbacks->state, &error);
    discard(callbacks);
    return error;
}

static int cancel_request(void *state, int complete) {
    struct callbacks *callbacks = state;
    Argument error = MPI_SUCCESS;
    RUN(callbacks, CANCEL, &callbacks->state, &(Argument){complete}, &error);
    return error;
}

int start_grequest(struct call *call, bool wide, void *query, void *free, void *cancel, MPI_Aint *state, int *request) {
    struct callbacks *callbacks = keep(call, query, free, cancel, state);
    if (!callbacks) return call->error;
    MPI_Request started = 0;
    int error = C_FUNCTION(call, Grequest_start)(wide ? query_wide_request : query_request, free_request, cancel_request,
                                                 callbacks, &started);
    if (error) discard(callbacks);
    give_Request(started, request);
    return error;
}

#define CONVERSION(name, which, Count) \
    static int name(void *user, MPI_Datatype datatype, Count count, void *file, MPI_Offset position, void *state) { \
        struct callbacks *callbacks = state; \
        Argument type = datatype_argument(datatype), error = MPI_SUCCESS; \
        RUN(callbacks, which, user, &type, &count, file, &position, &callbacks->state, &error); \
        return error; \
    }
CONVERSION(read_items, READ, int)
CONVERSION(write_items, WRITE, int)
CONVERSION(read_many_items, READ, MPI_Count)
CONVERSION(write_many_items, WRITE, MPI_Count)

static int extent_in_file(MPI_Datatype datatype, MPI_Aint *extent, void *state) {
    struct callbacks *callbacks = state;
    Argument type = datatype_argument(datatype), error = MPI_SUCCESS;
    RUN(callbacks, EXTENT, &type, extent, &callbacks->state, &error);
    return error;
}

/* A program that is not position-independent has an address of its own for each of these names. */
#define NULL_NAMES(lower, upper) lower, lower##_, lower##__, upper, __mpi_f08_callbacks_MOD_##lower
#define ALL_NULL_NAMES \
    NULL_NAMES(mpi_conversion_fn_null, MPI_CONVERSION_FN_NULL), NULL_NAMES(mpi_conversion_fn_null_c, MPI_CONVERSION_FN_NULL_C)
#undef MPI_CONVERSION_FN_NULL
#undef MPI_CONVERSION_FN_NULL_C
typedef void Procedure(void);
__attribute__((weak)) Procedure ALL_NULL_NAMES;

static void *unless_null(void *fortran, void *trampoline) {
    void *null[] = {ALL_NULL_NAMES};
    for (size_t i = 0; i < sizeof null / sizeof *null; i++)
        if (fortran == null[i]) return NULL;
    return trampoline;
}

int register_datarep(struct call *call, bool large, char *name, void *read, void *write, void *extent, MPI_Aint *state,
                     size_t name_length) {
    char *text = text_of(call, name, name_length);
    struct callbacks *callbacks = text ? keep(call, read, write, extent, state) : NULL;
    if (!callbacks) return call->error;
    if (large)
        return C_FUNCTION(call, Register_datarep_c)(text, unless_null(read, read_many_items),
                                                    unless_null(write, write_many_items), extent_in_file, callbacks);
    return C_FUNCTION(call, Register_datarep)(text, unless_null(read, read_items), unless_null(write, write_items),
                                              extent_in_file, callbacks);
}
