/* On 3 ranks, makes every mistake if it has an argument, and else does the nearest right thing.
   A comment on a line is part of the finding that has to name that line. */
#include <mpi.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int wrong, rank, next, previous, cells[16], spare[64];
static double weights[4];

/* First, since the replay ends at the first call that depends on timing. */
static void buffering(void) {
    MPI_Request request;
    if (wrong || rank == 0) MPI_Send(cells, 1, MPI_INT, next, 0, WORLD); /* a deadlock unless MPI buffers */
    MPI_Recv(spare, 1, MPI_INT, previous, 0, WORLD, IGNORE);
    if (!wrong && rank != 0) MPI_Send(cells, 1, MPI_INT, next, 0, WORLD);

    MPI_Isend(cells, 1, MPI_INT, next, 0, WORLD, &request); /* a deadlock unless MPI buffers */
    if (wrong && rank == 1) MPI_Wait(&request, IGNORE);
    MPI_Barrier(WORLD);
    MPI_Recv(spare, 1, MPI_INT, previous, 0, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);
}

static void ready_send(void) {
    MPI_Request sent, received;
    if (!wrong) MPI_Irecv(spare, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &received);
    MPI_Irsend(cells, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &sent); /* comes before MPI_Irecv */
    MPI_Probe(wrong ? 0 : MPI_PROC_NULL, 0, MPI_COMM_SELF, IGNORE);
    if (wrong) MPI_Irecv(spare, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &received);
    MPI_Wait(&sent, IGNORE);
    MPI_Wait(&received, IGNORE);
}

static void read_by_mpi(const void *data, int count, MPI_Datatype type) {
    MPI_Bcast((void *)data, count, type, 0, MPI_COMM_SELF); /* does not fit variable "outer" */
}

