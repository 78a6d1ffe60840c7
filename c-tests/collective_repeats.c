/* ranks: 2 3 5 12 19. Collectives stay right when repeated often enough to move into shared memory. */
/* env: TERCET_CROWDING=off */
#include "check.h"

#include <stddef.h>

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

struct digits { int unsent; long value; short places; };

static void append(void *in, void *inout, int *count, MPI_Datatype *type) {
    struct digits *left = in, *right = inout;
    (void)type;
    for (int i = 0; i < *count; i++) right[i].value |= left[i].value << right[i].places, right[i].places += left[i].places;
}

/* A user's operation that does not commute, on structs with gaps, which keep what they hold. */
static void own_structs(MPI_Comm comm, int length) {
    static struct digits all[LONGEST];
    const MPI_Aint fields[] = {offsetof(struct digits, value), offsetof(struct digits, places)};
    MPI_Datatype sent, type;
    MPI_Op op;
    MPI_Type_create_struct(2, (int[]){1, 1}, fields, (MPI_Datatype[]){MPI_LONG, MPI_SHORT}, &sent);
    MPI_Type_create_resized(sent, 0, sizeof *all, &type), MPI_Type_commit(&type), MPI_Op_create(append, 0, &op);
    for (int i = 0; i < length; i++) all[i] = (struct digits){rank, (rank + i) % 8, 3};
    MPI_Allreduce(MPI_IN_PLACE, all, length, type, op, comm);
    for (int i = 0; i < length; i++) {
        long expected = 0;
        for (int r = 0; r < size; r++) expected = expected << 3 | (r + i) % 8;
        CHECK(all[i].value == expected && all[i].places == 3 * size && all[i].unsent == rank);
    }
    MPI_Op_free(&op), MPI_Type_free(&type), MPI_Type_free(&sent);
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

/* These share each pair's boxes. In some turns a block of rank 1's is too long for its box, and lies in its slot. */
static void transposes_and_scattered_sums(MPI_Comm comm) {
    int sent[size], got[size], from[size], to[size];
    for (int turn = 0; turn < 24; turn++) {
        int length = (int[]){3, 70, 300, 2000}[turn % 4], longer = turn % 3 ? length : 7000;
        for (int other = 0; other < size; other++) {
            sent[other] = rank == 1 && other == 0 ? longer : length, got[other] = rank == 0 && other == 1 ? longer : length;
            from[other] = other ? from[other - 1] + sent[other - 1] : 0, to[other] = other ? to[other - 1] + got[other - 1] : 0;
            for (int i = 0; i < sent[other]; i++) operand[from[other] + i] = (turn + i) * size + rank + 0.125 * other;
        }
        MPI_Alltoallv(operand, sent, from, MPI_DOUBLE, result, got, to, MPI_DOUBLE, comm);
        for (int other = 0; other < size; other++)
            for (int i = 0; i < got[other]; i++) CHECK(result[to[other] + i] == (turn + i) * size + other + 0.125 * rank);
        if (turn % 5 == 0) continue;
        for (int i = 0; i < length * size; i++) result[i] = turn + i;
        MPI_Reduce_scatter_block(MPI_IN_PLACE, result, length, MPI_DOUBLE, MPI_SUM, comm);
        for (int i = 0; i < length; i++) CHECK(result[i] == size * (turn + rank * length + i));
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
        for (int i = 0; i < COUNT(LENGTHS) && made < 2; i++) own_structs(comm, LENGTHS[i]);
        if (made < 2) long_broadcasts(comm), transposes_and_scattered_sums(comm);
        nobody_leaves_before_the_last_comes(comm);
        if (made == 0 && size < 12) count_comes_round(comm);
        if (made == 0) MPI_Comm_free(&comm);
    }
    return MPI_Finalize();
}
