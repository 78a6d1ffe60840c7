/* ranks: 5. Group algebra keeps the standard's order, and refuses bad ranks. */
#include "check.h"

static MPI_Group world;

/* Checks a group against ranks of MPI_COMM_WORLD, and frees it. */
static void expect(MPI_Group *group, int size, const int *members) {
    int actual, ranks[5] = {0, 1, 2, 3, 4}, own = MPI_UNDEFINED;
    MPI_Group_size(*group, &actual);
    CHECK_EQ(actual, size);
    MPI_Group_translate_ranks(*group, size, ranks, world, ranks);
    for (int i = 0; i < size; i++) {
        CHECK_EQ(ranks[i], members[i]);
        if (members[i] == rank_in(MPI_COMM_WORLD)) own = i;
    }
    MPI_Group_rank(*group, &actual);
    CHECK_EQ(actual, own);
    MPI_Group_free(group);
    CHECK(*group == MPI_GROUP_NULL);
}

static int compared(MPI_Group a, MPI_Group b) {
    int result;
    MPI_Group_compare(a, b, &result);
    return result;
}

int main(void) {
    MPI_Group a, b, made;
    MPI_Init(NULL, NULL);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 3, (int[]){4, 0, 3}, &a);
    MPI_Group_excl(world, 2, (int[]){4, 2}, &b);

    MPI_Group_union(a, b, &made);
    expect(&made, 4, (int[]){4, 0, 3, 1});
    MPI_Group_intersection(b, a, &made);
    expect(&made, 2, (int[]){0, 3});
    MPI_Group_difference(a, b, &made);
    expect(&made, 1, (int[]){4});
    MPI_Group_range_excl(world, 1, (int[][3]){{1, 4, 2}}, &made);
    expect(&made, 3, (int[]){0, 2, 4});
    MPI_Group_range_incl(world, 2, (int[][3]){{4, 0, -2}, {1, 3, 2}}, &made);
    CHECK_EQ(compared(made, world), MPI_SIMILAR);
    expect(&made, 5, (int[]){4, 2, 0, 1, 3});
    MPI_Group_difference(a, world, &made);
    CHECK(made == MPI_GROUP_EMPTY);
    expect(&made, 0, NULL);
    CHECK_EQ(compared(a, a), MPI_IDENT);
    CHECK_EQ(compared(a, b), MPI_UNEQUAL);

    int translated[3];
    MPI_Group_translate_ranks(a, 3, (int[]){0, MPI_PROC_NULL, 2}, b, translated);
    CHECK(translated[0] == MPI_UNDEFINED && translated[1] == MPI_PROC_NULL && translated[2] == 2);

    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Group_incl(world, 2, (int[]){1, 1}, &made), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Group_excl(world, 1, (int[]){5}, &made), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Group_range_incl(world, 1, (int[][3]){{0, 4, 0}}, &made), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Group_union(a, MPI_GROUP_NULL, &made), MPI_ERR_GROUP);
    MPI_Finalize();
    return 0;
}
