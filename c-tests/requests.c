/* ranks: 1 2. Completing, inspecting and cancelling requests; generalized and partitioned ones; statuses. */
#include "check.h"

#define WORLD MPI_COMM_WORLD
#define SELF MPI_COMM_SELF
static int in[3], next;

static void post(MPI_Request requests[3]) {
    requests[0] = MPI_REQUEST_NULL;
    for (int i = 1; i < 3; i++) MPI_Irecv(in + i, 1, MPI_INT, 0, i, SELF, requests + i);
}

static void satisfy(int tag) { MPI_Send(&(int){10 * tag}, 1, MPI_INT, 0, tag, SELF); }

static void any_some_all(void) {
    MPI_Request r[3];
    MPI_Status s[3];
    int flag, index, count, indices[3];
    post(r);
    MPI_Testany(3, r, &index, &flag, s), CHECK(!flag && index == MPI_UNDEFINED);
    MPI_Testsome(3, r, &count, indices, s), CHECK_EQ(count, 0);
    MPI_Test(r + 1, &flag, s), CHECK(!flag);
    satisfy(2);
    MPI_Testall(3, r, &flag, s), CHECK(!flag && r[2] != MPI_REQUEST_NULL);
    MPI_Request_get_status(r[2], &flag, s), CHECK(flag && s[0].MPI_TAG == 2);
    MPI_Request_get_status_any(3, r, &index, &flag, s), CHECK(flag && index == 2);
    MPI_Request_get_status_some(3, r, &count, indices, s), CHECK(count == 1 && indices[0] == 2);
    MPI_Request_get_status_all(3, r, &flag, s), CHECK(!flag);
    MPI_Waitany(3, r, &index, s), CHECK(index == 2 && in[2] == 20 && r[2] == MPI_REQUEST_NULL);
    satisfy(1);
    MPI_Request_get_status_all(3, r, &flag, s), CHECK(flag && s[1].MPI_TAG == 1 && s[2].MPI_TAG == MPI_ANY_TAG);
    MPI_Waitsome(3, r, &count, indices, s), CHECK(count == 1 && indices[0] == 1 && s[0].MPI_TAG == 1);
    MPI_Waitsome(3, r, &count, indices, s), CHECK_EQ(count, MPI_UNDEFINED);
    MPI_Testany(3, r, &index, &flag, s), CHECK(flag && index == MPI_UNDEFINED);

    post(r);
    satisfy(1), MPI_Send(indices, 2, MPI_INT, 0, 2, SELF);
    s[0].MPI_ERROR = s[1].MPI_ERROR = -1;
    CHECK_ERROR(MPI_Waitall(3, r, s), MPI_ERR_IN_STATUS);
    CHECK(s[0].MPI_ERROR == MPI_SUCCESS && s[1].MPI_ERROR == MPI_SUCCESS);
    CHECK_ERROR(s[2].MPI_ERROR, MPI_ERR_TRUNCATE);

    post(r);
    satisfy(1), satisfy(2);
    s[1].MPI_ERROR = -1;
    MPI_Waitall(3, r, s);
#ifdef MPI_ABI_VERSION
    CHECK_EQ(s[1].MPI_ERROR, -1);
#else
    CHECK_EQ(s[1].MPI_ERROR, MPI_SUCCESS);
#endif
}

/* A long array of persistent receives: some never started, some restarted after their message has come. */
static void many_persistent(void) {
    enum { MANY = 100 };
    MPI_Request r[MANY];
    int got[MANY], indices[MANY], flag, index, count;
    for (int i = 0; i < MANY; i++) MPI_Recv_init(got + i, 1, MPI_INT, 0, i, SELF, r + i);
    MPI_Testany(MANY, r, &index, &flag, MPI_STATUS_IGNORE), CHECK(flag && index == MPI_UNDEFINED);
    for (int started = MANY / 2; started <= MANY; started += MANY / 2) {
        MPI_Startall(MANY / 2, r + started - MANY / 2);
        for (int tag = 3; tag < started; tag += 7) {
            for (int again = 0; again < 2; again++) MPI_Testsome(MANY, r, &count, indices, MPI_STATUSES_IGNORE), CHECK_EQ(count, 0);
            satisfy(tag);
            MPI_Waitany(MANY, r, &index, MPI_STATUS_IGNORE), CHECK(index == tag && got[tag] == 10 * tag);
            satisfy(tag);
            MPI_Testany(MANY, r, &index, &flag, MPI_STATUS_IGNORE), CHECK(!flag);
            MPI_Start(r + tag);
            MPI_Testany(MANY, r, &index, &flag, MPI_STATUS_IGNORE), CHECK(flag && index == tag);
            MPI_Start(r + tag);
        }
    }
    for (int i = 0; i < MANY; i++) MPI_Cancel(r + i);
    MPI_Waitsome(MANY, r, &count, indices, MPI_STATUSES_IGNORE), CHECK_EQ(count, MANY);
    MPI_Waitany(MANY, r, &index, MPI_STATUS_IGNORE), CHECK_EQ(index, MPI_UNDEFINED);
    for (int i = 0; i < MANY; i++) MPI_Request_free(r + i);
}

