/* ranks: 1 3. MPICH's extensions: streams, polled work, closures, and datatypes as segments. */
/* abis: standard mpich */
#include "check.h"
#include <stdatomic.h>

#define STREAM_NULL 0x3c000000
typedef struct {
    MPI_Aint base, length;
} Segment;
#ifndef MPICH
typedef int Poll(void *, MPI_Status *);
int MPIX_Grequest_start(void *, void *, void *, Poll *, void *, void *, MPI_Request *);
int MPIX_Grequest_class_create(void *, void *, void *, Poll *, void *, int *);
int MPIX_Grequest_class_allocate(int, void *, MPI_Request *);
int MPIX_Delete_error_class(int);
#endif
int MPIX_Stream_create(MPI_Info, int *), MPIX_Stream_free(int *), MPIX_Stream_progress(int);
int MPIX_Stream_comm_create(MPI_Comm, int, MPI_Comm *), MPIX_Comm_get_stream(MPI_Comm, int, int *);
int MPIX_Stream_comm_create_multiplex(MPI_Comm, int, int *, MPI_Comm *);
int MPIX_Stream_send(const void *, int, MPI_Datatype, int, int, MPI_Comm, int, int);
int MPIX_Stream_isend(const void *, int, MPI_Datatype, int, int, MPI_Comm, int, int, MPI_Request *);
int MPIX_Stream_recv(void *, int, MPI_Datatype, int, int, MPI_Comm, int, int, MPI_Status *);
int MPIX_Stream_irecv_c(void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, int, int, MPI_Request *);
int MPIX_Start_progress_thread(int), MPIX_Stop_progress_thread(int), MPIX_Request_is_complete(MPI_Request);
int MPIX_Async_start(int (*)(void *), void *, int), MPIX_Async_spawn(void *, int (*)(void *), void *, int);
void *MPIX_Async_get_state(void *);
int MPIX_Op_create_x(void *, void (*)(void *), int, void *, MPI_Op *);
int MPIX_Comm_create_errhandler_x(void *, void (*)(void *), void *, MPI_Errhandler *);
int MPIX_Type_iov_len(MPI_Datatype, MPI_Count, MPI_Count *, MPI_Count *);
int MPIX_Type_iov(MPI_Datatype, MPI_Count, Segment *, MPI_Count, MPI_Count *);
int MPIX_Info_set_hex(MPI_Info, const char *, const void *, int);

static void messages_keep_to_their_streams(void) {
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD), streams[2], found, got[2];
    int next = (rank + 1) % size, previous = (rank + size - 1) % size, sent[] = {rank, 100 + rank};
    MPI_Comm comm;
    MPI_Request requests[3];
    for (int i = 0; i < 2; i++) MPIX_Stream_create(MPI_INFO_NULL, &streams[i]);
    MPIX_Stream_comm_create_multiplex(MPI_COMM_WORLD, 2, streams, &comm);
    MPIX_Comm_get_stream(comm, 1, &found);
    CHECK(found == streams[1] && found != streams[0]);
    MPIX_Stream_irecv_c(&got[1], 1, MPI_INT, previous, 0, comm, 0, 1, &requests[0]);
    CHECK(!MPIX_Request_is_complete(requests[0]) || size > 1);
    for (int i = 0; i < 2; i++) MPIX_Stream_isend(&sent[i], 1, MPI_INT, next, 0, comm, 0, i, &requests[1 + i]);
    MPIX_Stream_recv(&got[0], 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, -1, 0, MPI_STATUS_IGNORE);
    while (!MPIX_Request_is_complete(requests[0])) MPIX_Stream_progress(streams[1]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK(got[0] == previous && got[1] == 100 + previous);
    CHECK_ERROR(MPIX_Stream_send(sent, 1, MPI_INT, next, 0, comm, 0, 2), MPI_ERR_ARG);
    CHECK_ERROR(MPIX_Stream_send(sent, 1, MPI_INT, next, 0, MPI_COMM_WORLD, 0, 0), MPI_ERR_COMM);
    MPI_Comm_free(&comm);
    MPIX_Stream_free(&streams[1]);
    CHECK_EQ(streams[1], STREAM_NULL);
    CHECK_ERROR(MPIX_Stream_comm_create(MPI_COMM_WORLD, found, &comm), MPI_ERR_ARG);
}

static int count_down(void *thing) { return atomic_fetch_sub((atomic_int *)MPIX_Async_get_state(thing), 1) == 1; }
static int hand_on(void *thing) {
    return !MPIX_Async_spawn(thing, count_down, MPIX_Async_get_state(thing), STREAM_NULL);
}

