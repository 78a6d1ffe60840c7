/* ranks: 1 2 3. Every one-sided operation moves the right values, on every flavour of window. */
/* env: TERCET_SINGLE_COPY=off */
#include "windows.h"

enum { LONGEST = 20011 };
static int out[3 * LONGEST], in[3 * LONGEST];
static int rank, size, left, right;

/* `count` ints, `stride` apart. */
static MPI_Datatype strided(int count, int stride) {
    MPI_Datatype type;
    MPI_Type_vector(count, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static void any_layouts(enum flavor flavor, int count, int origin_stride, int target_stride) {
    struct window w = open_window(flavor, (3 * count + 1) * sizeof(int));
    MPI_Datatype here = strided(count, origin_stride), there = strided(count, target_stride);
    int first = target_stride < 0 ? 2 * count : 1, *cells = (int *)w.base + first;
    MPI_Aint at = w.starts[right] + first * sizeof(int);
    for (int i = 0; i < count; i++) out[i * origin_stride] = 7 * i + rank;

    MPI_Win_fence(MPI_MODE_NOPRECEDE, w.win);
    MPI_Put(out, 1, here, right, at, 1, there, w.win);
    MPI_Win_fence(0, w.win);
    MPI_Accumulate(out, 1, here, right, at, 1, there, MPI_SUM, w.win);
    MPI_Get_accumulate(out, 1, here, in, count, MPI_INT, right, at, 1, there, MPI_SUM, w.win);
    MPI_Win_fence(0, w.win);
    for (int i = 0; i < count; i++) CHECK_EQ(in[i], 2 * (7 * i + rank));
    MPI_Get(in, 1, here, right, at, 1, there, w.win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w.win);
    for (int i = 0; i < count; i++) {
        CHECK_EQ(in[i * origin_stride], 3 * (7 * i + rank));
        CHECK_EQ(cells[i * target_stride], 3 * (7 * i + left));
        cells[i * target_stride] = 0;
    }
    for (int i = 0; i < 3 * count + 1; i++) CHECK_EQ(((int *)w.base)[i], 0);
    MPI_Type_free(&here), MPI_Type_free(&there);
    close_window(&w);
}

#define COMPLETED(call) (call, MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_Win_flush(right, w.win))

static void requests_and_large_counts(enum flavor flavor) {
    struct window w = open_window(flavor, sizeof(long));
    MPI_Aint at = w.starts[right];
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Datatype type = MPI_LONG;
    long two = 2, nine = 9, seen;
    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, w.win);
    COMPLETED(MPI_Rput(&nine, 1, type, right, at, 1, type, w.win, &request));
    COMPLETED(MPI_Raccumulate(&two, 1, type, right, at, 1, type, MPI_PROD, w.win, &request));
    COMPLETED(MPI_Rget_accumulate(&two, 1, type, &seen, 1, type, right, at, 1, type, MPI_BXOR, w.win, &request));
    CHECK_EQ(seen, 18);
    COMPLETED(MPI_Rget(&seen, 1, type, right, at, 1, type, w.win, &request));
    CHECK_EQ(seen, 16);
    COMPLETED(MPI_Rput_c(&two, 1, type, right, at, 1, type, w.win, &request));
    COMPLETED(MPI_Raccumulate_c(&nine, 1, type, right, at, 1, type, MPI_SUM, w.win, &request));
    COMPLETED(MPI_Rget_accumulate_c(&nine, 1, type, &seen, 1, type, right, at, 1, type, MPI_MIN, w.win, &request));
    CHECK_EQ(seen, 11);
    COMPLETED(MPI_Rget_c(&seen, 1, type, right, at, 1, type, w.win, &request));
    CHECK_EQ(seen, 9);
    COMPLETED(MPI_Put_c(&two, 1, type, right, at, 1, type, w.win));
    COMPLETED(MPI_Accumulate_c(&two, 1, type, right, at, 1, type, MPI_SUM, w.win));
    COMPLETED(MPI_Get_accumulate_c(&nine, 1, type, &seen, 1, type, right, at, 1, type, MPI_REPLACE, w.win));
    CHECK_EQ(seen, 4);
    COMPLETED(MPI_Get_c(&seen, 1, type, right, at, 1, type, w.win));
    CHECK_EQ(seen, 9);
    COMPLETED(MPI_Rput(&two, 1, type, MPI_PROC_NULL, 0, 1, type, w.win, &request));
    COMPLETED(MPI_Put(NULL, 0, type, right, at, 0, type, w.win));
    seen = 0;
    COMPLETED(MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, &seen, 1, type, right, at, 1, type, MPI_NO_OP, w.win));
    CHECK_EQ(seen, 9);
    MPI_Win_unlock(right, w.win);
    close_window(&w);
}

