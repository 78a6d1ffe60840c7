/* ranks: 1 3. The calls of fault tolerance, in a job in which nobody fails. */
#include "check.h"

/* Each rank clears the bit of its rank in the world, and should hear of the bits in `heard`. */
static void agree_on(MPI_Comm comm, int heard) {
    int own = ~(1 << rank_in(MPI_COMM_WORLD)), flag = own, likeness;
    MPI_Request request;
    MPI_Comm survivors;
    MPIX_Comm_ishrink(comm, &survivors, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_compare(comm, survivors, &likeness);
    CHECK_EQ(likeness, MPI_CONGRUENT);
    MPIX_Comm_agree(survivors, &flag);
    CHECK_EQ(flag, ~heard);
    flag = own;
    MPIX_Comm_iagree(comm, &flag, &request);
    MPI_Barrier(survivors);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(flag, ~heard);
    MPI_Comm_free(&survivors);
}

/* Rank 0 revokes a communicator on which all ranks have operations that nothing else would end. */
static void revoke_everything_pending(void) {
    static char large[1 << 20];
    enum { KINDS = 6 };
    int value = 0, found, rank = rank_in(MPI_COMM_WORLD), next = (rank + 1) % size_of(MPI_COMM_WORLD);
    MPI_Comm comm, copy;
    MPI_Request requests[KINDS];
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_dup(comm, &copy);
    /* Opens the fast paths, and leaves messages that must not be received later. */
    for (int i = 0; i < 3; i++) MPI_Send(&value, 1, MPI_INT, next, 9, comm);
    MPI_Irecv(&value, 1, MPI_INT, next, 1, comm, &requests[0]);
    MPI_Irecv(&found, 1, MPI_INT, MPI_ANY_SOURCE, 2, comm, &requests[1]);
    MPI_Issend(large, 1, MPI_CHAR, next, 3, comm, &requests[2]);
    MPI_Isend(large, sizeof large, MPI_CHAR, next, 4, comm, &requests[3]);
    MPI_Recv_init(NULL, 0, MPI_INT, next, 5, comm, &requests[4]);
    MPI_Start(&requests[4]);
    MPI_Barrier(copy);
    if (rank == 0) MPIX_Comm_revoke(comm);
    MPI_Ibarrier(comm, &requests[5]);
    for (int i = 0; i < KINDS; i++) CHECK_ERROR(MPI_Wait(&requests[i], MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    MPI_Request_free(&requests[4]);
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, next, 9, comm), MPIX_ERR_REVOKED);
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 9, comm), MPIX_ERR_REVOKED);
    CHECK_ERROR(MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 9, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_ERROR(MPI_Iprobe(MPI_ANY_SOURCE, 9, comm, &found, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_ERROR(MPI_Bcast(&value, 1, MPI_INT, 0, comm), MPIX_ERR_REVOKED);
    if (rank == 1) {
        MPI_Group group;
        MPI_Comm part;
        MPI_Comm_group(comm, &group);
        CHECK_ERROR(MPI_Comm_create_group(comm, group, 0, &part), MPIX_ERR_REVOKED);
        MPI_Group_free(&group);
    }
    MPIX_Comm_is_revoked(comm, &found);
    CHECK(found);
    CHECK_EQ(MPI_Barrier(copy), MPI_SUCCESS);
    MPI_Comm_free(&comm);
    MPI_Comm_free(&copy);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm world = MPI_COMM_WORLD, side, between;
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    int rank = rank_in(world), everybody = (1 << size_of(world)) - 1, revoked = 1, acknowledged = 1;
    MPI_Group failed = MPI_GROUP_NULL, known = MPI_GROUP_NULL;
    agree_on(world, everybody);
    if (size_of(world) > 1) {
        MPI_Comm_split(world, rank > 0, 0, &side);
        MPI_Intercomm_create(side, 0, world, rank == 0, 0, &between);
        agree_on(between, rank == 0 ? everybody - 1 : 1);
        if (rank == 0) MPIX_Comm_revoke(between);
        CHECK_ERROR(MPI_Barrier(between), MPIX_ERR_REVOKED);
        agree_on(between, rank == 0 ? everybody - 1 : 1);
        MPI_Comm_free(&between);
        MPI_Comm_free(&side);
    }
    CHECK_ERROR(MPIX_Comm_ack_failed(world, -1, &acknowledged), MPI_ERR_ARG);
    CHECK_EQ(MPIX_Comm_failure_ack(world), MPI_SUCCESS);
    MPIX_Comm_is_revoked(world, &revoked);
    MPIX_Comm_ack_failed(world, 3, &acknowledged);
    MPIX_Comm_get_failed(world, &failed);
    MPIX_Comm_failure_get_acked(world, &known);
    CHECK(!revoked && !acknowledged && failed == MPI_GROUP_EMPTY && known == MPI_GROUP_EMPTY);
    revoke_everything_pending();
    MPIX_Comm_revoke(world);
    CHECK_EQ(MPI_Finalize(), MPI_SUCCESS);
}
