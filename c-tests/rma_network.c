/* ranks: 3. What RDMA must not change: counters lose no update, reads keep their place among updates, and
   MPI_Win_lock_all waits for an exclusive lock only when it needs that target. */
/* env: TERCET_RDMA=on */
#include "windows.h"

#include <stddef.h>

enum { ROUNDS = 100, BYTES = 1 << 16 };

static int rank, size;

struct counters {
    int64_t fetched, added, swapped, largest, flipped, compared;
    double real;
};

#define AT(member) 0, offsetof(struct counters, member)
#define EACH(member, type) 1, type, AT(member), 1, type

static void counters_lose_no_update(enum flavor flavor) {
    struct window w = open_window(flavor, sizeof(struct counters));
    int64_t one = 1, bit = 1 << rank, last = -1, seen, taken = 0;
    double half = 0.5;
    MPI_Win_lock_all(0, w.win);
    for (int64_t round = 1; round <= ROUNDS; round++) {
        int64_t mine = round * size + rank, expected = 0, next = 1;
        MPI_Request request;
        MPI_Accumulate(&one, EACH(added, MPI_INT64_T), MPI_SUM, w.win);
        MPI_Accumulate(&mine, EACH(largest, MPI_INT64_T), MPI_MAX, w.win);
        MPI_Accumulate(&half, EACH(real, MPI_DOUBLE), MPI_SUM, w.win);
        MPI_Raccumulate(&bit, EACH(flipped, MPI_INT64_T), MPI_BXOR, w.win, &request);
        MPI_Fetch_and_op(NULL, &seen, MPI_INT64_T, AT(flipped), MPI_NO_OP, w.win);
        MPI_Win_flush_local(0, w.win);
        CHECK_EQ(seen & bit, round % 2 * bit);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Fetch_and_op(&one, &seen, MPI_INT64_T, AT(fetched), MPI_SUM, w.win);
        MPI_Win_flush_local(0, w.win);
        CHECK(seen > last);
        last = seen;
        MPI_Fetch_and_op(&mine, &seen, MPI_INT64_T, AT(swapped), MPI_REPLACE, w.win);
        MPI_Win_flush_local(0, w.win);
        taken += seen - mine;
        for (;; expected = seen, next = seen + 1) {
            MPI_Compare_and_swap(&next, &expected, &seen, MPI_INT64_T, AT(compared), w.win);
            MPI_Win_flush_local(0, w.win);
            if (seen == expected) break;
        }
    }
    MPI_Win_unlock_all(w.win);
    MPI_Allreduce(MPI_IN_PLACE, &taken, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    const struct counters *own = w.base;
    if (rank == 0) {
        CHECK(own->fetched == ROUNDS * size && own->added == ROUNDS * size && own->compared == ROUNDS * size);
        CHECK(own->swapped == -taken && own->flipped == 0 && own->real == half * ROUNDS * size);
        CHECK_EQ(own->largest, (ROUNDS + 1) * size - 1);
    }
    close_window(&w);
}

static void reads_keep_their_place(enum flavor flavor) {
    static unsigned char values[2][BYTES], got[3][BYTES];
    struct window w = open_window(flavor, BYTES);
    int to = neighbour(1);
    MPI_Win_lock_all(0, w.win);
    for (int round = 0, n = BYTES; n > 0; round++, n /= 2) {
        for (int k = 0; k < 3; k++) {
            MPI_Get_accumulate(NULL, 0, MPI_BYTE, got[k], n, MPI_BYTE, to, 0, n, MPI_BYTE, MPI_NO_OP, w.win);
            if (k == 2) break;
            memset(values[k], 2 * round + k + 1, n);
            MPI_Accumulate(values[k], n, MPI_BYTE, to, 0, n, MPI_BYTE, MPI_REPLACE, w.win);
        }
        MPI_Win_flush_local_all(w.win);
        for (int i = 0; i < 3 * n; i++) CHECK_EQ(got[i / n][i % n], 2 * round + i / n);
    }
    MPI_Win_unlock_all(w.win);
    close_window(&w);
}

/* Rank 0 holds rank 1's lock until rank 2 has made calls that must not wait for it. */
static void lock_all_waits_only_for_its_targets(void) {
    struct window w = open_window(ALLOCATED, 4096);
    char names[2][MPI_MAX_PROCESSOR_NAME];
    int length, value = 7, seen = 0;
    MPI_Request request;
    MPI_Get_processor_name(names[0], &length);
    MPI_Get_processor_name(names[1], &length);
    MPI_Bcast(names[1], sizeof names[1], MPI_CHAR, 1, MPI_COMM_WORLD);
    int is_remote = strcmp(names[0], names[1]) != 0;
    MPI_Bcast(&is_remote, 1, MPI_INT, 2, MPI_COMM_WORLD);
    if (rank == 0) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, w.win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 2) {
        if (!is_remote) MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
        MPI_Win_lock_all(0, w.win);
        MPI_Rget(&seen, 1, MPI_INT, 1, 0, 1, MPI_INT, w.win, &request);
        if (is_remote) MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(seen, value);
        MPI_Win_unlock_all(w.win);
    } else if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        usleep(20000);
        MPI_Put(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, w.win);
        MPI_Win_unlock(1, w.win);
    }
    close_window(&w);
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    counters_lose_no_update(ALLOCATED);
    counters_lose_no_update(CREATED);
    reads_keep_their_place(ALLOCATED);
    reads_keep_their_place(CREATED);
    lock_all_waits_only_for_its_targets();
    return MPI_Finalize();
}
