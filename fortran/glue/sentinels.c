/* The objects whose addresses stand for MPI_BOTTOM, MPI_STATUS_IGNORE and their like.

   Fortran code defines them too, as common blocks, and the dynamic linker does not always make the copies one: not for
   a plug-in loaded with RTLD_LOCAL, nor for a name spelt another way. So every copy is looked for by its name. */
#include "glue.h"
#include <ctype.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#ifdef TERCET_ABI_mpich
#define COMMON_BLOCKS(each) \
    each(mpipriv1, MPIPRIV1, 28) each(mpipriv2, MPIPRIV2, 24) each(mpiprivc, MPIPRIVC, 2) \
    each(mpifcmb5, MPIFCMB5, 4) each(mpifcmb9, MPIFCMB9, 4) each(mpifcmba, MPIFCMBA, 4)
#define LINKED(name) __mpi_f08_link_constants_MOD_mpi_##name
#define VARIABLES(each) \
    each(MPIR_F08_MPI_BOTTOM, 4, BOTTOM) each(MPIR_F08_MPI_IN_PLACE, 4, IN_PLACE) \
    each(MPIR_F08_MPI_STATUS_IGNORE_OBJ, 20, STATUS_IGNORE) each(MPIR_F08_MPI_STATUSES_IGNORE_OBJ, 20, STATUS_IGNORE) \
    each(LINKED(buffer_automatic), 4, BUFFER_AUTOMATIC) each(LINKED(errcodes_ignore), 4, ERRCODES_IGNORE) \
    each(LINKED(unweighted), 4, UNWEIGHTED) each(LINKED(weights_empty), 4, WEIGHTS_EMPTY) \
    each(LINKED(argv_null), 1, ARGV_NULL) each(LINKED(argvs_null), 1, ARGVS_NULL)
#else
#define SIZED(each, lower, upper, bytes) each(mpi_fortran_##lower, MPI_FORTRAN_##upper, bytes)
#define COMMON_BLOCKS(each) \
    SIZED(each, bottom, BOTTOM, 4) SIZED(each, in_place, IN_PLACE, 4) SIZED(each, buffer_automatic, BUFFER_AUTOMATIC, 4) \
    SIZED(each, status_ignore, STATUS_IGNORE, 4 * STATUS_WORDS) \
    SIZED(each, statuses_ignore, STATUSES_IGNORE, 4 * STATUS_WORDS) SIZED(each, errcodes_ignore, ERRCODES_IGNORE, 4) \
    SIZED(each, unweighted, UNWEIGHTED, 4) SIZED(each, weights_empty, WEIGHTS_EMPTY, 4) \
    SIZED(each, argv_null, ARGV_NULL, 1) SIZED(each, argvs_null, ARGVS_NULL, 1)
#define VARIABLES(each)
#endif

