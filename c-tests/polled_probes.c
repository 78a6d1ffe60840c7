/* ranks: 2 3. MPI_Iprobe finds messages that are still in their ring, in their order, and none that was cancelled. */
/* env: TERCET_CROWDING=off */
#include "check.h"

enum { ROUNDS = 300, LONGEST = 300 };

static MPI_Status await(int source, int tag) {
    MPI_Status status;
    for (int found = 0; !found;) MPI_Iprobe(source, tag, MPI_COMM_WORLD, &found, &status);
    return status;
}

/* The tested receive's message comes behind one that the probes look for, or in every other round do not. */
static void tests_between_probes(int rank) {
    for (int round = 0; round < ROUNDS; round++) {
        int first = -1, second = -1, found, done = 0;
        MPI_Request request;
        if (rank == 0) MPI_Irecv(&second, 1, MPI_INT, 1, 2, MPI_COMM_WORLD, &request);
        MPI_Barrier(MPI_COMM_WORLD);
        for (int tag = 1; rank == 1 && tag <= 2; tag++) MPI_Send(&round, 1, MPI_INT, 0, tag, MPI_COMM_WORLD);
        while (rank == 0 && !done) {
            MPI_Iprobe(MPI_ANY_SOURCE, round % 2, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
            if (found) MPI_Recv(&first, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        }
        if (rank == 0 && first < 0) MPI_Recv(&first, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(rank > 0 || (first == round && second == round));
    }
}

int main(void) {
    int data[LONGEST], count, flag;
    MPI_Status status;
    MPI_Request request;
    MPI_Init(NULL, NULL);
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD), next[size];
    memset(next, 0, sizeof next);
    for (int round = 0; rank > 0 && round < ROUNDS; round++) {
        for (int i = 0; i < round; i++) data[i] = round + i;
        (round % 3 ? MPI_Send : MPI_Ssend)(data, round, MPI_INT, 0, round, MPI_COMM_WORLD);
    }
    for (int turn = 0; rank == 0 && turn < ROUNDS * (size - 1); turn++) {
        MPI_Status first = await(MPI_ANY_SOURCE, MPI_ANY_TAG);
        CHECK_EQ(first.MPI_TAG, next[first.MPI_SOURCE]++);
        MPI_Get_count(&first, MPI_INT, &count);
        CHECK_EQ(count, first.MPI_TAG);
        if (turn % 2) CHECK_EQ(await(MPI_ANY_SOURCE, MPI_ANY_TAG).MPI_SOURCE, first.MPI_SOURCE);
        if (turn % 5 == 0) MPI_Iprobe(MPI_ANY_SOURCE, ROUNDS, MPI_COMM_WORLD, &flag, &status), CHECK(!flag);
        MPI_Recv(data, LONGEST, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        CHECK(status.MPI_SOURCE == first.MPI_SOURCE && status.MPI_TAG == first.MPI_TAG);
        for (int i = 0; i < count; i++) CHECK_EQ(data[i], count + i);
    }
    tests_between_probes(rank);
    /* Rank 0 learns of the cancellation without a call that would read its rings. */
    MPI_Win win;
    MPI_Aint bytes;
    volatile int *is_cancelled;
    MPI_Win_allocate_shared(sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &is_cancelled, &win);
    MPI_Win_shared_query(win, 0, &bytes, &count, &is_cancelled);
    *is_cancelled = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) {
        MPI_Issend(data, 2, MPI_INT, 0, 1, MPI_COMM_WORLD, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &flag);
        CHECK(flag);
        *is_cancelled = 1;
        MPI_Send(data, 1, MPI_INT, 0, 1, MPI_COMM_WORLD);
    } else if (rank == 0) {
        while (!*is_cancelled) usleep(1000);
        status = await(1, 1);
        MPI_Get_count(&status, MPI_INT, &count);
        CHECK_EQ(count, 1);
        MPI_Recv(data, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, &status);
    }
    MPI_Win_free(&win);
    return MPI_Finalize();
}
