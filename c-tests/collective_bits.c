/* ranks: 3 6 8. Short sums have the bits of one order in every form, although one rank has settings of its own. */
/* env: TERCET_CROWDING=off */
#include "check.h"
#include <sys/socket.h>
#include <sys/un.h>

#define WORLD MPI_COMM_WORLD
enum { MOST_RANKS = 8, LENGTH = 480, TURNS = 530 };
static int rank, size;
static double mine[LENGTH], sum[LENGTH], expected[LENGTH];

/* Of the processes that one launcher has started on a host. The name goes when the process does. */
static int is_first(void) {
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "collective-bits-%d", getppid());
    return bind(socket(AF_UNIX, SOCK_DGRAM, 0), (struct sockaddr *)&name, sizeof name) == 0;
}

static double operand(int of, int index) { return (of % 2 ? -1e5 : 1.0) * (1 + of * of) / (3 + of + index); }

/* Pairs among the first ranks until a power of two is left, and then neighbours again and again. */
static double in_order(int index) {
    double terms[MOST_RANKS];
    for (int of = 0; of < size; of++) terms[of] = operand(of, index);
    for (int count = size, left = MOST_RANKS / 2; left > 0; left /= 2)
        if (left < count) {
            int pairs = count - left;
            for (int at = 0; at < left; at++) terms[at] = at < pairs ? terms[2 * at] + terms[2 * at + 1] : terms[at + pairs];
            count = left;
        }
    return terms[0];
}

static void check_sum(int first, int count) {
    CHECK(!memcmp(sum, expected + first, count * sizeof *sum));
    memset(sum, 0, sizeof sum);
}

int main(void) {
    MPI_Request request;
    if (is_first()) {
        setenv("TERCET_CROWDING", "off", 1);
        setenv("TERCET_COLLECTIVE_ALGORITHMS", "allreduce=halving,barrier=tree,reduce=direct", 1);
    }
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD), size = size_of(WORLD);
    for (int i = 0; i < LENGTH; i++) mine[i] = operand(rank, i), expected[i] = in_order(i);
    for (int turn = 0; turn < TURNS; turn++) {
        int length = turn % 5 ? 1 + turn % 7 : LENGTH - turn % 3 * 120;
        MPI_Allreduce(mine, sum, length, MPI_DOUBLE, MPI_SUM, WORLD), check_sum(0, length);
    }
    for (int root = 0; root < size; root++) {
        MPI_Reduce(mine, sum, LENGTH, MPI_DOUBLE, MPI_SUM, root, WORLD);
        if (rank == root) check_sum(0, LENGTH);
    }
    MPI_Reduce_scatter_block(mine, sum, LENGTH / size, MPI_DOUBLE, MPI_SUM, WORLD), check_sum(rank * LENGTH / size, LENGTH / size);
    MPI_Iallreduce(mine, sum, LENGTH, MPI_DOUBLE, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE), check_sum(0, LENGTH);
    MPI_Allreduce_init(mine, sum, LENGTH, MPI_DOUBLE, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request), MPI_Wait(&request, MPI_STATUS_IGNORE), check_sum(0, LENGTH);
    MPI_Request_free(&request);
    return MPI_Finalize();
}