/* Three kinds of update race on one cell, and none may be lost. */
static void atomicity(enum flavor flavor) {
    enum { ROUNDS = 100, CELLS = 300 };
    struct window w = open_window(flavor, CELLS * sizeof(int));
    int one = 1, before, last = -1;
    for (int i = 0; i < CELLS; i++) out[i] = 1;
    MPI_Win_lock_all(0, w.win);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Accumulate(out, CELLS, MPI_INT, 0, w.starts[0], CELLS, MPI_INT, MPI_SUM, w.win);
        MPI_Fetch_and_op(&one, &before, MPI_INT, 0, w.starts[0], MPI_SUM, w.win);
        MPI_Win_flush_local(0, w.win);
        CHECK(before > last);
        int expected, wanted;
        do {
            expected = before, wanted = expected + 1;
            MPI_Compare_and_swap(&wanted, &expected, &before, MPI_INT, 0, w.starts[0], w.win);
            MPI_Win_flush_local_all(w.win);
        } while (before != expected);
        last = wanted;
    }
    MPI_Win_flush_all(w.win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Fetch_and_op(NULL, &before, MPI_INT, 0, w.starts[0], MPI_NO_OP, w.win);
    MPI_Win_unlock_all(w.win);
    CHECK_EQ(before, 3 * ROUNDS * size);
    if (rank == 0) CHECK_EQ(((int *)w.base)[CELLS - 1], ROUNDS * size);
    close_window(&w);
}

enum { PAIRS = 2500 }; /* more than one command or request holds */

/* Against a stored (5, 50): a smaller value, a tie and a larger value, each with a lower and a higher index. */
#define PADDED_PAIRS(T, type) \
    do { \
        struct { T value; int index; } offer[PAIRS], old[PAIRS], *stored; \
        struct window w = open_window(flavor, sizeof offer); \
        stored = w.base; \
        for (int i = 0; i < PAIRS; i++) { \
            stored[i].value = 5, stored[i].index = 50; \
            offer[i].value = 4 + i % 6 / 2, offer[i].index = i % 2 ? 90 : 10; \
        } \
        MPI_Win_fence(0, w.win); \
        MPI_Get_accumulate(offer, PAIRS, type, old, PAIRS, type, right, w.starts[right], PAIRS, type, MPI_MAXLOC, w.win); \
        MPI_Win_fence(0, w.win); \
        for (int i = 0; i < PAIRS; i++) { \
            CHECK(old[i].value == 5 && old[i].index == 50); \
            CHECK_EQ(stored[i].value, i % 6 < 4 ? 5 : 6); \
            CHECK_EQ(stored[i].index, ((int[]){50, 50, 10, 50, 10, 90})[i % 6]); \
        } \
        close_window(&w); \
    } while (0)

static void pairs(enum flavor flavor) {
    PADDED_PAIRS(short, MPI_SHORT_INT);
    PADDED_PAIRS(int, MPI_2INT);
    PADDED_PAIRS(long, MPI_LONG_INT);
    PADDED_PAIRS(double, MPI_DOUBLE_INT);
    PADDED_PAIRS(long double, MPI_LONG_DOUBLE_INT);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD), left = neighbour(-1), right = neighbour(1);
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        const int counts[] = {1, 9, LONGEST};
        for (int i = 0; i < COUNT(counts); i++) {
            any_layouts(flavor, counts[i], 1, 1);
            any_layouts(flavor, counts[i], 2, 1);
            any_layouts(flavor, counts[i], 1, 3);
            any_layouts(flavor, counts[i], 3, -2);
        }
        requests_and_large_counts(flavor);
        atomicity(flavor);
        pairs(flavor);
    }
    return MPI_Finalize();
}
