/* ranks: 1 2 5. Locks exclude, epochs order, polling makes progress, and wrong use gives its error class. */
/* env: TERCET_SINGLE_COPY=off */
#include "windows.h"

static int rank, size, left, right;

static MPI_Group group_of(int member) {
    MPI_Group world, group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &member, &group);
    MPI_Group_free(&world);
    return group;
}

/* Writers keep two cells equal in several steps, and readers never see them differ. */
static void locks(enum flavor flavor) {
    enum { ROUNDS = 50 };
    struct window w = open_window(flavor, 2 * sizeof(int));
    int cells[2];
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
        for (int i = 0; i < 2; i++) {
            MPI_Get(cells, 1, MPI_INT, 0, w.starts[0] + i * sizeof(int), 1, MPI_INT, w.win);
            MPI_Win_flush(0, w.win);
            cells[0]++;
            MPI_Put(cells, 1, MPI_INT, 0, w.starts[0] + i * sizeof(int), 1, MPI_INT, w.win);
            MPI_Win_flush(0, w.win);
            if (round % 25 == 0) usleep(200);
        }
        MPI_Win_unlock(0, w.win);
        round % 2 ? MPI_Win_lock_all(0, w.win) : MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w.win);
        MPI_Get(cells, 2, MPI_INT, 0, w.starts[0], 2, MPI_INT, w.win);
        round % 2 ? MPI_Win_unlock_all(w.win) : MPI_Win_unlock(0, w.win);
        CHECK_EQ(cells[0], cells[1]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) CHECK_EQ(*(int *)w.base, ROUNDS * size);
    close_window(&w);
}

