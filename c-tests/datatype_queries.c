/* ranks: 1. Names, types asked for by their properties, element counts, addresses, and sizes past 2^31. */
#include "check.h"

#include <stddef.h>

static int combiner_of(MPI_Datatype type) {
    int unused, combiner;
    MPI_Type_get_envelope(type, &unused, &unused, &unused, &combiner);
    return combiner;
}

static void has_size(MPI_Datatype type, MPI_Count size, MPI_Count extent) {
    MPI_Count lower, found;
    MPI_Type_size_c(type, &found);
    CHECK_EQ(found, size);
    MPI_Type_get_extent_c(type, &lower, &found);
    CHECK_EQ(found, extent);
}

static void has_name(MPI_Datatype type, const char *expected) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Type_get_name(type, name, &length);
    CHECK(strcmp(name, expected) == 0 && length == (int)strlen(expected));
}

static void names(void) {
    MPI_Datatype type;
    has_name(MPI_2INT, "MPI_2INT");
    has_name(MPI_LONG_LONG, "MPI_LONG_LONG_INT");
    has_name(MPI_DATATYPE_NULL, "MPI_DATATYPE_NULL");
    MPI_Type_set_name(MPI_FLOAT, "single");
    has_name(MPI_FLOAT, "single");
    MPI_Type_dup(MPI_FLOAT, &type);
    has_name(type, "");
    MPI_Type_set_name(type, "copy");
    has_name(type, "copy");
    MPI_Type_free(&type);
}

static void by_properties(void) {
    MPI_Datatype type, again;
    int arguments[2];
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &type);
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &again);
    CHECK(type == again && combiner_of(type) == MPI_COMBINER_F90_REAL);
    has_size(type, 8, 8);
    MPI_Type_get_contents(type, 2, 0, 0, arguments, NULL, NULL);
    CHECK(arguments[0] == 10 && arguments[1] == MPI_UNDEFINED);
    CHECK_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE);
    MPI_Type_create_f90_complex(6, 38, &type);
    has_size(type, 16, 16);
    MPI_Type_create_f90_integer(4, &type);
    has_size(type, 2, 2);
    CHECK_ERROR(MPI_Type_create_f90_integer(39, &type), MPI_ERR_ARG);

    MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, &type);
    CHECK(type == MPI_REAL8);
    CHECK_ERROR(MPI_Type_match_size(MPI_TYPECLASS_INTEGER, 3, &type), MPI_ERR_ARG);

    MPI_Type_get_value_index(MPI_SHORT, MPI_INT, &type);
    CHECK(type == MPI_SHORT_INT && combiner_of(type) == MPI_COMBINER_NAMED);
    has_size(type, 6, 8);
    MPI_Type_get_value_index(MPI_INT, MPI_FLOAT, &type);
    CHECK(type == MPI_DATATYPE_NULL);
}

static void counts(MPI_Status *status, MPI_Datatype type, MPI_Count whole, MPI_Count elements) {
    MPI_Count large[3];
    int small[2];
    MPI_Get_count(status, type, &small[0]);
    MPI_Get_count_c(status, type, &large[0]);
    MPI_Get_elements(status, type, &small[1]);
    MPI_Get_elements_c(status, type, &large[1]);
    MPI_Get_elements_x(status, type, &large[2]);
    CHECK(large[0] == whole && large[1] == elements && large[2] == elements);
    CHECK_EQ(small[0], whole > INT32_MAX ? MPI_UNDEFINED : whole);
    CHECK_EQ(small[1], elements > INT32_MAX ? MPI_UNDEFINED : elements);
}

static void structure_at_absolute_addresses(void) {
    struct record { double weight[2]; char letter; } record = {{1.5, 2.5}, 'x'};
    MPI_Datatype type, fields[] = {MPI_DOUBLE, MPI_CHAR};
    MPI_Aint places[2];
    MPI_Status status = {0};
    char packed[17];
    int lengths[] = {2, 1}, position = 0;
    MPI_Get_address(&record, &places[0]);
    places[1] = MPI_Aint_add(places[0], offsetof(struct record, letter));
    CHECK_EQ(MPI_Aint_diff(places[1], places[0]), 16);
    MPI_Type_create_struct(2, lengths, places, fields, &type);
    MPI_Type_commit(&type);
    has_size(type, 17, sizeof record);
    MPI_Pack(MPI_BOTTOM, 1, type, packed, sizeof packed, &position, MPI_COMM_SELF);
    CHECK(memcmp(packed, &record, 17) == 0);

    MPI_Status_set_elements(&status, type, 4);
    counts(&status, type, MPI_UNDEFINED, 4);
    counts(&status, MPI_BYTE, 25, 25);
    counts(&status, MPI_INT, MPI_UNDEFINED, MPI_UNDEFINED);
    MPI_Status_set_elements_c(&status, type, 3LL << 32);
    counts(&status, type, 1LL << 32, 3LL << 32);
    MPI_Status_set_elements_x(&status, MPI_INT, 3);
    counts(&status, MPI_2INT, MPI_UNDEFINED, 3);
    MPI_Type_free(&type);
}

static void huge(void) {
    MPI_Datatype gibibyte, type, inner;
    int lengths[] = {2, 1}, places[] = {0, 5}, size, integers[5];
    MPI_Type_contiguous(1 << 30, MPI_BYTE, &gibibyte);
    MPI_Type_indexed(2, lengths, places, gibibyte, &type);
    MPI_Type_free(&gibibyte);
    has_size(type, 3LL << 30, 6LL << 30);
    MPI_Type_size(type, &size);
    CHECK_EQ(size, MPI_UNDEFINED);
    MPI_Type_get_contents(type, 5, 0, 1, integers, NULL, &inner);
    MPI_Type_free(&type);
    has_size(inner, 1 << 30, 1 << 30);
    MPI_Type_free(&inner);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    names();
    by_properties();
    structure_at_absolute_addresses();
    huge();
    return MPI_Finalize();
}
