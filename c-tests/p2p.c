/* ranks: 1 2 3. Every kind of send meets every kind of receive, at lengths around each change of protocol. */
/* env: TERCET_SINGLE_COPY=off */
/* env: TERCET_PROTOCOL=eager TERCET_CPU_PROFILE=amd */
/* env: TERCET_PROTOCOL=pipeline TERCET_CPU_PROFILE=zen5 */
/* env: TERCET_CPU_PROFILE=amd-far TERCET_CROWDING=off */
#include "check.h"

enum { LONGEST = 300000, GUARD = -7 };
#define WORLD MPI_COMM_WORLD
static const int LENGTHS[] = {0, 1, 10, 11, 1024, 1025, 5000, 16384, 16385, LONGEST};
static int rank, left, right, out[LONGEST], in[2 * LONGEST + 1];

static void prepare(int length, int tag) {
    for (int i = 0; i < length; i++) out[i] = 1000 * rank + tag + i;
    in[0] = in[length] = GUARD;
}

static void verify(const MPI_Status *status, int length, int tag) {
    int count;
    MPI_Get_count(status, MPI_INT, &count);
    CHECK(count == length && status->MPI_SOURCE == left && status->MPI_TAG == tag && in[length] == GUARD);
    for (int i = 0; i < length; i++) CHECK_EQ(in[i], 1000 * left + tag + i);
}

#define TO out, length, MPI_INT, right, tag, WORLD
#define FROM in, length, MPI_INT, left, tag, WORLD
#define SENDS(mode, name, immediate) \
    case 6 * mode: name(TO); break; \
    case 6 * mode + 1: name##_c(TO); break; \
    case 6 * mode + 2: immediate(TO, &request); break; \
    case 6 * mode + 3: immediate##_c(TO, &request); break; \
    case 6 * mode + 4: name##_init(TO, &request), MPI_Start(&request); break; \
    case 6 * mode + 5: name##_init_c(TO, &request), MPI_Startall(1, &request); break

static void finish(MPI_Request *request, MPI_Status *status) {
    MPI_Wait(request, status);
    if (*request != MPI_REQUEST_NULL) MPI_Request_free(request);
}

static void send_to_posted_receive(int length, int tag) {
    MPI_Request request = MPI_REQUEST_NULL, receive;
    MPI_Status status;
    prepare(length, tag);
    switch (tag % 4) {
    case 0: MPI_Irecv(FROM, &receive); break;
    case 1: MPI_Irecv_c(in, length, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &receive); break;
    case 2: MPI_Recv_init(FROM, &receive), MPI_Start(&receive); break;
    case 3: MPI_Recv_init_c(FROM, &receive), MPI_Start(&receive); break;
    }
    MPI_Barrier(WORLD);
    switch (tag) {
        SENDS(0, MPI_Send, MPI_Isend);
        SENDS(1, MPI_Ssend, MPI_Issend);
        SENDS(2, MPI_Rsend, MPI_Irsend);
        SENDS(3, MPI_Bsend, MPI_Ibsend);
    }
    finish(&request, MPI_STATUS_IGNORE);
    finish(&receive, &status);
    verify(&status, length, tag);
}

static void receive_unexpected(int length, int tag) {
    MPI_Request send, receive;
    MPI_Message message;
    MPI_Status status;
    int found = 0;
    prepare(length, tag);
    MPI_Isend(TO, &send);
    if (tag == 0) MPI_Probe(left, MPI_ANY_TAG, WORLD, &status);
    while (tag == 1 && !found) MPI_Iprobe(MPI_ANY_SOURCE, tag, WORLD, &found, &status);
    if (tag == 2 || tag == 3) MPI_Mprobe(left, tag, WORLD, &message, &status);
    while (tag > 3 && !found) MPI_Improbe(left, tag, WORLD, &found, &message, &status);
    MPI_Get_count(&status, MPI_INT, &found);
    CHECK_EQ(found, length);
    switch (tag) {
    case 0: MPI_Recv(FROM, &status); break;
    case 1: MPI_Recv_c(FROM, &status); break;
    case 2: MPI_Mrecv(in, length, MPI_INT, &message, &status); break;
    case 3: MPI_Mrecv_c(in, length, MPI_INT, &message, &status); break;
    case 4: MPI_Imrecv(in, length, MPI_INT, &message, &receive), MPI_Wait(&receive, &status); break;
    case 5: MPI_Imrecv_c(in, length, MPI_INT, &message, &receive), MPI_Wait(&receive, &status); break;
    }
    CHECK(tag < 2 || message == MPI_MESSAGE_NULL);
    verify(&status, length, tag);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
}

