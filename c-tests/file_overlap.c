/* ranks: 1 3. Long nonblocking accesses end while the rank makes no MPI call, and a write through a fine-grained view
   leaves alone the gaps that others write meanwhile. */
#include "check.h"

#include <fcntl.h>

enum { N = 1 << 18, ROUNDS = 4 };

static int rank, size, data[N];
static char name[64];

static void fill(int stamp) {
    for (int i = 0; i < N; i++) data[i] = stamp + i;
}

static void check(int stamp, int count) {
    for (int i = 0; i < count; i++) CHECK_EQ(data[i], stamp + i);
}

static MPI_File open_on(MPI_Comm comm, int mode) {
    MPI_File file;
    OK(MPI_File_open(comm, name, MPI_MODE_CREATE | mode, MPI_INFO_NULL, &file));
    return file;
}

/* Only the file system is asked, for ten seconds at most. */
static void await_int(MPI_Offset offset, int expected) {
    int value = 0;
    for (int tries = 0; tries < 10000 && value != expected; tries++) {
        int plain = open(name, O_RDONLY);
        if (pread(plain, &value, sizeof value, offset) != sizeof value || value != expected) usleep(1000);
        close(plain);
    }
    CHECK_EQ(value, expected);
}

static void overlap(void) {
    MPI_File file = open_on(MPI_COMM_WORLD, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
    MPI_Offset start = rank * sizeof data, last = start + sizeof data - sizeof *data;
    MPI_Request request;
    MPI_Status status;
    int count;
    for (int together = 0; together < 2; together++) {
        fill(7 + together);
        OK((together ? MPI_File_iwrite_at_all : MPI_File_iwrite_at)(file, start, data, N, MPI_INT, &request));
        await_int(last, data[N - 1]);
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        memset(data, 0, sizeof data);
        OK((together ? MPI_File_iread_at_all : MPI_File_iread_at)(file, start, data, N, MPI_INT, &request));
        OK(MPI_Wait(&request, &status));
        MPI_Get_count(&status, MPI_INT, &count);
        CHECK_EQ(count, N);
        check(7 + together, N);
    }
    /* A write whose request was freed is complete after a sync. */
    fill(11);
    OK(MPI_File_iwrite_at(file, start, data, N, MPI_INT, &request));
    MPI_Request_free(&request);
    OK(MPI_File_sync(file));
    memset(data, 0, sizeof data);
    OK(MPI_File_read_at(file, start, data, N, MPI_INT, MPI_STATUS_IGNORE));
    check(11, N);
    OK(MPI_File_close(&file));
}

/* Each rank opens the file on its own. The last writes its ints one by one, the others through a view. */
static void gaps(int mode) {
    enum { COUNT = 3000 };
    MPI_File file = open_on(MPI_COMM_SELF, mode);
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 4 * (size + 1), &spaced);
    MPI_Type_commit(&spaced);
    OK(MPI_File_set_view(file, 4 * rank, MPI_INT, spaced, "native", MPI_INFO_NULL));
    fill(rank * N + 1);
    MPI_Barrier(MPI_COMM_WORLD);
    int piece = rank > 0 && rank == size - 1 ? 1 : COUNT / ROUNDS;
    for (int i = 0; i < COUNT; i += piece) OK(MPI_File_write(file, data + i, piece, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Offset bytes;
    file = open_on(MPI_COMM_WORLD, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
    OK(MPI_File_get_size(file, &bytes));
    CHECK_EQ(bytes, 4 * (COUNT * (size + 1) - 1));
    OK(MPI_File_read(file, data, bytes / 4, MPI_INT, MPI_STATUS_IGNORE));
    for (int i = 0; i < bytes / 4; i++) {
        int writer = i % (size + 1);
        CHECK_EQ(data[i], writer == size ? 0 : writer * N + 1 + i / (size + 1));
    }
    OK(MPI_File_close(&file));
    MPI_Type_free(&spaced);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    size = size_of(MPI_COMM_WORLD);
    int id = getpid();
    MPI_Bcast(&id, 1, MPI_INT, 0, MPI_COMM_WORLD);
    snprintf(name, sizeof name, "file_overlap.%d", id);
    overlap();
    gaps(MPI_MODE_RDWR);
    gaps(MPI_MODE_WRONLY);
    return MPI_Finalize();
}
