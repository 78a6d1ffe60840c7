/* Arrays whose items differ between Fortran and C, and their lengths where no argument gives them. */
#include "glue.h"

USES(Comm_rank, MPI_Comm, int *);
USES(Comm_size, MPI_Comm, int *);
USES(Comm_remote_size, MPI_Comm, int *);
USES(Comm_test_inter, MPI_Comm, int *);
USES(Topo_test, MPI_Comm, int *);
USES(Cartdim_get, MPI_Comm, int *);
USES(Graph_neighbors_count, MPI_Comm, int, int *);
USES(Dist_graph_neighbors_count, MPI_Comm, int *, int *, int *);

/* A negative count is left for the C function to report. */
static void *array_of(struct call *call, MPI_Count count, size_t size) {
    return temporary(call, count > 0 ? count : 0, size);
}

#define DEFINE_ARRAY(kind) \
    MPI_##kind *kind##_array(struct call *call, const int *source, MPI_Count count) { \
        MPI_##kind *handles = array_of(call, count, sizeof *handles); \
        for (MPI_Count i = 0; handles && i < count; i++) handles[i] = source ? kind##_to_c(source[i]) : 0; \
        return handles; \
    } \
    void give_##kind##_array(const MPI_##kind *handles, int *to, MPI_Count count) { \
        for (MPI_Count i = 0; handles && i < count; i++) give_##kind(handles[i], &to[i]); \
    }
DEFINE_ARRAY(Datatype)
DEFINE_ARRAY(Info)
DEFINE_ARRAY(Request)

MPI_Aint *widened(struct call *call, const int *numbers, int count) {
    MPI_Aint *wide = array_of(call, count, sizeof *wide);
    for (int i = 0; wide && i < count; i++) wide[i] = numbers[i];
    return wide;
}

int count_peers(struct call *call) {
    MPI_Comm comm = Comm_to_c(*call->object);
    int is_inter = 0, size = 0;
    if (!call->error) call->error = PMPI_Comm_test_inter(comm, &is_inter);
    if (!call->error) (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &size);
    return size;
}

static int count_neighbours(struct call *call, bool incoming) {
    MPI_Comm comm = Comm_to_c(*call->object);
    int topology = MPI_UNDEFINED, count, other, weighted;
    if (!call->error) call->error = PMPI_Topo_test(comm, &topology);
    switch (topology) {
    case MPI_UNDEFINED:
        return 0;
    case MPI_CART:
        PMPI_Cartdim_get(comm, &count);
        return 2 * count;
    case MPI_GRAPH:
        PMPI_Comm_rank(comm, &other);
        PMPI_Graph_neighbors_count(comm, other, &count);
        return count;
    default:
        PMPI_Dist_graph_neighbors_count(comm, &count, &other, &weighted);
        return incoming ? count : other;
    }
}

int count_sources(struct call *call) { return count_neighbours(call, true); }
int count_destinations(struct call *call) { return count_neighbours(call, false); }
