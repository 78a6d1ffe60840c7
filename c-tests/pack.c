/* ranks: 1. Packing, natively and as external32, gives the right bytes and stays inside its buffer. */
#include "check.h"

#include <complex.h>
#include <wchar.h>

static void native(void) {
    int in[5] = {1, 2, 3, 4, 5}, out[5] = {0}, packed[4], size, position = 0;
    MPI_Count large_size, large_position;
    MPI_Datatype odd, empty;
    MPI_Type_vector(3, 1, 2, MPI_INT, &odd);
    MPI_Type_vector(3, 0, 2, MPI_INT, &empty);
    MPI_Type_commit(&odd);
    MPI_Type_commit(&empty);
    MPI_Pack_size(2, odd, MPI_COMM_SELF, &size);
    MPI_Pack_size_c(1LL << 32, odd, MPI_COMM_SELF, &large_size);
    CHECK(size == 24 && large_size == 12LL << 32);

    MPI_Pack(in, 1, odd, packed, 16, &position, MPI_COMM_SELF);
    MPI_Pack(in, 3, empty, packed, 16, &position, MPI_COMM_SELF);
    CHECK_ERROR(MPI_Pack(in, 2, MPI_INT, packed, 16, &position, MPI_COMM_SELF), MPI_ERR_TRUNCATE);
    large_position = position;
    MPI_Pack_c(in + 1, 1, MPI_INT, packed, 16, &large_position, MPI_COMM_SELF);
    CHECK(large_position == 16 && memcmp(packed, (int[]){1, 3, 5, 2}, 16) == 0);

    position = 0, large_position = 4;
    MPI_Unpack(packed, 16, &position, out + 1, 1, MPI_INT, MPI_COMM_SELF);
    MPI_Unpack(packed, 16, &position, out, 3, empty, MPI_COMM_SELF);
    MPI_Unpack_c(packed, 16, &large_position, out, 1, odd, MPI_COMM_SELF);
    CHECK(position == 4 && large_position == 16 && memcmp(out, (int[]){3, 1, 5, 0, 2}, 20) == 0);
    CHECK_ERROR(MPI_Unpack_c(packed, 16, &large_position, out, 1, MPI_INT, MPI_COMM_SELF), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Pack(in, 1, MPI_INT, packed, 16, &(int){-4}, MPI_COMM_SELF), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Pack(in, 1, MPI_INT, NULL, 1 << 20, &(int){8192}, MPI_COMM_SELF), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Unpack(packed, 16, &position, out, 1, MPI_INT, MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_EQ(position, 4);
    MPI_Type_free(&odd);
    MPI_Type_free(&empty);
}

/* `significant` is how many of the value's first bytes are not padding. */
static void external(const void *value, size_t significant, MPI_Datatype type, const char *bytes, MPI_Aint size) {
    char packed[64], back[32] = {0}, large_back[32] = {0};
    MPI_Aint position = 0, found;
    MPI_Count large_position = size, large_found;
    MPI_Pack_external_size("external32", 1, type, &found);
    MPI_Pack_external_size_c("external32", 3, type, &large_found);
    CHECK(found == size && large_found == 3 * size);
    MPI_Pack_external("external32", value, 1, type, packed, sizeof packed, &position);
    MPI_Pack_external_c("external32", value, 1, type, packed, sizeof packed, &large_position);
    CHECK(position == size && large_position == 2 * size);
    CHECK(memcmp(packed, bytes, size) == 0 && memcmp(packed + size, bytes, size) == 0);
    large_position = 0;
    MPI_Unpack_external("external32", packed, 2 * size, &position, back, 1, type);
    MPI_Unpack_external_c("external32", packed, size, &large_position, large_back, 1, type);
    CHECK(position == 2 * size && large_position == size);
    CHECK(memcmp(back, value, significant) == 0 && memcmp(large_back, value, significant) == 0);
}

int main(int argc, char **argv) {
    struct { double value; int index; } pair = {-2, 7};
    MPI_Aint size;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    native();
    external(&(int){0x01020304}, 4, MPI_INT, "\1\2\3\4", 4);
    external(&(long){-2}, 8, MPI_LONG, "\xff\xff\xff\xfe", 4);
    external(&(unsigned long){0x80000001}, 8, MPI_UNSIGNED_LONG, "\x80\0\0\1", 4);
    external(&(wchar_t){0x20ac}, 4, MPI_WCHAR, "\x20\xac", 2);
    external(&(float complex){1 + 2 * I}, 8, MPI_C_FLOAT_COMPLEX, "\x3f\x80\0\0\x40\0\0\0", 8);
    external(&(long double){-1.5L}, 10, MPI_LONG_DOUBLE, "\xbf\xff\x80\0\0\0\0\0\0\0\0\0\0\0\0\0", 16);
    external(&pair, 12, MPI_DOUBLE_INT, "\xc0\0\0\0\0\0\0\0\0\0\0\7", 12);
    CHECK_ERROR(MPI_Pack_external_size("native", 1, MPI_INT, &size), MPI_ERR_UNSUPPORTED_DATAREP);
    return MPI_Finalize();
}
