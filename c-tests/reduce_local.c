/* ranks: 1. Predefined operations give the bits that the C compiler's arithmetic gives; users' operations work. */
#include "check.h"

#include <complex.h>

enum { N = 203 };

#define AGREES(T, datatype, op, make, expression) \
    do { \
        T in[N], before[N], inout[N]; \
        for (int i = 0; i < N; i++) in[i] = (T)(make), inout[i] = before[i] = (T)(make); \
        CHECK_EQ(MPI_Reduce_local(in, inout, N, datatype, op), MPI_SUCCESS); \
        for (int i = 0; i < N; i++) { \
            T a = in[i], b = before[i]; \
            if (inout[i] != (T)(expression)) FAIL("%s on %s differs at %d", #op, #datatype, i); \
        } \
    } while (0)

#define NUMBER(T, datatype, make) \
    AGREES(T, datatype, MPI_SUM, make, a + b); \
    AGREES(T, datatype, MPI_PROD, make, a * b); \
    AGREES(T, datatype, MPI_MIN, make, a < b ? a : b); \
    AGREES(T, datatype, MPI_MAX, make, a > b ? a : b)

#define INTEGER(T, datatype) \
    NUMBER(T, datatype, rand() % 201 - 100); \
    AGREES(T, datatype, MPI_BXOR, rand(), a ^ b); \
    AGREES(T, datatype, MPI_LXOR, rand() % 3, !a != !b)

#define FRACTION(T) ((T)(rand() % 2001 - 1000) / (T)(rand() % 1000 + 7))

static void predefined(void) {
    INTEGER(signed char, MPI_SIGNED_CHAR);
    INTEGER(unsigned char, MPI_UNSIGNED_CHAR);
    INTEGER(short, MPI_SHORT);
    INTEGER(unsigned, MPI_UNSIGNED);
    INTEGER(long, MPI_LONG);
    INTEGER(uint64_t, MPI_UINT64_T);
    NUMBER(float, MPI_FLOAT, FRACTION(float));
    NUMBER(double, MPI_DOUBLE, FRACTION(double));
    NUMBER(long double, MPI_LONG_DOUBLE, FRACTION(long double));
#ifdef __SIZEOF_FLOAT128__
    NUMBER(__float128, MPI_REAL16, FRACTION(__float128));
#endif
#if defined __FLT16_MAX__ && defined MPI_REAL2
    NUMBER(_Float16, MPI_REAL2, FRACTION(float));
#endif
    AGREES(double complex, MPI_C_DOUBLE_COMPLEX, MPI_PROD, rand() % 99 + rand() % 99 * I, a * b);
    AGREES(_Bool, MPI_C_BOOL, MPI_LAND, rand() % 2, a && b);
    AGREES(unsigned char, MPI_BYTE, MPI_BOR, rand(), a | b);
}

static void pairs_keep_their_padding(void) {
    struct { short value, padding; int index; } in[2] = {{5, 1, 3}, {2, 1, 0}}, inout[2] = {{5, 9, 4}, {7, 9, 8}};
    MPI_Reduce_local_c(in, inout, 2, MPI_SHORT_INT, MPI_MAXLOC);
    CHECK(inout[0].index == 3 && inout[1].value == 7 && inout[1].index == 8);
    MPI_Reduce_local_c(in, inout, 2, MPI_SHORT_INT, MPI_MINLOC);
    CHECK(inout[1].value == 2 && inout[1].index == 0 && inout[0].padding == 9 && inout[1].padding == 9);
}

static void subtract_large(void *in, void *inout, MPI_Count *count, MPI_Datatype *type) {
    CHECK(*type == MPI_INT);
    for (MPI_Count i = 0; i < *count; i++) ((int *)inout)[i] = ((int *)in)[i] - ((int *)inout)[i];
}

static void subtract(void *in, void *inout, int *count, MPI_Datatype *type) {
    subtract_large(in, inout, &(MPI_Count){*count}, type);
}

static MPI_Count counted;

static void only_count(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)in, (void)inout, (void)type;
    counted += *count;
}

static void users(void) {
    int in[2] = {10, 20}, inout[2] = {1, 2}, commutes;
    MPI_Op op, sum = MPI_SUM;
    MPI_Datatype empty;
    MPI_Op_create(subtract, 0, &op);
    MPI_Op_commutative(op, &commutes);
    MPI_Reduce_local(in, inout, 2, MPI_INT, op);
    CHECK(!commutes && inout[0] == 9 && inout[1] == 18);
    MPI_Op_free(&op);
    CHECK(op == MPI_OP_NULL);
    MPI_Op_create_c(subtract_large, 1, &op);
    MPI_Op_commutative(op, &commutes);
    MPI_Reduce_local(in, inout, 2, MPI_INT, op);
    CHECK(commutes && inout[0] == 1 && inout[1] == 2);
    MPI_Op_free(&op);

    MPI_Type_contiguous(0, MPI_INT, &empty);
    MPI_Type_commit(&empty);
    MPI_Op_create(only_count, 1, &op);
    MPI_Reduce_local_c(in, inout, 5000000000, empty, op);
    CHECK_EQ(counted, 5000000000);
    MPI_Op_free(&op);
    MPI_Type_free(&empty);

    CHECK_ERROR(MPI_Op_free(&sum), MPI_ERR_OP);
    CHECK_ERROR(MPI_Reduce_local(in, inout, 1, MPI_INT, MPI_OP_NULL), MPI_ERR_OP);
    CHECK_ERROR(MPI_Reduce_local(in, inout, 1, MPI_INT, MPI_REPLACE), MPI_ERR_OP);
    CHECK_ERROR(MPI_Reduce_local(in, inout, 1, MPI_FLOAT, MPI_BAND), MPI_ERR_OP);
    CHECK_ERROR(MPI_Reduce_local(in, inout, 1, MPI_INT, MPI_MAXLOC), MPI_ERR_OP);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    predefined();
    pairs_keep_their_padding();
    users();
    return MPI_Finalize();
}
