/* ranks: 1 3. Windows report their memory, group, name and hints; uneven, shared and scattered memory is found. */
/* env: TERCET_SINGLE_COPY=off */
#include "windows.h"

static int rank, size, left, right;

static void check_hint(MPI_Win win, const char *key, const char *expected) {
    MPI_Info info;
    char value[64] = "absent";
    int found;
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, key, sizeof value - 1, value, &found);
    if (strcmp(value, expected)) FAIL("%s is %s, not %s", key, value, expected);
    MPI_Info_free(&info);
}

static MPI_Info info_with(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

static void description(void) {
    MPI_Win win;
    MPI_Group group, world;
    MPI_Info info = info_with("accumulate_ordering", "none");
    MPI_Aint *bytes;
    char name[MPI_MAX_OBJECT_NAME];
    int cells[4], *base, *unit, *flavor, found, length, order;
    MPI_Win_create_c(cells, sizeof cells, sizeof(int), info, MPI_COMM_WORLD, &win);
    MPI_Win_get_attr(win, MPI_WIN_BASE, &base, &found);
    MPI_Win_get_attr(win, MPI_WIN_SIZE, &bytes, &found);
    MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, &unit, &found);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavor, &found);
    CHECK(base == cells && *bytes == sizeof cells && *unit == sizeof(int) && *flavor == MPI_WIN_FLAVOR_CREATE);

    MPI_Win_get_name(win, name, &length);
    CHECK(length == 0 && name[0] == 0);
    MPI_Win_set_name(win, "grid");
    MPI_Win_get_name(win, name, &length);
    CHECK(length == 4 && !strcmp(name, "grid"));

    MPI_Win_get_group(win, &group), MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_compare(group, world, &order);
    CHECK_EQ(order, MPI_IDENT);

    check_hint(win, "accumulate_ordering", "none"), check_hint(win, "no_locks", "false");
    MPI_Info_set(info, "no_locks", "true"), MPI_Info_set(info, "accumulate_ordering", "sideways");
    MPI_Info_set(info, "colour", "red");
    MPI_Win_set_info(win, info);
    check_hint(win, "accumulate_ordering", "none"), check_hint(win, "no_locks", "true");
    check_hint(win, "colour", "absent");
    MPI_Info_free(&info), MPI_Group_free(&group), MPI_Group_free(&world), MPI_Win_free(&win);
}

/* Sizes differ by rank and are no multiple of 16. */
static void uneven_sizes(void) {
    MPI_Win win;
    MPI_Info info = info_with("mpi_minimum_memory_alignment", "65536");
    double *base, add[2 * MAX_RANKS];
    MPI_Win_allocate_c((2 * rank + 1) * sizeof(double), sizeof(double), info, MPI_COMM_WORLD, &base, &win);
    CHECK_EQ((uintptr_t)base % 65536, 0);
    for (int i = 0; i <= 2 * rank; i++) base[i] = 1000 * rank;
    for (int i = 0; i < COUNT(add); i++) add[i] = i + 1;
    MPI_Win_fence(0, win);
    for (int to = 0; to < size; to++) MPI_Accumulate(add, 2 * to + 1, MPI_DOUBLE, to, 0, 2 * to + 1, MPI_DOUBLE, MPI_SUM, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i <= 2 * rank; i++) CHECK_EQ(base[i], 1000 * rank + size * (i + 1));
    MPI_Info_free(&info), MPI_Win_free(&win);
}

