/* For `checkpoint`: two ranks compute until both have had SIGUSR1 before and after the file "resumed" appeared. */
#include "../check.h"
#include <signal.h>

static volatile sig_atomic_t is_warned;

static void warn(int number) { is_warned = number == SIGUSR1; }

int main(void) {
    signal(SIGUSR1, warn);
    MPI_Init(NULL, NULL);
    int rank = rank_in(MPI_COMM_WORLD);
    char hosts[2][16] = {""};
    gethostname(hosts[rank], sizeof *hosts);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, hosts, sizeof *hosts, MPI_CHAR, MPI_COMM_WORLD);
    if (rank == 0) printf("running on %s and %s\n", hosts[0], hosts[1]);
    for (int step = 0, checkpoints = 0, has_resumed = 0; checkpoints < 2; step++) {
        int sums[] = {step, is_warned};
        MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQ(sums[0], 2 * step);
        if (sums[1] == 2) {
            is_warned = 0;
            MPI_Barrier(MPI_COMM_WORLD);
            checkpoints++;
            if (rank == 0) printf("checkpoint %d\n", checkpoints);
        }
        if (rank == 0 && !has_resumed && (has_resumed = access("resumed", F_OK) == 0)) puts("resumed");
        usleep(20000);
    }
    return MPI_Finalize();
}
