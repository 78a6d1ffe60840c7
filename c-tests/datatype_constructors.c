/* ranks: 1. Every constructor, in its int, large-count and MPI-1 forms: the data it selects, its bounds and contents. */
#include "check.h"

#define LIST(type, ...) (type[]){__VA_ARGS__}
#define INTS(...) LIST(int, __VA_ARGS__)
#define AINTS(...) LIST(MPI_Aint, __VA_ARGS__)
#define COUNTS(...) LIST(MPI_Count, __VA_ARGS__)
#define END (-99999)
#define NUMBERS(...) LIST(MPI_Count, __VA_ARGS__, END)
#define NONE LIST(MPI_Count, END)

static MPI_Datatype type;

static int length(const MPI_Count *numbers) {
    int count = 0;
    while (numbers[count] != END) count++;
    return count;
}

/* Checks that `type` has these bounds and picks these indices of an array of ints. Frees it. */
static void selects(MPI_Aint lower, MPI_Aint extent, const MPI_Count *indices) {
    int array[64], packed[64], position = 0, size, count = length(indices);
    MPI_Count first = 0, last = -1, large[2];
    MPI_Aint bounds[2];
    for (int i = 0; i < 64; i++) array[i] = i - 16;
    MPI_Type_commit(&type);
    MPI_Pack(array + 16, 1, type, packed, sizeof packed, &position, MPI_COMM_SELF);
    CHECK_EQ(position, 4 * count);
    for (int i = 0; i < count; i++) {
        CHECK_EQ(packed[i], indices[i]);
        if (i == 0 || indices[i] < first) first = indices[i];
        if (i == 0 || indices[i] > last) last = indices[i];
    }
    MPI_Type_size(type, &size);
    MPI_Type_size_c(type, &large[0]);
    MPI_Type_size_x(type, &large[1]);
    CHECK(size == position && large[0] == position && large[1] == position);
    MPI_Type_get_extent(type, &bounds[0], &bounds[1]);
    CHECK_EQ(bounds[0], lower);
    CHECK_EQ(bounds[1], extent);
    MPI_Type_get_extent_c(type, &large[0], &large[1]);
    CHECK(large[0] == lower && large[1] == extent);
    MPI_Type_get_extent_x(type, &large[1], &large[0]);
    CHECK(large[1] == lower && large[0] == extent);
    MPI_Type_get_true_extent(type, &bounds[0], &bounds[1]);
    CHECK(bounds[0] == 4 * first && bounds[1] == 4 * (last + 1 - first));
    MPI_Type_get_true_extent_c(type, &large[0], &large[1]);
    CHECK(large[0] == bounds[0] && large[1] == bounds[1]);
    MPI_Type_get_true_extent_x(type, &large[1], &large[0]);
    CHECK(large[1] == bounds[0] && large[0] == bounds[1]);
    MPI_Type_free(&type);
    CHECK(type == MPI_DATATYPE_NULL);
}

/* Checks the constructor and arguments of `type`, whose datatypes must all be MPI_INT. */
static void decodes(int combiner, const MPI_Count *integers, const MPI_Count *addresses, const MPI_Count *counts) {
    MPI_Count sizes[4], found_counts[16];
    MPI_Aint found_addresses[16];
    MPI_Datatype found_types[16];
    int found_integers[16], small[3], found;
    MPI_Type_get_envelope_c(type, &sizes[0], &sizes[1], &sizes[2], &sizes[3], &found);
    CHECK_EQ(found, combiner);
    CHECK(sizes[0] == length(integers) && sizes[1] == length(addresses) && sizes[2] == length(counts));
    CHECK_EQ(sizes[3], combiner == MPI_COMBINER_STRUCT ? 2 : 1);
    if (sizes[2] > 0) {
        CHECK_ERROR(MPI_Type_get_envelope(type, &small[0], &small[1], &small[2], &found), MPI_ERR_TYPE);
        MPI_Type_get_contents_c(type, 16, 16, 16, 16, found_integers, found_addresses, found_counts, found_types);
    } else {
        MPI_Type_get_envelope(type, &small[0], &small[1], &small[2], &found);
        CHECK(small[0] == sizes[0] && small[1] == sizes[1] && small[2] == sizes[3] && found == combiner);
        MPI_Type_get_contents(type, 16, 16, 16, found_integers, found_addresses, found_types);
    }
    for (int i = 0; i < sizes[0]; i++) CHECK_EQ(found_integers[i], integers[i]);
    for (int i = 0; i < sizes[1]; i++) CHECK_EQ(found_addresses[i], addresses[i]);
    for (int i = 0; i < sizes[2]; i++) CHECK_EQ(found_counts[i], counts[i]);
    for (int i = 0; i < sizes[3]; i++) CHECK(found_types[i] == MPI_INT);
}

