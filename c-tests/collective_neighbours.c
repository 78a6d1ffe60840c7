/* ranks: 1 2 5. Neighbourhood collectives follow each edge, also repeated ones and those to MPI_PROC_NULL. */
#include "check.h"
#include "collective_forms.h"

enum { UNIT = 3 };

/* Block i comes from rank sources[i], whose block edges[i] it is. */
static void exchange(MPI_Comm comm, int outgoing, int incoming, const int *sources, const int *edges) {
    int rank = rank_in(comm);
    struct blocks s = make_blocks(outgoing, UNIT, -1), r = make_blocks(incoming, UNIT, -1);
    for (int i = 0; i < outgoing; i++) fill_block(&s, i, label(rank, i));
    for (int call = 0; call < 5; call++) {
        if (call == 0) RUN(Neighbor_allgather, Ineighbor_allgather, s.data, UNIT, MPI_INT, r.data, UNIT, MPI_INT, comm);
        if (call == 1)
            RUN_WITH(Neighbor_allgatherv, Ineighbor_allgatherv,
                     (s.data, UNIT, MPI_INT, r.data, r.counts, r.displs, MPI_INT, comm),
                     (s.data, UNIT, MPI_INT, r.data, r.counts_c, r.displs_c, MPI_INT, comm));
        if (call == 2) RUN(Neighbor_alltoall, Ineighbor_alltoall, s.data, UNIT, MPI_INT, r.data, UNIT, MPI_INT, comm);
        if (call == 3)
            RUN_WITH(Neighbor_alltoallv, Ineighbor_alltoallv,
                     (s.data, s.counts, s.displs, MPI_INT, r.data, r.counts, r.displs, MPI_INT, comm),
                     (s.data, s.counts_c, s.displs_c, MPI_INT, r.data, r.counts_c, r.displs_c, MPI_INT, comm));
        if (call == 4)
            RUN_WITH(Neighbor_alltoallw, Ineighbor_alltoallw,
                     (s.data, s.counts, s.bytes_c, s.types, r.data, r.counts, r.bytes_c, r.types, comm),
                     (s.data, s.counts_c, s.bytes_c, s.types, r.data, r.counts_c, r.bytes_c, r.types, comm));
        for (int i = 0; i < incoming; i++)
            if (sources[i] != MPI_PROC_NULL) take_block(&r, i, label(sources[i], call < 2 ? 0 : edges[i]));
    }
    release(&r), free(s.data);
}

static void grid(int periodic) {
    MPI_Comm comm;
    int sources[4];
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){size_of(MPI_COMM_WORLD), 1}, (int[]){periodic, 1}, 0, &comm);
    for (int d = 0; d < 2; d++) MPI_Cart_shift(comm, d, 1, sources + 2 * d, sources + 2 * d + 1);
    exchange(comm, 4, 4, sources, (int[]){1, 0, 3, 2});
    MPI_Comm_free(&comm);
}

/* Two edges to the next rank, with one to the rank itself between them. */
static void graph(void) {
    MPI_Comm comm;
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size, weights[] = {1, 1, 1};
    int sources[] = {previous, rank, previous}, destinations[] = {next, rank, next};
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 3, sources, weights, 3, destinations, weights, MPI_INFO_NULL, 0,
                                   &comm);
    exchange(comm, 3, 3, sources, (int[]){0, 1, 2});
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (form = 0; form < FORMS; form++) grid(0), grid(1), graph();
    return MPI_Finalize();
}
