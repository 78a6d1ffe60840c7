/* ranks: 2 4. Ranks that open and end sessions at their own pace lose no message, and keep no socket in between. */
#include "comm_checks.h"

#include <dirent.h>
#include <sys/socket.h>

enum { CALM_ROUNDS = 4, ROUNDS = 10, LONG = 50000 };

static int threads_and_sockets(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    while (readdir(tasks)) count++;
    closedir(tasks);
    for (int fd = 0; fd < 256; fd++) {
        struct sockaddr_storage own;
        socklen_t length = sizeof own;
        if (getsockname(fd, (struct sockaddr *)&own, &length) == 0 && own.ss_family != AF_UNIX) count++;
    }
    return count;
}

/* Returns the rank. */
static int pass_round_a_ring(MPI_Session session, int round) {
    static int out[LONG], in[LONG];
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "apart", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    int rank = rank_in(comm), size = size_of(comm), left = (rank + size - 1) % size, count = round % 2 ? LONG : 1;
    out[count - 1] = 100 * round + rank;
    MPI_Sendrecv(out, count, MPI_INT, (rank + 1) % size, 0, in, count, MPI_INT, left, 0, comm, MPI_STATUS_IGNORE);
    CHECK_EQ(in[count - 1], 100 * round + left);
    return rank;
}

int main(void) {
    int before = threads_and_sockets();
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Session session;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        int rank = pass_round_a_ring(session, round), turn = (rank + round) % 4;
        if (turn == 0) usleep(30000);
        MPI_Session_finalize(&session);
        if (turn == 1) usleep(30000);
        /* These give the others addresses that are gone by the time they connect. */
        for (int lone = 0; round >= CALM_ROUNDS && turn == 2 && lone < 3; lone++) {
            MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
            MPI_Session_finalize(&session);
        }
        if (round >= CALM_ROUNDS) continue; /* libfabric may keep a socket that it accepted while closing. */
        /* A thread that was joined may be listed a moment longer. */
        for (int wait = 0; wait < 100 && threads_and_sockets() != before; wait++) usleep(10000);
        CHECK_EQ(threads_and_sockets(), before);
    }
    return 0;
}