static void regular(void) {
    MPI_Type_dup(MPI_INT, &type);
    decodes(MPI_COMBINER_DUP, NONE, NONE, NONE), selects(0, 4, NUMBERS(0));
    MPI_Type_contiguous(3, MPI_INT, &type);
    decodes(MPI_COMBINER_CONTIGUOUS, NUMBERS(3), NONE, NONE), selects(0, 12, NUMBERS(0, 1, 2));
    MPI_Type_contiguous_c(0, MPI_INT, &type);
    decodes(MPI_COMBINER_CONTIGUOUS, NONE, NONE, NUMBERS(0)), selects(0, 0, NONE);
    MPI_Type_vector(2, 2, -3, MPI_INT, &type);
    decodes(MPI_COMBINER_VECTOR, NUMBERS(2, 2, -3), NONE, NONE), selects(-12, 20, NUMBERS(0, 1, -3, -2));
    MPI_Type_vector_c(3, 1, 2, MPI_INT, &type);
    decodes(MPI_COMBINER_VECTOR, NONE, NONE, NUMBERS(3, 1, 2)), selects(0, 20, NUMBERS(0, 2, 4));
    MPI_Type_create_hvector(2, 1, 12, MPI_INT, &type);
    decodes(MPI_COMBINER_HVECTOR, NUMBERS(2, 1), NUMBERS(12), NONE), selects(0, 16, NUMBERS(0, 3));
    MPI_Type_create_hvector_c(2, 1, 12, MPI_INT, &type);
    decodes(MPI_COMBINER_HVECTOR, NONE, NONE, NUMBERS(2, 1, 12)), selects(0, 16, NUMBERS(0, 3));
    MPI_Type_create_resized(MPI_INT, -4, 24, &type);
    decodes(MPI_COMBINER_RESIZED, NONE, NUMBERS(-4, 24), NONE), selects(-4, 24, NUMBERS(0));
    MPI_Type_create_resized_c(MPI_INT, 8, -4, &type);
    decodes(MPI_COMBINER_RESIZED, NONE, NONE, NUMBERS(8, -4)), selects(8, -4, NUMBERS(0));
}

static void listed(void) {
    const MPI_Count *three = NUMBERS(5, 6, 1), *four = NUMBERS(5, 6, 1, 2);
    MPI_Type_indexed(3, INTS(2, 0, 1), INTS(5, 40, 1), MPI_INT, &type);
    decodes(MPI_COMBINER_INDEXED, NUMBERS(3, 2, 0, 1, 5, 40, 1), NONE, NONE), selects(4, 24, three);
    MPI_Type_indexed_c(2, COUNTS(2, 1), COUNTS(5, 1), MPI_INT, &type);
    decodes(MPI_COMBINER_INDEXED, NONE, NONE, NUMBERS(2, 2, 1, 5, 1)), selects(4, 24, three);
    MPI_Type_create_hindexed(2, INTS(2, 1), AINTS(20, 4), MPI_INT, &type);
    decodes(MPI_COMBINER_HINDEXED, NUMBERS(2, 2, 1), NUMBERS(20, 4), NONE), selects(4, 24, three);
    MPI_Type_create_hindexed_c(2, COUNTS(2, 1), COUNTS(20, 4), MPI_INT, &type);
    decodes(MPI_COMBINER_HINDEXED, NONE, NONE, NUMBERS(2, 2, 1, 20, 4)), selects(4, 24, three);
    MPI_Type_create_indexed_block(2, 2, INTS(5, 1), MPI_INT, &type);
    decodes(MPI_COMBINER_INDEXED_BLOCK, NUMBERS(2, 2, 5, 1), NONE, NONE), selects(4, 24, four);
    MPI_Type_create_indexed_block_c(2, 2, COUNTS(5, 1), MPI_INT, &type);
    decodes(MPI_COMBINER_INDEXED_BLOCK, NONE, NONE, NUMBERS(2, 2, 5, 1)), selects(4, 24, four);
    MPI_Type_create_hindexed_block(2, 2, AINTS(20, 4), MPI_INT, &type);
    decodes(MPI_COMBINER_HINDEXED_BLOCK, NUMBERS(2, 2), NUMBERS(20, 4), NONE), selects(4, 24, four);
    MPI_Type_create_hindexed_block_c(2, 2, COUNTS(20, 4), MPI_INT, &type);
    decodes(MPI_COMBINER_HINDEXED_BLOCK, NONE, NONE, NUMBERS(2, 2, 20, 4)), selects(4, 24, four);
    MPI_Type_create_struct(2, INTS(2, 1), AINTS(20, 4), LIST(MPI_Datatype, MPI_INT, MPI_INT), &type);
    decodes(MPI_COMBINER_STRUCT, NUMBERS(2, 2, 1), NUMBERS(20, 4), NONE), selects(4, 24, three);
    MPI_Type_create_struct_c(2, COUNTS(2, 1), COUNTS(20, 4), LIST(MPI_Datatype, MPI_INT, MPI_INT), &type);
    decodes(MPI_COMBINER_STRUCT, NONE, NONE, NUMBERS(2, 2, 1, 20, 4)), selects(4, 24, three);
}

