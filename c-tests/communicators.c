/* ranks: 1 2 5. Duplicating, splitting and creating give the right members and a context of their own. */
#include "comm_checks.h"
#include <sched.h>

static int rank, size;

static int compared(MPI_Comm a, MPI_Comm b) {
    int result;
    MPI_Comm_compare(a, b, &result);
    return result;
}

static void duplicates_keep_messages_apart(void) {
    MPI_Comm copies[4];
    MPI_Request requests[4];
    MPI_Info info = info_with("mpi_assert_no_any_tag", "true");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &copies[0]);
    MPI_Comm_dup(copies[0], &copies[1]);
    MPI_Comm_idup(MPI_COMM_WORLD, &copies[2], &requests[0]);
    MPI_Comm_idup_with_info(MPI_COMM_WORLD, info, &copies[3], &requests[1]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    expect_hint(copies[0], "mpi_assert_no_any_tag", "true");
    expect_hint(copies[1], "mpi_assert_no_any_tag", "false");
    expect_hint(copies[3], "mpi_assert_no_any_tag", "true");
    MPI_Info_set(info, "unknown", "1");
    MPI_Comm_set_info(copies[1], info);
    MPI_Info_free(&info);
    expect_hint(copies[1], "mpi_assert_no_any_tag", "true");
    expect_hint(copies[1], "unknown", "");
    expect_hint(copies[1], "mpi_memory_alloc_kinds", "mpi,system");

    const int values[4] = {10, 11, 12, 13};
    for (int i = 0; i < 4; i++) MPI_Isend(&values[i], 1, MPI_INT, (rank + 1) % size, 0, copies[i], &requests[i]);
    for (int i = 3, value; i >= 0; i--) {
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, copies[i], MPI_STATUS_IGNORE);
        CHECK_EQ(value, values[i]);
        CHECK_EQ(compared(copies[i], MPI_COMM_WORLD), MPI_CONGRUENT);
        CHECK_EQ(compared(copies[i], copies[i]), MPI_IDENT);
    }
    for (int i = 0; i < 4; i++) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        MPI_Comm_free(&copies[i]);
        CHECK(copies[i] == MPI_COMM_NULL);
    }
}

static void expect_name(MPI_Comm comm, const char *expected) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm_get_name(comm, name, &length);
    CHECK(!strcmp(name, expected) && length == (int)strlen(expected));
}

static void splits(void) {
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &part);
    CHECK_EQ(rank_in(part), size - 1 - rank);
    CHECK_EQ(compared(part, MPI_COMM_WORLD), size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
    expect_name(part, "");
    MPI_Comm_set_name(part, " reversed  ");
    expect_name(part, " reversed");
    MPI_Comm_free(&part);

    MPI_Comm_split(MPI_COMM_WORLD, rank == 1 ? MPI_UNDEFINED : rank % 2, 0, &part);
    if (rank == 1) {
        CHECK(part == MPI_COMM_NULL);
        return;
    }
    CHECK_EQ(sum_over(part, 1), rank % 2 ? size / 2 - 1 : (size + 1) / 2);
    CHECK_EQ(rank_in(part), rank / 2 - rank % 2);
    MPI_Comm_free(&part);
}

static void from_groups(void) {
    MPI_Group world, half;
    MPI_Comm part;
    int members = (size + 1 - rank % 2) / 2;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_range_incl(world, 1, (int[][3]){{rank % 2, size - 1, 2}}, &half);
    MPI_Comm_create(MPI_COMM_WORLD, half, &part);
    CHECK(rank_in(part) == rank / 2 && sum_over(part, 1) == members);
    MPI_Comm_free(&part);

    /* Only the even ranks call, again and again with one tag, and nothing holds the first of them back. */
    MPI_Comm parts[20];
    for (int i = 0; i < COUNT(parts) && rank % 2 == 0; i++) MPI_Comm_create_group(MPI_COMM_WORLD, half, 7, &parts[i]);
    for (int i = 0; i < COUNT(parts) && rank % 2 == 0; i++) CHECK_EQ(sum_over(parts[i], i), i * members);
    MPI_Comm_create_group(MPI_COMM_WORLD, MPI_GROUP_EMPTY, 7, &part);
    CHECK(part == MPI_COMM_NULL);
    if (size > 1) CHECK_ERROR(MPI_Comm_create(MPI_COMM_SELF, world, &part), MPI_ERR_GROUP);
}

/* The size of the part, or 0 for none. */
static int split_size(int type, const char *key, const char *value) {
    MPI_Comm part;
    MPI_Info info = info_with(key, value);
    MPI_Comm_split_type(MPI_COMM_WORLD, type, 0, info, &part);
    if (type == MPI_COMM_TYPE_HW_UNGUIDED) {
        int length, names_resource;
        MPI_Info_get_valuelen(info, "mpi_hw_resource_type", &length, &names_resource);
        CHECK_EQ(names_resource, part != MPI_COMM_NULL);
    }
    MPI_Info_free(&info);
    return part == MPI_COMM_NULL ? 0 : sum_over(part, 1);
}

static void by_hardware(void) {
    const char *key = "mpi_hw_resource_type";
    CHECK_EQ(split_size(rank ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, "a", "b"), rank ? size - 1 : 0);
    CHECK_EQ(split_size(MPI_COMM_TYPE_HW_GUIDED, key, "mpi_shared_memory"), size);
    CHECK_EQ(split_size(MPI_COMM_TYPE_HW_GUIDED, key, "abacus"), 0);
    CHECK(split_size(MPI_COMM_TYPE_HW_UNGUIDED, "a", "b") < size);
#ifdef MPI_COMM_TYPE_RESOURCE_GUIDED
    CHECK_EQ(split_size(MPI_COMM_TYPE_RESOURCE_GUIDED, key, "hwloc://Machine"), size);
#endif

    cpu_set_t cpus;
    MPI_Info hardware;
    CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
    MPI_Get_hw_resource_info(&hardware);
    expect_value(hardware, "hwloc://PU", CPU_COUNT(&cpus) == 1 ? "true" : "false");
    CHECK_EQ(split_size(MPI_COMM_TYPE_HW_GUIDED, key, "hwloc://PU") > 0, CPU_COUNT(&cpus) == 1);
}

int main(void) {
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    expect_name(MPI_COMM_WORLD, "MPI_COMM_WORLD");
    expect_name(MPI_COMM_NULL, "MPI_COMM_NULL");
    duplicates_keep_messages_apart();
    splits();
    from_groups();
    by_hardware();

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Comm_free(&comm), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Comm_split(MPI_COMM_WORLD, -5, 0, &comm), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Comm_remote_size(MPI_COMM_WORLD, &size), MPI_ERR_COMM);
    MPI_Finalize();
    return 0;
}
