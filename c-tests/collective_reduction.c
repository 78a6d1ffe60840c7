/* ranks: 1 2 5. Reductions and scans combine in rank order and agree to the bit, in all forms and between groups. */
/* env: TERCET_SINGLE_COPY=off */
/* env: TERCET_CROWDING=off TERCET_COLLECTIVE_ALGORITHMS=allreduce=halving,reduce=direct,scan=chain */
/* env: TERCET_COLLECTIVE_ALGORITHMS=allreduce=direct,reduce=halving,reduce_scatter=direct */
#include "check.h"
#include "collective_forms.h"

static MPI_Op append;

/* Joins strings of decimal digits, and so does not commute. */
static void append_digits(void *in, void *inout, int *count, MPI_Datatype *type) {
    CHECK(*type == MPI_INT);
    for (int i = 0, *left = in, *right = inout; i < *count; i++) {
        int scale = 10;
        while (scale <= right[i]) scale *= 10;
        right[i] += left[i] * scale;
    }
}

enum { PERIOD = 9 };
static int operand(int rank, int index) { return 1 + (rank + index) % PERIOD; }

static void check_result(const int *result, int first, int count, int ranks, MPI_Op op) {
    int expected[PERIOD] = {0};
    for (int i = 0; i < PERIOD; i++)
        for (int r = 0; r < ranks; r++) expected[i] = expected[i] * (op == append ? 10 : 1) + operand(r, i);
    for (int i = 0; i < count; i++) CHECK_EQ(result[i], expected[(first + i) % PERIOD]);
}

static int *in, *out;

static const void *prepare(struct view v, int count, int in_place) {
    in = realloc(in, (count + 1) * sizeof *in), out = realloc(out, (count + 1) * sizeof *out);
    for (int i = 0; i < count; i++) in[i] = operand(v.rank, i), out[i] = in_place ? in[i] : UNTOUCHED;
    return in_place ? MPI_IN_PLACE : in;
}

static void reduce_scatter(struct view v, int unit, int in_place, MPI_Op op) {
    int share = v.inter ? unit * v.others : unit, total = share * v.size;
    const void *sent = prepare(v, total, in_place);
    RUN(Reduce_scatter_block, Ireduce_scatter_block, sent, out, share, MPI_INT, op, v.comm);
    check_result(out, v.rank * share, share, v.others, op);

    /* Rank 0 gives its share to the last rank. */
    int counts[MOST_BLOCKS];
    MPI_Count counts_c[MOST_BLOCKS];
    for (int r = 0; r < v.size; r++) counts_c[r] = counts[r] = share * ((r > 0) + (r == v.size - 1));
    sent = prepare(v, total, in_place);
    RUN_WITH(Reduce_scatter, Ireduce_scatter, (sent, out, counts, MPI_INT, op, v.comm),
             (sent, out, counts_c, MPI_INT, op, v.comm));
    check_result(out, v.rank ? (v.rank - 1) * share : 0, counts[v.rank], v.others, op);
}

static void reduce_with(struct view v, int count, int in_place, MPI_Op op) {
    const void *sent = prepare(v, count, in_place && v.is_root);
    RUN(Reduce, Ireduce, v.is_leaf ? sent : NULL, v.is_root ? out : NULL, count, MPI_INT, op, v.root, v.comm);
    if (v.is_root) check_result(out, 0, count, v.others, op);

    sent = prepare(v, count, in_place);
    RUN(Allreduce, Iallreduce, sent, out, count, MPI_INT, op, v.comm);
    check_result(out, 0, count, v.others, op);

    reduce_scatter(v, count / 2 + count % 2, in_place, op);
    if (v.inter) return;

    sent = prepare(v, count, in_place);
    RUN(Scan, Iscan, sent, out, count, MPI_INT, op, v.comm);
    check_result(out, 0, count, v.rank + 1, op);

    sent = prepare(v, count, in_place);
    RUN(Exscan, Iexscan, sent, v.rank || in_place ? out : NULL, count, MPI_INT, op, v.comm);
    if (v.rank || in_place) check_result(out, 0, count, v.rank ? v.rank : 1, op);
}

static void reduce(struct view v, int count, int in_place) {
    reduce_with(v, count, in_place, MPI_SUM);
    reduce_with(v, count, in_place, append);
}

static void keep_left(void *left, void *right, int *count, MPI_Datatype *type) {
    CHECK(*type == MPI_DOUBLE);
    memcpy(right, left, *count * sizeof(double));
}

/* Sums round differently in each order, and an operation that claims to commute may still break ties by position. */
static void all_ranks_get_the_same_bits(MPI_Op op, int count, int in_place) {
    enum { MOST = 40000 };
    static double mine[MOST], result[MOST], first[MOST];
    for (int i = 0; i < count; i++) result[i] = mine[i] = 1.0 / (3 + i + 7 * rank_in(MPI_COMM_WORLD));
    MPI_Allreduce(in_place ? MPI_IN_PLACE : mine, result, count, MPI_DOUBLE, op, MPI_COMM_WORLD);
    memcpy(first, result, count * sizeof(double));
    MPI_Bcast(first, count, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    CHECK(!memcmp(first, result, count * sizeof(double)));
}

int main(int argc, char **argv) {
    MPI_Op tie;
    MPI_Init(&argc, &argv);
    MPI_Op_create(append_digits, 0, &append);
    MPI_Op_create(keep_left, 1, &tie);
    in_every_way(reduce);
    for (int count = 4; count <= 40000; count *= 100)
        for (int way = 0; way < 4; way++) all_ranks_get_the_same_bits(way / 2 ? tie : MPI_SUM, count, way % 2);
    free(in), free(out);
    return MPI_Finalize();
}
