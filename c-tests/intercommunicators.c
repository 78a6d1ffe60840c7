/* ranks: 2 5. Intercommunicators between the even and the odd ranks are made, copied, split and merged. */
#include "comm_checks.h"

static int rank, size, odd, others;

static void expect_sides(MPI_Comm inter) {
    int is_inter;
    MPI_Comm_test_inter(inter, &is_inter);
    CHECK(is_inter && rank_in(inter) == rank / 2 && size_of(inter) == size - others);
    CHECK_EQ(remote_size_of(inter), others);
    CHECK_EQ(sum_over(inter, 1 + odd), others * (2 - odd));
}

static void merges(MPI_Comm inter) {
    MPI_Comm merged;
    MPI_Intercomm_merge(inter, !odd, &merged);
    CHECK_EQ(rank_in(merged), rank / 2 + (odd ? 0 : others));
    MPI_Comm_free(&merged);
    MPI_Intercomm_merge(inter, 1, &merged);
    CHECK_EQ(sum_over(merged, 1 << rank_in(merged)), (1 << size) - 1);
    MPI_Comm_free(&merged);
}

/* `pair` joins the ranks 2n and 2n + 1, for those that are `wanted`. */
static void expect_pair(MPI_Comm pair, int wanted) {
    CHECK_EQ(pair != MPI_COMM_NULL, wanted);
    if (wanted) CHECK_EQ(sum_over(pair, rank), rank ^ 1);
}

int main(void) {
    MPI_Comm side, inter, made;
    MPI_Group local, remote, first;
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD), odd = rank % 2, others = (size + odd) / 2;
    MPI_Comm_split(MPI_COMM_WORLD, odd, 0, &side);
    for (int round = 0; round < 5; round++) {
        MPI_Intercomm_create(side, 0, rank < 2 ? MPI_COMM_WORLD : MPI_COMM_NULL, !odd, 32767, &inter);
        expect_sides(inter);
    }
    MPI_Comm_dup(inter, &made);
    expect_sides(made);
    merges(made);

    MPI_Comm_group(inter, &local);
    MPI_Comm_remote_group(inter, &remote);
    MPI_Intercomm_create_from_groups(local, size - others - 1, remote, others - 1, "sides", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &made);
    expect_sides(made);
    int result;
    MPI_Comm_compare(inter, made, &result);
    CHECK_EQ(result, MPI_CONGRUENT);
    MPI_Comm_compare(inter, side, &result);
    CHECK_EQ(result, MPI_UNEQUAL);

    MPI_Comm_split(inter, rank / 2, 0, &made);
    expect_pair(made, (rank ^ 1) < size);
    MPI_Group_incl(local, 1, (int[]){0}, &first);
    MPI_Comm_create(inter, first, &made);
    expect_pair(made, rank < 2);

    /* All members get an error that only their leader can see. */
    MPI_Comm_set_errhandler(side, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, size, 0, &made), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Intercomm_merge(side, 0, &made), MPI_ERR_COMM);
    MPI_Finalize();
    return 0;
}
