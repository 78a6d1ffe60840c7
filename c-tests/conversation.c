/* ranks: 2 4. Messages that go back and forth keep their order and their data, and mistakes are still noticed. */
/* env: TERCET_CROWDING=off */
#include "check.h"

enum { TURNS = 3000, LONGEST_BURST = 5, LONGEST = 70000, VAST = (17 << 20) + 5, GUARD = 0xee };
static const int LENGTHS[] = {0, 1, 2, 3, 7, 8, 17, 33, 40, 41, 256, 257, 3000, 4097, 9000, 16384, 16385, LONGEST};
static int rank, partner;
static MPI_Comm comms[2];

/* Both partners draw the same numbers. */
static int draw(int below) {
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return (state >> 16) % below;
}

static void fill(unsigned char *data, int length, int seed) {
    for (int i = 0; i < length; i++) data[i] = (i + seed) % 251;
}

static void verify(const unsigned char *data, int length, int seed, const MPI_Status *status) {
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    CHECK(count == length && status->MPI_SOURCE == partner && status->MPI_TAG == seed && data[length] == GUARD);
    for (int i = 0; i < length; i++) CHECK_EQ(data[i], (i + seed) % 251);
}

/* One partner or both send a burst. The receives take any tag, so only the order pairs them with their messages. */
static void turn(int number) {
    static unsigned char out[LONGEST_BURST][LONGEST], in[LONGEST_BURST][LONGEST + 1];
    MPI_Request sends[LONGEST_BURST], receives[LONGEST_BURST];
    MPI_Status statuses[LONGEST_BURST];
    int lengths[LONGEST_BURST], burst = draw(2) ? 1 : 1 + draw(LONGEST_BURST), speaker = draw(3), posts = draw(2);
    int source = draw(4) ? partner : MPI_ANY_SOURCE, speaks = speaker != rank % 2, listens = speaker != partner % 2;
    MPI_Comm comm = comms[draw(8) == 0];
    for (int k = 0; k < burst; k++) lengths[k] = LENGTHS[draw(draw(2) ? 9 : COUNT(LENGTHS))];
    for (int k = 0; k < burst && speaks; k++) {
        fill(out[k], lengths[k], number + k);
        MPI_Isend(out[k], lengths[k], MPI_BYTE, partner, number + k, comm, sends + k);
    }
    for (int k = 0; k < burst && listens; k++) {
        in[k][lengths[k]] = GUARD;
        if (posts) MPI_Irecv(in[k], lengths[k], MPI_BYTE, source, MPI_ANY_TAG, comm, receives + k);
        else MPI_Recv(in[k], lengths[k], MPI_BYTE, source, MPI_ANY_TAG, comm, statuses + k);
    }
    if (listens && posts) MPI_Waitall(burst, receives, statuses);
    for (int k = 0; k < burst && listens; k++) verify(in[k], lengths[k], number + k, statuses + k);
    for (int k = 0; k < burst && speaks; k++) MPI_Wait(sends + k, MPI_STATUS_IGNORE);
}

static void larger_than_any_cache(void) {
    unsigned char *out = malloc(VAST), *in = malloc(VAST + 4);
    MPI_Status status;
    fill(out, VAST, 9);
    in[3 + VAST] = GUARD;
    MPI_Sendrecv(out, VAST, MPI_BYTE, partner, 9, in + 3, VAST, MPI_BYTE, partner, 9, MPI_COMM_WORLD, &status);
    verify(in + 3, VAST, 9, &status);
    free(out), free(in);
}

