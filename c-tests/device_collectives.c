/* ranks: 2 5. Collectives and reductions on GPU buffers, also where some ranks give host memory. */
#include "device/buffers.h"

#define WORLD MPI_COMM_WORLD
static int rank, size;

static void subtract_one(void *in, void *inout, int *count, MPI_Datatype *type) {
    CHECK(*type == MPI_INT);
    for (int i = 0; i < *count; i++) ((int *)inout)[i] += ((int *)in)[i] - 1;
}

static void collectives(int kind, int n, MPI_Op own) {
    int all = n * size, ranks = size * (size - 1) / 2, *out = allocate(kind, all), *in = allocate(kind, all);
    MPI_Request request;
    SET(out, all, i + rank);
    MPI_Allreduce(out, in, n, MPI_INT, MPI_SUM, WORLD);
    HOLDS(in, n, size * i + ranks);
    MPI_Iallreduce(MPI_IN_PLACE, in, n, MPI_INT, own, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    HOLDS(in, n, size * (size * i + ranks) - (size - 1));
    MPI_Reduce(out, in, n, MPI_INT, MPI_MAX, size - 1, WORLD);
    if (rank == size - 1) HOLDS(in, n, i + rank);
    MPI_Reduce_scatter_block(out, in, n, MPI_INT, MPI_MIN, WORLD);
    HOLDS(in, n, rank * n + i);
    MPI_Scan(out, in, n, MPI_INT, MPI_SUM, WORLD);
    HOLDS(in, n, (rank + 1) * i + rank * (rank + 1) / 2);
    MPI_Allgather(out, n, MPI_INT, in, n, MPI_INT, WORLD);
    HOLDS(in, all, i % n + i / n);
    MPI_Alltoall(out, n, MPI_INT, in, n, MPI_INT, WORLD);
    HOLDS(in, all, rank * n + i % n + i / n);
    MPI_Alltoall(MPI_IN_PLACE, n, MPI_INT, in, n, MPI_INT, WORLD);
    HOLDS(in, all, i + rank);
    MPI_Gather(out, n, MPI_INT, in, n, MPI_INT, 1, WORLD);
    if (rank == 1) HOLDS(in, all, i % n + i / n);
    MPI_Scatter(out, n, MPI_INT, in, n, MPI_INT, 1, WORLD);
    HOLDS(in, n, rank * n + i + 1);
    MPI_Bcast(out, n, MPI_INT, 1, WORLD);
    HOLDS(out, n, i + 1);
    release(kind, out), release(kind, in);
}

/* Every kernel gives the host's bits. The ints make floats of both signs and of many sizes. */
static void kernels_match_the_host(void) {
    enum { INTS = 1200 };
    const MPI_Datatype types[] = {MPI_FLOAT, MPI_DOUBLE, MPI_INT, MPI_UNSIGNED, MPI_INT64_T, MPI_UINT64_T, MPI_SHORT};
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BAND, MPI_BOR, MPI_BXOR};
    int *left[] = {allocate(HOST, INTS), allocate(DEVICE, INTS)}, *right[] = {allocate(HOST, INTS), allocate(DEVICE, INTS)};
    for (int t = 0; t < COUNT(types); t++)
        for (int o = 0; o < (t < 2 ? 4 : COUNT(ops)); o++) {
            long launches = counts[LAUNCHES];
            int bytes;
            MPI_Type_size(types[t], &bytes);
            for (int kind = HOST; kind <= DEVICE; kind++) {
                SET(left[kind], INTS, (int)(i * 2654435761u & 0xbfffffff));
                SET(right[kind], INTS, (int)(i * 2246822519u & 0xbfffffff));
                MPI_Reduce_local(left[kind * (o % 2)], right[kind], 4 * INTS / bytes, types[t], ops[o]);
            }
            HOLDS(right[DEVICE], INTS, right[HOST][i]);
            CHECK_EQ(counts[LAUNCHES] - launches, bytes >= 4);
        }
    for (int kind = HOST; kind <= DEVICE; kind++) release(kind, left[kind]), release(kind, right[kind]);
}

int main(void) {
    const int lengths[] = {1, 700, 140001};
    MPI_Op own;
    load_driver();
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD), size = size_of(WORLD);
    MPI_Op_create(subtract_one, 0, &own);
    for (int k = 0; k < COUNT(lengths); k++) {
        int n = size > 2 ? lengths[k] / 7 + 1 : lengths[k];
        collectives(DEVICE, n, own);
        collectives(rank % KINDS, n, own);
    }
    if (rank == 0) kernels_match_the_host();
    MPI_Op_free(&own);
    return finalize();
}
