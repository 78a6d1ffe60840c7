/* ranks: 2 4. Bad arguments and mismatched lengths give their class, and leave the communicator usable. */
#include "check.h"

#define WORLD MPI_COMM_WORLD
static int rank, size, in[16], out[16];

static void bad_arguments(void) {
    int counts[] = {1, -1, 1, 1}, ones[] = {1, 1, 1, 1}, displs[] = {0, 1, 2, 3};
    CHECK_ERROR(MPI_Bcast(in, 1, MPI_INT, size, WORLD), MPI_ERR_ROOT);
    CHECK_ERROR(MPI_Bcast(in, 1, MPI_INT, MPI_ROOT, WORLD), MPI_ERR_ROOT);
    CHECK_ERROR(MPI_Bcast(in, -1, MPI_INT, 0, WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Ibarrier(WORLD, NULL), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Allreduce(in, in, 2, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Allreduce(in, MPI_IN_PLACE, 2, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Allreduce(in, out, 1, MPI_FLOAT, MPI_BXOR, WORLD), MPI_ERR_OP);
    CHECK_ERROR(MPI_Scan(in, out, 1, MPI_INT, MPI_REPLACE, WORLD), MPI_ERR_OP);
    CHECK_ERROR(MPI_Reduce_scatter(in, out, counts, MPI_INT, MPI_SUM, WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Allgather(in, 1, MPI_INT, out, 1, MPI_DATATYPE_NULL, WORLD), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Allgather_c(in, 1, MPI_INT, out, INT64_MAX / 2, MPI_INT, WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Allgatherv(in, 1, MPI_INT, out, counts, displs, MPI_INT, WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Allgatherv(in, 1, MPI_INT, out, ones, NULL, MPI_INT, WORLD), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Allgatherv(in, 1, MPI_INT, NULL, ones, ones, MPI_INT, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Alltoall(in, 1, MPI_INT, in, 1, MPI_INT, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Neighbor_alltoall(in, 1, MPI_INT, out, 1, MPI_INT, WORLD), MPI_ERR_TOPOLOGY);
    if (rank > 0) CHECK_ERROR(MPI_Reduce(MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM, 0, WORLD), MPI_ERR_BUFFER);
}

/* Open MPI takes a send buffer that is the rank's own block as being in place. */
static void own_block_aliased(void) {
    out[rank] = rank;
#ifdef OPEN_MPI
    CHECK_ERROR(MPI_Allgather(out + rank, 1, MPI_INT, out, 1, MPI_INT, WORLD), MPI_SUCCESS);
    for (int r = 0; r < size; r++) CHECK_EQ(out[r], r);
#else
    CHECK_ERROR(MPI_Allgather(out + rank, 1, MPI_INT, out, 1, MPI_INT, WORLD), MPI_ERR_BUFFER);
#endif
}

static void mismatched_lengths(void) {
    in[2] = rank;
    CHECK_ERROR(MPI_Bcast(in, rank ? 2 : 3, MPI_INT, 0, WORLD), rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_EQ(in[2], rank);
    CHECK_ERROR(MPI_Bcast(in, rank ? 3 : 2, MPI_INT, 0, WORLD), rank ? MPI_ERR_NOT_SAME : MPI_SUCCESS);
    CHECK(MPI_Allreduce(in, out, rank ? 2 : 3, MPI_INT, MPI_SUM, WORLD) != MPI_SUCCESS);
    out[size] = -1;
    CHECK_ERROR(MPI_Alltoall(in, 2, MPI_INT, out, 1, MPI_INT, WORLD), MPI_ERR_TRUNCATE);
    CHECK_EQ(out[size], -1);
}

static void never_called(void *a, void *b, int *count, MPI_Datatype *datatype) {
    FAIL("an operation on %d elements at %p and %p of %p", *count, a, b, (void *)datatype);
}

static void nothing_needs_no_buffer(void) {
    MPI_Op ops[] = {MPI_SUM, MPI_OP_NULL};
    MPI_Op_create(never_called, 0, &ops[1]);
    for (int i = 0; i < COUNT(ops); i++) {
        CHECK_ERROR(MPI_Allreduce(NULL, NULL, 0, MPI_DOUBLE, ops[i], WORLD), MPI_SUCCESS);
        CHECK_ERROR(MPI_Reduce(NULL, NULL, 0, MPI_DOUBLE, ops[i], size - 1, WORLD), MPI_SUCCESS);
        CHECK_ERROR(MPI_Reduce_scatter_block(NULL, NULL, 0, MPI_DOUBLE, ops[i], WORLD), MPI_SUCCESS);
        CHECK_ERROR(MPI_Exscan(NULL, NULL, 0, MPI_DOUBLE, ops[i], WORLD), MPI_SUCCESS);
    }
    CHECK_ERROR(MPI_Bcast(NULL, 0, MPI_INT, 0, WORLD), MPI_SUCCESS);
    CHECK_ERROR(MPI_Allgather(NULL, 0, MPI_INT, NULL, 0, MPI_INT, WORLD), MPI_SUCCESS);
    CHECK_ERROR(MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, NULL, 0, MPI_INT, WORLD), MPI_SUCCESS);
    MPI_Op_free(&ops[1]);
}

int main(int argc, char **argv) {
    int total = 1;
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD), size = size_of(WORLD);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    bad_arguments();
    own_block_aliased();
    nothing_needs_no_buffer();
    mismatched_lengths();
    CHECK_ERROR(MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, WORLD), MPI_SUCCESS);
    CHECK_EQ(total, size);
    return MPI_Finalize();
}
