/* ranks: 2 3. What a rank has started goes on while it makes no MPI call, and a cancelled send needs no receiver. */
/* env: TERCET_SINGLE_COPY=off TERCET_CROWDING=off */
#include "check.h"
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
enum { LONG = 1 << 18, MANY = 3000, EACH = 64, CANCELLED = 400 };
static int rank, size, sent[2 * LONG], got[2 * LONG];
static MPI_Request requests[MANY];
/* Lets ranks wait for each other outside MPI. */
static atomic_int *signals;
static int expected;

/* Rank 0 stays away until all others have come here. */
static void away_until_others_are_done(void) {
    expected += size - 1;
    if (rank > 0) ++*signals;
    while (rank == 0 && *signals < expected) usleep(200);
}

static void check_got(int count, int stride, int factor) {
    for (int i = 0; i < count; i++) CHECK_EQ(got[i], i * stride * factor);
    memset(got, -1, sizeof got);
}

static void sends(MPI_Datatype even) {
    for (int k = 0; k < MANY && rank == 0; k++) MPI_Isend(sent + k * EACH, EACH, MPI_INT, 1, 0, WORLD, requests + k);
    for (int k = 0; k < MANY && rank == 1; k++) MPI_Recv(got + k * EACH, EACH, MPI_INT, 0, 0, WORLD, IGNORE);
    away_until_others_are_done();
    if (rank == 0) MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
    if (rank == 1) check_got(MANY * EACH, 1, 1);

    void *attached;
    int bytes;
    MPI_Buffer_attach(malloc(2 * sizeof sent), 2 * sizeof sent);
    if (rank == 0) {
        MPI_Send_init(sent, 1, even, 1, 0, WORLD, requests);
        MPI_Start(requests);
        MPI_Bsend(sent, 1, even, 1, 0, WORLD);
    }
    /* A wait for something else does not end the overlap. */
    MPI_Barrier(WORLD);
    for (int k = 0; k < 2 && rank == 1; k++) MPI_Recv(got, LONG, MPI_INT, 0, 0, WORLD, IGNORE), check_got(LONG, 2, 1);
    away_until_others_are_done();
    if (rank == 0) MPI_Wait(requests, IGNORE), MPI_Request_free(requests);
    MPI_Buffer_detach(&attached, &bytes);
    free(attached);
}

static void receives(MPI_Datatype even) {
    if (rank == 0) MPI_Irecv(got, LONG, MPI_INT, 1, 0, WORLD, requests);
    if (rank == 1) MPI_Ssend(sent, 1, even, 0, 0, WORLD);
    away_until_others_are_done();
    if (rank == 0) MPI_Wait(requests, IGNORE), check_got(LONG, 2, 1);
}

/* The faces outgrow the eager cells, and in every third round rank 1's are too short to bring any back. */
static void exchanges(void) {
    enum { FACES = 8, FACE = 30001, ROUNDS = 12 };
    for (int round = 0; round < ROUNDS; round++) {
        int counts[] = {FACE, round % 3 == 2 ? 1 : FACE};
        for (int k = 0; k < FACES && rank < 2; k++) {
            MPI_Recv_init(got + k * FACE, FACE, MPI_INT, 1 - rank, k, WORLD, requests + k);
            MPI_Send_init(sent + k * FACE + round, counts[rank], MPI_INT, 1 - rank, k, WORLD, requests + FACES + k);
        }
        if (rank < 2) MPI_Startall(2 * FACES, requests);
        if (rank == 1) MPI_Waitall(2 * FACES, requests, MPI_STATUSES_IGNORE);
        if (round % 2) away_until_others_are_done();
        if (rank == 0) MPI_Waitall(2 * FACES, requests, MPI_STATUSES_IGNORE);
        for (int k = 0; k < FACES && rank < 2; k++) {
            for (int i = 0; i < counts[1 - rank]; i++) CHECK_EQ(got[k * FACE + i], k * FACE + round + i);
            MPI_Request_free(requests + k), MPI_Request_free(requests + FACES + k);
        }
        MPI_Barrier(WORLD);
    }
}

