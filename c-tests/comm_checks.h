/* Checks of communicators and their infos, for the tests of the calls that make them. */
#include "check.h"

/* The sum of `value` over the group that messages go to. */
static inline int sum_over(MPI_Comm comm, int value) {
    int sum = -1;
    MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comm);
    return sum;
}

static inline int remote_size_of(MPI_Comm comm) {
    int size = -1;
    MPI_Comm_remote_size(comm, &size);
    return size;
}

static inline MPI_Info info_with(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

/* Checks a key's value, which is "" if it is absent, and frees the info. */
static inline void expect_value(MPI_Info info, const char *key, const char *expected) {
    char value[128] = "";
    int length = sizeof value, found;
    MPI_Info_get_string(info, key, &length, value, &found);
    if (strcmp(value, expected)) FAIL("%s is \"%s\", not \"%s\"", key, value, expected);
    MPI_Info_free(&info);
}

static inline void expect_hint(MPI_Comm comm, const char *key, const char *expected) {
    MPI_Info info;
    MPI_Comm_get_info(comm, &info);
    expect_value(info, key, expected);
}
