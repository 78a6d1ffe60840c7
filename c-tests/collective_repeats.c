/* ranks: 2 3 5 12 19. Barriers, allreduces and broadcasts stay right when repeated often enough to move into shared memory. */
/* env: TERCET_CROWDING=off */
#include "check.h"

enum { WARM_UP = 520, LONGEST = 70001, COMMUNICATORS = 10 };
static const int LENGTHS[] = {1, 2, 7, 8, 255, 256, 5000, 12001, LONGEST};
static int rank, size;
static double operand[LONGEST], result[LONGEST], started[LONGEST];

/* The sum rounds differently in any other order, so this also compares the order with the nonblocking call's. */
static void same_bits_as_nonblocking(MPI_Comm comm, int length) {
    MPI_Request request;
    for (int i = 0; i < length; i++) operand[i] = 1.0 / (3 + rank + i);
    MPI_Iallreduce(operand, started, length, MPI_DOUBLE, MPI_SUM, comm, &request);
    MPI_Allreduce(operand, result, length, MPI_DOUBLE, MPI_SUM, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, operand, length, MPI_DOUBLE, MPI_SUM, comm);
    CHECK(!memcmp(result, started, length * sizeof *result) && !memcmp(operand, started, length * sizeof *result));
}

static void padded_pairs(MPI_Comm comm, int length) {
    static struct { double value; int index; } pairs[LONGEST];
    for (int i = 0; i < length; i++) pairs[i].value = (i + rank) % size, pairs[i].index = rank;
    MPI_Allreduce(MPI_IN_PLACE, pairs, length, MPI_DOUBLE_INT, MPI_MINLOC, comm);
    for (int i = 0; i < length; i++) CHECK(pairs[i].value == 0 && (i + pairs[i].index) % size == 0);
}

/* Several segments and a part of one, with gaps at every other rank, between allreduces that use the same memory. */
static void long_broadcasts(MPI_Comm comm) {
    enum { WORDS = 140001 };
    static int words[2 * WORDS];
    int stride = 1 + rank % 2;
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_INT, 0, stride * sizeof *words, &type);
    MPI_Type_commit(&type);
    for (int turn = 0; turn < 3; turn++) {
        int root = (size - 1 + turn) % size, wrong = 0;
        for (int i = 0; i < WORDS; i++) words[stride * i] = rank == root ? turn + i : -1;
        CHECK_ERROR(MPI_Bcast(words, WORDS, type, root, comm), MPI_SUCCESS);
        if (turn) same_bits_as_nonblocking(comm, 5000);
        for (int i = 0; i < WORDS; i++) wrong += words[stride * i] != turn + i;
        CHECK_EQ(wrong, 0);
    }
    MPI_Type_free(&type);
}

/* Past the wrap of the count in shared memory, with runs of vectors that are too long for it. */
static void count_comes_round(MPI_Comm comm) {
    for (int turn = 0; turn < 1200; turn++) {
        int length = turn % 400 > 190 && turn % 400 < 260 ? 300 : 1;
        for (int i = 0; i < length; i++) operand[i] = turn + i;
        MPI_Allreduce(operand, result, length, MPI_DOUBLE, MPI_SUM, comm);
        CHECK_EQ(result[length - 1], size * (turn + length - 1));
    }
}

/* The others fall asleep meanwhile. */
static void nobody_leaves_before_the_last_comes(MPI_Comm comm) {
    double came = MPI_Wtime();
    if (rank == 1) usleep(20000), came = MPI_Wtime();
    MPI_Barrier(comm);
    double left = MPI_Wtime();
    MPI_Bcast(&came, 1, MPI_DOUBLE, 1, comm);
    CHECK(came <= left);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    for (int made = 0; made < COMMUNICATORS; made++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        for (int turn = 0, sum; turn < (made < 2 || size < 12 ? WARM_UP : 40); turn++) {
            MPI_Allreduce(&(int){turn + rank}, &sum, 1, MPI_INT, MPI_SUM, comm);
            CHECK_EQ(sum, size * turn + size * (size - 1) / 2);
        }
        CHECK(MPI_Allreduce(operand, result, rank ? 2 : 3, MPI_DOUBLE, MPI_SUM, comm) != MPI_SUCCESS);
        CHECK(MPI_Allreduce(operand, result, rank < size - 1 ? 2 : 1, MPI_INT, MPI_SUM, comm) != MPI_SUCCESS || made > 1);
        for (int i = 0; i < COUNT(LENGTHS); i++) same_bits_as_nonblocking(comm, LENGTHS[i]), padded_pairs(comm, LENGTHS[i]);
        if (made < 2) long_broadcasts(comm);
        nobody_leaves_before_the_last_comes(comm);
        if (made == 0 && size < 12) count_comes_round(comm);
        if (made == 0) MPI_Comm_free(&comm);
    }
    return MPI_Finalize();
}
