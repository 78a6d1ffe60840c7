/* Deadlocks, or only seems to, in the way that its argument names. */
#include "../../../c-tests/check.h"
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

/* Longer than it takes to find a deadlock. */
enum { SLOW_SECONDS = 5 };
static const char *way;
static int rank, next;

static int is(const char *name) {
    return !strcmp(way, name);
}

static void receive(int source, int tag, MPI_Comm comm) {
    MPI_Recv(NULL, 0, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE); /* the receive */
}

static void *send_late(void *unused) {
    sleep(SLOW_SECONDS);
    MPI_Send(NULL, 0, MPI_INT, next, 1, MPI_COMM_WORLD);
    return unused;
}

static void send_on_signal(int number) {
    MPI_Send(NULL, 0, MPI_INT, next, number, MPI_COMM_WORLD);
}

static void *receive_too(void *unused) {
    receive(next, 2, MPI_COMM_WORLD);
    return unused;
}

static void lock_in_opposite_orders(void) {
    MPI_Win window;
    int *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    MPI_Win_set_name(window, "table");
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
}

/* Rank 0 works in a loop of MPI_Iprobe before it sends. */
static void poll_first(void) {
    for (double end = MPI_Wtime() + SLOW_SECONDS; rank == 0 && MPI_Wtime() < end; usleep(1000)) {
        int found;
        MPI_Iprobe(next, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Each rank works for a second before it passes the turn on, so that all but one always wait. */
static void take_slow_turns(void) {
    for (int turn = 0; turn < SLOW_SECONDS; turn++) {
        if (turn % 2 == rank) sleep(1);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv) {
    int level;
    MPI_Comm rows;
    MPI_Request request;
    pthread_t thread;
    CHECK_EQ(argc, 2);
    way = argv[1];
    prctl(PR_SET_NAME, "tercet-rma"); /* Threads inherit it. */
    MPI_Init_thread(NULL, NULL, strstr(way, "thread") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    rank = rank_in(MPI_COMM_WORLD), next = (rank + 1) % size_of(MPI_COMM_WORLD);
    MPI_Comm_dup(MPI_COMM_WORLD, &rows);
    MPI_Comm_set_name(rows, "rows");

    if (is("receives")) receive(next, 1, rows);
    if (is("sends")) MPI_Ssend(NULL, 0, MPI_INT, next, 3, MPI_COMM_WORLD);
    if (is("tag") && rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 8, MPI_COMM_WORLD);
    if (is("tag") && rank == 1) MPI_Probe(0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (is("communicator") && rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 7, rows);
    if (is("communicator") && rank == 1) receive(0, 7, MPI_COMM_WORLD);
    if (is("barrier") && rank != 2) MPI_Barrier(MPI_COMM_WORLD);
    if (is("finalized") && rank == 0) {
        MPI_Irecv(NULL, 0, MPI_INT, 1, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (is("locks")) lock_in_opposite_orders();
    if (is("threads") || is("slow-thread")) {
        pthread_create(&thread, NULL, is("threads") ? receive_too : send_late, NULL);
        receive(next, 1, MPI_COMM_WORLD);
        pthread_join(thread, NULL);
    }
    if (is("sleeping") && rank == 0) send_late(NULL);
    if (is("sleeping") && rank == 1) receive(0, 1, MPI_COMM_WORLD);
    if (is("timer")) {
        signal(SIGALRM, send_on_signal);
        alarm(SLOW_SECONDS);
        receive(next, SIGALRM, MPI_COMM_WORLD);
    }
    if (is("polling")) poll_first();
    if (is("turns")) take_slow_turns();
    if (is("paused") && rank == 0) pause();
    if (is("paused")) receive(0, 1, MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