static int was_cancelled(MPI_Request request) {
    MPI_Status status;
    int flag;
    MPI_Cancel(&request), MPI_Wait(&request, &status), MPI_Test_cancelled(&status, &flag);
    return flag;
}

static void cancelling(void) {
    static char large[1 << 20];
    MPI_Request request;
    int found;
    MPI_Irecv(in, 1, MPI_INT, 0, 5, WORLD, &request), CHECK(was_cancelled(request));
    MPI_Issend(in, 1, MPI_INT, next, 6, WORLD, &request), CHECK(was_cancelled(request));
    MPI_Isend(large, sizeof large, MPI_CHAR, next, 7, WORLD, &request), CHECK(was_cancelled(request));
    MPI_Barrier(WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE), CHECK(!found);
    MPI_Irecv(in, 1, MPI_INT, 0, 1, SELF, &request), satisfy(1), CHECK(!was_cancelled(request));
    MPI_Barrier(WORLD);
}

struct calls { int freed, cancelled; };

static int query(void *state, MPI_Status *status) {
    MPI_Status_set_source(status, 4), MPI_Status_set_tag(status, 5);
    return MPI_Status_set_cancelled(status, ((struct calls *)state)->cancelled);
}
static int release(void *state) { return ((struct calls *)state)->freed++, MPI_SUCCESS; }
static int cancel(void *state, int complete) { return ((struct calls *)state)->cancelled = !complete, MPI_SUCCESS; }

static void generalized(void) {
    struct calls calls = {0, 0};
    MPI_Request request, copy;
    MPI_Status status;
    int flag, source, tag, error;
    MPI_Grequest_start(query, release, cancel, &calls, &request);
    MPI_Test(&request, &flag, &status), CHECK(!flag);
    MPI_Cancel(&request), MPI_Grequest_complete(request);
    MPI_Status_set_error(&status, 9), MPI_Wait(&request, &status);
    MPI_Status_get_source(&status, &source), MPI_Status_get_tag(&status, &tag), MPI_Status_get_error(&status, &error);
    MPI_Test_cancelled(&status, &flag);
    CHECK(source == 4 && tag == 5 && error == 9 && flag && calls.freed == 1);
    MPI_Grequest_start(query, release, cancel, &calls, &request);
    copy = request;
    MPI_Request_free(&request), CHECK_EQ(calls.freed, 1);
    MPI_Grequest_complete(copy), CHECK_EQ(calls.freed, 2);
}

/* Pairs go by the order of their making, not of their starting. */
static void partitioned(void) {
    int out[2][12], got[2][12], arrived;
    MPI_Request sends[2], receives[2];
    for (int k = 0; k < 2; k++) {
        MPI_Psend_init(out[k], 6, 2, MPI_INT, next, 3, WORLD, MPI_INFO_NULL, sends + k);
        MPI_Precv_init(got[k], 3, 4, MPI_INT, next, 3, WORLD, MPI_INFO_NULL, receives + k);
    }
    for (int round = 0; round < 2; round++) {
        MPI_Startall(2, receives);
        for (int k = 1; k >= 0; k--) {
            MPI_Start(sends + k);
            for (int i = 0; i < 12; i++) out[k][i] = 100 * round + 20 * k + i;
            MPI_Pready(5, sends[k]), MPI_Pready_range(1, 3, sends[k]);
            CHECK_ERROR(MPI_Pready(6, sends[k]), MPI_ERR_ARG);
            MPI_Pready_list(2, (int[]){4, 0}, sends[k]);
        }
        do MPI_Parrived(receives[1], 2, &arrived);
        while (!arrived);
        CHECK_EQ(got[1][11], 100 * round + 31);
        for (int k = 0; k < 2; k++) MPI_Wait(sends + k, MPI_STATUS_IGNORE), MPI_Wait(receives + k, MPI_STATUS_IGNORE);
        CHECK(!memcmp(out, got, sizeof out));
    }
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(SELF, MPI_ERRORS_RETURN);
    next = (rank_in(WORLD) + 1) % size_of(WORLD);
    any_some_all(), many_persistent(), cancelling(), generalized(), partitioned();
    return MPI_Finalize();
}
