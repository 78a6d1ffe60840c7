/* ranks: 1 3. MPI's consistency rules hold for a file in the folder that the argument names, such as one on NFS. */
#include "check.h"
#include <fcntl.h>
#include <unistd.h>

enum { PIECE = 24, PIECES = 20, CREATE = MPI_MODE_CREATE | MPI_MODE_RDWR };
static int rank, ranks;
static char path[4096];

static MPI_File open_on(MPI_Comm comm, int mode) {
    MPI_File file;
    CHECK_EQ(MPI_File_open(comm, path, mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}

static void remove_file(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == ranks - 1) CHECK_EQ(MPI_File_delete(path, MPI_INFO_NULL), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void synchronise(MPI_File writer, MPI_File reader) {
    MPI_File_sync(writer);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(reader);
}

static MPI_Offset bytes_in(MPI_File file) {
    MPI_Offset size;
    MPI_File_get_size(file, &size);
    return size;
}

static void view_every(MPI_File file, int step, int first) {
    MPI_Datatype pieces;
    MPI_Type_vector(PIECES, PIECE, step * PIECE, MPI_BYTE, &pieces);
    MPI_Type_commit(&pieces);
    MPI_File_set_view(file, first * PIECE, MPI_BYTE, pieces, "native", MPI_INFO_NULL);
    MPI_Type_free(&pieces);
}

/* The writers share pages. The reader has the file open on its own, and has read the round before. */
static void check_interleaving(MPI_Comm writers) {
    char mine[PIECES * PIECE], all[ranks * sizeof mine];
    MPI_File writer = open_on(writers, CREATE), reader = open_on(MPI_COMM_SELF, MPI_MODE_RDONLY);
    view_every(writer, ranks, rank);
    for (int round = 0; round < 4; round++) {
        memset(mine, round * ranks + rank, sizeof mine);
        (round % 2 ? MPI_File_write_at_all : MPI_File_write_at)(writer, 0, mine, sizeof mine, MPI_BYTE, MPI_STATUS_IGNORE);
        synchronise(writer, reader);
        CHECK_EQ(bytes_in(reader), (MPI_Offset)sizeof all);
        MPI_File_read_at(reader, 0, all, sizeof all, MPI_BYTE, MPI_STATUS_IGNORE);
        for (int i = 0; i < (int)sizeof all; i++) CHECK_EQ(all[i], round * ranks + i / PIECE % ranks);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_File_close(&reader);
    MPI_File_close(&writer);
    remove_file();
}

static void check_sizes(void) {
    MPI_File file = open_on(MPI_COMM_WORLD, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY);
    if (rank == ranks - 1) MPI_File_write_at(file, 99, "x", 1, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_set_size(file, 0);
    CHECK_EQ(bytes_in(file), 0);
    MPI_File_preallocate(file, 70000);
    CHECK_EQ(bytes_in(file), 70000);
    MPI_File_close(&file);
    remove_file();
}

static void check_shared_pointer(void) {
    int all[ranks * PIECES], seen[ranks];
    MPI_File file = open_on(MPI_COMM_WORLD, CREATE);
    for (int i = 0; i < PIECES; i++) MPI_File_write_shared(file, &(int){rank + 1}, 1, MPI_INT, MPI_STATUS_IGNORE);
    synchronise(file, file);
    MPI_File_read_at(file, 0, all, COUNT(all), MPI_INT, MPI_STATUS_IGNORE);
    memset(seen, 0, sizeof seen);
    for (int i = 0; i < COUNT(all); i++) CHECK(all[i] >= 1 && all[i] <= ranks && ++seen[all[i] - 1] <= PIECES);
    MPI_File_close(&file);
    remove_file();
}

/* A lock of the program's own on the whole file leaves MPI as little use of locks as a mount without them does. */
static void check_atomicity(int without_locks) {
    char data[PIECES * PIECE];
    MPI_File file = open_on(MPI_COMM_WORLD, CREATE);
    int holder = without_locks && rank == 0 ? open(path, O_RDWR) : -1;
    if (holder >= 0) fcntl(holder, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK});
    MPI_File_set_atomicity(file, 1);
    view_every(file, 200, 0);
    for (int round = 0; round < 25; round++) {
        MPI_File_write_at(file, 0, memset(data, 1 + round * ranks + rank, sizeof data), sizeof data, MPI_BYTE, MPI_STATUS_IGNORE);
        MPI_File_read_at(file, 0, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE);
        CHECK(!memcmp(data, data + 1, sizeof data - 1));
    }
    MPI_File_close(&file);
    if (holder >= 0) close(holder);
    remove_file();
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    snprintf(path, sizeof path, "%s/consistency.data", argc > 1 ? argv[1] : ".");
    check_interleaving(MPI_COMM_WORLD);
    check_interleaving(MPI_COMM_SELF);
    check_sizes();
    check_shared_pointer();
    check_atomicity(0);
    check_atomicity(1);
    return MPI_Finalize();
}