static void work_runs_on_its_own_stream(void) {
    int stream;
    atomic_int left = 5;
    MPIX_Stream_create(MPI_INFO_NULL, &stream);
    MPIX_Async_start(count_down, &left, stream);
    MPIX_Stream_progress(STREAM_NULL);
    CHECK_EQ(left, 5);
    MPIX_Stream_progress(stream);
    CHECK_EQ(left, 4);
    MPIX_Start_progress_thread(stream);
    while (left > 0) usleep(1000);
    MPIX_Stop_progress_thread(stream);
    CHECK_EQ(MPIX_Stream_free(&stream), MPI_SUCCESS);
}

struct timer {
    double end;
    int code, is_freed;
    MPI_Request request;
};

static int query(void *state, MPI_Status *status) { return (void)state, MPI_Status_set_elements(status, MPI_INT, 3); }
static int release(void *state) { return ((struct timer *)state)->is_freed++; }
static int cancel(void *state, int is_complete) { return (void)state, (void)is_complete, 0; }
static int poll_timer(void *state, MPI_Status *status) {
    struct timer *timer = state;
    if (!status || MPI_Wtime() < timer->end) return MPI_SUCCESS;
    return timer->code ? timer->code : MPI_Grequest_complete(timer->request);
}

static void a_wait_polls_its_request(void) {
    struct timer good = {.end = MPI_Wtime() + 0.05}, bad = {.code = MPI_ERR_IO};
    MPI_Status status;
    int class, count;
    MPIX_Grequest_start(query, release, cancel, poll_timer, NULL, &good, &good.request);
    CHECK_EQ(MPI_Wait(&good.request, &status), MPI_SUCCESS);
    MPI_Get_count(&status, MPI_INT, &count);
    MPIX_Grequest_class_create(query, release, cancel, poll_timer, NULL, &class);
    MPIX_Grequest_class_allocate(class, &bad, &bad.request);
    CHECK_ERROR(MPI_Wait(&bad.request, &status), MPI_ERR_IO);
    CHECK(count == 3 && good.is_freed == 1 && bad.is_freed == 1);
}

static void add_modulo(int *in, int *inout, MPI_Count count, MPI_Datatype datatype, int *modulus) {
    for (int i = 0; i < count && datatype == MPI_INT; i++) inout[i] = (in[i] + inout[i]) % *modulus;
}
static void note_error(MPI_Comm comm, int code, int *state) { *state = comm == MPI_COMM_SELF ? code : 0; }
static void negate(void *state) { *(int *)state *= -1; }

static void closures_get_their_state_and_end_it(void) {
    int modulus = 7, value = 5, seen = 0;
    MPI_Op op;
    MPI_Errhandler handler;
    MPIX_Op_create_x(add_modulo, negate, 1, &modulus, &op);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, op, MPI_COMM_WORLD);
    MPI_Op_free(&op);
    CHECK(value == 5 * size_of(MPI_COMM_WORLD) % 7 && modulus == -7);
    MPIX_Comm_create_errhandler_x(note_error, negate, &seen, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_call_errhandler(MPI_COMM_SELF, MPI_ERR_TAG);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_EQ(seen, -MPI_ERR_TAG);
}

static void a_datatype_lists_its_segments(void) {
    MPI_Datatype type;
    MPI_Count count, bytes;
    Segment segments[9];
    MPI_Type_vector(4, 2, 5, MPI_INT, &type);
    MPIX_Type_iov_len(type, -1, &count, &bytes);
    CHECK(count == 4 && bytes == 32);
    MPIX_Type_iov_len(type, 23, &count, &bytes);
    CHECK(count == 2 && bytes == 16);
    MPIX_Type_iov(type, 1, segments, COUNT(segments), &count);
    CHECK(count == 3 && segments[0].base == 20 && segments[2].base == 60 && segments[2].length == 8);
    MPI_Type_free(&type);
}

int main(void) {
    int provided, class, flag, length = 9;
    char text[9];
    MPI_Info info;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    messages_keep_to_their_streams();
    work_runs_on_its_own_stream();
    a_wait_polls_its_request();
    closures_get_their_state_and_end_it();
    a_datatype_lists_its_segments();
    MPI_Info_create(&info);
    MPIX_Info_set_hex(info, "value", "\x01\xfe", 2);
    MPI_Info_get_string(info, "value", &length, text, &flag);
    CHECK(flag && !strcmp(text, "01fe"));
    MPI_Add_error_class(&class);
    CHECK(MPIX_Delete_error_class(class) == MPI_SUCCESS && MPIX_Delete_error_class(class) != MPI_SUCCESS);

    atomic_int left = 1000;
    MPIX_Async_start(hand_on, &left, STREAM_NULL);
    MPI_Finalize();
    CHECK_EQ(left, 0);
}
