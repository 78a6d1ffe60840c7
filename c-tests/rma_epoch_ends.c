/* ranks: 2 3 7. Puts that wait in their target's queue are there at the end of the epoch, and before the next one's accesses. */
/* env: TERCET_SINGLE_COPY=off */
#include "windows.h"

enum { CELLS = 16384, ROUNDS = 120 };

static int rank, size, cells[CELLS];
static const int LENGTHS[] = {16, 256, 2048, 4096, CELLS};

/* All of the target's memory, in puts of `length`: from more commands than a queue holds, to one copy by the kernel. */
static void fill(struct window *w, int target, int length, int value) {
    for (int i = 0; i < CELLS; i++) cells[i] = value + i;
    for (int at = 0; at < CELLS; at += length)
        MPI_Put(cells + at, length, MPI_INT, target, w->starts[target] + at * sizeof(int), length, MPI_INT, w->win);
}

static void check(const int *seen, int value) {
    for (int i = 0; i < CELLS; i++) CHECK_EQ(seen[i], value + i);
}

static void with_fences(struct window *w, int round) {
    int target = round % size, first = (round + 1) % size, second = size > 2 ? (round + 2) % size : first;
    MPI_Win_fence(0, w->win);
    if (rank == first) fill(w, target, LENGTHS[round % 5], round);
    MPI_Win_fence(0, w->win);
    if (rank == target) check(w->base, round);
    if (rank == second) MPI_Get(cells, CELLS, MPI_INT, target, w->starts[target], CELLS, MPI_INT, w->win);
    MPI_Win_fence(0, w->win);
    if (rank == second) check(cells, round);
    if (rank == first) fill(w, target, LENGTHS[round % 5], -round);
    MPI_Win_fence(0, w->win);
    if (rank == second) fill(w, target, LENGTHS[round / 5 % 5], 2 * round);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    if (rank == target) check(w->base, 2 * round);
}

static void with_groups(struct window *w, int round) {
    int next = (rank + 1) % size, previous = (rank + size - 1) % size, has_ended = 0;
    MPI_Group all, from, to;
    MPI_Win_get_group(w->win, &all);
    MPI_Group_incl(all, 1, &previous, &from);
    MPI_Group_incl(all, 1, &next, &to);
    MPI_Win_post(from, 0, w->win);
    MPI_Win_start(to, 0, w->win);
    fill(w, next, LENGTHS[round % 5], round + rank);
    MPI_Win_complete(w->win);
    if (round % 2) MPI_Win_wait(w->win);
    else
        while (!has_ended) MPI_Win_test(w->win, &has_ended);
    check(w->base, round + previous);
    MPI_Group_free(&all), MPI_Group_free(&from), MPI_Group_free(&to);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct window w = open_window(flavor, sizeof cells);
        for (int round = 0; round < ROUNDS; round++) with_fences(&w, round);
        for (int round = 0; round < ROUNDS / 4; round++) with_groups(&w, round);
        close_window(&w);
    }
    return MPI_Finalize();
}
