/* ranks: 7. Grids, graphs and distributed graphs answer with what they were made from. */
#include "comm_checks.h"

#define CHECK_INTS(actual, ...) CHECK(!memcmp(actual, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__})))

static int rank;

static int kind_of(MPI_Comm comm) {
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

static void grids(void) {
    MPI_Comm original, grid, column;
    int dims[3] = {0, 0, 0}, periods[2] = {0, 1}, coords[2], value, ends[2];
    MPI_Dims_create(360, 3, dims);
    CHECK_INTS(dims, 10, 6, 6);
    dims[0] = 2, dims[1] = 0;
    MPI_Dims_create(6, 2, dims);
    MPI_Cart_map(MPI_COMM_WORLD, 2, dims, periods, &value);
    CHECK_EQ(value, rank < 6 ? rank : MPI_UNDEFINED);
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periods, 1, &original);
    CHECK_EQ(original == MPI_COMM_NULL, rank == 6);
    if (rank == 6) return;
    MPI_Comm_dup(original, &grid);
    MPI_Comm_free(&original);
    CHECK_EQ(kind_of(grid), MPI_CART);

    int row = rank / 3, place = rank % 3, lengths[2], wraps[2];
    MPI_Cart_get(grid, 2, lengths, wraps, coords);
    CHECK_INTS(lengths, 2, 3);
    CHECK_INTS(wraps, 0, 1);
    CHECK_INTS(coords, row, place);
    MPI_Cart_coords(grid, 5, 2, coords);
    CHECK_INTS(coords, 1, 2);
    MPI_Cart_rank(grid, (int[]){1, -2}, &value);
    CHECK_EQ(value, 4);
    MPI_Cart_shift(grid, 0, 1, &ends[0], &ends[1]);
    CHECK_INTS(ends, row ? place : MPI_PROC_NULL, row ? MPI_PROC_NULL : place + 3);
    MPI_Cart_shift(grid, 1, 4, &ends[0], &ends[1]);
    CHECK_INTS(ends, 3 * row + (place + 2) % 3, 3 * row + (place + 1) % 3);

    MPI_Cart_sub(grid, (int[]){1, 0}, &column);
    MPI_Cartdim_get(column, &value);
    CHECK(value == 1 && rank_in(column) == row && sum_over(column, rank) == 2 * place + 3);
    MPI_Cart_sub(grid, (int[]){0, 0}, &column);
    MPI_Cartdim_get(column, &value);
    CHECK(value == 0 && size_of(column) == 1);
    CHECK_ERROR(MPI_Cart_rank(grid, (int[]){2, 0}, &value), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Graphdims_get(grid, &value, &value), MPI_ERR_TOPOLOGY);
}

static void graphs(void) {
    MPI_Comm graph;
    const int index[] = {2, 3, 4}, edges[] = {1, 2, 0, 0};
    int counts[2], got[4] = {-1, -1, -1, -1}, got_index[3];
    MPI_Graph_map(MPI_COMM_WORLD, 3, index, edges, &counts[0]);
    CHECK_EQ(counts[0], rank < 3 ? rank : MPI_UNDEFINED);
    CHECK_ERROR(MPI_Graph_create(MPI_COMM_WORLD, 2, index, edges, 0, &graph), MPI_ERR_ARG);
    MPI_Graph_create(MPI_COMM_WORLD, 3, index, edges, 0, &graph);
    CHECK_EQ(graph == MPI_COMM_NULL, rank >= 3);
    if (rank >= 3) return;
    CHECK_EQ(kind_of(graph), MPI_GRAPH);
    MPI_Graphdims_get(graph, &counts[0], &counts[1]);
    CHECK_INTS(counts, 3, 4);
    MPI_Graph_neighbors_count(graph, 0, &counts[0]);
    CHECK_EQ(counts[0], 2);
    MPI_Graph_neighbors(graph, 0, 1, got);
    CHECK_INTS(got, 1, -1);
    MPI_Graph_get(graph, 3, 4, got_index, got);
    CHECK_INTS(got_index, 2, 3, 4);
    CHECK_INTS(got, 1, 2, 0, 0);
}

/* The edge from each rank to the next weighs ten times the rank. */
static void expect_ring(MPI_Comm ring, int weighted) {
    int counts[3], got[4] = {-1, -1, -1, -1}, before = (rank + 6) % 7;
    CHECK_EQ(kind_of(ring), MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(ring, &counts[0], &counts[1], &counts[2]);
    CHECK_INTS(counts, 1, 1, weighted);
    MPI_Dist_graph_neighbors(ring, 1, &got[0], &got[1], 1, &got[2], &got[3]);
    CHECK_INTS(got, before, weighted ? 10 * before : -1, (rank + 1) % 7, weighted ? 10 * rank : -1);
}

static void distributed_graphs(void) {
    MPI_Comm ring;
    /* Volatile, since compilers warn about the sentinels as arrays without elements. */
    int *volatile unweighted = MPI_UNWEIGHTED, *volatile empty = MPI_WEIGHTS_EMPTY;
    int before = (rank + 6) % 7, after = (rank + 1) % 7, sources[7], degrees[7], ends[7], weights[7];
    for (int i = 0; i < 7; i++) sources[i] = i, degrees[i] = 1, ends[i] = (i + 1) % 7, weights[i] = 10 * i;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &before, &weights[before], 1, &after, &weights[rank],
                                   MPI_INFO_NULL, 0, &ring);
    expect_ring(ring, 1);
    MPI_Dist_graph_create(MPI_COMM_WORLD, rank == 2 ? 7 : 0, sources, degrees, ends, rank == 2 ? weights : empty,
                          MPI_INFO_NULL, 0, &ring);
    expect_ring(ring, 1);
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &before, degrees, &rank, unweighted, MPI_INFO_NULL, 0, &ring);
    expect_ring(ring, 0);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    rank = rank_in(MPI_COMM_WORLD);
    CHECK_EQ(kind_of(MPI_COMM_WORLD), MPI_UNDEFINED);
    grids();
    graphs();
    distributed_graphs();
    MPI_Finalize();
    return 0;
}