static void mistakes_in_messages(MPI_Comm comm) {
    int data[3] = {1, 2, 3}, room[3] = {0, 0, GUARD};
    MPI_Request request;
    CHECK_ERROR(MPI_Send(NULL, 1, MPI_INT, partner, 0, comm), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Send(data, -1, MPI_INT, partner, 0, comm), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Send(data, 1, MPI_DATATYPE_NULL, partner, 0, comm), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Send(data, 1, MPI_INT, size_of(comm), 0, comm), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Send(data, 1, MPI_INT, partner, MPI_ANY_TAG, comm), MPI_ERR_TAG);
    CHECK_ERROR(MPI_Isend(data, 1, MPI_INT, partner, 0, comm, NULL), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Irecv(room, 1, MPI_INT, partner, 0, comm, NULL), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Irecv(room, 1, MPI_INT, partner, -77, comm, &request), MPI_ERR_TAG);
    CHECK_ERROR(MPI_Recv(MPI_IN_PLACE, 1, MPI_INT, partner, 0, comm, MPI_STATUS_IGNORE), MPI_ERR_BUFFER);
    MPI_Send(data, 3, MPI_INT, partner, 0, comm);
    CHECK_ERROR(MPI_Recv(room, 2, MPI_INT, partner, 0, comm, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    MPI_Irecv(room, 2, MPI_INT, partner, 1, comm, &request);
    MPI_Send(data, 3, MPI_INT, partner, 1, comm);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    CHECK(room[1] == 2 && room[2] == GUARD);
}

static void mistakes_on_a_window_in_use(void) {
    MPI_Win win;
    double *base, data[3] = {1, 2, 3}, old[3];
    MPI_Win_allocate(2 * sizeof *base, sizeof *base, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    MPI_Put(data, 2, MPI_DOUBLE, partner, 0, 2, MPI_DOUBLE, win);
    MPI_Win_flush(partner, win);
    CHECK_ERROR(MPI_Put(data, 2, MPI_DOUBLE, partner, 1, 2, MPI_DOUBLE, win), MPI_ERR_RMA_RANGE);
    CHECK_ERROR(MPI_Get(old, 1, MPI_DOUBLE, partner, -1, 1, MPI_DOUBLE, win), MPI_ERR_RMA_RANGE);
    CHECK_ERROR(MPI_Get(old, 1, MPI_DOUBLE, partner, 0, 2, MPI_DOUBLE, win), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Accumulate(data, 1, MPI_DOUBLE, partner, 0, 1, MPI_DOUBLE, MPI_NO_OP, win), MPI_ERR_OP);
    CHECK_ERROR(MPI_Accumulate(data, 1, MPI_DOUBLE, partner, 0, 1, MPI_DOUBLE, MPI_BAND, win), MPI_ERR_OP);
    CHECK_ERROR(MPI_Fetch_and_op(data, NULL, MPI_DOUBLE, partner, 0, MPI_SUM, win), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Win_flush(size_of(MPI_COMM_WORLD), win), MPI_ERR_RANK);
    MPI_Get_accumulate(data + 1, 2, MPI_DOUBLE, old, 2, MPI_DOUBLE, partner, 0, 2, MPI_DOUBLE, MPI_SUM, win);
    MPI_Fetch_and_op(data, old + 2, MPI_DOUBLE, partner, 1, MPI_NO_OP, win);
    MPI_Win_unlock_all(win);
    CHECK(old[0] == 1 && old[1] == 2 && old[2] == 5);
    CHECK_ERROR(MPI_Get(old, 1, MPI_DOUBLE, partner, 0, 1, MPI_DOUBLE, win), MPI_ERR_RMA_SYNC);
    MPI_Win_free(&win);
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD), partner = rank ^ 1;
    comms[0] = MPI_COMM_WORLD;
    MPI_Comm_dup(MPI_COMM_WORLD, comms + 1);
    for (int number = 0; number < TURNS; number++) turn(number);
    larger_than_any_cache();
    for (int i = 0; i < COUNT(comms); i++) MPI_Comm_set_errhandler(comms[i], MPI_ERRORS_RETURN), mistakes_in_messages(comms[i]);
    mistakes_on_a_window_in_use();
    return MPI_Finalize();
}
