/* ranks: 1 2. Each partitioned send reaches its own receive, whatever else is made and freed. */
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

/* Six partitions of five integers arrive one by one, out of order, as two of five triples. */
static void partitions_arrive_early(void) {
    static const int ORDER[] = {4, 0, 3, 5, 2, 1};
    int out[30], in[30], arrived, count;
    MPI_Request send, receive;
    MPI_Datatype triple;
    MPI_Status status;
    MPI_Type_contiguous(3, MPI_INT, &triple);
    MPI_Type_commit(&triple);
    MPI_Psend_init(out, 6, 5, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &send);
    MPI_Precv_init(in, 2, 5, triple, other, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &receive);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 30; i++) out[i] = 100 * round + i;
        MPI_Start(&send), MPI_Start(&receive);
        for (int i = 0; i < 4; i++) MPI_Pready(ORDER[i], send), MPI_Parrived(receive, 0, &arrived), CHECK(!arrived);
        while (!arrived) MPI_Parrived(receive, 1, &arrived);
        CHECK(!memcmp(in + 15, out + 15, 15 * sizeof *in));
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Pready_list(2, ORDER + 4, send);
        MPI_Wait(&receive, &status), MPI_Wait(&send, MPI_STATUS_IGNORE);
        MPI_Get_count(&status, MPI_INT, &count);
        CHECK(count == 30 && status.MPI_SOURCE == other && status.MPI_TAG == 0 && !memcmp(in, out, sizeof in));
    }
    MPI_Request_free(&send), MPI_Request_free(&receive), MPI_Type_free(&triple);
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD), other = size_of(MPI_COMM_WORLD) - 1 - rank;
    for (int unused = 0; unused <= 2; unused++)
        exchange(0, unused, 0), exchange(unused, unused, 0), exchange(unused, unused, 1);
    partitions_arrive_early();
    return MPI_Finalize();
}
