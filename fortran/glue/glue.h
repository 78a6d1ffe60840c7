/* What the generated entry points convert their arguments with. */
#ifndef GLUE_H
#define GLUE_H

#include "family.h"
#include <limits.h>
#include <stddef.h>

/* C functions that the glue calls itself. The entry points declare theirs. */
#ifdef TERCET_ABI_standard
#define USES(name, ...) extern int declared_by_mpi_h
#else
#define USES(name, ...) int MPI_##name(__VA_ARGS__), PMPI_##name(__VA_ARGS__)
#endif
/* The C function as this Fortran interface calls it: see Abi::is_profiled in the generator. */
#define C_FUNCTION(call, name) ((call)->profiled ? MPI_##name : PMPI_##name)

/* ---- Handles ---- */

#define CONVERTED(kind, prefix) \
    MPI_##kind PMPI_##prefix##_f2c(int); \
    int PMPI_##prefix##_c2f(MPI_##kind); \
    static inline MPI_##kind kind##_to_c(int handle) { return PMPI_##prefix##_f2c(handle); } \
    /* No ABI has a handle of all zeros where it converts one, so that marks one that was not set. */ \
    static inline void give_##kind(MPI_##kind handle, int *to) { \
        if (handle) *to = PMPI_##prefix##_c2f(handle); \
    }

#ifdef TERCET_ABI_mpich
#define HANDLE(kind, prefix) \
    static inline int kind##_to_c(int handle) { return handle; } \
    static inline void give_##kind(int handle, int *to) { \
        if (handle) *to = handle; \
    }
/* MPICH's MPI_FILE_NULL is a null pointer, and 0 in Fortran. */
MPI_File PMPI_File_f2c(int);
int PMPI_File_c2f(MPI_File);
static inline MPI_File File_to_c(int handle) { return PMPI_File_f2c(handle); }
static inline void give_File(MPI_File handle, int *to) { *to = PMPI_File_c2f(handle); }
#else
#define HANDLE CONVERTED
HANDLE(File, File)
#endif
HANDLE(Comm, Comm)
HANDLE(Datatype, Type)
HANDLE(Errhandler, Errhandler)
HANDLE(Group, Group)
HANDLE(Info, Info)
HANDLE(Message, Message)
HANDLE(Op, Op)
HANDLE(Request, Request)
HANDLE(Session, Session)
HANDLE(Win, Win)

/* Everything below stays inside the library. */
#pragma GCC visibility push(hidden)

/* ---- One call and its temporaries (call.c) ---- */

enum kind { OF_COMM, OF_TYPE, OF_WIN, OF_FILE, OF_SESSION };

struct call {
    const char *name;
    bool profiled;
    enum kind kind;
    const int *object; /* Whose handler gets the glue's own errors, if not MPI_COMM_SELF's. */
    int error;         /* Once set, the C function is not called. */
    struct temporary *temporaries;
    struct copy *copies;
};

enum refusal { NO_MEMORY, BAD_BUFFER, TOO_LARGE, WRONG_LINK };
void refuse(struct call *, enum refusal, const char *format, ...) __attribute__((format(printf, 3, 4)));
/* Memory, or null with the call refused. A temporary lasts until finish(). */
void *allocate(struct call *, size_t count, size_t size);
void *temporary(struct call *, size_t count, size_t size);
/* Frees the datatype in finish(). */
void free_after(struct call *, MPI_Datatype);
/* Refuses the call if code for 8-byte integers was linked to the entry points for 4-byte ones. */
void check_integer_width(struct call *);
void clean_up(struct call *, int *request);

static inline int finish(struct call *call, int *request) {
    if (call->temporaries || call->copies) clean_up(call, request);
    return call->error;
}

/* IERROR is optional in mpi_f08. */
static inline void report(int error, int *ierror) {
    if (ierror) *ierror = error;
}

/* MPI_Sizeof for the types of each size. `head` ends in the start of the functions' names. */
#define SIZE_IS(bytes, head, Integer) \
    head##bytes(void *variable, Integer *size, Integer *ierror) { \
        (void)variable, *size = bytes; \
        if (ierror) *ierror = MPI_SUCCESS; \
    }
#define SIZE_QUERIES(head, Integer) \
    SIZE_IS(1, head, Integer) SIZE_IS(2, head, Integer) SIZE_IS(4, head, Integer) \
    SIZE_IS(8, head, Integer) SIZE_IS(16, head, Integer) SIZE_IS(32, head, Integer)

/* ---- The symbols of loaded objects (symbols.c) ---- */

typedef bool VariableVisitor(const char *name, uintptr_t address);
/* Visits the small variables that each object exports, and its others too if it calls MPI from Fortran and none was accepted.
   Returns whether the program exports one that was accepted. */
bool find_variables(VariableVisitor *);
/* The function of this name that a loaded object defines for its own use, or else `ours`. */
void *own_function(const char *name, void *ours);
/* Grows whenever a library is loaded or unloaded. */
unsigned long long loader_changes(void);

/* ---- Sentinels (sentinels.c) and small conversions ---- */

enum sentinel {
    NO_SENTINEL, BOTTOM, IN_PLACE, BUFFER_AUTOMATIC, STATUS_IGNORE, ERRCODES_IGNORE, UNWEIGHTED, WEIGHTS_EMPTY,
    ARGV_NULL, ARGVS_NULL
};
enum sentinel sentinel_at(const void *address);
extern void *const f08_buffer_automatic;

