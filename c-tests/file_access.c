/* ranks: 1 2 5. Every read and write call moves the right data to the right place and moves the right pointer. */
#include "check.h"

#include <fcntl.h>

enum { N = 100 };

static MPI_File file;
static MPI_Status status;
static MPI_Request request;
static int rank, size, plain, data[N], stamp;

enum pointer { OFFSET, OWN, SHARED, ORDERED };

/* With the view's own pointer or an offset, the ranks' ints alternate in the file; otherwise all see all of it. */
static void set_view(enum pointer pointer) {
    MPI_Datatype spaced;
    int interleaved = pointer == OFFSET || pointer == OWN;
    MPI_Type_create_resized(MPI_INT, 0, interleaved ? 4 * size : 4, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, interleaved ? 4 * rank : 0, MPI_INT, spaced, "native", MPI_INFO_NULL);
    MPI_Type_free(&spaced);
    memset(&status, 0, sizeof status);
}

static void check_status_and_pointers(enum pointer pointer) {
    MPI_Offset own, shared;
    int count;
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK_EQ(count, N);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_get_position(file, &own);
    MPI_File_get_position_shared(file, &shared);
    CHECK_EQ(own, pointer == OWN ? N : 0);
    CHECK_EQ(shared, pointer >= SHARED ? N * size : 0);
}

static void before_write(enum pointer pointer) {
    set_view(pointer);
    stamp += 10000;
    for (int i = 0; i < N; i++) data[i] = stamp + rank * N + i;
}

/* Checks that `data` is one writer's, and that every writer's is with some rank. */
static void check_data(enum pointer pointer) {
    int writer = (data[0] - stamp) / N, writers = 1 << writer;
    CHECK(pointer == SHARED || writer == rank);
    for (int i = 0; i < N; i++) CHECK_EQ(data[i], stamp + writer * N + i);
    MPI_Allreduce(MPI_IN_PLACE, &writers, 1, MPI_INT, MPI_BOR, MPI_COMM_WORLD);
    CHECK_EQ(writers, (1 << size) - 1);
}

static void check_file(enum pointer pointer) {
    for (int i = 0; i < N; i++) {
        int index = pointer == OFFSET ? (3 + i) * size + rank : pointer == OWN ? i * size + rank : rank * N + i;
        CHECK_EQ(pread(plain, &data[i], 4, 4 * index), 4);
    }
    check_data(pointer);
    memset(data, 0, sizeof data);
}

#define ROUND_TRIP(pointer, write, read) \
    do { \
        before_write(pointer); \
        CHECK_EQ(write, MPI_SUCCESS); \
        check_status_and_pointers(pointer); \
        check_file(pointer); \
        set_view(pointer); \
        CHECK_EQ(read, MPI_SUCCESS); \
        check_status_and_pointers(pointer); \
        check_data(pointer); \
    } while (0)

/* Each way of calling takes the verb, the rest of the name, "_c" or nothing, and the leading arguments. */
#define BLOCKING(verb, rest, c, ...) MPI_File_##verb##rest##c(__VA_ARGS__, N, MPI_INT, &status)
#define NONBLOCKING(verb, rest, c, ...) \
    (MPI_File_i##verb##rest##c(__VA_ARGS__, N, MPI_INT, &request) || MPI_Wait(&request, &status))
#define SPLIT(verb, rest, c, ...) \
    (MPI_File_##verb##rest##_begin##c(__VA_ARGS__, N, MPI_INT) || MPI_File_##verb##rest##_end(file, data, &status))

#define BOTH_WIDTHS(pointer, WAY, rest, ...) \
    ROUND_TRIP(pointer, WAY(write, rest, , __VA_ARGS__), WAY(read, rest, _c, __VA_ARGS__)); \
    ROUND_TRIP(pointer, WAY(write, rest, _c, __VA_ARGS__), WAY(read, rest, , __VA_ARGS__))

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_EQ(MPI_File_open(MPI_COMM_WORLD, "access.data", mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    plain = open("access.data", O_RDONLY);

    BOTH_WIDTHS(OFFSET, BLOCKING, _at, file, 3, data);
    BOTH_WIDTHS(OFFSET, NONBLOCKING, _at, file, 3, data);
    BOTH_WIDTHS(OFFSET, BLOCKING, _at_all, file, 3, data);
    BOTH_WIDTHS(OFFSET, NONBLOCKING, _at_all, file, 3, data);
    BOTH_WIDTHS(OFFSET, SPLIT, _at_all, file, 3, data);
    BOTH_WIDTHS(OWN, BLOCKING, , file, data);
    BOTH_WIDTHS(OWN, NONBLOCKING, , file, data);
    BOTH_WIDTHS(OWN, BLOCKING, _all, file, data);
    BOTH_WIDTHS(OWN, NONBLOCKING, _all, file, data);
    BOTH_WIDTHS(OWN, SPLIT, _all, file, data);
    BOTH_WIDTHS(SHARED, BLOCKING, _shared, file, data);
    BOTH_WIDTHS(SHARED, NONBLOCKING, _shared, file, data);
    BOTH_WIDTHS(ORDERED, BLOCKING, _ordered, file, data);
    BOTH_WIDTHS(ORDERED, SPLIT, _ordered, file, data);

    close(plain);
    CHECK_EQ(MPI_File_close(&file), MPI_SUCCESS);
    CHECK(file == MPI_FILE_NULL && access("access.data", F_OK) != 0);
    return MPI_Finalize();
}
