/* ranks: 2 3. Long messages from MPI_Alloc_mem's memory arrive whole, whether or not their receiver can map it. */
/* env: TERCET_SINGLE_COPY=off */
#include "windows.h"
#include <sys/resource.h>

enum { SHIFT = 13, GUARD = 0xee };
static const int LENGTHS[] = {70001, 300000, (1 << 20) + 1, 3 << 20, (17 << 20) + 5};

/* Rank 0 is away from MPI for a while, so that nothing can come through its ring. Every block is a new one. */
static void pass_round(int length, int room) {
    unsigned char *out, *in = malloc(room + 1);
    int rank = rank_in(MPI_COMM_WORLD), left = neighbour(-1);
    MPI_Request request;
    MPI_Alloc_mem(SHIFT + length, MPI_INFO_NULL, &out);
    for (int i = 0; i < length; i++) out[SHIFT + i] = (i + rank + room) % 251;
    in[room] = GUARD;
    MPI_Isend(out + SHIFT, length, MPI_BYTE, neighbour(1), 0, MPI_COMM_WORLD, &request);
    if (rank == 0) usleep(20000);
    int code = MPI_Recv(in, room, MPI_BYTE, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), class;
    MPI_Error_class(code, &class);
    CHECK_EQ(class, room < length ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Free_mem(out);
    for (int i = 0; i < room; i++) CHECK_EQ(in[i], (i + left + room) % 251);
    CHECK_EQ(in[room], GUARD);
    free(in);
}

int main(int argc, char **argv) {
    struct rlimit files;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (size_t i = 0; i < COUNT(LENGTHS); i++)
        for (int missing = 0; missing <= 99; missing += 99) pass_round(LENGTHS[i], LENGTHS[i] - missing);
    /* Without a descriptor to spare, no new memory of another rank's can be mapped. */
    CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, files.rlim_max}) == 0);
    pass_round(21 << 20, 21 << 20);
    CHECK(setrlimit(RLIMIT_NOFILE, &files) == 0);
    return MPI_Finalize();
}
