/* ranks: 2. Long operations on the private memory of a target that waits inside MPI, whichever side copies them. */
/* env: REFUSE_TARGET=1 */
/* env: TERCET_CROWDING=off */
#include "refusal.h"
#include "windows.h"

/* Enough rounds for the origin to have tried each of its ways. */
enum { LONGEST = 200003, ROUNDS = 10 };
static int out[LONGEST + 1], in[LONGEST + 1], cells[2 * LONGEST];

/* The target's cells are `blocks` runs of `length`, each followed by a gap of one. */
static void operate(int blocks, int length) {
    struct window w = open_window(CREATED, sizeof cells);
    int rank = rank_in(MPI_COMM_WORLD), count = blocks * length;
    MPI_Datatype there;
    MPI_Type_vector(blocks, length, length + 1, MPI_INT, &there);
    MPI_Type_commit(&there);
    MPI_Win_lock_all(0, w.win);
    for (int round = 1; round <= ROUNDS; round++) {
        for (int i = 0; i < count; i++) out[i] = 3 * i + round, in[i] = 0;
        in[count] = -1;
        for (int step = 0; step < 3; step++) {
            MPI_Barrier(MPI_COMM_WORLD);
            if (rank == 1) continue;
            if (step == 0) MPI_Put(out, count, MPI_INT, 1, 0, 1, there, w.win);
            if (step == 1) MPI_Accumulate(out, count, MPI_INT, 1, 0, 1, there, MPI_SUM, w.win);
            if (step == 2) MPI_Get(in, count, MPI_INT, 1, 0, 1, there, w.win);
            MPI_Win_flush(1, w.win);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_sync(w.win);
        memset(cells, 0, sizeof cells);
        for (int i = 0; i < count; i++) cells[i + i / length] = 2 * out[i];
        if (rank == 1) CHECK(memcmp(w.base, cells, sizeof cells) == 0);
        else
            for (int i = 0; i <= count; i++) CHECK_EQ(in[i], i < count ? 2 * out[i] : -1);
    }
    MPI_Win_unlock_all(w.win);
    MPI_Type_free(&there);
    close_window(&w);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    /* Once the ranks have found that they can attach. */
    operate(1, 9000);
    if (getenv("REFUSE_TARGET") && rank_in(MPI_COMM_WORLD) == 1) refuse_attach();
    int shapes[][2] = {{1, 4096}, {1, 8192}, {1, 8193}, {1, LONGEST}, {64, 128}, {2000, 67}, {40, 1001}, {3, 66000}};
    for (size_t i = 0; i < COUNT(shapes); i++) operate(shapes[i][0], shapes[i][1]);
    return MPI_Finalize();
}