static void arrays(void) {
    enum { C = MPI_ORDER_C, F = MPI_ORDER_FORTRAN, ANY = MPI_DISTRIBUTE_DFLT_DARG };
    enum { BLOCK = MPI_DISTRIBUTE_BLOCK, CYCLIC = MPI_DISTRIBUTE_CYCLIC };
    MPI_Type_create_subarray(2, INTS(3, 4), INTS(2, 2), INTS(1, 2), C, MPI_INT, &type);
    decodes(MPI_COMBINER_SUBARRAY, NUMBERS(2, 3, 4, 2, 2, 1, 2, C), NONE, NONE);
    selects(0, 48, NUMBERS(6, 7, 10, 11));
    MPI_Type_create_subarray_c(2, COUNTS(3, 4), COUNTS(2, 2), COUNTS(1, 2), F, MPI_INT, &type);
    decodes(MPI_COMBINER_SUBARRAY, NUMBERS(2, F), NONE, NUMBERS(3, 4, 2, 2, 1, 2));
    selects(0, 48, NUMBERS(7, 8, 10, 11));
    MPI_Type_create_darray(4, 2, 2, INTS(3, 5), INTS(BLOCK, CYCLIC), INTS(ANY, 2), INTS(2, 2), C, MPI_INT, &type);
    decodes(MPI_COMBINER_DARRAY, NUMBERS(4, 2, 2, 3, 5, BLOCK, CYCLIC, ANY, 2, 2, 2, C), NONE, NONE);
    selects(0, 60, NUMBERS(10, 11, 14));
    MPI_Type_create_darray_c(4, 2, 2, COUNTS(3, 5), INTS(BLOCK, CYCLIC), INTS(ANY, 2), INTS(2, 2), F, MPI_INT, &type);
    decodes(MPI_COMBINER_DARRAY, NUMBERS(4, 2, 2, BLOCK, CYCLIC, ANY, 2, 2, 2, F), NONE, NUMBERS(3, 5));
    selects(0, 60, NUMBERS(2, 5, 14));
}

/* Open MPI's header turns these names into compile errors. */
static void removed(void) {
#ifndef OPEN_MPI
    MPI_Aint lower, upper, extent, address;
    MPI_Type_hvector(2, 1, 12, MPI_INT, &type);
    selects(0, 16, NUMBERS(0, 3));
    MPI_Type_hindexed(2, INTS(2, 1), AINTS(20, 4), MPI_INT, &type);
    selects(4, 24, NUMBERS(5, 6, 1));
    MPI_Type_struct(3, INTS(1, 1, 1), AINTS(-3, 8, 6), LIST(MPI_Datatype, MPI_LB, MPI_INT, MPI_UB), &type);
    MPI_Type_lb(type, &lower);
    MPI_Type_ub(type, &upper);
    MPI_Type_extent(type, &extent);
    CHECK(lower == -3 && upper == 6 && extent == 9);
    selects(-3, 9, NUMBERS(2));
    MPI_Address(&extent, &address);
    CHECK(address == (MPI_Aint)&extent);
#endif
}

static void bad_arguments(void) {
    MPI_Datatype named = MPI_INT, stale;
    int number = 0;
    CHECK_ERROR(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Type_contiguous(1, MPI_INT, NULL), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Type_contiguous_c(INT64_MAX / 2, MPI_INT, &type), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Type_indexed(1, INTS(-1), INTS(0), MPI_INT, &type), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Type_create_subarray(1, INTS(3), INTS(2), INTS(2), MPI_ORDER_C, MPI_INT, &type), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Type_free(&named), MPI_ERR_TYPE);
    MPI_Type_contiguous(1, MPI_INT, &type);
    CHECK_ERROR(MPI_Pack(&number, 1, type, &stale, 4, &number, MPI_COMM_SELF), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Type_get_contents(type, 0, 0, 1, NULL, NULL, &stale), MPI_ERR_ARG);
    stale = type;
    MPI_Type_free(&type);
    CHECK_ERROR(MPI_Type_size(stale, &number), MPI_ERR_TYPE);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    regular();
    listed();
    arrays();
    removed();
    bad_arguments();
    return MPI_Finalize();
}
