/* ranks: 1 2 3. Threads that send, receive and sleep at once each get their own messages, in order. */
/* env: TERCET_SPIN_MICROSECONDS=0 */
#include "check.h"
#include <pthread.h>

enum { THREADS = 4, ROUNDS = 200, LONGEST = 40000 };
static MPI_Comm comms[THREADS];

static void *converse(void *argument) {
    int thread = (int)(intptr_t)argument, *out = malloc(2 * LONGEST * sizeof *out), *in = out + LONGEST;
    MPI_Comm comm = comms[thread];
    int rank = rank_in(comm), right = (rank + 1) % size_of(comm), left = (rank + size_of(comm) - 1) % size_of(comm);
    for (int round = 0; round < ROUNDS; round++) {
        int length = round % 8 ? 1 + round : LONGEST - 150 * round;
        MPI_Request send;
        out[0] = out[length - 1] = rank + 10 * round;
        (round % 3 ? MPI_Isend : MPI_Issend)(out, length, MPI_INT, right, thread ^ 1, comm, &send);
        MPI_Recv(in, length, MPI_INT, left, thread, comm, MPI_STATUS_IGNORE);
        CHECK(in[0] == left + 10 * round && in[length - 1] == in[0]);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
    free(out);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    for (int i = 0; i < THREADS; i += 2) MPI_Comm_dup(MPI_COMM_WORLD, comms + i), comms[i + 1] = comms[i];
    for (intptr_t i = 0; i < THREADS; i++) CHECK(!pthread_create(threads + i, NULL, converse, (void *)i));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    return MPI_Finalize();
}
