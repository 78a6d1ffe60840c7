/* Goes wrong in the way that its argument names, on every rank but 0. A comment marks each line that a report names. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *how;
static int rank, data[4];
static volatile int is_endless = 1;

static int is(const char *name) { return rank > 0 && !strcmp(how, name); }

static void store(int *cell) { *cell = 1; } /* store */

static int descend(int depth) { return is_endless ? descend(depth + 1) + 1 : 0; } /* descend */

static void compute(void) {
    printf("%d\n", getpid());
    while (is_endless) {} /* compute */
}

static void own_handler(int number) { _exit(number + 30); }

/* Right, unless `how` says otherwise. */
static void receive(void) {
    int *cells = malloc((is("overrun") ? 3 : 4) * sizeof *cells);
    MPI_Request request;
    if (rank == 0) MPI_Send(data, 4, MPI_INT, 1, 0, MPI_COMM_WORLD);
    if (rank == 1) {
        MPI_Irecv(cells, 4, MPI_INT, 0, 0, MPI_COMM_WORLD, &request); /* overrun */
        if (is("early")) data[0] = cells[2]; /* early */
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (cells[2] != 0) abort();
    }
    free(cells);
}

/* Uninitialised data may be sent, and must not taint what comes later. */
static void exchange(void) {
    for (int bytes = 8; bytes < 1 << 18; bytes *= 6) {
        char *unset = malloc(bytes), *set = calloc(1, bytes), *in = malloc(bytes);
        for (int i = 0; i < 6; i++) {
            if (rank == i % 2) MPI_Send(rank ? set : unset, bytes, MPI_CHAR, !rank, 0, MPI_COMM_WORLD);
            else MPI_Recv(in, bytes, MPI_CHAR, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            if (rank == 0 && i % 2 && memcmp(in, set, bytes)) abort();
        }
        MPI_Comm copy;
        MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &copy);
        MPI_Comm_free(&copy);
        free(unset), free(set), free(in);
    }
}

int main(int argc, char **argv) {
    how = argv[1];
    if (!strcmp(how, "handler")) signal(SIGSEGV, own_handler);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!strcmp(how, "alone")) rank = 1, how = "null";
    if (is("finding")) MPI_Bcast(data, 5, MPI_INT, 0, MPI_COMM_SELF); /* finding */
    if (is("null") || is("handler") || is("finding")) store(NULL); /* null */
    if (is("recursion")) descend(0);
    if (is("heap")) free((char *)malloc(64) + 16 * is_endless); /* heap */
    if (is("error")) MPI_Send(data, -1, MPI_INT, 0, 0, MPI_COMM_WORLD); /* error */
    if (is("buffer")) {
        int *sealed = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        MPI_Allreduce(data, sealed, 4, MPI_INT, MPI_SUM, MPI_COMM_SELF); /* buffer */
    }
    if (is("compute")) compute();
    if (is("overrun") || is("early") || is("right") || rank == 0) receive();
    if (!strcmp(how, "right")) exchange();
    return MPI_Finalize(); /* finalize */
}
