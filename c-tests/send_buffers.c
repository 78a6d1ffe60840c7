/* ranks: 1. A buffered send uses its communicator's buffer, else its session's, else the process's. */
#include "check.h"

enum { BYTES = 1 << 20, ROOM = BYTES + MPI_BSEND_OVERHEAD };
static char space[ROOM], out[BYTES], in[BYTES];
static MPI_Comm comm;
static MPI_Request receive;

static void fill_buffer(void) {
    out[BYTES - 1]++;
    CHECK_ERROR(MPI_Bsend(out, BYTES, MPI_CHAR, 0, 0, comm), MPI_SUCCESS);
    CHECK_ERROR(MPI_Bsend(out, BYTES, MPI_CHAR, 0, 0, comm), MPI_ERR_BUFFER);
}

static void drain(MPI_Request *flush, int messages) {
    int done;
    MPI_Test(flush, &done, MPI_STATUS_IGNORE), CHECK(!done);
    while (messages--) MPI_Irecv(in, BYTES, MPI_CHAR, 0, 0, comm, &receive), MPI_Wait(&receive, MPI_STATUS_IGNORE);
    MPI_Wait(flush, MPI_STATUS_IGNORE);
    CHECK_EQ(in[BYTES - 1], out[BYTES - 1]);
}

int main(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Request flush;
    MPI_Count wide;
    void *address;
    int size;
    MPI_Init(NULL, NULL);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "buffers", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    CHECK_ERROR(MPI_Bsend(out, 1, MPI_CHAR, 0, 0, comm), MPI_ERR_BUFFER);

    MPI_Buffer_attach(space, ROOM), fill_buffer(), MPI_Buffer_iflush(&flush), drain(&flush, 1), MPI_Buffer_flush();
    MPI_Buffer_detach_c(&address, &wide), CHECK(address == space && wide == ROOM);
    MPI_Buffer_attach_c(space, 0);

    MPI_Session_attach_buffer(session, space, ROOM), fill_buffer();
    MPI_Session_iflush_buffer(session, &flush), drain(&flush, 1), MPI_Session_flush_buffer(session);
    MPI_Session_detach_buffer_c(session, &address, &wide), CHECK(address == space && wide == ROOM);
    MPI_Session_attach_buffer_c(session, space, 1);

    MPI_Comm_attach_buffer(comm, space, ROOM), fill_buffer();
    MPI_Comm_iflush_buffer(comm, &flush), drain(&flush, 1), MPI_Comm_flush_buffer(comm);
    MPI_Comm_detach_buffer_c(comm, &address, &wide), CHECK(address == space && wide == ROOM);

    MPI_Comm_attach_buffer_c(comm, MPI_BUFFER_AUTOMATIC, 0);
    for (int i = 0; i < 5; i++) CHECK_ERROR(MPI_Bsend(out, BYTES, MPI_CHAR, 0, 0, comm), MPI_SUCCESS);
    MPI_Comm_iflush_buffer(comm, &flush), drain(&flush, 5);
    MPI_Comm_detach_buffer(comm, &address, &size), CHECK(address == MPI_BUFFER_AUTOMATIC);
    MPI_Session_detach_buffer(session, &address, &size), CHECK(address == space && size == 1);
    MPI_Buffer_detach(&address, &size), CHECK(address == space && size == 0);
    MPI_Session_finalize(&session);
    return MPI_Finalize();
}
