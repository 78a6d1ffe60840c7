/* ranks: 2 3. Unexpected messages stay within their budget, yet no program that needs more is deadlocked. */
#include "gauges.h"
#include <pthread.h>
#include <sys/syscall.h>

enum { BURST = 8192, INTS = 64, BUDGET = 256 << 10, DATA = 1, MARKER = 2 };
#define WORLD MPI_COMM_WORLD
static int rank, size, values[BURST][INTS];
static MPI_Request requests[BURST];

static void receive_burst(int from) {
    int in[INTS];
    for (int i = 0; i < BURST; i++) MPI_Recv(in, INTS, MPI_INT, from, DATA, WORLD, MPI_STATUS_IGNORE), CHECK_EQ(in[0], i);
}

/* Rank 0 keeps MPI going without receiving, while rank 1 has eight budgets to say. */
static void a_flood_waits_at_its_sender(int by_broadcast) {
    long before = heap_bytes();
    int found;
    for (double end = MPI_Wtime() + 0.2; rank == 0 && MPI_Wtime() < end;)
        MPI_Iprobe(1, MARKER, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(heap_bytes() - before < 3 * BUDGET);
    for (int i = 0; i < BURST; i++)
        if (by_broadcast) MPI_Bcast(values[i], INTS, MPI_INT, 1, WORLD);
        else if (rank == 1) MPI_Send(values[i], INTS, MPI_INT, 0, DATA, WORLD);
    if (rank == 0 && !by_broadcast) receive_burst(1);
    MPI_Barrier(WORLD);
}

/* The burst stays with its sender while the marker is found, by waiting or by polling. */
static void the_marker_behind_a_burst_arrives(int source, int polls) {
    long before = heap_bytes();
    MPI_Barrier(WORLD);
    if (rank == 1) {
        for (int i = 0; i < BURST; i++) MPI_Isend(values[i], INTS, MPI_INT, 0, DATA, WORLD, requests + i);
        MPI_Send(NULL, 0, MPI_INT, 0, MARKER, WORLD);
        MPI_Recv(NULL, 0, MPI_INT, 0, MARKER, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < BURST; i++) MPI_Wait(requests + i, MPI_STATUS_IGNORE);
    } else if (rank == 0) {
        for (int found = !polls; !found;) MPI_Iprobe(source, MARKER, WORLD, &found, MPI_STATUS_IGNORE);
        MPI_Recv(NULL, 0, MPI_INT, source, MARKER, WORLD, MPI_STATUS_IGNORE);
        CHECK(heap_bytes() - before < 4 * BUDGET);
        MPI_Send(NULL, 0, MPI_INT, 1, MARKER, WORLD);
        receive_burst(1);
    }
    MPI_Barrier(WORLD);
}

static void *await_marker(void *unused) {
    MPI_Recv(NULL, 0, MPI_INT, 1, MARKER, WORLD, MPI_STATUS_IGNORE);
    return unused;
}

/* Under qemu's user mode, /proc shows the host's numbers. */
static int proc_names_system_calls(void) {
    long number = SYS_read;
    FILE *file = fopen("/proc/thread-self/syscall", "r");
    if (!file) return 1;
    int is_foreign = fscanf(file, "%ld", &number) == 1 && number != SYS_read;
    fclose(file);
    return !is_foreign;
}

static void sleep_once(void) { usleep(300000); }

/* Often it is asleep at one look and awake at the next. */
static void sleep_in_snatches(void) {
    for (double end = MPI_Wtime() + 0.3; MPI_Wtime() < end;) usleep(1);
}

/* Both ranks seem stuck, but rank 0 has another thread, which will receive. */
static void a_waiting_thread_lets_no_flood_in(void (*delay)(void)) {
    pthread_t listener;
    long before = heap_bytes();
    for (int i = 0; rank == 1 && i < BURST; i++) MPI_Send(values[i], INTS, MPI_INT, 0, DATA, WORLD);
    if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, MARKER, WORLD);
    if (rank == 0) {
        CHECK(!pthread_create(&listener, NULL, await_marker, NULL));
        delay();
        CHECK(heap_bytes() - before < 4 * BUDGET);
        receive_burst(1);
        pthread_join(listener, NULL);
    }
    MPI_Barrier(WORLD);
}

static void everyone_sends_first(void) {
    for (int i = 0; i < BURST; i++) MPI_Send(values[i], INTS, MPI_INT, (rank + 1) % size, DATA, WORLD);
    receive_burst((rank + size - 1) % size);
    MPI_Barrier(WORLD);
}

/* It starts a long receive once the first thread is stuck, and ends: the progress thread is left watching that. */
static void *leave_a_receive(void *request) {
    static char in[1 << 20];
    usleep(100000);
    MPI_Irecv(in, COUNT(in), MPI_CHAR, MPI_ANY_SOURCE, MARKER, WORLD, request);
    return NULL;
}

static void everyone_sends_first_beside_the_progress_thread(void) {
    pthread_t other;
    CHECK(!pthread_create(&other, NULL, leave_a_receive, requests));
    everyone_sends_first();
    pthread_join(other, NULL);
    MPI_Send(NULL, 0, MPI_CHAR, rank, MARKER, WORLD);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

/* Some 30 MB, which tables, queues and pools have to give back. */
static void a_burst_of_requests(void) {
    static MPI_Request many[200000];
    for (int i = 0; i < COUNT(many); i++) MPI_Irecv(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF, many + i);
    for (int i = 0; i < COUNT(many); i++) MPI_Send(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF);
    for (int i = 0; i < COUNT(many); i++) MPI_Wait(many + i, MPI_STATUS_IGNORE);
}

int main(void) {
    setenv("TERCET_UNEXPECTED_BUDGET", "256K", 1);
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    rank = rank_in(WORLD), size = size_of(WORLD);
    for (int i = 0; i < BURST; i++) values[i][0] = i;
    /* A network library makes its pools at the first short message, and at the first that it registers. */
    static char out[32 << 10], in[sizeof out];
    for (int bytes = 0; bytes <= COUNT(out); bytes += COUNT(out))
        for (int other = 0; other < size; other++)
            MPI_Sendrecv(out, bytes, MPI_CHAR, other, DATA, in, bytes, MPI_CHAR, other, DATA, WORLD, MPI_STATUS_IGNORE);
    long before = heap_bytes();
    for (int polls = 0; polls < 2; polls++)
        the_marker_behind_a_burst_arrives(1, polls), the_marker_behind_a_burst_arrives(MPI_ANY_SOURCE, polls);
    everyone_sends_first();
    everyone_sends_first_beside_the_progress_thread();
    a_flood_waits_at_its_sender(0);
    a_flood_waits_at_its_sender(1);
    a_burst_of_requests();
    CHECK(heap_bytes() - before < 3 << 20);
    if (proc_names_system_calls())
        a_waiting_thread_lets_no_flood_in(sleep_once), a_waiting_thread_lets_no_flood_in(sleep_in_snatches);
    else puts("skipped: a sleeping thread, since /proc shows another machine's system calls");
    return MPI_Finalize();
}
