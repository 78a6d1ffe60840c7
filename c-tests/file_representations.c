/* ranks: 1 2. Files in external32 and in registered representations hold converted data at scaled places. */
#include "check.h"

static MPI_File file;
static int rank, size, state;

/* In this representation a long is one signed byte. */
static int extent_in_file(MPI_Datatype type, MPI_Aint *extent, void *extra) {
    CHECK(type == MPI_LONG && extra == &state);
    *extent = 1;
    return MPI_SUCCESS;
}

static int narrow_large(void *user, MPI_Datatype type, MPI_Count count, void *bytes, MPI_Offset first, void *extra) {
    CHECK(type == MPI_LONG && extra == &state);
    for (int i = 0; i < count; i++) {
        if (((long *)user)[first + i] > 127) return MPI_ERR_OTHER;
        ((signed char *)bytes)[i] = ((long *)user)[first + i];
    }
    return MPI_SUCCESS;
}

static int widen_large(void *user, MPI_Datatype type, MPI_Count count, void *bytes, MPI_Offset first, void *extra) {
    CHECK(type == MPI_LONG && extra == &state);
    for (int i = 0; i < count; i++) ((long *)user)[first + i] = ((signed char *)bytes)[i];
    return MPI_SUCCESS;
}

static int narrow(void *user, MPI_Datatype type, int count, void *bytes, MPI_Offset first, void *extra) {
    return narrow_large(user, type, count, bytes, first, extra);
}

static int widen(void *user, MPI_Datatype type, int count, void *bytes, MPI_Offset first, void *extra) {
    return widen_large(user, type, count, bytes, first, extra);
}

/* The ranks' longs alternate in the file, where each is `width` bytes, the most significant first. */
static void round_trip(const char *representation, int width) {
    long data[3] = {-1 - rank, -11 - rank, -21 - rank}, back[4] = {0, 0, 0, 7};
    signed char bytes[64];
    MPI_Datatype column;
    MPI_Status status;
    MPI_Aint extent;
    MPI_Count large_extent;
    int count;
    MPI_Type_create_subarray(1, &size, &(int){1}, &rank, MPI_ORDER_C, MPI_LONG, &column);
    MPI_Type_commit(&column);
    OK(MPI_File_set_size(file, 0));
    OK(MPI_File_set_view(file, 0, MPI_LONG, column, representation, MPI_INFO_NULL));
    OK(MPI_File_get_type_extent(file, MPI_LONG, &extent));
    OK(MPI_File_get_type_extent_c(file, column, &large_extent));
    CHECK(extent == width && large_extent == width * size);
    MPI_Type_free(&column);
    OK(MPI_File_write_all(file, data, 3, MPI_LONG, &status));
    OK(MPI_File_read_at(file, 0, back, 4, MPI_LONG, &status));
    MPI_Get_count(&status, MPI_LONG, &count);
    CHECK(count == 3 && memcmp(back, data, sizeof data) == 0 && back[3] == 7);
    if (width < 8) CHECK_ERROR(MPI_File_write(file, &(long){1L << (8 * width - 1)}, 1, MPI_LONG, &status), MPI_ERR_CONVERSION);

    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    OK(MPI_File_read(file, bytes, sizeof bytes, MPI_BYTE, &status));
    MPI_Get_count(&status, MPI_BYTE, &count);
    CHECK_EQ(count, 3 * size * width);
    for (int i = 0; i < 3; i++) CHECK_EQ(bytes[(i * size + rank + 1) * width - 1], data[i]);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    OK(MPI_Register_datarep("tiny", widen, narrow, extent_in_file, &state));
    OK(MPI_Register_datarep_c("tiny too", widen_large, narrow_large, extent_in_file, &state));
    CHECK_ERROR(MPI_Register_datarep("tiny", widen, narrow, extent_in_file, NULL), MPI_ERR_DUP_DATAREP);
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    OK(MPI_File_open(MPI_COMM_WORLD, "representations.data", mode, MPI_INFO_NULL, &file));
    round_trip("external32", 4);
    round_trip("tiny", 1);
    round_trip("tiny too", 1);
    OK(MPI_File_close(&file));
    return MPI_Finalize();
}
