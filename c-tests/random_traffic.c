/* ranks: 2 3. Random sends, receives, probes, wildcards, cancels and threads match as they would with no budget. */
/* env: TERCET_UNEXPECTED_BUDGET=0 TERCET_CROWDING=off */
/* env: TERCET_UNEXPECTED_BUDGET=40K TERCET_SINGLE_COPY=off */
/* env: TERCET_PROTOCOL=pipeline */
/* env: TERCET_PROTOCOL=single-copy TERCET_UNEXPECTED_BUDGET=8M */

/* Every rank draws the same sequence of all ranks' steps, plays it on a model with unlimited buffers, and makes the
   calls that are its own. A step waits only for what the model has already matched, so the program ends on any MPI
   that buffers enough. An argument gives another number of seeds. */
#include "check.h"
#include <pthread.h>

enum { STEPS = 1200, TAGS = 5, MOST_THREADS = 3, UNRECEIVED_TAG = 1000, FIRST_UNSENT_TAG = 1001, NONE = -1 };
/* What a communicator's receives leave open. All but the last have only one right match. */
enum { SOURCE_OPEN, TAG_OPEN, BOTH_OPEN, RACING, COMMS };

typedef struct {
    int comm, from, to, tag, ints, partner, is_pending, *data;
    MPI_Request request;
} Operation;

typedef struct {
    unsigned long long dice;
    /* Whether it counts on sends to be buffered. If not, it also polls. */
    int is_unsafe, sends_made, receives_made, last_racer[8];
    MPI_Comm *comms;
    Operation sends[STEPS], receives[STEPS];
} Play;

static int rank, size;

static int draw(Play *play, int below) {
    play->dice = play->dice * 6364136223846793005ull + 1442695040888963407ull;
    return (int)((play->dice >> 33) % (unsigned)below);
}

static int accepts(const Operation *receive, const Operation *send) {
    return receive->comm == send->comm && receive->to == send->to && receive->partner == NONE && send->partner == NONE &&
           (receive->from == MPI_ANY_SOURCE || receive->from == send->from) &&
           (receive->tag == MPI_ANY_TAG || receive->tag == send->tag);
}

static int oldest_send_for(const Play *play, const Operation *receive) {
    for (int i = 0; i < play->sends_made; i++)
        if (accepts(receive, &play->sends[i])) return i;
    return NONE;
}

static void pair(Play *play, int send, int receive) {
    play->sends[send].partner = receive, play->receives[receive].partner = send;
}

static void finish(const Play *play, MPI_Request *request, MPI_Status *status, int polls) {
    for (int done = 0; polls && !play->is_unsafe; MPI_Test(request, &done, status))
        if (done) return;
    MPI_Wait(request, status);
}

static Operation draw_envelope(Play *play) {
    Operation made = {.partner = NONE, .comm = draw(play, COMMS)};
    made.to = draw(play, size), made.from = made.comm == BOTH_OPEN ? (made.to + 1) % size : draw(play, size);
    made.tag = made.comm == RACING ? 0 : made.from * TAGS + draw(play, TAGS);
    return made;
}

static void send(Play *play) {
    static const int LENGTHS[] = {1, 1, 2, 10, 11, 300, 1024, 1025, 5000, 16384, 16385, 30000};
    int number = play->sends_made++, manner = draw(play, 8);
    Operation *it = &play->sends[number];
    *it = draw_envelope(play), it->ints = LENGTHS[draw(play, it->comm == RACING ? 9 : COUNT(LENGTHS))];
    for (int i = 0; i < play->receives_made && it->partner == NONE; i++)
        if (accepts(&play->receives[i], it)) pair(play, number, i);
    if (it->from != rank) return;
    it->data = malloc(it->ints * sizeof(int)), it->is_pending = 1;
    for (int i = 0; i < it->ints; i++) it->data[i] = number + i;
    (manner == 0 ? MPI_Issend : MPI_Isend)(it->data, it->ints, MPI_INT, it->to, it->tag, play->comms[it->comm], &it->request);
    if (play->is_unsafe && manner > 1 && it->ints <= 16384) MPI_Wait(&it->request, MPI_STATUS_IGNORE);
}

static void check_status(const Operation *sent, const MPI_Status *status) {
    int ints;
    MPI_Get_count(status, MPI_INT, &ints);
    CHECK(status->MPI_SOURCE == sent->from && status->MPI_TAG == sent->tag && ints == sent->ints);
}

static void end_receive(Play *play, Operation *it, int polls) {
    MPI_Status status;
    finish(play, &it->request, &status, polls);
    int number = it->data[0];
    if (it->comm == RACING) {
        CHECK(number >= play->last_racer[status.MPI_SOURCE]);
        play->last_racer[status.MPI_SOURCE] = number + 1;
    } else {
        CHECK_EQ(number, it->partner);
        check_status(&play->sends[number], &status);
    }
    MPI_Get_count(&status, MPI_INT, &it->ints);
    for (int i = 0; i < it->ints; i++) CHECK_EQ(it->data[i], number + i);
    free(it->data), it->is_pending = 0;
}

/* Looks for the message before it is received, and leaves `message` null unless that takes it. */
static void probe(Play *play, const Operation *it, int manner, MPI_Message *message) {
    MPI_Comm comm = play->comms[it->comm];
    MPI_Status status;
    int found = 0;
    if (play->is_unsafe) manner &= 1;
    if (manner == 0) MPI_Probe(it->from, it->tag, comm, &status);
    if (manner == 1) MPI_Mprobe(it->from, it->tag, comm, message, &status);
    while (manner == 2 && !found) MPI_Iprobe(it->from, it->tag, comm, &found, &status);
    while (manner == 3 && !found) MPI_Improbe(it->from, it->tag, comm, &found, message, &status);
    if (it->comm != RACING) check_status(&play->sends[oldest_send_for(play, it)], &status);
}

