/* ranks: 1 3. Files' modes, sizes, hints, views, seeks, atomic mode and failures, and a file that is left open. */
#include "check.h"

#define NAME "management.data"
#define OPEN(name, mode) MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file)

static MPI_File file;
static MPI_Status status;
static int rank, size;

static MPI_Offset ask(int (*query)(MPI_File, MPI_Offset *)) {
    MPI_Offset answer = -1;
    OK(query(file, &answer));
    return answer;
}

static void properties(void) {
    MPI_Group group;
    MPI_Info info;
    char value[32];
    int number, found;
    OK(MPI_File_get_amode(file, &number));
    CHECK_EQ(number, MPI_MODE_CREATE | MPI_MODE_RDWR);
    OK(MPI_File_get_group(file, &group));
    MPI_Group_rank(group, &number);
    CHECK_EQ(number, rank);
    MPI_Group_free(&group);
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "4096");
    OK(MPI_File_set_info(file, info));
    MPI_Info_free(&info);
    OK(MPI_File_get_info(file, &info));
    MPI_Info_get(info, "cb_buffer_size", sizeof value - 1, value, &found);
    CHECK(found && strcmp(value, "4096") == 0);
    MPI_Info_free(&info);
    OK(MPI_File_preallocate(file, 1000));
    OK(MPI_File_preallocate(file, 10));
    CHECK_EQ(ask(MPI_File_get_size), 1000);
    OK(MPI_File_set_size(file, 50));
    CHECK_EQ(ask(MPI_File_get_size), 50);
}

/* The ints of the view start at bytes 8, 16, 20, 28, 32, 40, 44 and 52, and the file has 50 bytes. */
static void views_and_seeks(void) {
    MPI_Datatype pair, etype, filetype;
    MPI_Offset offset;
    char representation[MPI_MAX_DATAREP_STRING];
    int data[4] = {-1, -1, -1, -1}, count;
    MPI_Type_vector(2, 1, 2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    CHECK_ERROR(MPI_File_set_view(file, rank == 0 ? -8 : 8, MPI_INT, pair, "native", MPI_INFO_NULL), MPI_ERR_ARG);
    CHECK_ERROR(MPI_File_set_view(file, 8, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL), MPI_ERR_IO);
    MPI_Type_indexed(2, (int[]){1, 1}, (int[]){3, 0}, MPI_INT, &filetype);
    MPI_Type_commit(&filetype);
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, filetype, "native", MPI_INFO_NULL), MPI_ERR_IO);
    MPI_Type_free(&filetype);
    CHECK_ERROR(MPI_File_set_view(file, 8, MPI_INT, pair, "unheard", MPI_INFO_NULL), MPI_ERR_UNSUPPORTED_DATAREP);
    OK(MPI_File_set_view(file, 8, MPI_INT, pair, "internal", MPI_INFO_NULL));
    MPI_Type_free(&pair);
    OK(MPI_File_get_view(file, &offset, &etype, &filetype, representation));
    MPI_Type_size(filetype, &count);
    CHECK(offset == 8 && etype == MPI_INT && count == 8 && strcmp(representation, "internal") == 0);
    MPI_Type_free(&filetype);
    OK(MPI_File_get_byte_offset(file, 3, &offset));
    CHECK_EQ(offset, 28);
    OK(MPI_File_seek(file, -1, MPI_SEEK_END));
    OK(MPI_File_seek(file, -1, MPI_SEEK_CUR));
    CHECK_EQ(ask(MPI_File_get_position), 5);
    CHECK_ERROR(MPI_File_seek(file, -6, MPI_SEEK_CUR), MPI_ERR_ARG);
    OK(MPI_File_read(file, data, 4, MPI_INT, &status));
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(count == 2 && data[1] == 0 && data[2] == -1);
    OK(MPI_File_seek_shared(file, 2, MPI_SEEK_END));
    CHECK_EQ(ask(MPI_File_get_position_shared), 9);
    CHECK_ERROR(MPI_File_read_all_end(file, data, &status), MPI_ERR_IO);
}

