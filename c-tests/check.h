/* What every test program shares. Include it first. */
#ifndef CHECK_H
#define CHECK_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Calls no MPI function, so checks also work while MPI is not running. */
#define FAIL(...) \
    (fprintf(stderr, "%s:%d: ", __FILE__, __LINE__), fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), _exit(1))

#define CHECK(condition) ((condition) ? (void)0 : FAIL("not true: %s", #condition))

/* For integers: shows both values. */
#define CHECK_EQ(actual, expected) \
    __extension__({ \
        long long actual_ = (long long)(actual), expected_ = (long long)(expected); \
        if (actual_ != expected_) FAIL("%s is %lld, not %lld", #actual, actual_, expected_); \
    })

#define OK(call) CHECK_EQ(call, MPI_SUCCESS)

/* The call returns an error of this class. The object's handler must be MPI_ERRORS_RETURN. */
#define CHECK_ERROR(call, expected) \
    do { \
        int class_ = MPI_SUCCESS; \
        MPI_Error_class(call, &class_); \
        if (class_ != (expected)) FAIL("%s gave class %d, not %s", #call, class_, #expected); \
    } while (0)

static inline int rank_in(MPI_Comm comm) {
    int rank = -1;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int size_of(MPI_Comm comm) {
    int size = -1;
    MPI_Comm_size(comm, &size);
    return size;
}

#endif
