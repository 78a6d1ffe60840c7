/* ranks: 2. Threads make communicators at once, from parents of their own and from one with different tags. */
#include "comm_checks.h"
#include <pthread.h>

enum { THREADS = 3, ROUNDS = 10 };
static MPI_Comm parents[THREADS];
static MPI_Group world;

static void *work(void *argument) {
    int thread = (int)(intptr_t)argument;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm made[4];
        MPI_Request requests[2];
        MPI_Comm_idup(parents[thread], &made[0], &requests[0]);
        MPI_Comm_idup(parents[thread], &made[1], &requests[1]);
        MPI_Comm_create_group(MPI_COMM_WORLD, world, thread, &made[2]);
        for (int i = 0; i < 2; i++) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        MPI_Comm_split(parents[thread], 0, 0, &made[3]);
        for (int i = 0; i < COUNT(made); i++) {
            int mark = 1000 * thread + 10 * round + i;
            CHECK_EQ(sum_over(made[i], mark), 2 * mark);
            MPI_Comm_free(&made[i]);
        }
    }
    return NULL;
}

int main(void) {
    int level;
    pthread_t threads[THREADS];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(MPI_COMM_WORLD, &parents[i]);
    for (intptr_t i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    MPI_Finalize();
    return 0;
}