/* A window's first exclusive locks wait for an MPI_Win_lock_all from before them, and keep the next one out. */
static void first_exclusive_locks(enum flavor flavor, int holder) {
    struct window w = open_window(flavor, sizeof(int));
    int seen = 0;
    if (rank == holder) {
        MPI_Win_lock_all(0, w.win);
        MPI_Get(&seen, 1, MPI_INT, 0, w.starts[0], 1, MPI_INT, w.win), MPI_Win_flush(0, w.win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == holder) {
        usleep(20000);
        MPI_Put(&(int){2}, 1, MPI_INT, 0, w.starts[0], 1, MPI_INT, w.win);
        MPI_Win_unlock_all(w.win);
        MPI_Win_lock_all(0, w.win);
        MPI_Get(&seen, 1, MPI_INT, 0, w.starts[0], 1, MPI_INT, w.win);
        MPI_Win_unlock_all(w.win);
    } else {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
        MPI_Fetch_and_op(&(int){1}, &seen, MPI_INT, 0, w.starts[0], MPI_REPLACE, w.win), MPI_Win_flush(0, w.win);
        usleep(2000);
        MPI_Put(&(int){2}, 1, MPI_INT, 0, w.starts[0], 1, MPI_INT, w.win);
        MPI_Win_unlock(0, w.win);
    }
    CHECK_EQ(seen, 2);
    close_window(&w);
}

static void post_and_start(enum flavor flavor) {
    struct window w = open_window(flavor, sizeof(int));
    MPI_Group origin = group_of(left), target = group_of(right);
    int *cell = w.base;
    for (int round = 0; round < 21; round++) {
        int value = 100 * round + rank, done = 0, mode = round % 3 == 2 ? MPI_MODE_NOCHECK : 0;
        if (round == 0 && rank == 0) usleep(10000); /* so that the others fall asleep */
        *cell = -1;
        MPI_Win_post(origin, mode, w.win);
        if (mode) MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_start(target, mode, w.win);
        MPI_Put(&value, 1, MPI_INT, right, w.starts[right], 1, MPI_INT, w.win);
        MPI_Win_complete(w.win);
        if (round % 2 == 0) MPI_Win_wait(w.win);
        else
            while (!done) MPI_Win_test(w.win, &done);
        CHECK_EQ(*cell, 100 * round + left);
    }
    MPI_Win_post(MPI_GROUP_EMPTY, 0, w.win), MPI_Win_start(MPI_GROUP_EMPTY, 0, w.win);
    MPI_Win_complete(w.win), MPI_Win_wait(w.win);
    MPI_Group_free(&origin), MPI_Group_free(&target);
    close_window(&w);
}

/* The flag is set only after a synchronous send, which the poller has to acknowledge from within its polls. */
static void polling(enum flavor flavor) {
    struct window w = open_window(flavor, sizeof(int));
    MPI_Request request;
    int one = 1, received = 0;
    MPI_Win_lock_all(MPI_MODE_NOCHECK, w.win);
    if (rank == 0) {
        MPI_Irecv(&received, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
        while (!*(volatile int *)w.base) MPI_Win_sync(w.win);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(received, 1);
    } else if (rank == 1) {
        usleep(1000);
        MPI_Ssend(&one, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        MPI_Accumulate(&one, 1, MPI_INT, 0, w.starts[0], 1, MPI_INT, MPI_REPLACE, w.win);
    }
    MPI_Win_unlock_all(w.win);
    close_window(&w);
}

/* Only a target on another node knows what it has attached, so its refusal comes with the flush. */
#define FLUSHED(call) ((flag = (call)) != MPI_SUCCESS ? flag : MPI_Win_flush(right, win))

static void wrong_use(enum flavor flavor) {
    struct window w = open_window(flavor, 4 * sizeof(int));
    MPI_Win win = w.win;
    MPI_Aint at = w.starts[right];
    MPI_Request request;
    int data[8] = {0}, flag;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Put(data, 1, MPI_INT, right, at, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_unlock(right, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_flush(right, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_flush_all(win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_test(win, &flag), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_lock(-77, right, 0, win), MPI_ERR_LOCKTYPE);
    CHECK_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, size, 0, win), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Win_lock_all(MPI_MODE_NOSUCCEED, win), MPI_ERR_ASSERT);
    CHECK_ERROR(MPI_Win_fence(1 << 30, win), MPI_ERR_ASSERT);

    MPI_Win_fence(0, win);
    CHECK_ERROR(MPI_Rget(data, 1, MPI_INT, right, at, 1, MPI_INT, win, &request), MPI_ERR_RMA_SYNC);
    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win);
    CHECK_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_start(MPI_GROUP_EMPTY, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_free(&w.win), MPI_ERR_RMA_SYNC);
    if (size > 1) CHECK_ERROR(MPI_Get(data, 1, MPI_INT, rank, w.starts[rank], 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(FLUSHED(MPI_Put(data, 5, MPI_INT, right, at, 5, MPI_INT, win)), MPI_ERR_RMA_RANGE);
    CHECK_ERROR(FLUSHED(MPI_Put(data, 1, MPI_INT, right, at - 1, 1, MPI_INT, win)), MPI_ERR_RMA_RANGE);
    CHECK_ERROR(MPI_Get(data, 1, MPI_INT, right, INTPTR_MAX, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);
    CHECK_ERROR(MPI_Put(data, 2, MPI_INT, right, at, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Get(data, 1, MPI_INT, right, at, 2, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Put(data, 1, MPI_INT, right, at, -1, MPI_INT, win), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Accumulate(data, 1, MPI_FLOAT, right, at, 1, MPI_FLOAT, MPI_BAND, win), MPI_ERR_OP);
    CHECK_ERROR(MPI_Accumulate(data, 1, MPI_INT, right, at, 1, MPI_INT, MPI_OP_NULL, win), MPI_ERR_OP);
    CHECK_ERROR(MPI_Accumulate(data, 1, MPI_FLOAT, right, at, 1, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Compare_and_swap(data, data + 1, data + 2, MPI_FLOAT, right, at, win), MPI_ERR_TYPE);
    if (flavor < DYNAMIC) CHECK_ERROR(MPI_Win_attach(win, data, sizeof data), MPI_ERR_RMA_FLAVOR);
    else CHECK_ERROR(MPI_Win_attach(win, (char *)w.base + 1, 1), MPI_ERR_RMA_ATTACH);
    MPI_Win_unlock(right, win);
    close_window(&w);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD), left = neighbour(-1), right = neighbour(1);
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        locks(flavor);
        first_exclusive_locks(flavor, flavor % size);
        post_and_start(flavor);
        if (size > 1) polling(flavor);
        wrong_use(flavor);
    }
    return MPI_Finalize();
}
