/* Ranks on several hosts, of which rank 1 is not on rank 0's. The first argument names what they do. */
#include "../../../c-tests/gauges.h"
#include <signal.h>
#include <sys/stat.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
static int rank, size;

static void leave_objects(void) {
    static int cell;
    MPI_Comm copy, half;
    MPI_Win win;
    int ranks[64];
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_split(copy, rank / 2, 0, &half);
    MPI_Barrier(half);
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, copy, &win);
    MPI_Allgather(&rank, 1, MPI_INT, ranks, 1, MPI_INT, copy);
    for (int other = 0; other < size; other++) CHECK_EQ(ranks[other], other);
}

/* An allgather with MPI_Finalize hard on its heels, after delays that the seed decides. */
static int finish(int seed) {
    srand((unsigned)(64 * seed + rank));
    usleep((unsigned)rand() % 3000);
    leave_objects();
    if (rand() % 2) usleep((unsigned)rand() % 3000);
    MPI_Finalize();
    if (rand() % 2) usleep((unsigned)rand() % 3000);
    if (rand() % 4 == 0) _exit(0);
    return 0;
}

static int leftovers(int rounds) {
    for (int round = 0; round < rounds; round++) leave_objects();
    MPI_Finalize();
    if (rank == 0) printf("%ld %d %d\n", heap_bytes(), entries_of("/proc/self/fd"), entries_of("/proc/self/task"));
    return 0;
}

static int cycle(int cycles) {
    long heap = 0;
    for (int number = 0; number < cycles; number++) {
        MPI_Comm copy;
        MPI_Win win;
        int *cell, sum;
        if (number == cycles / 4) heap = heap_bytes();
        MPI_Comm_dup(WORLD, &copy);
        MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, copy, &cell, &win);
        MPI_Allreduce(&number, &sum, 1, MPI_INT, MPI_SUM, copy);
        CHECK_EQ(sum, number * size);
        MPI_Win_free(&win), MPI_Comm_free(&copy);
    }
    CHECK(heap_bytes() - heap < 64 << 10);
    return MPI_Finalize();
}

/* A burst and a long message arrive while their sender waits, outside MPI, for the file that says they have. */
static int overlap(void) {
    enum { BURST = 100, LONG = 1 << 20 };
    static int data[LONG];
    MPI_Request request;
    if (rank == 0) {
        data[LONG - 1] = 42;
        MPI_Isend(data, LONG, MPI_INT, 1, 1, WORLD, &request);
        for (int number = 0; number < BURST; number++) MPI_Send(&number, 1, MPI_INT, 1, 0, WORLD);
        while (unlink("arrived") != 0) usleep(1000);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        for (int number = 0; number < BURST; number++)
            MPI_Recv(data, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE), CHECK_EQ(data[0], number);
        MPI_Recv(data, LONG, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(data[LONG - 1], 42);
        fclose(fopen("arrived", "w"));
    }
    return MPI_Finalize();
}

/* Rank 1 is late by more than the link's timeout. The others sleep meanwhile, and do not give up on it. */
static int late(int seconds) {
    MPI_Barrier(WORLD);
    clock_t before = clock();
    if (rank == 1) sleep((unsigned)seconds);
    MPI_Barrier(WORLD);
    CHECK(clock() - before < CLOCKS_PER_SEC / 4);
    return MPI_Finalize();
}

/* Takes down the interface that the job was told to use. */
static int cut(void) {
    MPI_Barrier(WORLD), MPI_Barrier(WORLD);
    if (rank == 1) CHECK_EQ(system("ip link set fast down"), 0);
    for (;;) MPI_Barrier(WORLD);
}

/* Rank 1 is first called from another host after it has closed its standard output. */
static int closed(void) {
    struct stat facts;
    if (rank == 1) close(1);
    if (rank == 0) usleep(300000), MPI_Ssend(NULL, 0, MPI_INT, 1, 0, WORLD);
    if (rank == 1) sleep(1);
    if (rank == 1) CHECK(fstat(1, &facts) != 0 || !S_ISSOCK(facts.st_mode));
    if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}

int main(int argc, char **argv) {
    struct sigaction action;
    int number = argc > 2 ? atoi(argv[2]) : 0;
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD), size = size_of(WORLD);
    CHECK(sigaction(SIGHUP, NULL, &action) == 0 && (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN));
    if (!strcmp(argv[1], "finish")) return finish(number);
    if (!strcmp(argv[1], "leftovers")) return leftovers(number);
    if (!strcmp(argv[1], "cycle")) return cycle(number);
    if (!strcmp(argv[1], "overlap")) return overlap();
    if (!strcmp(argv[1], "late")) return late(number);
    if (!strcmp(argv[1], "cut")) return cut();
    if (!strcmp(argv[1], "closed")) return closed();
    FAIL("no such thing to do: %s", argv[1]);
}
