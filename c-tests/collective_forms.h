/* Runs one collective in any of its six forms, and lays out blocks for the v and w forms. */
#ifndef COLLECTIVE_FORMS_H
#define COLLECTIVE_FORMS_H

enum form { BLOCKING, BLOCKING_C, NONBLOCKING, NONBLOCKING_C, PERSISTENT, PERSISTENT_C, FORMS };
static enum form form;

static inline void complete(MPI_Request *request) {
    int persistent = form >= PERSISTENT;
    if (persistent) MPI_Start(request);
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (persistent) MPI_Request_free(request);
    CHECK(*request == MPI_REQUEST_NULL);
}

#define LIST(...) __VA_ARGS__
#define RUN_WITH(Name, Iname, narrow, wide) \
    do { \
        MPI_Request request_ = MPI_REQUEST_NULL; \
        if (form == BLOCKING) MPI_##Name(LIST narrow); \
        if (form == BLOCKING_C) MPI_##Name##_c(LIST wide); \
        if (form == NONBLOCKING) MPI_##Iname(LIST narrow, &request_); \
        if (form == NONBLOCKING_C) MPI_##Iname##_c(LIST wide, &request_); \
        if (form == PERSISTENT) MPI_##Name##_init(LIST narrow, MPI_INFO_NULL, &request_); \
        if (form == PERSISTENT_C) MPI_##Name##_init_c(LIST wide, MPI_INFO_NULL, &request_); \
        if (form >= NONBLOCKING) complete(&request_); \
    } while (0)
#define RUN(Name, Iname, ...) RUN_WITH(Name, Iname, (__VA_ARGS__), (__VA_ARGS__))

enum { MOST_BLOCKS = 16, UNTOUCHED = -1 };

/* Blocks of ints, in both widths. */
struct blocks {
    int number, total, *data;
    int counts[MOST_BLOCKS], displs[MOST_BLOCKS], bytes[MOST_BLOCKS];
    MPI_Count counts_c[MOST_BLOCKS];
    MPI_Aint displs_c[MOST_BLOCKS], bytes_c[MOST_BLOCKS];
    MPI_Datatype types[MOST_BLOCKS];
};

/* Block i has `unit` ints. With `shift` at 0 or more it has (i + shift) % 3 times as many, and blocks lie in reverse
   order with gaps. */
static inline struct blocks make_blocks(int number, int unit, int shift) {
    struct blocks b = {.number = number};
    CHECK(number <= MOST_BLOCKS);
    for (int k = 0; k < number; k++) {
        int i = shift < 0 ? k : number - 1 - k;
        b.counts_c[i] = b.counts[i] = shift < 0 ? unit : unit * ((i + shift) % 3);
        b.displs_c[i] = b.displs[i] = b.total;
        b.bytes_c[i] = b.bytes[i] = b.total * sizeof(int);
        b.types[i] = MPI_INT;
        b.total += b.counts[i] + (shift >= 0);
    }
    b.data = memset(malloc((b.total + 1) * sizeof(int)), UNTOUCHED, (b.total + 1) * sizeof(int));
    return b;
}

static inline int label(int from, int to) { return (from * MOST_BLOCKS + to) << 20; }

static inline void fill_block(struct blocks *b, int i, int first) {
    for (int k = 0; k < b->counts[i]; k++) b->data[b->displs[i] + k] = first + k;
}

/* Checks a block and wipes it, so that `release` can tell that nothing else was written. */
static inline void take_block(struct blocks *b, int i, int first) {
    for (int k = 0; k < b->counts[i]; k++) CHECK_EQ(b->data[b->displs[i] + k], first + k);
    memset(b->data + b->displs[i], UNTOUCHED, b->counts[i] * sizeof(int));
}

static inline void release(struct blocks *b) {
    for (int k = 0; k <= b->total; k++) CHECK_EQ(b->data[k], UNTOUCHED);
    free(b->data);
}

/* One rank's view of a communicator and a root. */
struct view {
    MPI_Comm comm;
    int inter, rank, size, others, root, is_root, is_leaf;
};

/* The last rank is the root; between two groups, that of the group with `has_root`. */
static inline struct view view_of(MPI_Comm comm, int has_root) {
    struct view v = {.comm = comm, .rank = rank_in(comm), .size = size_of(comm), .others = size_of(comm)};
    MPI_Comm_test_inter(comm, &v.inter);
    if (v.inter) MPI_Comm_remote_size(comm, &v.others);
    v.is_root = has_root && v.rank == v.size - 1;
    v.is_leaf = !v.inter || !has_root;
    v.root = v.is_leaf ? v.others - 1 : v.is_root ? MPI_ROOT : MPI_PROC_NULL;
    return v;
}

/* Tries every form, in place or not, on the world and between its first third and the rest. Each length above 1 is
   tried in one form. */
static inline void in_every_way(void (*test)(struct view, int unit, int in_place)) {
    static const int UNITS[FORMS] = {70001, 0, 3000, 2, 20000, 300};
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD), split = (size + 2) / 3;
    MPI_Comm side, both = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, rank < split, 0, &side);
    if (size > 1) MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank < split ? split : 0, 0, &both);
    for (form = 0; form < FORMS; form++)
        for (int turn = 0; turn < 2; turn++) {
            int unit = turn ? UNITS[form] : 1;
            test(view_of(MPI_COMM_WORLD, 1), unit, 0);
            test(view_of(MPI_COMM_WORLD, 1), unit, 1);
            if (size > 1) test(view_of(both, (rank < split) == turn), unit, 0);
        }
    if (size > 1) MPI_Comm_free(&both);
    MPI_Comm_free(&side);
}

#endif
