/* ranks: 2. Making and freeing objects of every kind leaves memory flat. */
#include "gauges.h"

enum { CYCLES = 1500, SLACK = 32 << 10 };

static void cycle(int number) {
    static int cell;
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Win created, allocated;
    MPI_Datatype type;
    MPI_Request request;
    void *base;
    char tag[32];
    int key;
    snprintf(tag, sizeof tag, "cycle %d", number);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(comm, key, &cell), MPI_Comm_free_keyval(&key);
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, comm, &created);
    MPI_Win_allocate(1000, 1, MPI_INFO_NULL, comm, &base, &allocated);
    MPI_Type_contiguous(1, MPI_INT, &type), MPI_Type_commit(&type);
    MPI_Ibcast(&number, 1, type, 0, comm, &request), MPI_Type_free(&type), MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_free(&created), MPI_Win_free(&allocated);
    /* Every other session leaves its communicator and group to the teardown. */
    if (number % 2) MPI_Comm_free(&comm), MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

int main(void) {
    MPI_Init(NULL, NULL);
    for (int i = 0; i < CYCLES; i++) cycle(i);
    long heap = heap_bytes(), shared = status_kib("RssShmem: %ld");
    for (int i = CYCLES; i < 2 * CYCLES; i++) cycle(i);
    CHECK(heap_bytes() - heap < SLACK);
    CHECK(status_kib("RssShmem: %ld") - shared < 256);
    return MPI_Finalize();
}
