/* Windows of every flavour, for the tests of one-sided communication. */
#ifndef WINDOWS_H
#define WINDOWS_H

#include "check.h"

enum flavor { ALLOCATED, SHARED, CREATED, CREATED_ON_ALLOC_MEM, DYNAMIC, DYNAMIC_ON_ALLOC_MEM, FLAVORS };
enum { MAX_RANKS = 16 };

struct window {
    MPI_Win win;
    enum flavor flavor;
    void *base;
    MPI_Aint starts[MAX_RANKS]; /* the displacement of each rank's first byte */
};

static inline int on_one_node(void) {
    MPI_Comm node;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    int all = size_of(node) == size_of(MPI_COMM_WORLD);
    MPI_Comm_free(&node);
    return all;
}

/* Zeroed, over MPI_COMM_WORLD, with displacements in bytes. */
static inline struct window open_window(enum flavor flavor, MPI_Aint bytes) {
    if (flavor == SHARED && !on_one_node()) flavor = ALLOCATED;
    struct window w = {.flavor = flavor};
    MPI_Aint start = 0;
    if (flavor == CREATED || flavor == DYNAMIC) w.base = malloc(bytes);
    if (flavor == CREATED_ON_ALLOC_MEM || flavor == DYNAMIC_ON_ALLOC_MEM) MPI_Alloc_mem(bytes, MPI_INFO_NULL, &w.base);
    if (flavor == ALLOCATED) MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.base, &w.win);
    else if (flavor == SHARED) MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.base, &w.win);
    else if (flavor < DYNAMIC) MPI_Win_create(w.base, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.win);
    else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &w.win);
        MPI_Win_attach(w.win, w.base, bytes);
        MPI_Get_address(w.base, &start);
    }
    memset(w.base, 0, bytes);
    CHECK(size_of(MPI_COMM_WORLD) <= MAX_RANKS);
    MPI_Allgather(&start, 1, MPI_AINT, w.starts, 1, MPI_AINT, MPI_COMM_WORLD);
    return w;
}

static inline void close_window(struct window *w) {
    MPI_Win_free(&w->win);
    CHECK(w->win == MPI_WIN_NULL);
    if (w->flavor == CREATED || w->flavor == DYNAMIC) free(w->base);
    if (w->flavor == CREATED_ON_ALLOC_MEM || w->flavor == DYNAMIC_ON_ALLOC_MEM) MPI_Free_mem(w->base);
}

/* The rank that is `steps` further round the ring of all ranks. */
static inline int neighbour(int steps) {
    int size = size_of(MPI_COMM_WORLD);
    return (rank_in(MPI_COMM_WORLD) + size + steps) % size;
}

#endif
