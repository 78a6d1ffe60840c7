/* The communication of ten kinds of real code, without their computing. For compare.py --source, suite "wide". */
#include "harness.h"

enum { NEIGHBOURS = 26, FIELDS = 8 };
#define OTHER ((rank + 1) % size)
#define BEFORE ((rank + size - 1) % size)
#define TIMED(i) \
    double start = now(); \
    for (long i = 0; i < reps; i++)

/* Faces of n doubles, edges of a sixteenth of that, and corners of one. */
static double halo_with_corners(int n, long reps) {
    MPI_Request requests[2 * NEIGHBOURS];
    TIMED(i) {
        for (int k = 0; k < NEIGHBOURS; k++) MPI_Irecv(in + k * n, n, MPI_DOUBLE, BEFORE, k, WORLD, requests + k);
        for (int k = 0; k < NEIGHBOURS; k++) {
            int length = k < 6 ? n : k < 18 ? n / 16 : 1;
            stamp(out + k * n, length, i);
            MPI_Isend(out + k * n, length, MPI_DOUBLE, OTHER, k, WORLD, requests + NEIGHBOURS + k);
        }
        MPI_Waitall(2 * NEIGHBOURS, requests, MPI_STATUSES_IGNORE);
        expect(stamped(in, 6 * n, i) && in[(NEIGHBOURS - 1) * n] == i);
    }
    return now() - start;
}

/* A slab of 128 rows, cut into a block of columns for each rank. */
static double transpose(int n, long reps) {
    MPI_Datatype columns, block;
    int width = n / 128 / size;
    MPI_Type_vector(128, width, width * size, MPI_DOUBLE, &columns);
    MPI_Type_create_resized(columns, 0, 8 * width, &block);
    MPI_Type_commit(&block);
    TIMED(i) {
        stamp(out, n, i);
        MPI_Alltoall(out, 1, block, in, 128 * width, MPI_DOUBLE, WORLD);
        expect(in[0] == i);
    }
    double seconds = now() - start;
    MPI_Type_free(&block), MPI_Type_free(&columns);
    return seconds;
}

/* The count first, and then a number of particles that changes each step. */
static double particle_exchange(int n, long reps) {
    TIMED(i) {
        int leaving = 8 + (i * 37 + rank * 11) % n, coming;
        stamp(out, leaving, i);
        MPI_Sendrecv(&leaving, 1, MPI_INT, OTHER, 0, &coming, 1, MPI_INT, BEFORE, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv(out, leaving, MPI_DOUBLE, OTHER, 1, in, coming, MPI_DOUBLE, BEFORE, 1, WORLD, MPI_STATUS_IGNORE);
        expect(stamped(in, coming, i));
    }
    return now() - start;
}

static void swap(int n, long i) {
    stamp(out, n, i);
    MPI_Sendrecv(out, n, MPI_DOUBLE, OTHER, 0, in, n, MPI_DOUBLE, BEFORE, 0, WORLD, MPI_STATUS_IGNORE);
    expect(stamped(in, n, i));
}

static void dot_product(long i) {
    double sum = i;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    expect(sum == (double)i * size);
}

static double multigrid_cycle(int n, long reps) {
    TIMED(i) {
        for (int level = n; level >= 1; level /= 4) swap(level, i);
        for (int level = 1; level <= n; level *= 4) swap(level, i);
        dot_product(i);
    }
    return now() - start;
}

static double conjugate_gradient(int n, long reps) {
    TIMED(i) swap(n, i), dot_product(i), dot_product(i + 1);
    return now() - start;
}

/* Every rank draws task numbers from rank 0's counter, and gets each task's data from there. */
static double task_pool(int n, long reps) {
    MPI_Win win;
    long *pool, one = 1, task;
    MPI_Win_allocate(8 * (n + 1), 8, MPI_INFO_NULL, WORLD, &pool, &win);
    memset(pool, 0, 8 * (n + 1));
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, win);
    TIMED(i) {
        MPI_Fetch_and_op(&one, &task, MPI_LONG, 0, 0, MPI_SUM, win);
        MPI_Get(in, n, MPI_LONG, 0, 1, n, MPI_LONG, win);
        MPI_Win_flush(0, win);
        expect(task >= i && stamped(in, n, 0));
    }
    double seconds = now() - start;
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return seconds;
}