#define BOTH out, length, MPI_INT, right, tag, FROM
#define REPLACE in, length, MPI_INT, right, tag, left, tag, WORLD

static void exchange(int length, int tag) {
    MPI_Request request;
    MPI_Status status;
    prepare(length, tag);
    if (tag >= 4) memcpy(in, out, length * sizeof *in);
    switch (tag) {
    case 0: MPI_Sendrecv(BOTH, &status); break;
    case 1: MPI_Sendrecv_c(BOTH, &status); break;
    case 2: MPI_Isendrecv(BOTH, &request), MPI_Wait(&request, &status); break;
    case 3: MPI_Isendrecv_c(BOTH, &request), MPI_Wait(&request, &status); break;
    case 4: MPI_Sendrecv_replace(REPLACE, &status); break;
    case 5: MPI_Sendrecv_replace_c(REPLACE, &status); break;
    case 6: MPI_Isendrecv_replace(REPLACE, &request), MPI_Wait(&request, &status); break;
    case 7: MPI_Isendrecv_replace_c(REPLACE, &request), MPI_Wait(&request, &status); break;
    }
    verify(&status, length, tag);
}

static void strided_and_truncated(int length) {
    MPI_Datatype even;
    MPI_Status status;
    MPI_Type_vector(length, 1, 2, MPI_INT, &even);
    MPI_Type_commit(&even);
    prepare(length, 0);
    MPI_Sendrecv(out, length, MPI_INT, right, 0, in, 1, even, left, 0, WORLD, &status);
    for (int i = 0; i < length; i++) CHECK_EQ(in[2 * i], 1000 * left + i);
    MPI_Type_free(&even);
    for (int room = 0; room < length; room += length / 2 + 1) {
        prepare(room, 0);
        CHECK_ERROR(MPI_Sendrecv(out, length, MPI_INT, right, 0, in, room, MPI_INT, left, 0, WORLD, &status), MPI_ERR_TRUNCATE);
        verify(&status, room, 0);
    }
}

static void nobody(void) {
    MPI_Status status;
    MPI_Message message;
    MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &status);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(in, 1, MPI_INT, &message, &status);
    CHECK(message == MPI_MESSAGE_NULL && status.MPI_SOURCE == MPI_PROC_NULL);
}

static void signal_without_a_datatype(void) {
    CHECK_ERROR(MPI_Sendrecv(NULL, 0, MPI_DATATYPE_NULL, right, 0, NULL, 0, MPI_DATATYPE_NULL, left, 0, WORLD, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_ERROR(MPI_Send(out, 1, MPI_DATATYPE_NULL, right, 0, WORLD), MPI_ERR_TYPE);
}

static void errors_name_call_argument_and_value(void) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(MPI_Send(out, 1, MPI_INT, 77, 0, WORLD), text, &length);
    CHECK(strstr(text, "MPI_Send") && strstr(text, "dest is 77"));
    CHECK_ERROR(MPI_Send(out, 1, MPI_INT, 0, -5, WORLD), MPI_ERR_TAG);
    CHECK_ERROR(MPI_Send(out, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Irecv(in, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG);
}

int main(void) {
    static char attached[2 * (sizeof out + MPI_BSEND_OVERHEAD)];
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    rank = rank_in(WORLD), right = (rank + 1) % size_of(WORLD), left = (rank + size_of(WORLD) - 1) % size_of(WORLD);
    MPI_Buffer_attach(attached, sizeof attached);
    for (int i = 0; i < COUNT(LENGTHS); i++) {
        for (int tag = 0; tag < 24; tag++) send_to_posted_receive(LENGTHS[i], tag);
        for (int tag = 0; tag < 6; tag++) receive_unexpected(LENGTHS[i], tag);
        for (int tag = 0; tag < 8; tag++) exchange(LENGTHS[i], tag);
        strided_and_truncated(LENGTHS[i]);
    }
    nobody();
    signal_without_a_datatype();
    errors_name_call_argument_and_value();
    return MPI_Finalize();
}
