/* ranks: 2. Fortran's entry points in a program that C started: spellings, profiling habits, shared attributes. */
#include "check.h"

typedef void Barrier(MPI_Fint *comm, MPI_Fint *error);
void mpi_barrier(), mpi_barrier_(), mpi_barrier__(), MPI_BARRIER(), pmpi_barrier_(), mpi_barrier_f08_();
void mpi_comm_set_attr_(), mpi_comm_get_attr_(), mpi_attr_put_(), mpi_probe_(), mpi_recv_();

/* Whether a tool that replaces MPI_Barrier sees the calls of mpif.h, and those of mpi_f08. */
#if defined(OPEN_MPI)
enum { SEES_OLD = 0, SEES_F08 = 0 };
#elif defined(MPICH)
enum { SEES_OLD = 1, SEES_F08 = 0 };
#else
enum { SEES_OLD = 1, SEES_F08 = 1 };
#endif

static int barriers;

int MPI_Barrier(MPI_Comm comm) {
    barriers++;
    return PMPI_Barrier(comm);
}

static int seen(Barrier *barrier) {
    MPI_Fint world = MPI_Comm_c2f(MPI_COMM_WORLD), error = -1;
    barriers = 0;
    barrier(&world, &error);
    CHECK_EQ(error, MPI_SUCCESS);
    return barriers;
}

static void attributes(void) {
    MPI_Fint world = MPI_Comm_c2f(MPI_COMM_WORLD), narrow = -7, error, found;
    MPI_Aint wide = (MPI_Aint)1 << 40;
    int keyval, *as_int;
    MPI_Aint *as_address;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keyval, NULL);

    mpi_comm_set_attr_(&world, &keyval, &wide, &error);
    MPI_Comm_get_attr(MPI_COMM_WORLD, keyval, &as_address, &found);
    CHECK(found && *as_address == wide);

    mpi_attr_put_(&world, &keyval, &narrow, &error);
    MPI_Comm_get_attr(MPI_COMM_WORLD, keyval, &as_int, &found);
    CHECK(found && *as_int == -7);

    MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, &barriers);
    mpi_comm_get_attr_(&world, &keyval, &wide, &found, &error);
    CHECK(found == 1 && wide == (MPI_Aint)&barriers);
}

static void statuses(void) {
    MPI_Fint self = MPI_Comm_c2f(MPI_COMM_SELF), type = MPI_Type_c2f(MPI_INT), zero = 0, one = 1, tag = 4, error;
    _Alignas(8) MPI_Fint words[1 + MPI_F_STATUS_SIZE]; /* Fortran aligns a status only as an INTEGER. */
    MPI_Request request;
    MPI_Status status;
    int sent = 33, got = 0, count;
    MPI_Isend(&sent, 1, MPI_INT, 0, tag, MPI_COMM_SELF, &request);
    mpi_probe_(&zero, &tag, &self, words + 1, &error);
    MPI_Status_f2c(words + 1, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(status.MPI_TAG == tag && count == 1);
    mpi_recv_(&got, &one, &type, &zero, &tag, &self, MPI_F_STATUS_IGNORE, &error);
    CHECK(got == 33 && MPI_F_STATUS_IGNORE[MPI_F_TAG] == 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(void) {
    Barrier *spellings[] = {mpi_barrier, mpi_barrier_, mpi_barrier__, MPI_BARRIER, pmpi_barrier_};
    MPI_Init(NULL, NULL);
    for (int i = 0; i < COUNT(spellings); i++) CHECK_EQ(seen(spellings[i]), SEES_OLD);
    CHECK_EQ(seen(mpi_barrier_f08_), SEES_F08);
    attributes();
    statuses();
    return MPI_Finalize();
}
