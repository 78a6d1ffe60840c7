/* ranks: 2. Windows in GPU memory, origins there, and files that are read and written from it. */
#include "device/buffers.h"

#define WORLD MPI_COMM_WORLD
enum { N = 30000 };
static int rank, peer;

static void operate(MPI_Win win, int *exposed, MPI_Aint at, int target, int kind, int n) {
    int *origin = allocate(kind, n), *result = allocate(kind, n);
    MPI_Datatype even = vector_of((n + 1) / 2, 1, 2);
    SET(exposed, n + 1, UNTOUCHED);
    SET(origin, n, i + target);
    MPI_Win_fence(0, win);
    MPI_Put(origin, n, MPI_INT, target, at, n, MPI_INT, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    HOLDS(exposed, n + 1, i < n ? i + rank : UNTOUCHED);
    MPI_Barrier(WORLD);

    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win);
    MPI_Get_accumulate(origin, n, MPI_INT, result, n, MPI_INT, target, at, n, MPI_INT, MPI_SUM, win);
    MPI_Accumulate(origin, 1, even, target, at, 1, even, MPI_SUM, win);
    MPI_Win_flush(target, win);
    HOLDS(result, n, i + target);
    MPI_Get(result, n, MPI_INT, target, at, n, MPI_INT, win);
    MPI_Win_flush(target, win);
    HOLDS(result, n, (3 - i % 2) * (i + target));
    MPI_Compare_and_swap(origin + 1, result, result + 1, MPI_INT, target, at, win);
    MPI_Win_unlock(target, win);
    HOLDS(result, 2, 3 * target);
    MPI_Barrier(WORLD);
    HOLDS(exposed, 1, 1 + rank);
    MPI_Type_free(&even);
    release(kind, origin), release(kind, result);
}

static void window(int kind, int is_dynamic) {
    int *exposed = allocate(kind, N + 1);
    MPI_Aint own = is_dynamic ? (MPI_Aint)exposed : 0, places[2];
    MPI_Win win;
    if (is_dynamic) MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win), MPI_Win_attach(win, exposed, 4 * (N + 1));
    else MPI_Win_create(exposed, 4 * (N + 1), 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Allgather(&own, 1, MPI_AINT, places, 1, MPI_AINT, WORLD);
    long opens = counts[OPENS];
    for (int origin = HOST; origin <= DEVICE; origin++) {
        operate(win, exposed, places[peer], peer, origin, 2);
        operate(win, exposed, places[peer], peer, origin, N);
        operate(win, exposed, own, rank, origin, 100);
    }
    MPI_Comm node;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    CHECK_EQ(counts[OPENS] - opens, kind == DEVICE && !is_dynamic && size_of(node) == 2);
    MPI_Comm_free(&node);

    /* The target makes no MPI call until the put has come. */
    int seen = 0, flag = 99;
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        MPI_Put(&flag, 1, MPI_INT, 1, places[1] + 4 * N, 1, MPI_INT, win);
        MPI_Win_unlock(1, win);
    }
    for (; rank == 1 && seen != flag; usleep(1000)) CU(cuMemcpy, &seen, exposed + N, sizeof seen);
    if (is_dynamic) MPI_Barrier(WORLD), MPI_Win_detach(win, exposed);
    MPI_Win_free(&win);
    release(kind, exposed);
}

/* The ranks' ints alternate in the file. */
static void file(const char *representation) {
    int *out = allocate(DEVICE, N), *in = allocate(DEVICE, 2 * N);
    MPI_Datatype alternate = vector_of(N, 1, 2);
    MPI_Request request;
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(WORLD, "device.data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 4 * rank, MPI_INT, alternate, representation, MPI_INFO_NULL);
    SET(out, N, 2 * i + rank);
    MPI_File_write_all(file, out, N - 100, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_write(file, out + N - 100, 100, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file), MPI_Barrier(WORLD), MPI_File_sync(file);
    MPI_File_read_at_all(file, 0, in, 1, alternate, MPI_STATUS_IGNORE);
    HOLDS(in, 2 * N, i % 2 ? UNTOUCHED : i + rank);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, representation, MPI_INFO_NULL);
    MPI_File_iread_at(file, 0, in, 2 * N, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    HOLDS(in, 2 * N, i);
    MPI_File_close(&file);
    MPI_Type_free(&alternate);
    release(DEVICE, out), release(DEVICE, in);
}

int main(void) {
    load_driver();
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD), peer = 1 - rank;
    for (int is_dynamic = 0; is_dynamic < 2; is_dynamic++) {
        window(DEVICE, is_dynamic);
        window(rank ? HOST : MANAGED, is_dynamic);
    }
    file("native"), file("external32");
    return finalize();
}
