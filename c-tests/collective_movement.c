/* ranks: 1 2 5. Broadcast, gathers, scatters and all-to-alls deliver each block, in all forms and between groups. */
/* env: TERCET_SINGLE_COPY=off */
/* env: TERCET_CROWDING=off TERCET_COLLECTIVE_ALGORITHMS=bcast=pipeline,allgather=ring,alltoall=bruck */
/* env: TERCET_COLLECTIVE_ALGORITHMS=allgather=bruck,bcast=scatter */
#include "check.h"
#include "collective_forms.h"

enum shape { EVEN, VARYING, TYPED };

static void broadcast(struct view v, int unit) {
    struct blocks b = make_blocks(1, unit, -1);
    if (v.is_root) fill_block(&b, 0, 42);
    RUN(Bcast, Ibcast, b.data, unit, MPI_INT, v.root, v.comm);
    if (v.is_root || v.is_leaf) take_block(&b, 0, 42);
    release(&b);
}

/* Gathers labelled blocks, and scatters them back. Arguments that do not count at a rank are invalid there. */
static void gather_and_scatter(struct view v, int unit, int in_place, enum shape shape) {
    struct blocks all = make_blocks(v.is_root ? v.others : 0, unit, shape == EVEN ? -1 : 0);
    struct blocks own = make_blocks(1, unit, shape == EVEN ? -1 : v.rank);
    int stays = in_place && v.is_root, moves = v.is_leaf && !stays, count = moves ? own.counts[0] : -1;
    void *mine = stays ? MPI_IN_PLACE : own.data, *whole = v.is_root ? all.data : NULL;
    MPI_Datatype type = moves ? MPI_INT : MPI_DATATYPE_NULL, root_type = v.is_root ? MPI_INT : MPI_DATATYPE_NULL;

    if (stays) fill_block(&all, v.rank, label(v.rank, 0));
    if (moves) fill_block(&own, 0, label(v.rank, 0));
    if (shape == EVEN) RUN(Gather, Igather, mine, count, type, whole, unit, root_type, v.root, v.comm);
    else
        RUN_WITH(Gatherv, Igatherv, (mine, count, type, whole, all.counts, all.displs, root_type, v.root, v.comm),
                 (mine, count, type, whole, all.counts_c, all.displs_c, root_type, v.root, v.comm));
    for (int i = 0; i < all.number; i++) take_block(&all, i, label(i, 0)), fill_block(&all, i, label(1, i));

    if (shape == EVEN) RUN(Scatter, Iscatter, whole, unit, root_type, mine, count, type, v.root, v.comm);
    else
        RUN_WITH(Scatterv, Iscatterv, (whole, all.counts, all.displs, root_type, mine, count, type, v.root, v.comm),
                 (whole, all.counts_c, all.displs_c, root_type, mine, count, type, v.root, v.comm));
    if (moves) take_block(&own, 0, label(1, v.rank));
    free(all.data), release(&own);
}

static void allgather(struct view v, int unit, int in_place, enum shape shape) {
    struct blocks all = make_blocks(v.others, unit, shape == EVEN ? -1 : 0);
    struct blocks own = make_blocks(1, unit, shape == EVEN ? -1 : v.rank);
    void *mine = in_place ? MPI_IN_PLACE : own.data;
    fill_block(in_place ? &all : &own, in_place ? v.rank : 0, label(v.rank, 0));
    if (shape == EVEN) RUN(Allgather, Iallgather, mine, unit, MPI_INT, all.data, unit, MPI_INT, v.comm);
    else
        RUN_WITH(Allgatherv, Iallgatherv,
                 (mine, own.counts[0], MPI_INT, all.data, all.counts, all.displs, MPI_INT, v.comm),
                 (mine, own.counts[0], MPI_INT, all.data, all.counts_c, all.displs_c, MPI_INT, v.comm));
    for (int i = 0; i < v.others; i++) take_block(&all, i, label(i, 0));
    release(&all), free(own.data);
}

static void alltoall(struct view v, int unit, int in_place, enum shape shape) {
    int shift = shape == EVEN ? -1 : v.rank;
    struct blocks s = make_blocks(v.others, unit, shift), r = make_blocks(v.others, unit, shift);
    void *sent = in_place ? MPI_IN_PLACE : s.data;
    for (int i = 0; i < v.others; i++) fill_block(in_place ? &r : &s, i, label(v.rank, i));
    if (shape == EVEN) RUN(Alltoall, Ialltoall, sent, unit, MPI_INT, r.data, unit, MPI_INT, v.comm);
    if (shape == VARYING)
        RUN_WITH(Alltoallv, Ialltoallv,
                 (sent, s.counts, s.displs, MPI_INT, r.data, r.counts, r.displs, MPI_INT, v.comm),
                 (sent, s.counts_c, s.displs_c, MPI_INT, r.data, r.counts_c, r.displs_c, MPI_INT, v.comm));
    if (shape == TYPED)
        RUN_WITH(Alltoallw, Ialltoallw, (sent, s.counts, s.bytes, s.types, r.data, r.counts, r.bytes, r.types, v.comm),
                 (sent, s.counts_c, s.bytes_c, s.types, r.data, r.counts_c, r.bytes_c, r.types, v.comm));
    for (int i = 0; i < v.others; i++) take_block(&r, i, label(i, v.rank));
    release(&r), free(s.data);
}

static void move(struct view v, int unit, int in_place) {
    broadcast(v, unit);
    for (enum shape shape = EVEN; shape <= TYPED; shape++) {
        alltoall(v, unit, in_place, shape);
        if (shape != TYPED) gather_and_scatter(v, unit, in_place, shape), allgather(v, unit, in_place, shape);
    }
}

/* The ranks' datatypes differ: every other rank takes a long broadcast as a column. */
static void broadcast_into_columns(void) {
    enum { N = 150000 };
    static double data[2 * N];
    int rank = rank_in(MPI_COMM_WORLD), stride = 1 + rank % 2;
    MPI_Datatype type;
    MPI_Type_vector(N, 1, stride, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    for (int i = 0; rank == 0 && i < N; i++) data[i] = i;
    MPI_Bcast(data, 1, type, 0, MPI_COMM_WORLD);
    for (int i = 0; i < stride * N; i++) CHECK(data[i] == (i % stride ? 0 : i / stride));
    MPI_Type_free(&type);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    in_every_way(move);
    broadcast_into_columns();
    return MPI_Finalize();
}
