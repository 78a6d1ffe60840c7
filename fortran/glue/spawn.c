/* MPI_Comm_spawn and MPI_Comm_spawn_multiple, whose lists of strings end at a blank one. */
#include "glue.h"

USES(Comm_rank, MPI_Comm, int *);
USES(Comm_spawn, const char *, char **, int, MPI_Info, int, MPI_Comm, MPI_Comm *, int *);
USES(Comm_spawn_multiple, int, char **, char ***, const int *, const MPI_Info *, int, MPI_Comm, MPI_Comm *, int *);

/* Only the root's lists are significant: the others' may have no end. */
static bool is_root(struct call *call, int root, int comm) {
    int rank = -1;
    call->error = PMPI_Comm_rank(Comm_to_c(comm), &rank);
    return !call->error && rank == root;
}

static bool is_blank(const char *text, size_t length) {
    while (length > 0 && text[length - 1] == ' ') length--;
    return length == 0;
}

/* The strings at first, first + step, ..., and then a null pointer. */
static char **words_of(struct call *call, const char *first, size_t length, size_t step, size_t count) {
    char **words = temporary(call, count + 1, sizeof *words);
    for (size_t i = 0; words && i <= count; i++) words[i] = i < count ? word_of(call, first + i * step, length) : NULL;
    return words;
}

static char **arguments_of(struct call *call, const char *first, size_t length, size_t step) {
    size_t count = 0;
    while (!is_blank(first + count * step, length)) count++;
    return words_of(call, first, length, step, count);
}

static int *errcodes_of(int *errcodes) { return sentinel_at(errcodes) == ERRCODES_IGNORE ? NULL : errcodes; }

int spawn(struct call *call, char *command, char *argv, int *maxprocs, int *info, int *root, int *comm, int *intercomm,
          int *errcodes, size_t command_length, size_t argv_length) {
    char *program = "", **arguments = NULL;
    if (is_root(call, *root, *comm)) {
        program = word_of(call, command, command_length);
        if (sentinel_at(argv) != ARGV_NULL) arguments = arguments_of(call, argv, argv_length, argv_length);
    }
    if (call->error) return call->error;
    MPI_Comm children = 0;
    int error = C_FUNCTION(call, Comm_spawn)(program, arguments, *maxprocs, Info_to_c(*info), *root, Comm_to_c(*comm),
                                             &children, errcodes_of(errcodes));
    give_Comm(children, intercomm);
    return error;
}

int spawn_multiple(struct call *call, int *count, char *commands, char *argvs, int *maxprocs, int *infos, int *root,
                   int *comm, int *intercomm, int *errcodes, size_t command_length, size_t argv_length) {
    size_t known = is_root(call, *root, *comm) && *count > 0 ? *count : 0;
    char **programs = words_of(call, commands, command_length, command_length, known);
    MPI_Info *hints = Info_array(call, infos, known);
    char ***arguments = sentinel_at(argvs) == ARGVS_NULL ? NULL : temporary(call, known, sizeof *arguments);
    /* Argument j of command i is ARRAY_OF_ARGV(i, j). */
    for (size_t i = 0; arguments && i < known; i++)
        arguments[i] = arguments_of(call, argvs + i * argv_length, argv_length, known * argv_length);
    if (call->error) return call->error;
    MPI_Comm children = 0;
    int error = C_FUNCTION(call, Comm_spawn_multiple)(*count, programs, arguments, maxprocs, hints, *root,
                                                      Comm_to_c(*comm), &children, errcodes_of(errcodes));
    give_Comm(children, intercomm);
    return error;
}