/* Rank r has r ints. */
static void shared(int contiguous) {
    MPI_Win win;
    MPI_Info info = info_with("alloc_shared_noncontig", contiguous ? "false" : "true");
    MPI_Aint bytes, large_unit;
    int *own, *first, *other, unit;
    MPI_Win_allocate_shared_c(rank * sizeof(int), sizeof(int), info, MPI_COMM_WORLD, &own, &win);
    if (!contiguous) CHECK((own == NULL) == (rank == 0));
    for (int i = 0; i < rank; i++) own[i] = 10 * rank + i;
    MPI_Win_fence(0, win);
    MPI_Win_shared_query_c(win, MPI_PROC_NULL, &bytes, &large_unit, &first);
    CHECK(bytes == (size > 1 ? 4 : 0) && large_unit == sizeof(int));
    for (int r = 1; r < size; r++) {
        MPI_Win_shared_query(win, r, &bytes, &unit, &other);
        CHECK(bytes == 4 * r && unit == sizeof(int) && other[r - 1] == 11 * r - 1);
        if (contiguous) CHECK(other == first + r * (r - 1) / 2);
        if (r == rank) CHECK(other == own);
    }
    MPI_Info_free(&info), MPI_Win_free(&win);
}

static void query_other_flavors(void) {
    for (enum flavor flavor = ALLOCATED; flavor < DYNAMIC; flavor++) {
        struct window w = open_window(flavor, sizeof(int));
        MPI_Aint bytes;
        int unit, *other;
        *(int *)w.base = rank + 1;
        MPI_Win_fence(0, w.win);
        MPI_Win_shared_query(w.win, right, &bytes, &unit, &other);
        if (flavor == CREATED && size > 1) CHECK_EQ(bytes, 0);
        else CHECK(bytes == sizeof(int) && *other == right + 1);
        close_window(&w);
    }
}

/* One datatype spans many attached regions, but not the gaps between them. */
static void scattered_regions(void) {
    enum { REGIONS = 40 };
    MPI_Win win;
    MPI_Datatype even;
    MPI_Aint here, there;
    int cells[2 * REGIONS] = {0}, values[REGIONS];
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (int i = REGIONS - 1; i >= 0; i--) MPI_Win_attach(win, &cells[2 * i], sizeof(int)), values[i] = i + rank;
    MPI_Get_address(cells, &here);
    MPI_Sendrecv(&here, 1, MPI_AINT, left, 0, &there, 1, MPI_AINT, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_vector(REGIONS, 1, 2, MPI_INT, &even), MPI_Type_commit(&even);
    MPI_Win_fence(0, win);
    CHECK_ERROR(MPI_Put(values, REGIONS, MPI_INT, right, there, 1, even, win), MPI_SUCCESS);
    CHECK_ERROR(MPI_Put(values, 3, MPI_INT, right, there, 3, MPI_INT, win), MPI_ERR_RMA_RANGE);
    MPI_Win_fence(0, win);
    for (int i = 0; i < REGIONS; i++) CHECK(cells[2 * i] == i + left && cells[2 * i + 1] == 0);
    CHECK_ERROR(MPI_Win_detach(win, cells), MPI_SUCCESS);
    CHECK_ERROR(MPI_Win_detach(win, cells), MPI_ERR_BASE);
    MPI_Win_fence(0, win);
    CHECK_ERROR(MPI_Put(values, 1, MPI_INT, right, there, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);
    MPI_Type_free(&even), MPI_Win_free(&win);
}

/* All ranks learn of one rank's lack of memory. */
static void refusals(void) {
    MPI_Win win;
    MPI_Aint too_much = rank == size - 1 ? (MPI_Aint)1 << 55 : 8;
    void *base;
    int lack = on_one_node() ? MPI_ERR_NO_MEM : MPI_ERR_RMA_SHARED;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Win_allocate(too_much, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_NO_MEM);
    CHECK_ERROR(MPI_Win_allocate_shared(too_much, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), lack);
    CHECK_ERROR(MPI_Win_allocate(-1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_SIZE);
    CHECK_ERROR(MPI_Win_create(&base, 8, 0, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_DISP);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD), left = neighbour(-1), right = neighbour(1);
    description();
    refusals();
    uneven_sizes();
    if (on_one_node()) shared(1), shared(0), query_other_flavors(), scattered_regions();
    return MPI_Finalize();
}