static inline void *buffer_of(void *buffer) {
    enum sentinel sentinel = sentinel_at(buffer);
    if (sentinel == BOTTOM) return NULL;
    if (sentinel == IN_PLACE) return MPI_IN_PLACE;
    return sentinel == BUFFER_AUTOMATIC ? MPI_BUFFER_AUTOMATIC : buffer;
}

static inline void *detached_buffer(void *buffer) { return buffer == MPI_BUFFER_AUTOMATIC ? f08_buffer_automatic : buffer; }

/* A Fortran status is the C one word for word, and C's two sentinels are equal. */
static inline MPI_Status *status_of(int *status) {
    return sentinel_at(status) == STATUS_IGNORE ? MPI_STATUS_IGNORE : (MPI_Status *)status;
}

static inline int *weights_of(int *weights) {
    enum sentinel sentinel = sentinel_at(weights);
    if (sentinel == UNWEIGHTED) return MPI_UNWEIGHTED;
    return sentinel == WEIGHTS_EMPTY ? MPI_WEIGHTS_EMPTY : weights;
}

static inline int from_one(int index) { return index == MPI_UNDEFINED ? index : index + 1; }
static inline int with_terminator(int length) { return length > 0 && length < INT_MAX ? length + 1 : length; }

/* ---- Strings (text.c) ---- */

char *text_of(struct call *, const char *text, size_t length);
char *word_of(struct call *, const char *text, size_t length);
/* A buffer for any string of MPI's, and for at least `length` characters. */
char *text_buffer(struct call *, int length);
/* Pads with blanks. If C wrote nothing into the buffer, neither does this. */
void give_text(const char *buffer, char *to, size_t length);

/* ---- Arrays (arrays.c). With no source, the handles start unset. ---- */

#define DECLARE_ARRAY(kind) \
    MPI_##kind *kind##_array(struct call *, const int *source, MPI_Count count); \
    void give_##kind##_array(const MPI_##kind *handles, int *to, MPI_Count count)
DECLARE_ARRAY(Datatype);
DECLARE_ARRAY(Info);
DECLARE_ARRAY(Request);
MPI_Aint *widened(struct call *, const int *numbers, int count);
/* How many ranks a collective on the call's communicator has arrays for. */
int count_peers(struct call *), count_sources(struct call *), count_destinations(struct call *);

/* ---- Array sections (descriptors.c, sections.c, copies.c) ---- */

enum { MOST_DIMENSIONS = 15 };

/* An assumed-rank argument. What follows the address depends on the compiler. */
struct descriptor {
    char *base;
};

/* A section as runs of bytes, repeated at strides. With no levels it is contiguous. */
struct layout {
    char *base;
    size_t run, bytes;
    int levels;
    struct {
        ptrdiff_t count, stride;
    } level[MOST_DIMENSIONS];
};

struct data {
    void *address;
    MPI_Count count;
    MPI_Datatype datatype;
};

/* Both refuse the call for a descriptor of an unknown compiler. */
bool is_scattered(struct call *, const char *name, const struct descriptor *, struct layout *);
size_t element_size(struct call *, const char *name, const struct descriptor *);

enum copying { NO_COPY, COPY_IN, COPY_IN_AND_OUT };
/* The section's elements in one piece: where they are, or in a copy. */
void *contiguous(struct call *, const char *name, const struct descriptor *, enum copying);
/* `partitions` times so many items where they lie: in a section with gaps, as one item of a datatype made for it. */
struct data data_of(struct call *, const char *name, const struct descriptor *, int partitions, MPI_Count, MPI_Datatype);
void *make_copy(struct call *, const struct layout *, bool comes_back);
/* Ends the call's copies now, or with the request. */
void settle_copies(struct call *, int *request);

/* ---- Helpers that stand in for a C function (callbacks.c, sections.c, spawn.c) ---- */

int fetch_and_op(struct call *, struct descriptor *origin, struct descriptor *result, int *datatype, int *rank,
                 MPI_Aint *place, int *op, int *win);
int create_keyval(struct call *, enum kind, void *copy, void *delete, int *keyval, MPI_Aint *state);
int create_narrow_keyval(struct call *, void *copy, void *delete, int *keyval, int *state);
int set_attribute(struct call *, enum kind, int *object, int *keyval, MPI_Aint *value);
int get_attribute(struct call *, enum kind, int *object, int *keyval, MPI_Aint *value, int *flag);
int put_narrow_attribute(struct call *, int *comm, int *keyval, int *value);
int get_narrow_attribute(struct call *, int *comm, int *keyval, int *value, int *flag);
int create_errhandler(struct call *, enum kind, void *function, int *errhandler);
int create_op(struct call *, bool large, void *function, int *commute, int *op);
int start_grequest(struct call *, bool wide, void *query, void *free, void *cancel, MPI_Aint *state, int *request);
int register_datarep(struct call *, bool large, char *name, void *read, void *write, void *extent, MPI_Aint *state,
                     size_t name_length);
int start_agreeing(struct call *, bool wide, int *comm, int *flag, int *request);
int start_shrinking(struct call *, bool wide, int *comm, int *newcomm, int *request);
int spawn(struct call *, char *command, char *argv, int *maxprocs, int *info, int *root, int *comm, int *intercomm,
          int *errcodes, size_t command_length, size_t argv_length);
int spawn_multiple(struct call *, int *count, char *commands, char *argvs, int *maxprocs, int *infos, int *root,
                   int *comm, int *intercomm, int *errcodes, size_t command_length, size_t argv_length);

#pragma GCC visibility pop
#endif