/* All ranks overwrite the same scattered ints, and no reader may see a mixture. */
static void atomic_mode(void) {
    enum { N = 200 };
    MPI_Datatype spaced;
    int data[N], atomic;
    MPI_Type_create_resized(MPI_INT, 0, 8, &spaced);
    MPI_Type_commit(&spaced);
    OK(MPI_File_set_view(file, 0, MPI_INT, spaced, "native", MPI_INFO_NULL));
    MPI_Type_free(&spaced);
    OK(MPI_File_set_atomicity(file, 1));
    OK(MPI_File_get_atomicity(file, &atomic));
    CHECK(atomic);
    for (int round = 0; round < 30; round++) {
        for (int i = 0; i < N; i++) data[i] = round * size + rank;
        OK(MPI_File_write_at(file, 0, data, N, MPI_INT, &status));
        OK(MPI_File_read_at(file, 0, data, N, MPI_INT, &status));
        for (int i = 0; i < N; i++) CHECK_EQ(data[i], data[0]);
    }
    OK(MPI_File_sync(file));
    OK(MPI_File_set_size(file, 6));
}

static void modes(void) {
    MPI_Datatype etype, filetype;
    MPI_Offset start;
    char byte = 'x', representation[MPI_MAX_DATAREP_STRING];
    OK(OPEN("ufs:" NAME, MPI_MODE_WRONLY | MPI_MODE_APPEND));
    CHECK(ask(MPI_File_get_position) == 6 && ask(MPI_File_get_position_shared) == 6);
    CHECK_ERROR(MPI_File_read(file, &byte, 1, MPI_CHAR, &status), MPI_ERR_ACCESS);
    OK(MPI_File_close(&file));
    OK(OPEN(NAME, MPI_MODE_RDONLY | MPI_MODE_SEQUENTIAL));
    CHECK_ERROR(MPI_File_write_shared(file, &byte, 1, MPI_CHAR, &status), MPI_ERR_READ_ONLY);
    CHECK_ERROR(MPI_File_read_at(file, 0, &byte, 1, MPI_CHAR, &status), MPI_ERR_UNSUPPORTED_OPERATION);
    OK(MPI_File_read_shared(file, &byte, 1, MPI_CHAR, &status));
    OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_CHAR, MPI_CHAR, "native", MPI_INFO_NULL));
    OK(MPI_File_get_view(file, &start, &etype, &filetype, representation));
    CHECK_EQ(start, size);
    OK(MPI_File_close(&file));
}

static void failures(void) {
    CHECK_ERROR(OPEN(NAME, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR), MPI_ERR_FILE_EXISTS);
    CHECK_ERROR(OPEN("no/such/folder", MPI_MODE_CREATE | MPI_MODE_RDWR), MPI_ERR_NO_SUCH_FILE);
    CHECK_ERROR(OPEN(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    CHECK_ERROR(OPEN(NAME, MPI_MODE_CREATE | MPI_MODE_RDONLY), MPI_ERR_AMODE);
    if (size > 1) CHECK_ERROR(OPEN(NAME, rank == 0 ? MPI_MODE_RDWR : MPI_MODE_RDONLY), MPI_ERR_NOT_SAME);
    CHECK_ERROR(MPI_File_sync(file), MPI_ERR_FILE);
    OK(OPEN("/dev/full", MPI_MODE_WRONLY));
    CHECK_ERROR(MPI_File_write(file, &rank, 1, MPI_INT, &status), MPI_ERR_NO_SPACE);
    CHECK_ERROR(MPI_File_write_all(file, &rank, rank == size - 1, MPI_INT, &status), MPI_ERR_NO_SPACE);
    OK(MPI_File_close(&file));
    if (rank == 0) {
        OK(MPI_File_delete(NAME, MPI_INFO_NULL));
        CHECK_ERROR(MPI_File_delete(NAME, MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    OK(OPEN(NAME, MPI_MODE_CREATE | MPI_MODE_RDWR));
    properties();
    views_and_seeks();
    atomic_mode();
    OK(MPI_File_close(&file));
    modes();
    failures();
    OK(OPEN(NAME, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE));
    OK(MPI_File_write_shared(file, &rank, 1, MPI_INT, &status));
    MPI_Finalize();
    CHECK(rank != 0 || access(NAME, F_OK) != 0);
    return 0;
}
