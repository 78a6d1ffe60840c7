// The predefined objects that both families have.
#pragma once
#include "callbacks.h"

// Each row is a name in C++ and, after MPI_, in C.
#define DATATYPES(X) \
    X(BOOL, CXX_BOOL) X(COMPLEX, CXX_FLOAT_COMPLEX) X(DOUBLE_COMPLEX, CXX_DOUBLE_COMPLEX) \
    X(LONG_DOUBLE_COMPLEX, CXX_LONG_DOUBLE_COMPLEX) X(F_COMPLEX, COMPLEX) X(F_DOUBLE_COMPLEX, DOUBLE_COMPLEX) \
    X(TWOINT, 2INT) X(TWOINTEGER, 2INTEGER) X(TWOREAL, 2REAL) X(TWODOUBLE_PRECISION, 2DOUBLE_PRECISION) \
    X(LONG_LONG_INT, LONG_LONG)
#define SAME_DATATYPES(X) \
    X(DATATYPE_NULL) X(BYTE) X(PACKED) X(CHAR) X(SIGNED_CHAR) X(UNSIGNED_CHAR) X(WCHAR) X(SHORT) X(UNSIGNED_SHORT) \
    X(INT) X(UNSIGNED) X(LONG) X(UNSIGNED_LONG) X(LONG_LONG) X(UNSIGNED_LONG_LONG) X(FLOAT) X(DOUBLE) X(LONG_DOUBLE) \
    X(SHORT_INT) X(LONG_INT) X(FLOAT_INT) X(DOUBLE_INT) X(LONG_DOUBLE_INT) X(CHARACTER) X(LOGICAL) X(INTEGER) \
    X(INTEGER1) X(INTEGER2) X(INTEGER4) X(INTEGER8) X(INTEGER16) X(REAL) X(REAL2) X(REAL4) X(REAL8) X(REAL16) \
    X(DOUBLE_PRECISION) X(COMPLEX8) X(COMPLEX16) X(COMPLEX32) X(LB) X(UB)
#define OPS(X) \
    X(OP_NULL) X(MAX) X(MIN) X(SUM) X(PROD) X(LAND) X(BAND) X(LOR) X(BOR) X(LXOR) X(BXOR) X(MAXLOC) X(MINLOC) X(REPLACE)

// A program may hold the object itself, so the initial value is stored at run time.
#define PREDEFINE(name, kind, table, number) \
    EXPORT Object<decltype(PMPI_##kind##_fromint(0))> name(table##_table, PMPI_##kind##_fromint(FAMILY_MPI_##number));
#define DATATYPE(name, number) PREDEFINE(name, Type, Datatype, number)
#define SAME_DATATYPE(name) DATATYPE(name, name)
#define OP(name) PREDEFINE(name, Op, Op, name)

[[noreturn]] static void throw_exception(int code);

static Object<MPI_Errhandler> throwing_handler() {
    MPI_Errhandler handler{};
    MPIR_Errhandler_create_for_all(throw_exception, &handler);
    return wrap(handler);
}

namespace MPI {
DATATYPES(DATATYPE)
SAME_DATATYPES(SAME_DATATYPE)
OPS(OP)
PREDEFINE(COMM_WORLD, Comm, Intracomm, COMM_WORLD)
PREDEFINE(COMM_SELF, Comm, Intracomm, COMM_SELF)
PREDEFINE(GROUP_NULL, Group, Group, GROUP_NULL)
PREDEFINE(GROUP_EMPTY, Group, Group, GROUP_EMPTY)
PREDEFINE(INFO_NULL, Info, Info, INFO_NULL)
PREDEFINE(REQUEST_NULL, Request, Request, REQUEST_NULL)
PREDEFINE(WIN_NULL, Win, Win, WIN_NULL)
PREDEFINE(FILE_NULL, File, File, FILE_NULL)
PREDEFINE(ERRHANDLER_NULL, Errhandler, Errhandler, ERRHANDLER_NULL)
PREDEFINE(ERRORS_ARE_FATAL, Errhandler, Errhandler, ERRORS_ARE_FATAL)
PREDEFINE(ERRORS_RETURN, Errhandler, Errhandler, ERRORS_RETURN)
EXPORT Object<MPI_Errhandler> ERRORS_THROW_EXCEPTIONS = throwing_handler();

extern EXPORT void *const BOTTOM = nullptr, *const ARGV_NULL = nullptr, *const ARGVS_NULL = nullptr;
extern EXPORT const long IN_PLACE = FAMILY_MPI_IN_PLACE;
}

// Defines a function under the name that the family's header gives it.
#define DEFINE(symbol, result, ...) extern "C" EXPORT result symbol(__VA_ARGS__)

DEFINE(_ZN3MPI4Comm17Create_errhandlerEPFvRS0_PizE, Object<MPI_Errhandler>, void *function) {
    return create_errhandler(MPIX_Comm_create_errhandler_x, function);
}
DEFINE(_ZN3MPI3Win17Create_errhandlerEPFvRS0_PizE, Object<MPI_Errhandler>, void *function) {
    return create_errhandler(MPIX_Win_create_errhandler_x, function);
}
DEFINE(_ZN3MPI4File17Create_errhandlerEPFvRS0_PizE, Object<MPI_Errhandler>, void *function) {
    return create_errhandler(MPIX_File_create_errhandler_x, function);
}
