/* ranks: 1 2. Each partitioned send reaches its own receive, whatever else is made and freed with that tag. */
#include "check.h"

static int rank, other, tag;

static MPI_Request make(int sends, int *value) {
    MPI_Request request;
    if (sends) MPI_Psend_init(value, 1, 1, MPI_INT, other, tag, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    else MPI_Precv_init(value, 1, 1, MPI_INT, other, tag, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    return request;
}

static void use_and_free(int sends, MPI_Request request) {
    MPI_Status status;
    MPI_Start(&request);
    if (sends) MPI_Pready(0, request);
    MPI_Wait(&request, &status);
    CHECK(sends || (status.MPI_SOURCE == other && status.MPI_TAG == tag));
    MPI_Request_free(&request);
}

/* Both ranks send two values and free the requests, before either has made the receives. */
static void exchange(int unused_sends, int unused_receives, int frees_sends_late) {
    int out[2] = {10 * rank + 1, 10 * rank + 2}, in[2] = {0};
    MPI_Request unused[2], receives[2];
    tag++;
    for (int i = 0; i < unused_receives; i++) unused[0] = make(0, in), MPI_Request_free(unused);
    for (int i = 0; i < unused_sends; i++) {
        unused[i] = make(1, out);
        if (!frees_sends_late) MPI_Request_free(unused + i);
    }
    for (int i = 0; i < 2; i++) use_and_free(1, make(1, out + i));
    for (int i = 0; frees_sends_late && i < unused_sends; i++) MPI_Request_free(unused + i);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < 2; i++) receives[i] = make(0, in + i);
    for (int i = 2; i-- > 0;) use_and_free(0, receives[i]), CHECK_EQ(in[i], 10 * other + i + 1);
    use_and_free(1, make(1, out + 1));
    use_and_free(0, make(0, in));
    CHECK_EQ(in[0], 10 * other + 2);
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD), other = size_of(MPI_COMM_WORLD) - 1 - rank;
    for (int unused = 0; unused <= 2; unused++)
        exchange(0, unused, 0), exchange(unused, unused, 0), exchange(unused, unused, 1);
    return MPI_Finalize();
}
