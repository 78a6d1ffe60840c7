/* ranks: 3. A thread that is held up while it copies one sender's message does not keep the others from receiving. */
#include "check.h"
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>

enum { BYTES = 1000, PAGE = 1 << 16 };

static char *page;
static sem_t is_held_up, may_go_on;

/* Stands for a long copy, or a page that has to be read from disk. */
static void hold_up(int signal) {
    (void)signal;
    sem_post(&is_held_up);
    while (sem_wait(&may_go_on)) {}
    mprotect(page, PAGE, PROT_READ | PROT_WRITE);
}

static void *receive_slowly(void *comm) {
    MPI_Request request;
    MPI_Irecv(page, BYTES, MPI_CHAR, 1, 0, *(MPI_Comm *)comm, &request);
    MPI_Send(NULL, 0, MPI_CHAR, 1, 0, *(MPI_Comm *)comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return NULL;
}

static void question_and_answer(int rank, int other, MPI_Comm comm) {
    static char answer[BYTES];
    if (rank == 0) MPI_Send(NULL, 0, MPI_CHAR, other, 0, comm), MPI_Recv(answer, BYTES, MPI_CHAR, other, 0, comm, MPI_STATUS_IGNORE);
    if (rank != other) return;
    memset(answer, 'x', BYTES);
    MPI_Recv(NULL, 0, MPI_CHAR, 0, 0, comm, MPI_STATUS_IGNORE), MPI_Send(answer, BYTES, MPI_CHAR, 0, 0, comm);
}

int main(void) {
    int provided;
    MPI_Comm slow, node;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    if (size_of(node) < 3) return puts("skipped: threads read the network in turn"), MPI_Finalize();
    int rank = rank_in(node);
    MPI_Comm_dup(node, &slow);
    question_and_answer(rank, 1, node), question_and_answer(rank, 2, node);
    if (rank == 1) question_and_answer(rank, 1, slow);
    pthread_t thread;
    if (rank == 0) {
        page = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        sem_init(&is_held_up, 0, 0), sem_init(&may_go_on, 0, 0), signal(SIGSEGV, hold_up);
        CHECK(!pthread_create(&thread, NULL, receive_slowly, &slow));
        while (sem_wait(&is_held_up)) {}
    }
    for (int i = 0; i < 100; i++) question_and_answer(rank, 2, node);
    if (rank == 0) {
        sem_post(&may_go_on), pthread_join(thread, NULL);
        CHECK(page[0] == 'x' && page[BYTES - 1] == 'x');
    }
    return MPI_Finalize();
}