/* A program exports its own copy only if a library has the name. The linker warns if that copy is more aligned. */
#define DEFINE(name, bytes, ...) _Alignas(64) char name[bytes];
#define DEFINE_SPELLINGS(lower, upper, bytes) \
    DEFINE(lower, bytes) DEFINE(lower##_, bytes) DEFINE(lower##__, bytes) DEFINE(upper, bytes)
COMMON_BLOCKS(DEFINE_SPELLINGS)
VARIABLES(DEFINE)

/* How C code, and profiling tools that wrap Fortran's calls, recognise them. */
#ifdef TERCET_ABI_mpich
void *MPI_F_STATUS_IGNORE = mpipriv1_ + 8, *MPI_F_STATUSES_IGNORE = mpipriv2_;
void *MPI_F08_STATUS_IGNORE = MPIR_F08_MPI_STATUS_IGNORE_OBJ, *MPI_F08_STATUSES_IGNORE = MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
void *MPIR_F_MPI_BOTTOM = mpipriv1_, *MPIR_F_MPI_IN_PLACE = mpipriv1_ + 4;
void *const f08_buffer_automatic = LINKED(buffer_automatic);
#else
int *MPI_F_STATUS_IGNORE = (int *)mpi_fortran_status_ignore_, *MPI_F_STATUSES_IGNORE = (int *)mpi_fortran_statuses_ignore_;
MPI_F08_status *MPI_F08_STATUS_IGNORE = (void *)mpi_fortran_status_ignore_;
MPI_F08_status *MPI_F08_STATUSES_IGNORE = (void *)mpi_fortran_statuses_ignore_;
void *const f08_buffer_automatic = mpi_fortran_buffer_automatic_;
#endif

#define QUOTED(name) #name
#define MEMBER(name, bytes, sentinel) {QUOTED(name), 0, sentinel},
static const struct member {
    const char *symbol;
    int offset;
    enum sentinel sentinel;
} MEMBERS[] = {
#ifdef TERCET_ABI_mpich
    {"mpipriv1", 0, BOTTOM},        {"mpipriv1", 4, IN_PLACE},         {"mpipriv1", 8, STATUS_IGNORE},
    {"mpipriv2", 0, STATUS_IGNORE}, {"mpipriv2", 20, ERRCODES_IGNORE}, {"mpiprivc", 0, ARGVS_NULL},
    {"mpiprivc", 1, ARGV_NULL},     {"mpifcmb5", 0, UNWEIGHTED},       {"mpifcmb9", 0, WEIGHTS_EMPTY},
    {"mpifcmba", 0, BUFFER_AUTOMATIC}, VARIABLES(MEMBER)
#else
#define BLOCK(name) {"mpi_fortran_" #name, 0, name}
    BLOCK(BOTTOM),          BLOCK(IN_PLACE),   BLOCK(BUFFER_AUTOMATIC), BLOCK(STATUS_IGNORE),
    BLOCK(ERRCODES_IGNORE), BLOCK(UNWEIGHTED), BLOCK(WEIGHTS_EMPTY),    BLOCK(ARGV_NULL),
    BLOCK(ARGVS_NULL),      {"mpi_fortran_statuses_ignore", 0, STATUS_IGNORE},
#endif
};

/* The copies that were found, hashed by address. */
static struct found {
    uintptr_t address;
    enum sentinel sentinel;
    struct found *next;
} *buckets[1024];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned long long searched_at;
/* The program itself has copies, which whatever it loads later will use: the table is final, and read with no lock. */
static atomic_bool is_final;

static struct found **bucket(uintptr_t address) { return &buckets[address * 0x9e3779b97f4a7c15 >> 54]; }

static enum sentinel look_up(uintptr_t address) {
    struct found *found = *bucket(address);
    while (found && found->address != address) found = found->next;
    return found ? found->sentinel : NO_SENTINEL;
}

static bool note_variable(const char *symbol, uintptr_t address) {
    bool noted = false;
    if (tolower((unsigned char)symbol[strspn(symbol, "_")]) != 'm') return false;
    for (const struct member *member = MEMBERS; member < MEMBERS + sizeof MEMBERS / sizeof *MEMBERS; member++) {
        size_t length = strlen(member->symbol);
        if (strncasecmp(symbol, member->symbol, length) || symbol[length + strspn(symbol + length, "_")]) continue;
        struct found *new = malloc(sizeof *new), **first = bucket(address + member->offset);
        /* To go on would be to take a sentinel for a buffer. */
        if (!new) abort();
        *new = (struct found){address + member->offset, member->sentinel, *first};
        *first = new;
        noted = true;
    }
    return noted;
}

__attribute__((destructor)) static void forget_all(void) {
    is_final = false;
    searched_at = 0;
    for (size_t i = 0; i < sizeof buckets / sizeof *buckets; i++) {
        for (struct found *old; (old = buckets[i]); free(old)) buckets[i] = old->next;
    }
}

enum sentinel sentinel_at(const void *address) {
    if (atomic_load_explicit(&is_final, memory_order_acquire)) return look_up((uintptr_t)address);
    pthread_mutex_lock(&lock);
    unsigned long long now = loader_changes();
    if (!is_final && now != searched_at) {
        forget_all();
        is_final = find_variables(note_variable);
        searched_at = now;
    }
    enum sentinel sentinel = look_up((uintptr_t)address);
    pthread_mutex_unlock(&lock);
    return sentinel;
}
