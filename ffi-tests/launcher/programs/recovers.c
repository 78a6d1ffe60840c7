/* The last rank dies at the worst moment for what the argument names. The others print "done". */
#include "../../../c-tests/gauges.h"
#include <signal.h>

enum { ROUNDS = 12 };
static const MPI_Comm world = MPI_COMM_WORLD;
static int rank, last;

static void lose_last(MPI_Comm comm) {
    for (int other = 0, victim = size_of(comm) - 1; other < victim; other++) {
        if (rank_in(comm) == other) MPI_Send(NULL, 0, MPI_INT, victim, 0, comm);
        if (rank_in(comm) == victim) MPI_Recv(NULL, 0, MPI_INT, other, 0, comm, MPI_STATUS_IGNORE);
    }
    if (rank_in(comm) == size_of(comm) - 1) raise(SIGKILL);
}

static void window(void) {
    int *base, value = 7;
    MPI_Win window;
    MPI_Group everybody, victim;
    MPI_Comm_group(world, &everybody);
    MPI_Group_incl(everybody, 1, &last, &victim);
    MPI_Win_allocate(sizeof value, 1, MPI_INFO_NULL, world, &base, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    if (rank == last) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window), MPI_Win_flush(0, window);
    MPI_Barrier(world);
    lose_last(world);
    if (rank == 0) {
        CHECK_ERROR(MPI_Win_start(victim, 0, window), MPIX_ERR_PROC_FAILED);
        MPI_Win_post(victim, 0, window);
        CHECK_ERROR(MPI_Win_wait(window), MPIX_ERR_PROC_FAILED);
    } else if (rank == 1) {
        CHECK_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window), MPIX_ERR_PROC_FAILED);
    } else {
        int code = MPI_Win_lock_all(0, window);
        if (code == MPI_SUCCESS) code = MPI_Get(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, window), MPI_Win_unlock_all(window);
        CHECK_ERROR(code, MPIX_ERR_PROC_FAILED);
    }
    CHECK_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, last, 0, window), MPIX_ERR_PROC_FAILED);
    OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window));
    OK(MPI_Put(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, window));
    OK(MPI_Win_unlock(1, window));
    CHECK_ERROR(MPI_Win_fence(0, window), MPIX_ERR_PROC_FAILED);
    OK(MPI_Win_free(&window));
}

static void requests(void) {
    int values[3] = {0}, flag, count, index;
    MPI_Request requests[3], parted;
    MPI_Status statuses[3];
    MPI_Irecv(&values[0], 1, MPI_INT, rank, 1, world, &requests[0]);
    MPI_Irecv(&values[1], 1, MPI_INT, MPI_ANY_SOURCE, 2, world, &requests[1]);
    MPI_Irecv(&values[2], 1, MPI_INT, last, 3, world, &requests[2]);
    MPI_Precv_init(&flag, 1, 1, MPI_INT, last, 4, world, MPI_INFO_NULL, &parted);
    MPI_Start(&parted);
    lose_last(world);
    CHECK_ERROR(MPI_Waitall(3, requests, statuses), MPI_ERR_IN_STATUS);
    CHECK_ERROR(statuses[0].MPI_ERROR, MPI_ERR_PENDING);
    CHECK_ERROR(statuses[1].MPI_ERROR, MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_ERROR(statuses[2].MPI_ERROR, MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Wait(&parted, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Testany(3, requests, &index, &flag, statuses), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK(index == 1 && !flag && requests[1] != MPI_REQUEST_NULL && requests[2] == MPI_REQUEST_NULL);
    CHECK_ERROR(MPI_Probe(MPI_ANY_SOURCE, 5, world, statuses), MPIX_ERR_PROC_FAILED);
    MPIX_Comm_ack_failed(world, 1, &count);
    OK(MPI_Iprobe(MPI_ANY_SOURCE, 5, world, &flag, statuses));
    for (int tag = 1; tag <= 2; tag++) MPI_Send(&tag, 1, MPI_INT, rank, tag, world);
    OK(MPI_Waitall(3, requests, statuses));
    CHECK(count == 1 && values[0] == 1 && values[1] == 2);
}

/* Everything is left to MPI_Finalize, with operations still pending. */
static void untidy(void) {
    static char large[1 << 20];
    int flag = 1, *base;
    MPI_Comm living;
    MPI_Win window;
    MPI_File file;
    MPI_Request request;
    MPI_Win_allocate(64, 1, MPI_INFO_NULL, world, &base, &window);
    MPI_File_open(world, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    for (int i = 0; i < 300; i++) MPI_Barrier(world);
    MPI_Win_lock_all(0, window);
    MPI_Isend(large, sizeof large, MPI_CHAR, (rank + 1) % (last + 1), 1, world, &request);
    if (rank != last) MPI_Ibarrier(world, &request);
    lose_last(world);
    CHECK_ERROR(MPI_File_write_all(file, large, 100, MPI_CHAR, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPIX_Comm_agree(world, &flag), MPIX_ERR_PROC_FAILED);
    MPIX_Comm_revoke(world);
    MPIX_Comm_shrink(world, &living);
    OK(MPI_Barrier(living));
}

/* Each replacement is the next to die. */
static void replace(char **argv, MPI_Comm parent, int rounds) {
    static char message[2000];
    long before[3] = {0};
    int round = 0;
    MPI_Comm comm = world, living, bridge;
    if (parent != MPI_COMM_NULL) {
        MPI_Intercomm_merge(parent, 1, &comm);
        MPI_Bcast(&round, 1, MPI_INT, 0, comm);
    }
    if (parent == MPI_COMM_NULL)
        CHECK_ERROR(MPI_Comm_spawn("false", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &bridge, MPI_ERRCODES_IGNORE),
                    MPIX_ERR_PROC_FAILED);
    while (round < rounds) {
        MPI_Send(message, sizeof message, MPI_CHAR, 0, 1, comm);
        lose_last(comm);
        CHECK(MPI_Barrier(comm) != MPI_SUCCESS);
        MPIX_Comm_revoke(comm);
        OK(MPIX_Comm_shrink(comm, &living));
        if (comm != world) MPI_Comm_free(&comm);
        OK(MPI_Comm_spawn(argv[0], argv + 1, 1, MPI_INFO_NULL, 0, living, &bridge, MPI_ERRCODES_IGNORE));
        OK(MPI_Intercomm_merge(bridge, 0, &comm));
        MPI_Comm_free(&bridge), MPI_Comm_free(&living);
        round++;
        OK(MPI_Bcast(&round, 1, MPI_INT, 0, comm));
        long now[] = {heap_bytes(), shared_mappings(), entries_of("/proc/self/fd")};
        if (round == rounds / 2) memcpy(before, now, sizeof now);
        if (round < rounds) continue;
        if (getenv("VERBOSE")) printf("%ld bytes, %ld mappings\n", now[0] - before[0], now[1] - before[1]);
        CHECK(now[0] < before[0] + 65536 + 1024 * rounds && now[1] <= before[1] + 4 && now[2] <= before[2] + 1);
    }
    MPI_Barrier(comm);
}

int main(int argc, char **argv) {
    MPI_Comm parent;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_get_parent(&parent);
    rank = rank_in(world), last = size_of(world) - 1;
    if (!strcmp(argv[1], "window")) window();
    if (!strcmp(argv[1], "requests")) requests();
    if (!strcmp(argv[1], "untidy")) untidy();
    if (!strcmp(argv[1], "replace")) replace(argv, parent, argc > 2 ? atoi(argv[2]) : ROUNDS);
    OK(MPI_Finalize());
    puts("done");
}
