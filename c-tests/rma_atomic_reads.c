/* ranks: 2 4. A read with MPI_NO_OP sees all of an accumulation or none, and fetching calls keep their place among others. */
#include "check.h"

enum { WORDS = 6000, ROUNDS = 1500 };

static long ones[WORDS], seen[WORDS];

/* Odd ranks add to `count` words of rank 0's, which may lie in several zones, while even ones read them. */
static void read_beside_writers(MPI_Win win, int first, int count) {
    int rank = rank_in(MPI_COMM_WORLD);
    long last = 0;
    MPI_Get_accumulate(NULL, 0, MPI_LONG, &last, 1, MPI_LONG, 0, first, 1, MPI_LONG, MPI_NO_OP, win);
    MPI_Win_flush(0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    long goal = last + ROUNDS * (size_of(MPI_COMM_WORLD) / 2);
    for (int round = 0; rank % 2 ? round < ROUNDS : last < goal; round++) {
        if (rank % 2) MPI_Accumulate(ones, count, MPI_LONG, 0, first, count, MPI_LONG, MPI_SUM, win);
        else MPI_Get_accumulate(ones, round % 2 * count, MPI_LONG, seen, count, MPI_LONG, 0, first, count, MPI_LONG, MPI_NO_OP, win);
        MPI_Win_flush(0, win);
        if (rank % 2) continue;
        CHECK(seen[0] >= last && seen[0] <= goal);
        for (int i = 1; i < count; i++) CHECK_EQ(seen[i], seen[0]);
        last = seen[0];
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void keep_order(MPI_Win win) {
    int target = (rank_in(MPI_COMM_WORLD) + 1) % size_of(MPI_COMM_WORLD);
    for (long round = 0; round < 200; round++) {
        long value = 10 * round, other = -round, fetched[4];
        MPI_Accumulate(&value, 1, MPI_LONG, target, 0, 1, MPI_LONG, MPI_REPLACE, win);
        for (int i = 0; i < 3; i++) MPI_Accumulate(ones, 1, MPI_LONG, target, 0, 1, MPI_LONG, MPI_SUM, win);
        MPI_Fetch_and_op(ones, &fetched[0], MPI_LONG, target, 0, MPI_SUM, win);
        MPI_Fetch_and_op(ones, &fetched[1], MPI_LONG, target, 0, MPI_NO_OP, win);
        MPI_Fetch_and_op(&value, &fetched[2], MPI_LONG, target, 0, MPI_REPLACE, win);
        MPI_Compare_and_swap(&other, &value, &fetched[3], MPI_LONG, target, 0, win);
        MPI_Win_flush(target, win);
        CHECK(fetched[0] == value + 3 && fetched[1] == value + 4 && fetched[2] == value + 4 && fetched[3] == value);
    }
}

int main(void) {
    static long own[WORDS];
    MPI_Init(NULL, NULL);
    for (int i = 0; i < WORDS; i++) ones[i] = 1;
    for (int is_allocated = 0; is_allocated < 2; is_allocated++) {
        MPI_Win win;
        long *base = own;
        if (is_allocated) MPI_Win_allocate(sizeof own, sizeof *own, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
        else MPI_Win_create(own, sizeof own, sizeof *own, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        memset(base, 0, sizeof own);
        MPI_Win_lock_all(0, win);
        MPI_Win_sync(win);
        MPI_Barrier(MPI_COMM_WORLD);
        read_beside_writers(win, 1, 7);
        read_beside_writers(win, 8, 500);
        read_beside_writers(win, 1000, WORDS - 1000);
        keep_order(win);
        MPI_Win_unlock_all(win);
        MPI_Win_free(&win);
    }
    return MPI_Finalize();
}
