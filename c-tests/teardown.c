/* ranks: 1 2 3. Seeded random objects are made, used, and freed or forgotten; afterwards nothing is left. */
/* env: TERCET_SINGLE_COPY=off */
#include "gauges.h"

enum { STEPS = 150, MOST = STEPS + 1, CYCLES = 4, LARGE = 1 << 18 };
/* All ranks share the first, for collective choices; the second is each rank's own. */
static unsigned common_seed = 1, own_seed;
static int cells[STEPS], payload[LARGE], comm_count, deletions;
static MPI_Comm comms[MOST];

static int common(int choices) { return rand_r(&common_seed) % choices; }
static int forgets(void) { return rand_r(&own_seed) % 2; }

static int count_deletion(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)value, (void)state;
    return deletions++, MPI_SUCCESS;
}

static void make_communicator(MPI_Comm parent) {
    MPI_Comm comm;
    int one = 1, sum, key, size = size_of(parent);
    switch (common(3)) {
    case 0: MPI_Comm_dup(parent, &comm); break;
    case 1: MPI_Comm_split(parent, 0, -rank_in(parent), &comm); break;
    default: MPI_Cart_create(parent, 1, &size, &one, 0, &comm);
    }
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count_deletion, &key, NULL);
    MPI_Comm_set_attr(comm, key, NULL);
    if (!forgets()) MPI_Comm_free_keyval(&key);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm), CHECK_EQ(sum, size);
    if (common(2)) MPI_Comm_free(&comm);
    else comms[comm_count++] = comm;
}

static void make_window(MPI_Comm comm, int step) {
    MPI_Win win;
    int *cell = cells + step;
    if (common(2)) MPI_Win_create(cell, sizeof *cell, 1, MPI_INFO_NULL, comm, &win);
    else MPI_Win_allocate(4 << common(18), 1, MPI_INFO_NULL, comm, &cell, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&step, 1, MPI_INT, (rank_in(comm) + 1) % size_of(comm), 0, 1, MPI_INT, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win), CHECK_EQ(*cell, step);
    if (common(2)) MPI_Win_free(&win);
}

static void make_file(MPI_Comm comm, int step) {
    MPI_File file;
    char name[64];
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 0, comm);
    snprintf(name, sizeof name, "teardown-%d-%d", pid, step);
    CHECK(!MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    CHECK(!MPI_File_write_shared(file, &step, 1, MPI_INT, MPI_STATUS_IGNORE));
    if (common(2)) MPI_File_close(&file);
}

static void make_local_objects(MPI_Comm comm, int step) {
    MPI_Datatype type;
    MPI_Group group;
    MPI_Request request;
    int in[3] = {0}, out[3] = {0, 0, step};
    MPI_Type_vector(2, 1, 2, MPI_INT, &type), MPI_Type_commit(&type);
    MPI_Comm_group(comm, &group);
    MPI_Recv_init(in, 1, type, rank_in(comm), 0, comm, &request), MPI_Start(&request);
    MPI_Send(out, 1, type, rank_in(comm), 0, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE), CHECK_EQ(in[2], step);
    if (!forgets()) MPI_Type_free(&type);
    if (!forgets()) MPI_Group_free(&group);
    if (!forgets()) MPI_Request_free(&request);
}

/* Rank 0 ends while a large send of its own is unmatched and its window is yet to be read. */
static void leave_early(MPI_Comm comm) {
    MPI_Request request;
    MPI_Win win;
    int rank = rank_in(comm), last = size_of(comm) - 1, seen = 0;
    payload[LARGE - 1] = rank == 0 ? 42 : 0;
    MPI_Win_create(payload, sizeof payload, sizeof *payload, MPI_INFO_NULL, comm, &win);
    if (rank == 0 && last > 0) MPI_Isend(payload, LARGE, MPI_INT, last, 1, comm, &request), MPI_Request_free(&request);
    if (rank == 0 || rank != last) return;
    usleep(20000);
    MPI_Recv(payload, LARGE, MPI_INT, 0, 1, comm, MPI_STATUS_IGNORE), CHECK_EQ(payload[LARGE - 1], 42);
    usleep(20000);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win), MPI_Get(&seen, 1, MPI_INT, 0, LARGE - 1, 1, MPI_INT, win);
    MPI_Win_unlock(0, win), CHECK_EQ(seen, 42);
}

static void live(MPI_Comm root) {
    comms[0] = root, comm_count = 1, own_seed += rank_in(root);
    for (int step = 0; step < STEPS; step++) {
        MPI_Comm comm = comms[common(comm_count)];
        int choice = common(16);
        if (choice < 5) make_communicator(comm);
        else if (choice < 10) make_window(comm, step);
        else if (choice < 11) make_file(comm, step);
        else make_local_objects(comm, step);
    }
    leave_early(root);
    deletions = 0;
}

static void live_in_session(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "teardown", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    live(comm);
    MPI_Session_finalize(&session);
}

int main(void) {
    int mappings = shared_mappings(), threads = entries_of("/proc/self/task"), descriptors = entries_of("/proc/self/fd");
    long heap = heap_bytes();
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        if (cycle == 1) {
            MPI_Init(NULL, NULL);
            live_in_session();
            live(MPI_COMM_WORLD);
            MPI_Finalize();
        } else live_in_session();
        /* The code of a forgotten object's callback may be gone by now. */
        CHECK_EQ(deletions, 0);
        CHECK_EQ(shared_mappings(), mappings);
        CHECK(entries_of("/proc/self/fd") <= descriptors);
        for (int tries = 0; entries_of("/proc/self/task") > threads; tries++) CHECK(tries < 1000), usleep(1000);
        /* What the C library caches counts as used. */
        CHECK(heap_bytes() - heap < 256 << 10);
    }
    return 0;
}
