/* Adds up a series in steps, each by another kind of communication, while ranks die. It frees nothing at its end.
 *
 *     recovery SEED ranks|host|none [KIND]
 *
 * The seed says who dies, at which step and how many microseconds into it. With an odd one, the survivors spawn
 * replacements. Each process that lives to the end prints "right" if its sum is. */
#include "../check.h"
#include <signal.h>
#include <time.h>

enum { STEPS = 12, TERMS = 1000, LONG = 40000 };
enum { ALLREDUCE, VECTOR, NONBLOCKING, RING, ANY_SOURCE, ALLTOALL, SPLIT, LOCK, ACCUMULATE, FENCE, FILE_IO, KINDS };

#define TRY(call) \
    do { \
        int code = (call); \
        if (code != MPI_SUCCESS) return is_fault(code, #call); \
    } while (0)

static long vector[LONG], other[LONG];
static char file_name[64];

/* Any other error ends the job. */
static int is_fault(int code, const char *call) {
    int class, length;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_class(code, &class);
    MPI_Error_string(code, text, &length);
    if (class != MPIX_ERR_PROC_FAILED && class != MPIX_ERR_REVOKED) FAIL("%s: %s", call, text);
    return 1;
}

static int by_ring(MPI_Comm comm, int is_named, long *sum) {
    int rank = rank_in(comm), size = size_of(comm), from = is_named ? (rank + size - 1) % size : MPI_ANY_SOURCE;
    vector[0] = vector[LONG - 1] = *sum;
    for (int hop = 1; hop < size; hop++) {
        TRY(MPI_Sendrecv_replace(vector, LONG, MPI_LONG, (rank + 1) % size, 0, from, 0, comm, MPI_STATUS_IGNORE));
        CHECK_EQ(vector[0], vector[LONG - 1]);
        *sum += vector[0];
    }
    return 0;
}

static int through(MPI_Win window, int kind, long *sum) {
    long one = 1, before;
    if (kind == FENCE) {
        TRY(MPI_Win_fence(0, window));
        TRY(MPI_Accumulate(sum, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_SUM, window));
        TRY(MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
    } else {
        for (int i = 0; i < 5; i++) {
            TRY(MPI_Win_lock(kind == LOCK ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, window));
            TRY(MPI_Accumulate(vector, LONG / 8, MPI_LONG, 0, 1, LONG / 8, MPI_LONG, MPI_SUM, window));
            TRY(MPI_Fetch_and_op(i == 0 ? sum : &one, &before, MPI_LONG, 0, i > 0, MPI_SUM, window));
            TRY(MPI_Win_unlock(0, window));
        }
        TRY(MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
    }
    TRY(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window));
    TRY(MPI_Get(sum, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window));
    TRY(MPI_Win_unlock(0, window));
    return 0;
}

static int by_window(MPI_Comm comm, int kind, int allocates, long *sum) {
    MPI_Win window;
    long *base = other;
    if (allocates) TRY(MPI_Win_allocate(sizeof other, sizeof *base, MPI_INFO_NULL, comm, &base, &window));
    else TRY(MPI_Win_create(base, sizeof other, sizeof *base, MPI_INFO_NULL, comm, &window));
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    base[0] = 0;
    int has_failed = MPI_Barrier(comm) != MPI_SUCCESS || through(window, kind, sum);
    OK(MPI_Win_free(&window));
    return has_failed;
}

static int in_file(MPI_File file, int size, long *sum) {
    TRY(MPI_File_write_ordered(file, sum, 1, MPI_LONG, MPI_STATUS_IGNORE));
    TRY(MPI_File_sync(file));
    TRY(MPI_File_read_at_all(file, 0, other, size, MPI_LONG, MPI_STATUS_IGNORE));
    for (*sum = 0; size > 0;) *sum += other[--size];
    return 0;
}

static int by_file(MPI_Comm comm, long *sum) {
    MPI_File file;
    TRY(MPI_File_open(comm, file_name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    int has_failed = in_file(file, size_of(comm), sum);
    TRY(MPI_File_close(&file));
    return has_failed;
}

/* Turns each rank's `sum` into that of all. Returns whether a failure got in the way. */
static int add_up(MPI_Comm comm, int kind, int variant, long *sum) {
    MPI_Request request;
    MPI_Comm reversed;
    long own = *sum;
    switch (kind) {
    case ALLREDUCE:
        for (int i = 0; i < 70; i++) TRY(MPI_Allreduce(&own, sum, 1, MPI_LONG, MPI_SUM, comm));
        return 0;
    case VECTOR:
        vector[LONG - 1] = own;
        TRY(MPI_Reduce(vector, other, LONG, MPI_LONG, MPI_BXOR, 0, comm));
        TRY(MPI_Bcast(other, LONG, MPI_LONG, 0, comm));
        TRY(MPI_Allreduce(vector, other, LONG, MPI_LONG, MPI_SUM, comm));
        *sum = other[LONG - 1];
        return 0;
    case NONBLOCKING:
        for (int i = 0; i < 10; i++) {
            TRY(MPI_Iallreduce(&own, sum, 1, MPI_LONG, MPI_SUM, comm, &request));
            TRY(MPI_Wait(&request, MPI_STATUS_IGNORE));
        }
        return 0;
    case RING:
    case ANY_SOURCE: return by_ring(comm, kind == RING, sum);
    case ALLTOALL:
        for (int i = 0, each = variant ? 1 : LONG / size_of(comm); i < 3; i++) {
            for (int rank = 0; rank < size_of(comm); rank++) vector[rank * each] = own;
            TRY(MPI_Alltoall(vector, each, MPI_LONG, other, each, MPI_LONG, comm));
            *sum = 0;
            for (int rank = 0; rank < size_of(comm); rank++) *sum += other[rank * each];
        }
        return 0;
    case SPLIT: {
        int code = MPI_Comm_split(comm, 0, -rank_in(comm), &reversed);
        if (code == MPI_SUCCESS) code = MPI_Allreduce(&own, sum, 1, MPI_LONG, MPI_SUM, reversed);
        if (reversed != MPI_COMM_NULL) MPI_Comm_free(&reversed);
        TRY(code);
        return 0;
    }
    case FILE_IO: return by_file(comm, sum);
    default: return by_window(comm, kind, variant, sum);
    }
}

static int all_succeeded(MPI_Comm comm, int has_succeeded) {
    return MPIX_Comm_agree(comm, &has_succeeded) == MPI_SUCCESS && has_succeeded;
}

static void shrink(MPI_Comm *comm) {
    MPI_Comm living;
    OK(MPIX_Comm_shrink(*comm, &living));
    if (*comm != MPI_COMM_WORLD) MPI_Comm_free(comm);
    *comm = living;
}

/* Both sides of a spawn call this. The children learn `state`, the step and the total, and whether they are wanted. */
static int merge(MPI_Comm bridge, int is_child, MPI_Comm *merged, long *state) {
    int is_merged = MPI_Intercomm_merge(bridge, is_child, merged) == MPI_SUCCESS;
    int is_ready = is_merged && MPI_Bcast(state, 2, MPI_LONG, 0, *merged) == MPI_SUCCESS;
    /* Each group hears of the other, and then through the other of itself. */
    is_ready = all_succeeded(bridge, all_succeeded(bridge, is_ready) && is_ready) && is_ready;
    if (is_merged && !is_ready) MPI_Comm_free(merged);
    MPI_Comm_free(&bridge);
    return is_ready;
}

static void replace(MPI_Comm *comm, int count, char **argv, long *state) {
    MPI_Comm bridge, merged;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_initial_errhandler", "mpi_errors_return");
    int code = MPI_Comm_spawn(argv[0], argv + 1, count, info, 0, *comm, &bridge, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    /* Children that only some parents know of are let go. */
    int is_known = all_succeeded(*comm, code == MPI_SUCCESS);
    if (code != MPI_SUCCESS) return;
    if (!is_known) {
        MPIX_Comm_revoke(bridge);
        MPI_Comm_free(&bridge);
    } else if (MPI_Barrier(bridge), merge(bridge, 0, &merged, state)) {
        MPI_Comm_free(comm);
        *comm = merged;
    }
}

static int kills_host;

static void die(int signal) {
    (void)signal;
    if (kills_host) kill(getppid(), SIGKILL);
    raise(SIGKILL);
}

static void die_in(long microseconds) {
    timer_t timer;
    signal(SIGALRM, die);
    timer_create(CLOCK_MONOTONIC, NULL, &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000 * microseconds + 1}, NULL);
}

int main(int argc, char **argv) {
    MPI_Comm comm = MPI_COMM_WORLD, parent;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_get_parent(&parent);
    int seed = atoi(argv[1]), fatal_step = -1, size = size_of(comm), is_first = parent == MPI_COMM_NULL;
    long state[2] = {0, 0}, delay = 0;
    snprintf(file_name, sizeof file_name, "recovery-%d.data", seed);
    if (!is_first && (MPI_Barrier(parent) == MPIX_ERR_REVOKED || !merge(parent, 1, &comm, state))) return MPI_Finalize();

    /* Ranks take the three hosts in turn. Two victims often die in the same step, one in the other's recovery. */
    srandom(seed);
    kills_host = !strcmp(argv[2], "host");
    for (int victims = kills_host ? 1 : 1 + random() % 3, step = 0; is_first && victims-- > 0;) {
        int victim = random() % size, rank = rank_in(comm);
        long microseconds = random() % 20000 >> random() % 8;
        step = step > 0 && random() % 2 ? step : random() % (STEPS - 2);
        if (kills_host ? rank % 3 == 1 + victim % 2 : rank == victim && strcmp(argv[2], "none"))
            fatal_step = step, delay = microseconds;
    }

    while (state[0] < STEPS) {
        long step = state[0], sum = 0;
        if (step == fatal_step) die_in(delay), fatal_step = -1;
        for (long term = rank_in(comm); term < TERMS; term += size_of(comm)) sum += step * TERMS + term;
        int has_failed = add_up(comm, argc > 3 ? atoi(argv[3]) : (seed / 2 + step) % KINDS, seed / 4 % 2, &sum);
        if (has_failed) OK(MPIX_Comm_revoke(comm));
        if (all_succeeded(comm, !has_failed)) {
            state[0]++, state[1] += sum;
            continue;
        }
        int before = size_of(comm);
        shrink(&comm);
        if (seed % 2 && size_of(comm) < before) replace(&comm, before - size_of(comm), argv, state);
    }
    CHECK_EQ(state[1], STEPS * TERMS * (STEPS * TERMS - 1L) / 2);
    OK(MPI_Finalize());
    puts("right");
}
