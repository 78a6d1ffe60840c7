/* ranks: 3 5. A rank that receives from its senders in turn keeps their order, and a busy one shuts no other out. */
/* env: TERCET_CROWDING=off */
#include "check.h"

enum { MESSAGES = 6000, LONGEST = 40, ASIDE_EVERY = 500, PROMPT = 1, ASIDE = 2 };
static int rank, size, data[LONGEST];

static void receive(int source, int tag, int number) {
    MPI_Status status;
    int count;
    MPI_Recv(data, LONGEST, MPI_INT, source, tag, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK_EQ(count, 1 + number % LONGEST);
    CHECK_EQ(data[count - 1], number * size + source);
}

static void send_number(int tag, int number) {
    data[number % LONGEST] = number * size + rank;
    MPI_Send(data, 1 + number % LONGEST, MPI_INT, 0, tag, MPI_COMM_WORLD);
}

/* Some messages wait in the queue all the while. */
static void in_turn(void) {
    for (int number = 0; number < MESSAGES; number++) {
        if (rank > 0 && number % ASIDE_EVERY == 0) send_number(ASIDE, number);
        if (rank > 0) send_number(PROMPT, number);
        for (int source = 1; rank == 0 && source < size; source++) receive(source, PROMPT, number);
    }
    for (int number = 0; rank == 0 && number < MESSAGES; number += ASIDE_EVERY)
        for (int source = 1; source < size; source++) receive(source, number % 3 ? ASIDE : MPI_ANY_TAG, number);
}

/* Rank 1 sends until rank 2's synchronous send is over, which lies behind a message that has no receive yet. */
static void behind_a_flood(void) {
    MPI_Comm other;
    MPI_Request request;
    int is_over = 0;
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    if (rank < 2) MPI_Irecv(NULL, 0, MPI_INT, 2, 0, other, &request);
    MPI_Barrier(MPI_COMM_WORLD);
    while (rank < 2 && !is_over) {
        if (rank == 1) MPI_Test(&request, &is_over, MPI_STATUS_IGNORE), MPI_Send(&is_over, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        if (rank == 0) usleep(10), MPI_Recv(&is_over, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if (rank == 2) {
        send_number(ASIDE, 7);
        MPI_Ssend(NULL, 0, MPI_INT, 0, 0, other);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, other);
    }
    if (rank == 0) receive(2, ASIDE, 7), MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&other);
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    in_turn();
    behind_a_flood();
    return MPI_Finalize();
}
