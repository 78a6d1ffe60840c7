/* ranks: 1 2 5. Windows of a few bytes, as for a shared counter: no update is lost, whichever calls and types meet in one
   word, and the bytes beside it stay as they are. */
#include "windows.h"

enum { ROUNDS = 400 };
static int rank, size;

static struct window open_locked(enum flavor flavor, MPI_Aint bytes) {
    struct window w = open_window(flavor, bytes);
    MPI_Win_lock_all(0, w.win);
    MPI_Win_sync(w.win);
    MPI_Barrier(MPI_COMM_WORLD);
    return w;
}

static void settle(struct window *w) {
    MPI_Win_flush_all(w->win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(w->win);
}

static void close_locked(struct window *w) {
    MPI_Win_unlock_all(w->win);
    close_window(w);
}

/* Every ticket is drawn once, by a sum or by a comparison. */
static void draw_tickets(enum flavor flavor) {
    struct window w = open_locked(flavor, sizeof(long));
    long one = 1, sum = 0, ticket = 0, all = (long)ROUNDS * size;
    for (int round = 0; round < ROUNDS; round++) {
        if ((round + rank) % 3) MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, w.starts[0], MPI_SUM, w.win);
        else
            for (long guess = -1; guess != ticket;) {
                long next = (guess = ticket) + 1;
                MPI_Compare_and_swap(&next, &guess, &ticket, MPI_LONG, 0, w.starts[0], w.win);
                MPI_Win_flush(0, w.win);
            }
        MPI_Win_flush(0, w.win);
        sum += ticket;
    }
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(sum, all * (all - 1) / 2);
    close_locked(&w);
}

static void add_doubles(enum flavor flavor) {
    struct window w = open_locked(flavor, sizeof(double));
    double half = 0.5, before, last = -1;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Fetch_and_op(&half, &before, MPI_DOUBLE, 0, w.starts[0], MPI_SUM, w.win);
        MPI_Win_flush(0, w.win);
        CHECK(before > last);
        last = before;
    }
    settle(&w);
    CHECK(rank > 0 || *(double *)w.base == half * ROUNDS * size);
    close_locked(&w);
}

/* An int, and two shorts that a derived type adds to together. */
static void share_a_word(enum flavor flavor) {
    struct window w = open_locked(flavor, 8);
    MPI_Datatype backwards;
    MPI_Type_vector(2, 1, -1, MPI_SHORT, &backwards);
    MPI_Type_commit(&backwards);
    short steps[] = {1, 2}, seen[2];
    int minus = -1;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Accumulate(&minus, 1, MPI_INT, 0, w.starts[0], 1, MPI_INT, MPI_SUM, w.win);
        MPI_Get_accumulate(steps, 2, MPI_SHORT, seen, 2, MPI_SHORT, 0, w.starts[0] + 6, 1, backwards, MPI_SUM, w.win);
        MPI_Win_flush(0, w.win);
        CHECK_EQ(seen[1], 2 * seen[0]);
    }
    settle(&w);
    CHECK(rank > 0 || (*(int *)w.base == -ROUNDS * size && ((short *)w.base)[3] == ROUNDS * size));
    MPI_Type_free(&backwards);
    close_locked(&w);
}

/* In a shared window, the parts of several ranks lie in one word, and some lie across two. */
static void stay_within(enum flavor flavor) {
    struct window w = open_locked(flavor, 3);
    unsigned char ones[] = {1, 1};
    volatile unsigned char *own = w.base;
    for (int round = 0; round < ROUNDS; round++) {
        for (int to = 0; to < size; to++)
            MPI_Accumulate(ones, 2, MPI_UNSIGNED_CHAR, to, w.starts[to], 2, MPI_UNSIGNED_CHAR, MPI_SUM, w.win);
        own[2]++;
    }
    settle(&w);
    CHECK(own[0] == ROUNDS * size % 256 && own[1] == own[0] && own[2] == ROUNDS % 256);
    close_locked(&w);
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        draw_tickets(flavor);
        add_doubles(flavor);
        share_a_word(flavor);
        stay_within(flavor);
    }
    return MPI_Finalize();
}
