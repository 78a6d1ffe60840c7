/* ranks: 2. Messages for the world outlast any number of sessions that their receiver ends before MPI_Init. */
#include "check.h"

enum { LONG = 100000, NOTES = 3000 };
static int data[LONG], notes[NOTES];
static MPI_Request requests[NOTES + 1];

int main(void) {
    int rank = 0;
    setenv("TERCET_UNEXPECTED_BUDGET", "64K", 1);
    for (int round = 0; round < 5 && rank == 0; round++) {
        MPI_Session session;
        MPI_Group group;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Group_rank(group, &rank);
        MPI_Group_free(&group);
        if (rank == 0) usleep(100000);
        MPI_Session_finalize(&session);
    }
    MPI_Init(NULL, NULL);
    if (rank == 1) {
        data[LONG - 1] = 7;
        MPI_Isend(data, LONG, MPI_INT, 0, 1, MPI_COMM_WORLD, requests + NOTES);
        for (int i = 0; i < NOTES; i++) notes[i] = i, MPI_Isend(notes + i, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, requests + i);
        for (int i = 0; i <= NOTES; i++) MPI_Wait(requests + i, MPI_STATUS_IGNORE);
    } else {
        for (int i = 0; i < NOTES; i++) MPI_Recv(notes, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), CHECK_EQ(notes[0], i);
        MPI_Recv(data, LONG, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(data[LONG - 1], 7);
    }
    return MPI_Finalize();
}