/* A wavefront: each rank passes on a plane for every angle. */
static double wavefront(int n, long reps) {
    TIMED(i) for (int angle = 0; angle < FIELDS; angle++) {
        int direction = i % 2 ? -1 : 1, from = rank - direction, to = rank + direction;
        if (from >= 0 && from < size) MPI_Recv(in, n, MPI_DOUBLE, from, angle, WORLD, MPI_STATUS_IGNORE), expect(stamped(in, n, i));
        if (to >= 0 && to < size) stamp(out, n, i), MPI_Send(out, n, MPI_DOUBLE, to, angle, WORLD);
    }
    return now() - start;
}

/* A step of LU: the pivot is found, and its owner broadcasts a panel. */
static double panel(int n, long reps) {
    TIMED(i) {
        struct { double size; int rank; } pivot = {rank == i % size, rank};
        MPI_Allreduce(MPI_IN_PLACE, &pivot, 1, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
        if (rank == pivot.rank) stamp(in, n, i);
        MPI_Bcast(in, n, MPI_DOUBLE, pivot.rank, WORLD);
        expect(stamped(in, n, i));
    }
    return now() - start;
}

/* Gradients are summed layer by layer, as each becomes ready. */
static double gradients(int n, long reps) {
    MPI_Request requests[FIELDS];
    TIMED(i) {
        for (int k = 0; k < FIELDS; k++)
            stamp(out + k * n, n, i), MPI_Iallreduce(out + k * n, in + k * n, n, MPI_DOUBLE, MPI_SUM, WORLD, requests + k);
        MPI_Waitall(FIELDS, requests, MPI_STATUSES_IGNORE);
        expect(stamped(in, FIELDS * n, (double)i * size));
    }
    return now() - start;
}

/* A level of a breadth-first search: counts, then vertices, then whether anyone found more. */
static double graph_level(int n, long reps) {
    enum { MOST = 1024 };
    static int sending[MOST], coming[MOST], places[MOST];
    TIMED(i) {
        for (int to = 0; to < size; to++) sending[to] = 8 + (i * 13 + to * 7 + rank) % (n - 8), places[to] = to * n;
        stamp(out, size * n, i);
        MPI_Alltoall(sending, 1, MPI_INT, coming, 1, MPI_INT, WORLD);
        MPI_Alltoallv(out, sending, places, MPI_DOUBLE, in, coming, places, MPI_DOUBLE, WORLD);
        expect(stamped(in, coming[0], i));
        dot_product(i);
    }
    return now() - start;
}

static const struct row ROWS[] = {
    {"wide", "halo-with-corners-8K", halo_with_corners, 8 * KIB},
    {"wide", "transpose-256K", transpose, 256 * KIB},
    {"wide", "particle-exchange-16K", particle_exchange, 16 * KIB},
    {"wide", "multigrid-cycle-32K", multigrid_cycle, 32 * KIB},
    {"wide", "conjugate-gradient-2K", conjugate_gradient, 2 * KIB},
    {"wide", "task-pool-1K", task_pool, KIB},
    {"wide", "wavefront-1K", wavefront, KIB},
    {"wide", "panel-128K", panel, 128 * KIB},
    {"wide", "gradients-64K", gradients, 64 * KIB},
    {"wide", "graph-level-4K", graph_level, 4 * KIB},
};

int main(int argc, char **argv) { return run_rows(ROWS, sizeof ROWS / sizeof *ROWS, argc, argv); }