static void collectives(void) {
    for (int count = 1; count <= LONG; count *= 512) {
        MPI_Iallreduce(sent, got, count, MPI_INT, MPI_SUM, WORLD, requests);
        MPI_Ibarrier(WORLD, requests + 1);
        if (rank > 0) MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        away_until_others_are_done();
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        check_got(count, 1, size);
    }
}

static pthread_t main_thread;

static void add_in_main_thread(void *from, void *to, int *count, MPI_Datatype *type) {
    CHECK(*type == MPI_INT && pthread_equal(pthread_self(), main_thread));
    for (int i = 0; i < *count; i++) ((int *)to)[i] += ((int *)from)[i];
}

static long sleeps(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

/* The pending receive keeps the progress thread looking, ever more seldom. */
static void own_operation(void) {
    MPI_Op add;
    main_thread = pthread_self();
    MPI_Op_create(add_in_main_thread, 1, &add);
    MPI_Irecv(got + LONG, LONG, MPI_INT, (rank + 1) % size, 1, WORLD, requests);
    MPI_Iallreduce(sent, got, LONG, MPI_INT, add, WORLD, requests + 1);
    usleep(100000);
    long before = sleeps();
    usleep(200000);
    CHECK(sleeps() - before < 40);
    MPI_Wait(requests + 1, IGNORE);
    MPI_Cancel(requests);
    MPI_Wait(requests, IGNORE);
    check_got(LONG, 1, size);
    MPI_Op_free(&add);
}

static int cancel(MPI_Request *request) {
    int cancelled;
    MPI_Status status;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

/* Rank 0 is away, before it has seen the messages and then after. */
static void cancel_without_receiver(void) {
    for (int is_seen = 0, found; is_seen < 2; is_seen++) {
        if (rank == 0 && !is_seen) MPI_Irecv(got, LONG, MPI_INT, 1, 3, WORLD, requests);
        MPI_Barrier(WORLD);
        for (int k = 0; k < CANCELLED && rank == 1; k++)
            MPI_Issend(sent, k % 2 ? LONG : 1, MPI_INT, 0, 2, WORLD, requests + k);
        if (rank == 0 && is_seen) MPI_Probe(1, 2, WORLD, IGNORE);
        if (is_seen) MPI_Barrier(WORLD);
        for (int k = 0; k < CANCELLED && rank == 1; k++) CHECK(cancel(requests + k));
        away_until_others_are_done();
        MPI_Iprobe(1, 2, WORLD, &found, IGNORE);
        CHECK(!found);
        if (rank == 0 && !is_seen) CHECK(cancel(requests));
        MPI_Barrier(WORLD);
    }
}

/* Each message is either cancelled or received, whichever side is quicker. */
static void cancel_in_a_race(void) {
    long sum = 0, total;
    srand(1);
    for (int k = 1; k <= MANY && rank == 1; k++) {
        MPI_Issend(sent + k, k % 3 ? 1 : 2000, MPI_INT, 0, 4, WORLD, requests);
        if (rand() % 16 == 0) usleep(rand() % 50);
        if (!cancel(requests)) sum += k;
    }
    if (rank == 1) MPI_Send(sent, 1, MPI_INT, 0, 4, WORLD);
    for (got[0] = -1; rank == 0 && got[0] != 0; sum -= got[0]) MPI_Recv(got, 2000, MPI_INT, 1, 4, WORLD, IGNORE);
    MPI_Allreduce(&sum, &total, 1, MPI_LONG, MPI_SUM, WORLD);
    CHECK_EQ(total, 0);
}

int main(void) {
    MPI_Win window;
    MPI_Aint bytes;
    MPI_Datatype even;
    int unit;
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD), size = size_of(WORLD);
    MPI_Win_allocate_shared(sizeof *signals, 1, MPI_INFO_NULL, WORLD, &signals, &window);
    *signals = 0;
    MPI_Win_shared_query(window, 0, &bytes, &unit, &signals);
    MPI_Type_vector(LONG, 1, 2, MPI_INT, &even);
    MPI_Type_commit(&even);
    for (int i = 0; i < 2 * LONG; i++) sent[i] = i;
    MPI_Barrier(WORLD);
    sends(even);
    receives(even);
    exchanges();
    collectives();
    own_operation();
    cancel_without_receiver();
    cancel_in_a_race();
    MPI_Type_free(&even);
    MPI_Win_free(&window);
    MPI_Finalize();
}
