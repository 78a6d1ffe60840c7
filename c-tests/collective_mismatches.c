/* ranks: 2 5. Lengths that differ, be one zero or far longer, fail somewhere and hang nowhere, also in shared memory. */
/* env: TERCET_CROWDING=off */
#include "check.h"

enum { LONGEST = 150000, KINDS = 11, WARM_UP = 520 };
static const int COUNTS[] = {0, 1, 300, 5000, LONGEST};
static int rank, size, *in, *out;

static int call(int kind, int count, int root, MPI_Comm comm) {
    int counts[size], starts[size], failed;
    MPI_Request request;
    for (int other = 0; other < size; other++) counts[other] = count, starts[other] = other * count;
    switch (kind) {
    case 0: return MPI_Allreduce(in, out, count, MPI_INT, MPI_SUM, comm);
    case 1: return MPI_Bcast(out, count, MPI_INT, root, comm);
    case 2: return MPI_Reduce(in, out, count, MPI_INT, MPI_SUM, root, comm);
    case 3: return MPI_Scan(in, out, count, MPI_INT, MPI_SUM, comm);
    case 4: return MPI_Reduce_scatter_block(in, out, count, MPI_INT, MPI_SUM, comm);
    case 5: return MPI_Allgather(in, count, MPI_INT, out, count, MPI_INT, comm);
    case 6: return MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, out, count, MPI_INT, comm);
    case 7: return MPI_Alltoallv(in, counts, starts, MPI_INT, out, counts, starts, MPI_INT, comm);
    case 8: return failed = MPI_Iallreduce(in, out, count, MPI_INT, MPI_SUM, comm, &request), failed || MPI_Wait(&request, MPI_STATUS_IGNORE);
    case 9: return MPI_Gather(in, count, MPI_INT, out, count, MPI_INT, root, comm);
    default: return MPI_Scatterv(in, counts, starts, MPI_INT, out, count, MPI_INT, root, comm);
    }
}

static void every_pair_of_lengths(int kind, MPI_Comm comm) {
    for (int usual = 0; usual < COUNT(COUNTS); usual++)
        for (int odd = 0; odd < COUNT(COUNTS); odd++) {
            int count = COUNTS[rank == (usual + 2 * odd) % size ? odd : usual];
            int failed = call(kind, count, odd % size, comm) != MPI_SUCCESS;
            CHECK_ERROR(MPI_Allreduce(MPI_IN_PLACE, &failed, 1, MPI_INT, MPI_LOR, comm), MPI_SUCCESS);
            /* A block of a gather or scatter may be shorter than its receiver's buffer. */
            if (kind < 9 || usual == odd || usual * odd == 0) CHECK_EQ(failed, usual != odd);
        }
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    in = calloc(LONGEST * size, sizeof *in), out = calloc(LONGEST * size, sizeof *out);
    for (int kind = 0; kind < KINDS; kind++) every_pair_of_lengths(kind, MPI_COMM_WORLD);
    for (int turn = 0; turn < WARM_UP; turn++) MPI_Barrier(MPI_COMM_WORLD);
    for (int kind = 0; kind < 2; kind++) every_pair_of_lengths(kind, MPI_COMM_WORLD);
    free(in), free(out);
    return MPI_Finalize();
}
