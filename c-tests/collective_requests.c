/* ranks: 2 5. Barriers hold ranks back; requests overlap, restart in any order and outlive their arguments' handles. */
#include "check.h"

#define WORLD MPI_COMM_WORLD
static int rank, size;

/* Rank 0 enters only after the others have seen that they cannot leave. */
static void barrier_waits(int persistent) {
    MPI_Request request;
    int done = 0, seen = 0;
    if (persistent) MPI_Barrier_init(WORLD, MPI_INFO_NULL, &request);
    for (int r = 1; rank == 0 && r < size; r++) MPI_Recv(NULL, 0, MPI_INT, r, 0, WORLD, MPI_STATUS_IGNORE);
    if (persistent) MPI_Start(&request);
    else MPI_Ibarrier(WORLD, &request);
    for (int i = 0; rank > 0 && i < 20; i++) MPI_Test(&request, &done, MPI_STATUS_IGNORE), seen |= done;
    if (rank > 0) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    CHECK(!seen);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (persistent) MPI_Request_free(&request);
}

static void blocking_barrier_waits(void) {
    double left, entered = 0;
    if (rank == 0) usleep(20000), entered = MPI_Wtime();
    MPI_Barrier(WORLD);
    left = MPI_Wtime();
    MPI_Bcast(&entered, 1, MPI_DOUBLE, 0, WORLD);
    CHECK(left >= entered);
}

/* The standard forbids this order, but mpi4py's fault tolerance calls have it. */
static void blocking_and_nonblocking_cross(void) {
    MPI_Request request;
    int sum = 1;
    if (rank > 0) MPI_Barrier(WORLD);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank == 0) MPI_Barrier(WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(sum, size);
}

static void many_overlap(void) {
    enum { N = 2000 };
    MPI_Request requests[N];
    int values[N];
    for (int i = 0; i < N; i++) values[i] = i + rank;
    for (int i = 0; i < N; i++)
        if (i % 2) MPI_Ibcast(values + i, 1, MPI_INT, i % size, WORLD, requests + i);
        else MPI_Iallreduce(MPI_IN_PLACE, values + i, 1, MPI_INT, MPI_MAX, WORLD, requests + i);
    for (int i = N - 1; i >= 0; i--) {
        MPI_Wait(requests + i, MPI_STATUS_IGNORE);
        CHECK_EQ(values[i], i + (i % 2 ? i % size : size - 1));
    }
}

static void add_pairs(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < 2 * *count; i++) ((int *)inout)[i] += ((int *)in)[i];
}

static void restarts_in_any_order(void) {
    MPI_Request requests[2];
    MPI_Comm comm;
    MPI_Datatype pair;
    MPI_Op op;
    int values[2][2];
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(add_pairs, 1, &op);
    for (int k = 0; k < 2; k++) MPI_Allreduce_init(MPI_IN_PLACE, values[k], 1, pair, op, comm, MPI_INFO_NULL, requests + k);
    MPI_Comm_free(&comm), MPI_Type_free(&pair), MPI_Op_free(&op);
    for (int turn = 0; turn < 5; turn++) {
        for (int k = 0; k < 2; k++) values[k][0] = turn, values[k][1] = k + 1;
        for (int k = 0; k < 2; k++) MPI_Start(requests + (k + rank + turn) % 2);
        for (int k = 0; k < 2; k++) MPI_Wait(requests + k, MPI_STATUS_IGNORE);
        for (int k = 0; k < 2; k++) CHECK(values[k][0] == turn * size && values[k][1] == (k + 1) * size);
    }
    for (int k = 0; k < 2; k++) MPI_Request_free(requests + k);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD), size = size_of(WORLD);
    barrier_waits(0);
    barrier_waits(1);
    blocking_barrier_waits();
    blocking_and_nonblocking_cross();
    many_overlap();
    restarts_in_any_order();
    return MPI_Finalize();
}
