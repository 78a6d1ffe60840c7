/* ranks: 1 3. The calls of fault tolerance, in a job in which nobody fails. */
#include "check.h"

int MPIX_Comm_agree(MPI_Comm, int *), MPIX_Comm_iagree(MPI_Comm, int *, MPI_Request *);
int MPIX_Comm_shrink(MPI_Comm, MPI_Comm *), MPIX_Comm_revoke(MPI_Comm), MPIX_Comm_is_revoked(MPI_Comm, int *);
int MPIX_Comm_get_failed(MPI_Comm, MPI_Group *), MPIX_Comm_ack_failed(MPI_Comm, int, int *);
int MPIX_Comm_failure_ack(MPI_Comm), MPIX_Comm_failure_get_acked(MPI_Comm, MPI_Group *);

/* Each rank clears the bit of its rank in the world, and should hear of the bits in `heard`. */
static void agree_on(MPI_Comm comm, int heard) {
    int own = ~(1 << rank_in(MPI_COMM_WORLD)), flag = own, likeness;
    MPI_Request request;
    MPI_Comm survivors;
    MPIX_Comm_shrink(comm, &survivors);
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
        MPI_Comm_free(&between);
        MPI_Comm_free(&side);
    }
    CHECK_ERROR(MPIX_Comm_revoke(world), MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK_ERROR(MPIX_Comm_ack_failed(world, -1, &acknowledged), MPI_ERR_ARG);
    CHECK_EQ(MPIX_Comm_failure_ack(world), MPI_SUCCESS);
    MPIX_Comm_is_revoked(world, &revoked);
    MPIX_Comm_ack_failed(world, 3, &acknowledged);
    MPIX_Comm_get_failed(world, &failed);
    MPIX_Comm_failure_get_acked(world, &known);
    CHECK(!revoked && !acknowledged && failed == MPI_GROUP_EMPTY && known == MPI_GROUP_EMPTY);
    MPI_Finalize();
}
