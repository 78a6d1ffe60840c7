/* ranks: 2 3 5. Communicators and windows of the same ranks take turns in one shared memory, also when one is revoked. */
/* env: TERCET_CROWDING=off */
#include "check.h"

enum { WARM_UP = 300, COPIES = 6, LONG = 40000, RUN = 40 };

static int rank, size;

static int segments(void) {
    char line[512];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) count += strstr(line, "tercet-collectives") != NULL;
    fclose(maps);
    return count;
}

static void sum_on(MPI_Comm comm, int value, int count) {
    static int vector[LONG];
    for (int i = 0; i < count; i++) vector[i] = value + rank + i;
    OK(MPI_Allreduce(MPI_IN_PLACE, vector, count, MPI_INT, MPI_SUM, comm));
    for (int i = 0; i < count; i++) CHECK_EQ(vector[i], size * (value + i) + size * (size - 1) / 2);
}

static void gather_on(MPI_Comm comm, int value) {
    int own = value + rank, all[size];
    OK(MPI_Allgather(&own, 1, MPI_INT, all, 1, MPI_INT, comm));
    for (int i = 0; i < size; i++) CHECK_EQ(all[i], value + i);
}

static void broadcast_on(MPI_Comm comm, int value, int count) {
    static int vector[LONG];
    for (int i = 0; i < count; i++) vector[i] = rank == 0 ? value + i : -1;
    OK(MPI_Bcast(vector, count, MPI_INT, 0, comm));
    for (int i = 0; i < count; i++) CHECK_EQ(vector[i], value + i);
}

static MPI_Comm busy_copy(void) {
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < WARM_UP; i++) broadcast_on(comm, i, 1);
    MPI_Barrier(comm);
    return comm;
}

static void take_turns(void) {
    MPI_Comm comms[COPIES] = {MPI_COMM_WORLD};
    MPI_Win win;
    int before = segments();
    MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &comms[1]);
    for (int i = 2; i < COPIES; i++) MPI_Comm_dup(comms[i - 1], &comms[i]);
    MPI_Win_create(&before, sizeof before, 1, MPI_INFO_NULL, comms[2], &win);
    for (int turn = 0; turn < COPIES * WARM_UP / 2; turn++) {
        sum_on(comms[turn % COPIES], turn, turn % 97 ? 1 + turn % 5 : LONG);
        gather_on(comms[turn * 5 % COPIES], turn);
        if (turn % 3) MPI_Win_fence(0, win);
    }
    CHECK_EQ(segments(), before);
    MPI_Win_free(&win);
    for (int i = 1; i < COPIES; i++) MPI_Comm_free(&comms[i]);
}

/* Programs count on a short broadcast not to wait, so its order with another communicator's barrier differs by rank. */
static void cross_orders(void) {
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    for (int turn = 0; turn < 10 * RUN; turn++) {
        if (rank > 0) sum_on(copy, turn, 1);
        for (int i = 0; i < turn % 4; i++) broadcast_on(MPI_COMM_WORLD, turn + i, 3);
        if (rank == 0) sum_on(copy, turn, 1);
    }
    MPI_Comm_free(&copy);
}

/* Some ranks are in a call on the revoked one, and the others never begin it. The rest of the family goes on. */
static void revoke_one(int victim, int revoker) {
    MPI_Comm family[3] = {busy_copy()};
    MPI_Comm_dup(family[0], &family[1]);
    MPI_Comm_dup(family[0], &family[2]);
    for (int i = 0; i < victim + revoker + 1; i++) broadcast_on(family[0], i, 2);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == revoker) {
        usleep(3000);
        MPIX_Comm_revoke(family[victim]);
    } else {
        int value = 0;
        CHECK_ERROR(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, family[victim]), MPIX_ERR_REVOKED);
    }
    for (int turn = 0; turn < 6; turn++) {
        MPI_Comm comm = family[(victim + 1 + (turn + revoker) % 2) % 3];
        sum_on(comm, turn, turn < 4 ? 1 : LONG);
        for (int i = 0; i < RUN; i++) broadcast_on(comm, i, i ? 2 : LONG);
        gather_on(comm, turn);
        OK(MPI_Barrier(comm));
    }
    for (int i = 0; i < 3; i++) MPI_Comm_free(&family[i]);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    for (int i = 0; i < WARM_UP; i++) MPI_Barrier(MPI_COMM_WORLD);
    take_turns();
    cross_orders();
    for (int victim = 0; victim < 2; victim++)
        for (int revoker = 0; revoker < size; revoker++) revoke_one(victim, revoker);
    return MPI_Finalize();
}