static void sizes(int *early) {
    int local[4] = {0}, outer[2] = {0}, *block = calloc(5, sizeof *block), *shared;
    MPI_Datatype column;
    MPI_Alloc_mem(3 * sizeof *shared, MPI_INFO_NULL, &shared);
    MPI_Type_vector(2, 1, 3 + wrong, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Bcast(local, 4 + wrong, MPI_INT, 0, MPI_COMM_SELF); /* does not fit variable "local" */
    MPI_Bcast(local, 1, column, 0, MPI_COMM_SELF); /* does not fit variable "local" */
    MPI_Bcast(weights + 1, 3 + wrong, MPI_DOUBLE, 0, MPI_COMM_SELF); /* does not fit variable "weights" */
    MPI_Bcast(block, 5 + wrong, MPI_INT, 0, MPI_COMM_SELF); /* does not fit its heap block */
    MPI_Bcast(early, 1 + wrong, MPI_INT, 0, MPI_COMM_SELF); /* does not fit its heap block */
    MPI_Bcast(shared, 3 + wrong, MPI_INT, 0, MPI_COMM_SELF); /* does not fit its heap block */
    read_by_mpi(outer, 2 + wrong, MPI_INT);
    MPI_Sendrecv(cells, 1, MPI_INT, next, 0, local, 4 + wrong, MPI_INT, previous, 0, WORLD, IGNORE); /* the receive buffer */
    MPI_Send(local, 99, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    block = realloc(block, 9 * sizeof *block);
    MPI_Bcast(block, 9, MPI_INT, 0, MPI_COMM_SELF);
    MPI_Type_free(&column);
    MPI_Free_mem(shared);
    free(block);
}

static void unsized(int length) {
    int varying[length], counts[2] = {1, 1}, places[3] = {0, 1, 2 + wrong}, ones[3] = {1, 1, 1}, few[3], position = 0;
    char packed[8];
    MPI_Datatype type;
    MPI_Bcast(varying, length + wrong, MPI_INT, 0, MPI_COMM_SELF); /* does not fit variable "varying" */
    MPI_Bcast(__builtin_alloca(8), wrong ? 4096 : 8, MPI_BYTE, 0, MPI_COMM_SELF); /* does not fit its stack frame */
    MPI_Scatterv(few, ones, places, MPI_INT, spare, 1, MPI_INT, 0, WORLD); /* does not fit variable "few" */
    MPI_Type_create_indexed_block(2 + wrong, 1, counts, MPI_INT, &type); /* array_of_displacements */
    MPI_Type_free(&type);
    MPI_Pack(counts, 2, wrong ? MPI_FLOAT : MPI_INT, packed, 8, &position, WORLD); /* inbuf as MPI_FLOAT */
    MPI_Buffer_attach(packed, sizeof packed + wrong); /* does not fit variable "packed" */
    MPI_Buffer_detach(&(void *){NULL}, &position);
}

/* A receive may have room for less than its datatype, but not for less than its message. */
static void short_message(void) {
    struct { int first[2], second[2]; } halves[2];
    int *block = calloc(2, sizeof *block), lengths[] = {1, 2}, places[] = {0, 1};
    MPI_Datatype type;
    MPI_Request request;
    MPI_Type_indexed(2, lengths, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Irecv(block, 1, type, 0, 0, MPI_COMM_SELF, &request); /* does not fit its heap block */
    MPI_Send(cells, 2 + wrong, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&request, IGNORE);
    MPI_Bcast(halves[1].second - !wrong, 1, type, 0, MPI_COMM_SELF); /* does not fit variable "halves" */
    MPI_Type_free(&type);
    free(block);
}

static int *start_from_stack(int *lasting, MPI_Request *request) {
    int brief[4096] = {0}, *volatile data = wrong ? brief : lasting;
    MPI_Isend(data, 1, MPI_INT, 0, 0, MPI_COMM_SELF, request); /* belongs to a function that has returned */
    return data;
}

static void lifetimes(void) {
    int *volatile block = calloc(1, sizeof *block), *data;
    MPI_Request request;
    if (wrong) free(block);
    MPI_Bcast(block, 1, MPI_INT, 0, MPI_COMM_SELF); /* lies in a heap block that was freed */
    if (!wrong) free(block);
    data = start_from_stack(cells, &request);
    MPI_Recv(spare, 1, MPI_INT, 0, 0, MPI_COMM_SELF, IGNORE);
    MPI_Wait(&request, IGNORE);
    MPI_Bcast(data, 1, MPI_INT, 0, MPI_COMM_SELF); /* lies in the stack of a function that has returned */
    MPI_Ibarrier(MPI_COMM_SELF, &request);
    if (wrong) MPI_Request_free(&request); /* frees the active request of MPI_Ibarrier */
    MPI_Wait(&request, IGNORE);
}

static void types(void) {
    struct particle { int kind; double mass; } particles[2] = {{0, 0}};
    float *samples = calloc(3000, sizeof *samples);
    int first = 0, second = 0, lengths[] = {1, 1};
    MPI_Aint offsets[] = {offsetof(struct particle, kind), offsetof(struct particle, mass)};
    MPI_Datatype members[] = {MPI_INT, wrong ? MPI_LONG : MPI_DOUBLE}, type;
    MPI_Request request;
    MPI_Message message;
    MPI_Type_create_struct(2, lengths, offsets, members, &type);
    MPI_Type_commit(&type);
    MPI_Bcast(particles, 2, type, 0, WORLD); /* as MPI_LONG, but variable "particles" holds double */
    MPI_Bcast(weights, 4, wrong ? MPI_FLOAT : MPI_DOUBLE, 0, WORLD); /* as MPI_FLOAT, but variable "weights" */
    MPI_Bcast(samples, 4, wrong ? MPI_INT : MPI_FLOAT, 0, WORLD); /* as MPI_INT, but "samples" points to float */
    MPI_Bcast(lengths, wrong ? 2 : sizeof lengths, MPI_CHAR, 0, WORLD); /* as MPI_CHAR */
    MPI_Allreduce(MPI_IN_PLACE, samples, 1, MPI_FLOAT, wrong ? MPI_LOR : MPI_MAX, WORLD); /* applies MPI_LOR to MPI_FLOAT */
    MPI_Allreduce(wrong && rank ? &first : MPI_IN_PLACE, &second, 1, MPI_INT, MPI_SUM, WORLD); /* kinds of send buffer */
    MPI_Type_free(&type);

    offsets[0] = wrong ? sizeof(int) : 0;
    MPI_Type_create_hindexed(1, lengths, offsets, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Bcast(particles, 1, type, 0, WORLD); /* holds padding */
    MPI_Type_free(&type);

    MPI_Isend(cells, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    MPI_Mprobe(0, 0, MPI_COMM_SELF, &message, IGNORE);
    MPI_Mrecv(wrong ? (void *)samples : &first, 1, wrong ? MPI_FLOAT : MPI_INT, &message, IGNORE); /* receives it as MPI_FLOAT */
    MPI_Wait(&request, IGNORE);

    MPI_Get_address(&first, &offsets[0]);
    MPI_Get_address(&second, &offsets[1]);
    MPI_Type_create_hindexed(2, lengths, offsets, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Bcast(MPI_BOTTOM, 1, type, 0, WORLD);
    MPI_Type_free(&type);

    MPI_Type_vector(2, 2, wrong ? 1 : 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Bcast(cells, 1, type, 0, WORLD); /* has entries that overlap */
    MPI_Type_free(&type);
    free(samples);
}

static void pending(void) {
    int *block = calloc(1, sizeof *block);
    MPI_Request requests[2];
    MPI_Datatype every_other;
    MPI_Type_vector(2, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Irecv(spare, 1, every_other, previous, 0, WORLD, &requests[0]);
    MPI_Irecv(spare + 1 + wrong, 1, every_other, previous, 0, WORLD, &requests[1]); /* overlaps the receive buffer of MPI_Irecv */
    for (int i = 0; i < 2; i++) MPI_Send(cells, 2, MPI_INT, next, 0, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);

    MPI_Irecv(spare, 1, every_other, previous, 0, WORLD, &requests[0]); /* changed before */
    spare[!wrong]++;
    MPI_Send(cells, 2, MPI_INT, next, 0, WORLD);
    MPI_Wait(&requests[0], IGNORE);
    MPI_Type_free(&every_other);

    spare[0] = wrong ? rank : 7;
    MPI_Isend(spare, 1, MPI_INT, next, 0, WORLD, &requests[0]);
    MPI_Recv(spare, 1, MPI_INT, previous, 0, WORLD, IGNORE); /* overlaps the send buffer of MPI_Isend */
    MPI_Wait(&requests[0], IGNORE);

    MPI_Iallreduce(cells, spare, 1, MPI_INT, MPI_SUM, WORLD, &requests[0]); /* the send buffer of MPI_Iallreduce */
    cells[!wrong]++;
    MPI_Bcast(spare + !wrong, 1, MPI_INT, 0, WORLD); /* overlaps the receive buffer of MPI_Iallreduce */
    MPI_Wait(&requests[0], IGNORE);
    MPI_Allgather(spare + 6 - wrong, 2, MPI_INT, spare, 2, MPI_INT, WORLD); /* overlaps the send buffer */

    MPI_Isend(block, 1, MPI_INT, next, 0, WORLD, &requests[0]);
    MPI_Recv(spare, 1, MPI_INT, previous, 0, WORLD, IGNORE);
    if (!wrong) MPI_Wait(&requests[0], IGNORE);
    free(block); /* is freed at */
    MPI_Wait(&requests[0], IGNORE);

    MPI_Ibarrier(MPI_COMM_SELF, &requests[0]); /* not freed before MPI_Finalize: request */
    if (!wrong) MPI_Wait(&requests[0], IGNORE);

    /* A refused send is no lost message. */
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (MPI_Bsend(cells, 1, MPI_INT, next, 2, WORLD) == MPI_SUCCESS) abort();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);

    /* The data of a freed receive is there once a later message is. */
    cells[0] = 42;
    MPI_Irecv(spare, 1, MPI_INT, previous, 0, WORLD, &requests[1]);
    MPI_Request_free(&requests[1]);
    MPI_Send(cells, 1, MPI_INT, next, 0, WORLD);
    MPI_Sendrecv(NULL, 0, MPI_INT, next, 0, NULL, 0, MPI_INT, previous, 0, WORLD, IGNORE);
    if (spare[0] != 42) abort();
    MPI_Issend(cells, 1, MPI_INT, 0, 1, MPI_COMM_SELF, &requests[1]);
    MPI_Cancel(&requests[1]);
    MPI_Request_free(&requests[1]);
    MPI_Iprobe(0, 1, MPI_COMM_SELF, &spare[0], IGNORE);
    if (spare[0]) MPI_Recv(spare, 1, MPI_INT, 0, 1, MPI_COMM_SELF, IGNORE);
}

static void fences(MPI_Win window) {
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, 0, wrong ? 0 : rank, 1, MPI_INT, window); /* conflicts with MPI_Put */
    MPI_Accumulate(&rank, 1, MPI_INT, 0, 5, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(&rank, 1, MPI_INT, 0, 5, 1, MPI_INT, wrong && rank ? MPI_MAX : MPI_SUM, window); /* conflicts with MPI_Accumulate */
    MPI_Put(spare, 1, MPI_INT, next, 0, 1, MPI_INT, window); /* origin_addr of MPI_Put */
    MPI_Get(spare + 2, 1, MPI_INT, next, 1, 1, MPI_INT, window); /* origin_addr of MPI_Get */
    spare[!wrong]++;
    spare[2 + !wrong]++;
    MPI_Win_fence(wrong ? MPI_MODE_NOPRECEDE : 0, window); /* asserts MPI_MODE_NOPRECEDE */
    MPI_Win_fence(wrong ? MPI_MODE_NOPUT : 0, window); /* asserts MPI_MODE_NOPUT */
    MPI_Put(spare, 1, MPI_INT, next, 0, 1, wrong ? MPI_FLOAT : MPI_INT, window); /* MPI_FLOAT */
    MPI_Win_fence(wrong && rank ? 0 : MPI_MODE_NOSUCCEED, window); /* only some ranks assert MPI_MODE_NOSUCCEED */
}

static void other_epochs(MPI_Win window) {
    MPI_Group all;
    MPI_Request request;
    MPI_Win_get_group(window, &all);
    MPI_Win_post(all, 0, window);
    MPI_Win_start(all, 0, window);
    if (rank == 0) MPI_Get(spare, 2, MPI_INT, 2, 0, 2, MPI_INT, window);
    if (rank == 1) MPI_Accumulate(spare, 1, MPI_INT, 2, 2 - wrong, 1, MPI_INT, MPI_SUM, window); /* conflicts with MPI_Get */
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    MPI_Group_free(&all);

    MPI_Barrier(WORLD);
    MPI_Win_lock(wrong ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Put(&rank, 1, MPI_INT, 0, 7, 1, MPI_INT, window); /* conflicts with MPI_Put */
    MPI_Win_unlock(0, window);

    MPI_Win_lock_all(0, window);
    MPI_Rput(spare, 1, MPI_INT, next, 0, 1, MPI_INT, window, &request);
    MPI_Wait(&request, IGNORE);
    if (!wrong) MPI_Win_flush(next, window);
    MPI_Get(spare, 1, MPI_INT, next, 0, 1, MPI_INT, window); /* conflicts with MPI_Rput */
    MPI_Win_unlock_all(window);

    MPI_Win_fence(0, window);
    MPI_Put(spare, 1, MPI_INT, next, 0, 1, MPI_INT, window); /* no MPI_Win_fence completes */
    if (!wrong) MPI_Win_fence(0, window);
}

static MPI_Win on_stack(int *lasting) {
    int brief[8];
    MPI_Win window;
    MPI_Win_create(wrong ? brief : lasting, sizeof brief, 1, MPI_INFO_NULL, WORLD, &window); /* a function that has returned */
    return window;
}

static void windows(void) {
    int lasting[8], *block = calloc(8, sizeof *block);
    MPI_Win window;
    MPI_Win_create(block, 8 * sizeof *block, sizeof *block, MPI_INFO_NULL, WORLD, &window);
    fences(window);
    other_epochs(window);
    MPI_Win_free(&window);
    MPI_Win_create(wrong ? (void *)8192 : lasting, 1, 1, MPI_INFO_NULL, WORLD, &window); /* is not valid memory */
    MPI_Win_free(&window);
    MPI_Win_create(lasting, sizeof lasting + wrong, 1, MPI_INFO_NULL, WORLD, &window); /* does not fit variable "lasting" */
    MPI_Win_fence(0, window);
    MPI_Put(cells, 1, MPI_INT, next, wrong ? 1 : sizeof *cells, 1, MPI_INT, window); /* describes its target */
    MPI_Win_fence(0, window);
    MPI_Get(lasting + !wrong, 1, MPI_INT, next, 0, 1, MPI_INT, window); /* a buffer of MPI_Get */
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    window = on_stack(lasting);
    MPI_Win_free(&window);
    MPI_Win_create(block, 8 * sizeof *block, 1, MPI_INFO_NULL, WORLD, &window);
    if (wrong) free(block); /* the memory of MPI_Win_create */
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
    MPI_Get(spare, 1, MPI_INT, next, 0, 1, MPI_INT, window);
    MPI_Win_unlock(next, window);
    MPI_Barrier(WORLD);
    if (!wrong) free(block);
    MPI_Win_free(&window);
}

static void files(void) {
    MPI_File file;
    MPI_Request request;
    MPI_File_open(MPI_COMM_SELF, "/dev/null", MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_iwrite(file, cells, 1, MPI_INT, &request); /* the buffer of MPI_File_iwrite */
    cells[!wrong]++;
    MPI_Wait(&request, IGNORE);
    MPI_File_close(&file);
}

static void *ask_for_size(void *size) {
    MPI_Comm_size(WORLD, size); /* by another thread than the main one, at MPI_THREAD_FUNNELED */
    return NULL;
}

int main(int argc, char **argv) {
    int provided, *early = calloc(1, sizeof *early);
    pthread_t thread;
    MPI_Info outliving;
    wrong = argc > 1;
    MPI_Init_thread(&argc, &argv, wrong ? MPI_THREAD_FUNNELED : MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(WORLD, &rank);
    next = (rank + 1) % 3, previous = (rank + 2) % 3;
    buffering();
    ready_send();
    sizes(early);
    unsized(3);
    short_message();
    lifetimes();
    types();
    pending();
    windows();
    files();
    pthread_create(&thread, NULL, ask_for_size, &provided);
    pthread_join(thread, NULL);
    free(early);
    MPI_Info_create(&outliving);
    MPI_Finalize();
    return MPI_Info_free(&outliving);
}
