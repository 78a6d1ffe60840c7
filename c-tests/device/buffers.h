/* Buffers of every kind of memory, from the stand-in driver that c-tests/run builds. Include it first. */
#ifndef DEVICE_BUFFERS_H
#define DEVICE_BUFFERS_H

#include "../check.h"
#include "counts.h"
#include <dlfcn.h>

enum { HOST, DEVICE, POOL, MANAGED, PINNED, KINDS };
enum { UNTOUCHED = -7 };

static void *driver, *context;
static long *counts;

#define CU(name, ...) CHECK_EQ(((int (*)())dlsym(driver, #name))(__VA_ARGS__), 0)

static inline void load_driver(void) {
    CHECK((driver = dlopen("./libcuda.so.1", RTLD_NOW)));
    counts = dlsym(driver, "stand_in_counts");
    CU(cuInit, 0);
    CU(cuCtxCreate_v2, &context, 0, 0);
}

/* Sets each int of a buffer to an expression in its index i. */
#define SET(buffer, count, value) \
    do { \
        int *all_ = malloc((count) * sizeof(int)); \
        for (int i = 0; i < (count); i++) all_[i] = (value); \
        CU(cuMemcpy, buffer, all_, (count) * sizeof(int)); \
        free(all_); \
    } while (0)

#define HOLDS(buffer, count, value) \
    do { \
        int *all_ = malloc((count) * sizeof(int)); \
        CU(cuMemcpy, all_, buffer, (count) * sizeof(int)); \
        for (int i = 0; i < (count); i++) \
            if (all_[i] != (value)) FAIL("%s[%d] of %d is %d, not %d", #buffer, i, count, all_[i], value); \
        free(all_); \
    } while (0)

static inline int *allocate(int kind, int count) {
    int *buffer = NULL;
    size_t bytes = count * sizeof(int);
    if (kind == HOST) buffer = malloc(bytes);
    if (kind == DEVICE) CU(cuMemAlloc_v2, &buffer, bytes);
    if (kind == POOL) CU(cuMemAllocAsync, &buffer, bytes, NULL);
    if (kind == MANAGED) CU(cuMemAllocManaged, &buffer, bytes, 1);
    if (kind == PINNED) CU(cuMemHostAlloc, &buffer, bytes, 0);
    SET(buffer, count, UNTOUCHED);
    return buffer;
}

static inline void release(int kind, int *buffer) {
    if (kind == HOST) free(buffer);
    else if (kind == PINNED) CU(cuMemFreeHost, buffer);
    else CU(cuMemFree_v2, buffer);
}

static inline MPI_Datatype vector_of(int rows, int width, int stride) {
    MPI_Datatype vector;
    MPI_Type_vector(rows, width, stride, MPI_INT, &vector);
    MPI_Type_commit(&vector);
    return vector;
}

/* The program's context is still current, and Tercet gives back all that it took. */
static inline int finalize(void) {
    void *now;
    CU(cuCtxGetCurrent, &now);
    CHECK(now == context);
    MPI_Finalize();
    for (int held = 0; held < OPENS; held++) CHECK_EQ(counts[held], 0);
    return 0;
}

#endif
