/* Times messages and collectives from 0 bytes to 64 MiB, on 2 ranks; or, with the argument "threads", how the rate
   of messages grows with a second thread, on 1 rank. Prints lines of "name bytes microseconds". */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST = 64 << 20, LINE = 64, BATCHES = 5, BYTES_PER_BATCH = 16 << 20, MOST_REPEATS = 5000 };
enum { OWN_MESSAGES = 1000000 };
#define WORLD MPI_COMM_WORLD
static int rank;
static char *out, *in;

/* A real program writes what it sends and reads what it gets, which decides whose cache holds the data. */
static void produce(int bytes) {
    for (int at = 0; at < bytes; at += LINE) ((volatile char *)out)[at] = 0;
}

static void consume(int bytes) {
    for (int at = 0; at < bytes; at += LINE) (void)((volatile char *)in)[at];
}

static void one_way(int bytes, int turn) {
    if (rank == turn % 2) {
        produce(bytes);
        MPI_Send(out, bytes, MPI_BYTE, 1 - rank, 0, WORLD);
    } else {
        MPI_Recv(in, bytes, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
        consume(bytes);
    }
}

static void exchange(int bytes, int turn) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    produce(bytes);
    MPI_Irecv(in, bytes, MPI_BYTE, 1 - rank, turn % 2, WORLD, requests);
    MPI_Isend(out, bytes, MPI_BYTE, 1 - rank, turn % 2, WORLD, requests + 1);
    MPI_Waitall(2, requests, statuses);
    consume(bytes);
}

static void broadcast(int bytes, int turn) {
    if (rank == turn % 2) produce(bytes);
    MPI_Bcast(rank == turn % 2 ? out : in, bytes, MPI_BYTE, turn % 2, WORLD);
    if (rank != turn % 2) consume(bytes);
}

static void allreduce(int bytes, int turn) {
    (void)turn;
    produce(bytes);
    MPI_Allreduce(out, in, bytes / sizeof(double), MPI_DOUBLE, MPI_SUM, WORLD);
    consume(bytes);
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void report(const char *name, int bytes, double seconds[BATCHES]) {
    qsort(seconds, BATCHES, sizeof *seconds, ascending);
    if (rank == 0) printf("%s %d %.4f\n", name, bytes, 1e6 * seconds[BATCHES / 2]);
}

static void sweep(const char *name, void (*step)(int bytes, int turn), int first) {
    for (int bytes = first; bytes <= LARGEST; bytes = bytes ? 2 * bytes : 8) {
        int repeats = 2 + 2 * (BYTES_PER_BATCH / 2 / (bytes + BYTES_PER_BATCH / MOST_REPEATS));
        double seconds[BATCHES];
        for (int batch = 0; batch < BATCHES; batch++) {
            MPI_Barrier(WORLD);
            double start = MPI_Wtime();
            for (int turn = 0; turn < repeats; turn++) step(bytes, turn);
            seconds[batch] = (MPI_Wtime() - start) / repeats;
        }
        report(name, bytes, seconds);
    }
}

struct worker {
    pthread_t thread;
    MPI_Comm comm;
    double seconds[BATCHES];
};
static pthread_barrier_t together;

static void *message_self(void *argument) {
    struct worker *worker = argument;
    MPI_Comm comm = worker->comm;
    for (int batch = 0; batch < BATCHES; batch++) {
        pthread_barrier_wait(&together);
        double start = MPI_Wtime();
        for (long sent = 0, received; sent < OWN_MESSAGES; sent++) {
            MPI_Request request;
            MPI_Irecv(&received, 1, MPI_LONG, 0, 0, comm, &request);
            MPI_Send(&sent, 1, MPI_LONG, 0, 0, comm);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            if (received != sent) MPI_Abort(comm, 1);
        }
        pthread_barrier_wait(&together);
        worker->seconds[batch] = MPI_Wtime() - start;
    }
    return NULL;
}

/* The time per message, over all threads. */
static void threads(const char *name, int count) {
    struct worker workers[2];
    pthread_barrier_init(&together, NULL, count);
    for (int i = 0; i < count; i++) MPI_Comm_dup(MPI_COMM_SELF, &workers[i].comm);
    for (int i = 0; i < count; i++) pthread_create(&workers[i].thread, NULL, message_self, workers + i);
    for (int i = 0; i < count; i++) pthread_join(workers[i].thread, NULL);
    for (int batch = 0; batch < BATCHES; batch++) workers->seconds[batch] /= OWN_MESSAGES * count;
    report(name, sizeof(long), workers->seconds);
    for (int i = 0; i < count; i++) MPI_Comm_free(&workers[i].comm);
    pthread_barrier_destroy(&together);
}

int main(int argc, char **argv) {
    int threaded = argc > 1 && !strcmp(argv[1], "threads"), provided;
    MPI_Init_thread(&argc, &argv, threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    if (threaded) {
        threads("one-thread", 1);
        threads("two-threads", 2);
    } else {
        out = memset(aligned_alloc(4096, LARGEST), 0, LARGEST), in = memset(aligned_alloc(4096, LARGEST), 0, LARGEST);
        sweep("one-way", one_way, 0);
        sweep("exchange", exchange, 0);
        sweep("broadcast", broadcast, 8);
        sweep("allreduce", allreduce, 8);
    }
    return MPI_Finalize();
}
