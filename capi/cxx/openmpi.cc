// libmpi_cxx.so.40: what Open MPI 4's header does not define inline, but for the little in `shim/openmpi/cxx.c`.
#include "methods.h"
#include "predefined.h"

static Comm spawn(const Comm &comm, const char *command, char **argv, int count, const Info &info, int root,
                  int *codes) {
    return made(Intercomm_table, [&](MPI_Comm *out) {
        MPI_Comm_spawn(command, argv, count, info.handle, root, comm.handle, out, codes);
    });
}

static Comm spawn_quietly(const Comm &comm, const char *command, char **argv, int count, const Info &info, int root) {
    return spawn(comm, command, argv, count, info, root, nullptr);
}

static Comm spawn_multiple(const Comm &comm, int count, char **commands, char ***argvs, const int *counts,
                           const Info *infos, int root, int *codes) {
    int rank = -1;
    PMPI_Comm_rank(comm.handle, &rank);
    Array<Raw> handles(rank == root ? count : 0, infos);
    return made(Intercomm_table, [&](MPI_Comm *out) {
        MPI_Comm_spawn_multiple(count, commands, argvs, counts, handles, root, comm.handle, out, codes);
    });
}

static Comm spawn_multiple_quietly(const Comm &comm, int count, char **commands, char ***argvs, const int *counts,
                                   const Info *infos, int root) {
    return spawn_multiple(comm, count, commands, argvs, counts, infos, root, nullptr);
}

#include "openmpi_tables.h"

namespace MPI {
PREDEFINE(COMM_NULL, Comm, Comm_Null, COMM_NULL)
EXPORT int mpi_errno;

struct Exception {
    int code;
    char *text;
    int error_class;

    explicit Exception(int code) : code(code), text(new char[FAMILY_MPI_MAX_ERROR_STRING]) {
        int length;
        PMPI_Error_class(code, &error_class);
        PMPI_Error_string(code, text, &length);
    }
    ~Exception() { delete[] text; }
};
}

static void throw_exception(int code) { throw MPI::Exception(code); }

// The handler that throws is ready from the start.
DEFINE(_ZN3MPI20InitializeInterceptsEv, void) {}
DEFINE(_ZN3MPI4CommC2ERKNS_9Comm_NullE, void, Comm &comm, const Comm &other) { comm = Comm(Comm_table, other.handle); }
DEFINE(_ZN3MPI4File5CloseEv, void, Object<MPI_File> &file) { MPI_File_close(&file.handle); }

#define KEYS(symbol, Handle, function) \
    DEFINE(symbol, int, void *c_copy, void *c_remove, void *copy, void *remove, void *state, int *keyval) { \
        return Key<Handle>::create(function, c_copy, c_remove, copy, remove, state, keyval); \
    }
KEYS(
    _ZN3MPI4Comm16do_create_keyvalEPFiP19ompi_communicator_tiPvS3_S3_PiEPFiS2_iS3_S3_EPFiRKS0_iS3_S3_S3_RbEPFiRS0_iS3_S3_ES3_Ri,
    MPI_Comm, MPI_Comm_create_keyval)
KEYS(_ZN3MPI3Win16do_create_keyvalEPFiP10ompi_win_tiPvS3_S3_PiEPFiS2_iS3_S3_EPFiRKS0_iS3_S3_S3_RbEPFiRS0_iS3_S3_ES3_Ri,
     MPI_Win, MPI_Win_create_keyval)
KEYS(
    _ZN3MPI8Datatype16do_create_keyvalEPFiP15ompi_datatype_tiPvS3_S3_PiEPFiS2_iS3_S3_EPFiRKS0_iS3_PKvS3_RbEPFiRS0_iS3_S3_ES3_Ri,
    MPI_Datatype, MPI_Type_create_keyval)

#define REPRESENTATIONS(symbol, reads_in_c, writes_in_c) \
    DEFINE(symbol, void, const char *name, void *read, void *write, void *extent, void *state) { \
        Representation::add<reads_in_c, writes_in_c>(name, read, write, extent, state); \
    }
REPRESENTATIONS(
    _ZN3MPI16Register_datarepEPKcPFiPvP15ompi_datatype_tiS2_xS2_EPFvS2_RNS_8DatatypeEiS2_xS2_EPFvRKS7_RlS2_ES2_, true,
    false)
REPRESENTATIONS(_ZN3MPI16Register_datarepEPKcPFiPvP15ompi_datatype_tiS2_xS2_ES6_PFvRKNS_8DatatypeERlS2_ES2_, true, true)
REPRESENTATIONS(
    _ZN3MPI16Register_datarepEPKcPFvPvRNS_8DatatypeEiS2_xS2_EPFiS2_P15ompi_datatype_tiS2_xS2_EPFvRKS3_RlS2_ES2_, false,
    true)
REPRESENTATIONS(_ZN3MPI16Register_datarepEPKcPFvPvRNS_8DatatypeEiS2_xS2_ES6_PFvRKS3_RlS2_ES2_, false, false)

DEFINE(ompi_mpi_cxx_grequest_query_fn_intercept, int, void *ours, MPI_Status *status) {
    return Generalized::on_query(ours, status);
}
DEFINE(ompi_mpi_cxx_grequest_free_fn_intercept, int, void *ours) { return Generalized::on_free(ours); }
DEFINE(ompi_mpi_cxx_grequest_cancel_fn_intercept, int, void *ours, int is_complete) {
    return Generalized::on_cancel(ours, is_complete);
}