static void receive(Play *play, Operation wanted) {
    int manner = draw(play, 10), open = draw(play, 3);
    MPI_Message message = MPI_MESSAGE_NULL;
    if (wanted.comm == RACING || (open == 0 && wanted.comm != TAG_OPEN)) wanted.from = MPI_ANY_SOURCE;
    if (open < 2 && (wanted.comm == TAG_OPEN || wanted.comm == BOTH_OPEN) && draw(play, 2)) wanted.tag = MPI_ANY_TAG;
    int sent = oldest_send_for(play, &wanted), number = play->receives_made;
    if (sent == NONE && (wanted.comm == RACING || manner > 2)) return;
    if (sent != NONE && manner < 4 && wanted.to == rank) probe(play, &wanted, manner, &message);
    if (sent != NONE && manner == 0 && open == 2) return;
    Operation *it = &play->receives[play->receives_made++];
    *it = wanted;
    if (sent != NONE) pair(play, sent, number);
    if (it->to != rank) return;
    it->data = malloc(30000 * sizeof(int)), it->is_pending = 1;
    if (message != MPI_MESSAGE_NULL) MPI_Imrecv(it->data, 30000, MPI_INT, &message, &it->request);
    else MPI_Irecv(it->data, 30000, MPI_INT, it->from, it->tag, play->comms[it->comm], &it->request);
    if (it->comm == RACING || (sent != NONE && manner % 3)) end_receive(play, it, open == 1);
}

static void cancel(Play *play, MPI_Request *request) {
    MPI_Status status;
    int is_cancelled;
    MPI_Cancel(request);
    finish(play, request, &status, 0);
    MPI_Test_cancelled(&status, &is_cancelled);
    CHECK(is_cancelled);
}

static void start_and_cancel(Play *play) {
    Operation it = draw_envelope(play);
    MPI_Comm comm = play->comms[SOURCE_OPEN];
    int found;
    if (it.to == rank) {
        MPI_Irecv(NULL, 0, MPI_INT, it.comm % 2 ? it.from : MPI_ANY_SOURCE, FIRST_UNSENT_TAG + play->sends_made, comm, &it.request);
        MPI_Iprobe(it.from, UNRECEIVED_TAG, comm, &found, MPI_STATUS_IGNORE);
        cancel(play, &it.request);
    }
    if (it.from == rank) MPI_Issend(NULL, 0, MPI_INT, it.to, UNRECEIVED_TAG, comm, &it.request), cancel(play, &it.request);
}

static void *run(void *argument) {
    Play *play = argument;
    for (int step = 0; step < STEPS; step++) {
        /* Bursts of sends take turns with bursts of receives. */
        int kind = draw(play, 20), sends_below = step / 150 % 2 ? 3 : 14, other = draw(play, STEPS) % (step + 1);
        Operation *earlier = &play->receives[other];
        if (kind < sends_below) send(play);
        else if (kind < 18) receive(play, draw_envelope(play));
        else if (kind == 18) start_and_cancel(play);
        else if (earlier->is_pending && earlier->partner != NONE) end_receive(play, earlier, step % 2);
    }
    /* Newest first, so that most lie behind others. */
    for (int i = play->sends_made; i-- > 0;) {
        Operation wanted = play->sends[i];
        wanted.is_pending = 0;
        while (play->sends[i].partner == NONE) receive(play, wanted);
    }
    for (Operation *it = play->receives; it < play->receives + play->receives_made; it++)
        if (it->is_pending && it->partner != NONE) end_receive(play, it, 0);
        else if (it->is_pending) cancel(play, &it->request), free(it->data);
    for (Operation *it = play->sends; it < play->sends + play->sends_made; it++)
        if (it->is_pending) MPI_Wait(&it->request, MPI_STATUS_IGNORE), free(it->data);
    return NULL;
}

int main(int argc, char **argv) {
    static Play plays[MOST_THREADS];
    MPI_Comm comms[MOST_THREADS][COMMS];
    pthread_t threads[MOST_THREADS];
    int provided, seeds = argc > 1 ? atoi(argv[1]) : 6;
    setenv("TERCET_UNEXPECTED_BUDGET", "4K", 0);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    CHECK(size <= COUNT(plays[0].last_racer));
    for (int i = 0; i < MOST_THREADS * COMMS; i++) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i / COMMS][i % COMMS]);
    /* Threads come last, since a process that has had one takes longer to be sure of a deadlock. */
    for (int seed = 0; seed < seeds; seed++) {
        int count = seed < seeds / 2 ? 1 : MOST_THREADS;
        for (int i = 0; i < count; i++) {
            memset(&plays[i], 0, sizeof plays[i]);
            plays[i].dice = seed * MOST_THREADS + i, plays[i].comms = comms[i];
            plays[i].is_unsafe = !getenv("TERCET_PROTOCOL") && (count == 1 ? seed % 2 : seed % 6 == 5);
            if (i > 0) CHECK(!pthread_create(&threads[i], NULL, run, &plays[i]));
        }
        run(&plays[0]);
        for (int i = 1; i < count; i++) pthread_join(threads[i], NULL);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
