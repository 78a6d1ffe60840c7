/* ranks: 1 2 4. Many short operations before one synchronisation keep their order and all arrive, whether the target
   waits in MPI or sleeps outside it; and atomic updates that span several locks of a window lose nothing. */
/* env: TERCET_SINGLE_COPY=off */
#include "check.h"

enum { CELLS = 3000, UPDATES = 2000, SPAN = 700 };

static long cells[CELLS], seen[CELLS], ones[SPAN];
static int rank, size, next;

static int place(int update) { return update * 389 % 500; }

static void update_and_fetch(MPI_Win win) {
    for (int k = 0; k < UPDATES; k++) MPI_Accumulate(ones, 1 + k % 3, MPI_LONG, next, place(k), 1 + k % 3, MPI_LONG, MPI_SUM, win);
    for (int k = 0; k < 502; k++) MPI_Get_accumulate(NULL, 0, MPI_LONG, seen + k, 1, MPI_LONG, next, k, 1, MPI_LONG, MPI_NO_OP, win);
    for (int k = 0; k < 700; k++) MPI_Put(ones, 1, MPI_LONG, next, 1000 + 2 * k, 1, MPI_LONG, win);
}

static void check_and_clear(void) {
    static long expected[CELLS];
    memset(expected, 0, sizeof expected);
    for (int k = 0; k < UPDATES; k++)
        for (int i = 0; i <= k % 3; i++) expected[place(k) + i]++;
    for (int k = 0; k < 502; k++) CHECK_EQ(seen[k], expected[k]);
    for (int k = 0; k < 700; k++) expected[1000 + 2 * k] = 1;
    for (int k = 0; k < CELLS; k++) CHECK_EQ(cells[k], expected[k]);
    memset(cells, 0, sizeof cells);
    memset(seen, 0, sizeof seen);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void in_every_epoch(MPI_Win win) {
    MPI_Group all;
    MPI_Win_get_group(win, &all);
    MPI_Win_fence(0, win);
    update_and_fetch(win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    check_and_clear();

    MPI_Win_post(all, 0, win);
    MPI_Win_start(all, 0, win);
    update_and_fetch(win);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    check_and_clear();

    if (rank % 2) usleep(20000);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
    update_and_fetch(win);
    MPI_Win_unlock(next, win);
    MPI_Barrier(MPI_COMM_WORLD);
    check_and_clear();

    MPI_Win_lock_all(0, win);
    update_and_fetch(win);
    MPI_Win_flush_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(win);
    check_and_clear();
    MPI_Win_unlock_all(win);
    MPI_Group_free(&all);
}

/* Every rank adds 1 to each cell of rank 0 twice a round: in long pieces, and singly. */
static void across_locks(MPI_Win win, const long *own) {
    enum { ROUNDS = 10 };
    MPI_Win_fence(0, win);
    for (int round = 0; round < ROUNDS; round++) {
        for (int at = 0, count; at < CELLS; at += count) {
            count = CELLS - at < SPAN - rank ? CELLS - at : SPAN - rank;
            MPI_Accumulate(ones, count, MPI_LONG, 0, at, count, MPI_LONG, MPI_SUM, win);
        }
        for (int at = 0; at < CELLS; at++) MPI_Accumulate(ones, 1, MPI_LONG, 0, at, 1, MPI_LONG, MPI_SUM, win);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    for (int at = 0; rank == 0 && at < CELLS; at++) CHECK_EQ(own[at], 2 * ROUNDS * size);
    MPI_Win_free(&win);
}

/* Seeded bursts of all kinds and lengths, some adjacent and some overlapping, against a local model of the target. */
static void mixed_bursts(MPI_Win win) {
    enum { BURST = 60, LONGEST = 1100 };
    static long model[CELLS], operands[BURST][LONGEST], fetched[BURST][LONGEST], expected[BURST][LONGEST];
    const MPI_Op ops[] = {MPI_SUM, MPI_REPLACE, MPI_NO_OP};
    unsigned seed = rank;
    memset(cells, 0, sizeof cells);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, win);
    for (int round = 0, at = 0, count = 0, kind = 0; round < 60; round++) {
        if (rank % 2 && round % 10 == 0) usleep(2000);
        memset(fetched, 0, sizeof fetched), memset(expected, 0, sizeof expected);
        for (int k = 0; k < BURST; k++) {
            at = (rand_r(&seed) % 2 ? at + count : rand_r(&seed) % (round % 3 ? CELLS : 9)) % (CELLS - LONGEST);
            count = 1 + rand_r(&seed) % (round % 2 ? LONGEST : 3);
            if (rand_r(&seed) % 4 == 0) kind = rand_r(&seed) % 5;
            long *operand = operands[k];
            for (int i = 0; i < count; i++) operand[i] = rand_r(&seed);
            MPI_Op op = ops[kind % 3];
            if (kind < 3) MPI_Get_accumulate(operand, count, MPI_LONG, fetched[k], count, MPI_LONG, next, at, count, MPI_LONG, op, win);
            else MPI_Accumulate(operand, count, MPI_LONG, next, at, count, MPI_LONG, op, win);
            if (kind < 3) memcpy(expected[k], model + at, count * sizeof *model);
            for (int i = 0; i < count && op != MPI_NO_OP; i++) model[at + i] = operand[i] + (op == MPI_SUM ? model[at + i] : 0);
        }
        MPI_Win_flush(next, win);
        CHECK(!memcmp(fetched, expected, sizeof fetched));
        for (int at = 0; at < CELLS; at += 500) MPI_Get(seen + at, 500, MPI_LONG, next, at, 500, MPI_LONG, win);
        MPI_Win_flush(next, win);
        CHECK(!memcmp(seen, model, sizeof seen));
    }
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    memset(cells, 0, sizeof cells);
}

/* Each request stands for its own operation, whichever is tested first, and one may outlive the window. */
static void with_requests(MPI_Win win, long *own) {
    enum { PIECES = 12, PIECE = CELLS / PIECES };
    MPI_Request requests[PIECES + 1];
    for (int at = 0; at < CELLS; at++) own[at] = at + rank;
    MPI_Win_lock_all(0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 0; round < 80; round++) {
        int count = round % 4 ? PIECE : 1 + round % 7, first = round % PIECES, is_done = 0;
        memset(seen, -1, sizeof seen);
        for (int k = 0; k < PIECES; k++) MPI_Rget(seen + k * PIECE, count, MPI_LONG, next, k * PIECE, count, MPI_LONG, win, requests + k);
        while (!is_done) MPI_Test(requests + first, &is_done, MPI_STATUS_IGNORE);
        CHECK_EQ(seen[first * PIECE + count - 1], first * PIECE + count - 1 + next);
        MPI_Waitall(PIECES, requests, MPI_STATUSES_IGNORE);
        for (int at = 0; at < CELLS; at++) CHECK_EQ(seen[at], at % PIECE < count ? at + next : -1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int k = 0; k <= PIECES; k++) MPI_Raccumulate(ones, 2, MPI_LONG, next, 0, 2, MPI_LONG, MPI_SUM, win, requests + k);
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ(own[1], 1 + rank + PIECES + 1);
    MPI_Win_free(&win);
    MPI_Waitall(PIECES + 1, requests, MPI_STATUSES_IGNORE);
}

int main(void) {
    MPI_Win win;
    long *allocated;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    size = size_of(MPI_COMM_WORLD);
    next = (rank + 1) % size;
    for (int k = 0; k < SPAN; k++) ones[k] = 1;
    MPI_Win_create(cells, sizeof cells, sizeof *cells, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    in_every_epoch(win);
    mixed_bursts(win);
    across_locks(win, cells);
    MPI_Win_allocate(sizeof cells, sizeof *cells, MPI_INFO_NULL, MPI_COMM_WORLD, &allocated, &win);
    memset(allocated, 0, sizeof cells);
    across_locks(win, allocated);
    MPI_Win_create(cells, sizeof cells, sizeof *cells, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    with_requests(win, cells);
    MPI_Win_allocate(sizeof cells, sizeof *cells, MPI_INFO_NULL, MPI_COMM_WORLD, &allocated, &win);
    with_requests(win, allocated);
    return MPI_Finalize();
}
