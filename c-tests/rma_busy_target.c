/* ranks: 2 3. A target that makes no MPI call is served, also when a seccomp filter refuses cross-memory attach. */
/* env: TERCET_SINGLE_COPY=off */
/* env: REFUSE_ATTACH=1 */
#include "refusal.h"
#include "windows.h"

enum { CELLS = 30000, ROUNDS = 10 };

static void update(struct window *w) {
    static int ones[CELLS], seen[CELLS];
    MPI_Aint done = w->starts[0] + CELLS * sizeof(int);
    for (int i = 0; i < CELLS; i++) ones[i] = 1;
    for (int round = 1; round <= ROUNDS; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
        MPI_Accumulate(ones, CELLS, MPI_INT, 0, w->starts[0], CELLS, MPI_INT, MPI_SUM, w->win);
        MPI_Win_flush(0, w->win);
        MPI_Get(seen, CELLS, MPI_INT, 0, w->starts[0], CELLS, MPI_INT, w->win);
        if (round == ROUNDS) MPI_Accumulate(ones, 1, MPI_INT, 0, done, 1, MPI_INT, MPI_SUM, w->win);
        MPI_Win_unlock(0, w->win);
        CHECK(seen[0] >= round && seen[CELLS - 1] == seen[0]);
    }
}

int main(int argc, char **argv) {
    if (getenv("REFUSE_ATTACH")) refuse_attach();
    MPI_Init(&argc, &argv);
    int rank = rank_in(MPI_COMM_WORLD), origins = size_of(MPI_COMM_WORLD) - 1;
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        struct window w = open_window(flavor, (CELLS + 1) * sizeof(int));
        volatile int *cells = w.base;
        if (rank > 0) update(&w);
        else {
            while (cells[CELLS] < origins) usleep(100);
            for (int i = 0; i < CELLS; i++) CHECK_EQ(cells[i], ROUNDS * origins);
        }
        close_window(&w);
    }
    return MPI_Finalize();
}
