/* ranks: 12. On a node where payloads go through their senders' pools, a rank that is away holds up nobody else. */
/* env: TERCET_CROWDING=off TERCET_SINGLE_COPY=off TERCET_CPU_PROFILE=amd-far */
#include "check.h"

#define WORLD MPI_COMM_WORLD
enum { RANKS = 12, LONGEST = 100000, BURST = 40, TRIPS = 1500 };
static int rank, sent[LONGEST + RANKS], got[RANKS][LONGEST];
static MPI_Request requests[RANKS * (BURST + 1)];

static void check(int from, int count) {
    for (int i = 0; i < count; i++) CHECK_EQ(got[from][i], from + i);
    memset(got[from], -1, count * sizeof(int));
}

static void all_pairs(int count) {
    for (int other = 0; other < RANKS; other++) {
        MPI_Irecv(got[other], count, MPI_INT, other, 0, WORLD, requests + other);
        MPI_Isend(sent + rank, count, MPI_INT, other, 0, WORLD, requests + RANKS + other);
    }
    MPI_Waitall(2 * RANKS, requests, MPI_STATUSES_IGNORE);
    for (int other = 0; other < RANKS; other++) check(other, count);
}

/* Rank 0's blocks all go to ranks that make no call until rank 1 has had its messages. */
static void absent_borrowers(int count) {
    int started = 0, job = getpid();
    char name[32];
    MPI_Bcast(&job, 1, MPI_INT, 0, WORLD);
    snprintf(name, sizeof name, "done-%d-%d", job, count);
    MPI_Barrier(WORLD);
    for (int other = RANKS - 1; rank == 0 && other > 0; other--)
        for (int k = 0; k < BURST; k++) MPI_Isend(sent, count, MPI_INT, other, 1, WORLD, requests + started++);
    while (rank > 1 && access(name, F_OK)) usleep(1000);
    for (int k = 0; rank > 0 && k < BURST; k++) MPI_Recv(got[0], count, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE), check(0, count);
    if (rank == 1) fclose(fopen(name, "w"));
    MPI_Waitall(started, requests, MPI_STATUSES_IGNORE);
    MPI_Barrier(WORLD);
    if (rank == 1) unlink(name);
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD);
    for (int i = 0; i < COUNT(sent); i++) sent[i] = i;
    for (int count = 11; count < LONGEST; count *= 3) all_pairs(count);
    for (int count = 100; count < LONGEST; count *= 5) absent_borrowers(count);
    /* A busy pair moves on to eager cells. */
    for (int trip = 0, count; rank < 2 && trip < TRIPS; trip++) {
        count = 11 + trip * 37 % 3000;
        MPI_Sendrecv(sent + rank, count, MPI_INT, 1 - rank, 2, got[1 - rank], count, MPI_INT, 1 - rank, 2, WORLD, MPI_STATUS_IGNORE);
        check(1 - rank, count);
    }
    MPI_Finalize();
}
