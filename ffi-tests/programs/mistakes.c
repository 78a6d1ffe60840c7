/* Makes the mistake that its argument names, on 3 ranks. A comment marks each line that a report has to name. */
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int rank, numbers[64], results[64];
static float reals[64];

static void order(void) {
    if (rank == 1) MPI_Barrier(MPI_COMM_WORLD); /* barrier */
    MPI_Bcast(numbers, 1, MPI_INT, 0, MPI_COMM_WORLD); /* bcast */
}

static void skipped(void) {
    if (rank != 2) MPI_Bcast(numbers, 1, MPI_INT, 0, MPI_COMM_WORLD);
}

static void root(void) {
    MPI_Request request;
    MPI_Ireduce(numbers, results, 1, MPI_INT, MPI_SUM, rank / 2, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void operands(void) {
    int counts[] = {2, 2, 2}, places[] = {0, 2, 4};
    MPI_Allreduce(numbers, results, 1, MPI_INT, rank ? MPI_MAX : MPI_SUM, MPI_COMM_WORLD); /* op */
    MPI_Bcast(rank == 2 ? (void *)reals : numbers, 4, rank == 2 ? MPI_FLOAT : MPI_INT, 0, MPI_COMM_WORLD); /* type of bcast */
    MPI_Gatherv(numbers, rank == 1 ? 1 : 2, MPI_INT, results, counts, places, MPI_INT, 0, MPI_COMM_WORLD); /* gather */
}

static void messages(void) {
    MPI_Request request;
    for (int i = 0; i < 5; i++) {
        if (rank == 0) MPI_Send(numbers, 3, MPI_INT, 1, 7, MPI_COMM_WORLD); /* ints */
        if (rank == 1) MPI_Recv(reals, 9, MPI_FLOAT, MPI_ANY_SOURCE, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* floats */
    }
    if (rank == 2) MPI_Send(numbers, 2, MPI_INT, 0, 99, MPI_COMM_WORLD); /* lost */
    if (rank == 1) MPI_Recv(results, 1, MPI_INT, 2, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank != 2) return;
    MPI_Isend(numbers, 1, MPI_INT, 1, 8, MPI_COMM_WORLD, &request); /* changed */
    numbers[0]++;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void leaks(void) {
    MPI_Datatype type;
    MPI_Comm comm;
    MPI_Request request;
    for (int i = 0; i < 10; i++) {
        MPI_Type_contiguous(2, MPI_INT, &type); /* type */
        if (i % 2) MPI_Type_free(&type);
    }
    MPI_Comm_dup(MPI_COMM_WORLD, &comm); /* comm */
    if (rank == 0) MPI_Send(numbers, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    if (rank != 1) return;
    MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(results, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request); /* freed */
    MPI_Request_free(&request);
}

/* With `gap` 0 the program touches what MPI is using, and with 1 its neighbour. */
static void touch(int gap) {
    int unused;
    MPI_Request request;
    MPI_Win win;
    MPI_Irecv(results, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request); /* receive */
    if (rank == 0) numbers[9] = results[gap]; /* early */
    MPI_Send(numbers, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_create(results, sizeof results, sizeof *results, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    if (rank < 2) MPI_Put(numbers, 1, MPI_INT, rank + 1, 0, 1, MPI_INT, win); /* put */
    if (rank < 2) numbers[9] = results[gap]; /* load */
    if (rank == 2) results[gap] = 5; /* store */
    MPI_Win_fence(gap ? 0 : MPI_MODE_NOSTORE, win); /* fence */
    numbers[9] = results[0];
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank < 2) MPI_Put(numbers, 1, MPI_INT, rank + 1, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    (void)sizeof unused;
}

static void touches(void) {
#ifdef __x86_64__
    struct perf_event_attr probe = {
        .type = PERF_TYPE_BREAKPOINT, .size = sizeof probe, .bp_type = HW_BREAKPOINT_W, .bp_addr = (size_t)reals,
        .bp_len = 1, .exclude_kernel = 1, .exclude_hv = 1,
    };
    if (close(syscall(SYS_perf_event_open, &probe, 0, -1, -1, 0)) == 0) {
        touch(0);
        return;
    }
#endif
    fputs("no watchpoints\n", stderr);
}

static void constructor(void) {
    MPI_Comm comm;
    if (rank == 1) MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm); /* split */
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
}

static void window(void) {
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    if (rank != 1) MPI_Win_fence(0, win);
    MPI_Win_free(&win); /* free */
}

static void file(void) {
    MPI_File handle;
    if (rank != 1) MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_open(MPI_COMM_WORLD, "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &handle); /* open */
}

/* Correct, but close to each mistake. */
static void none(void) {
    static int large[1 << 16];
    int next = (rank + 1) % 3, previous = (rank + 2) % 3;
    MPI_Request requests[4];
    MPI_Message message;
    MPI_Datatype pair;
    MPI_Type_vector(2, 1, 2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Irecv(results, 9, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(reals, 9, MPI_FLOAT, previous, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(numbers, 1, pair, next, 1, MPI_COMM_WORLD, &requests[2]);
    numbers[1]++;
    MPI_Isend(reals + 32, 2, MPI_FLOAT, next, 1, MPI_COMM_WORLD, &requests[3]);
    for (int i = 3; i >= 0; i--) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);

    MPI_Issend(large, 1 << 16, MPI_INT, next, 2, MPI_COMM_WORLD, &requests[0]);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Isend(numbers, 1, MPI_INT, next, 3, MPI_COMM_WORLD, &requests[0]);
    MPI_Request_free(&requests[0]);
    MPI_Mprobe(previous, 3, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(results, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Sendrecv(reals, 1, MPI_FLOAT, next, 3, reals + 1, 1, MPI_FLOAT, previous, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    MPI_Bcast(numbers, rank ? 2 : 1, rank ? MPI_INT : pair, 0, MPI_COMM_WORLD);
    MPI_Gather(rank ? numbers : MPI_IN_PLACE, 1, pair, results, rank ? -5 : 2, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Type_free(&pair);
    touch(1);
}

int main(int argc, char **argv) {
    const char *names[] = {"order", "skipped", "root", "operands", "messages", "leaks", "constructor", "window", "file", "touches", "none"};
    void (*mistakes[])(void) = {order, skipped, root, operands, messages, leaks, constructor, window, file, touches, none};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < 11; i++)
        if (!strcmp(argv[1], names[i])) mistakes[i]();
    MPI_Finalize();
    return 0;
}
