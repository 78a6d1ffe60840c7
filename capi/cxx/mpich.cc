// libmpicxx.so.12: what MPICH's header does not define inline.
#include "methods.h"
#include "predefined.h"

static void set_atomicity(const Object<MPI_File> &file, bool flag) { MPI_File_set_atomicity(file.handle, flag); }

#include "mpich_tables.h"

// Calls a C function whose last parameter is its result.
template <class Result = int, class Function, class... Given>
static Result result_of(Function function, Given... given) {
    Result result{};
    function(given..., &result);
    return result;
}

namespace MPI {
PREDEFINE(COMM_NULL, Comm, Nullcomm, COMM_NULL)

#define X(name) extern EXPORT const int name = FAMILY_MPI_##name;
X(ANY_SOURCE) X(ANY_TAG) X(APPNUM) X(BSEND_OVERHEAD) X(CART) X(COMBINER_CONTIGUOUS) X(COMBINER_DARRAY) X(COMBINER_DUP)
X(COMBINER_F90_COMPLEX) X(COMBINER_F90_INTEGER) X(COMBINER_F90_REAL) X(COMBINER_HINDEXED) X(COMBINER_HINDEXED_BLOCK)
X(COMBINER_HINDEXED_INTEGER) X(COMBINER_HVECTOR) X(COMBINER_HVECTOR_INTEGER) X(COMBINER_INDEXED)
X(COMBINER_INDEXED_BLOCK) X(COMBINER_NAMED) X(COMBINER_RESIZED) X(COMBINER_STRUCT) X(COMBINER_STRUCT_INTEGER)
X(COMBINER_SUBARRAY) X(COMBINER_VECTOR) X(COMM_TYPE_SHARED) X(CONGRUENT) X(DISTRIBUTE_BLOCK) X(DISTRIBUTE_CYCLIC)
X(DISTRIBUTE_DFLT_DARG) X(DISTRIBUTE_NONE) X(ERR_ACCESS) X(ERR_AMODE) X(ERR_ARG) X(ERR_ASSERT) X(ERR_BAD_FILE)
X(ERR_BASE) X(ERR_BUFFER) X(ERR_COMM) X(ERR_CONVERSION) X(ERR_COUNT) X(ERR_DIMS) X(ERR_DISP) X(ERR_DUP_DATAREP)
X(ERR_FILE) X(ERR_FILE_EXISTS) X(ERR_FILE_IN_USE) X(ERR_GROUP) X(ERR_INFO) X(ERR_INFO_KEY) X(ERR_INFO_NOKEY)
X(ERR_INFO_VALUE) X(ERR_INTERN) X(ERR_IN_STATUS) X(ERR_IO) X(ERR_KEYVAL) X(ERR_LASTCODE) X(ERR_LOCKTYPE) X(ERR_NAME)
X(ERR_NOT_SAME) X(ERR_NO_MEM) X(ERR_NO_SPACE) X(ERR_NO_SUCH_FILE) X(ERR_OP) X(ERR_OTHER) X(ERR_PENDING) X(ERR_PORT)
X(ERR_QUOTA) X(ERR_RANK) X(ERR_READ_ONLY) X(ERR_REQUEST) X(ERR_RMA_CONFLICT) X(ERR_RMA_SYNC) X(ERR_ROOT) X(ERR_SERVICE)
X(ERR_SIZE) X(ERR_SPAWN) X(ERR_TAG) X(ERR_TOPOLOGY) X(ERR_TRUNCATE) X(ERR_TYPE) X(ERR_UNKNOWN)
X(ERR_UNSUPPORTED_DATAREP) X(ERR_UNSUPPORTED_OPERATION) X(ERR_WIN) X(GRAPH) X(HOST) X(IDENT) X(IO) X(KEYVAL_INVALID)
X(LASTUSEDCODE) X(LOCK_EXCLUSIVE) X(LOCK_SHARED) X(MAX_DATAREP_STRING) X(MAX_ERROR_STRING) X(MAX_INFO_KEY)
X(MAX_INFO_VAL) X(MAX_OBJECT_NAME) X(MAX_PORT_NAME) X(MAX_PROCESSOR_NAME) X(MODE_APPEND) X(MODE_CREATE)
X(MODE_DELETE_ON_CLOSE) X(MODE_EXCL) X(MODE_NOCHECK) X(MODE_NOPRECEDE) X(MODE_NOPUT) X(MODE_NOSTORE) X(MODE_NOSUCCEED)
X(MODE_RDONLY) X(MODE_RDWR) X(MODE_SEQUENTIAL) X(MODE_UNIQUE_OPEN) X(MODE_WRONLY) X(ORDER_C) X(ORDER_FORTRAN)
X(PROC_NULL) X(ROOT) X(SEEK_CUR) X(SEEK_END) X(SEEK_SET) X(SIMILAR) X(SUCCESS) X(TAG_UB) X(THREAD_FUNNELED)
X(THREAD_MULTIPLE) X(THREAD_SERIALIZED) X(THREAD_SINGLE) X(TYPECLASS_COMPLEX) X(TYPECLASS_INTEGER) X(TYPECLASS_REAL)
X(UNDEFINED) X(UNEQUAL) X(UNIVERSE_SIZE) X(WIN_BASE) X(WIN_DISP_UNIT) X(WIN_SIZE) X(WTIME_IS_GLOBAL)
#undef X
extern EXPORT const MPI_Offset DISPLACEMENT_CURRENT = FAMILY_MPI_DISPLACEMENT_CURRENT;

struct Exception {
    int code;
    char text[FAMILY_MPI_MAX_ERROR_STRING];

    explicit Exception(int code) : code(code) {}
    virtual ~Exception() {}
};

// Named only so that the functions below get MPICH's symbols.
struct Info : ::Info {};

EXPORT void Init() { MPI_Init(nullptr, nullptr); }
EXPORT void Init(int &argc, char **&argv) { MPI_Init(&argc, &argv); }
EXPORT int Init_thread(int level) { return result_of(MPI_Init_thread, nullptr, nullptr, level); }
EXPORT int Init_thread(int &argc, char **&argv, int level) { return result_of(MPI_Init_thread, &argc, &argv, level); }
EXPORT void Finalize() { MPI_Finalize(); }
EXPORT bool Is_initialized() { return result_of(MPI_Initialized); }
EXPORT bool Is_finalized() { return result_of(MPI_Finalized); }
EXPORT bool Is_thread_main() { return result_of(MPI_Is_thread_main); }
EXPORT int Query_thread() { return result_of(MPI_Query_thread); }
EXPORT void Get_version(int &version, int &subversion) { MPI_Get_version(&version, &subversion); }
EXPORT void Get_processor_name(char *name, int &length) { MPI_Get_processor_name(name, &length); }
EXPORT double Wtime() { return MPI_Wtime(); }
EXPORT double Wtick() { return MPI_Wtick(); }
EXPORT void Pcontrol(int level, ...) { MPI_Pcontrol(level); }
EXPORT int Add_error_class() { return result_of(MPI_Add_error_class); }
EXPORT int Add_error_code(int error_class) { return result_of(MPI_Add_error_code, error_class); }
EXPORT void Add_error_string(int code, const char *text) { MPI_Add_error_string(code, text); }
EXPORT int Get_error_class(int code) { return result_of(MPI_Error_class, code); }
EXPORT void Get_error_string(int code, char *text, int &length) { MPI_Error_string(code, text, &length); }
EXPORT void *Alloc_mem(MPI_Aint size, const Info &info) { return result_of<void *>(MPI_Alloc_mem, size, info.handle); }
EXPORT void Free_mem(void *memory) { MPI_Free_mem(memory); }
EXPORT MPI_Aint Get_address(const void *place) { return result_of<MPI_Aint>(MPI_Get_address, place); }
EXPORT void Attach_buffer(void *buffer, int size) { MPI_Buffer_attach(buffer, size); }
EXPORT int Detach_buffer(void *&buffer) { return result_of(MPI_Buffer_detach, &buffer); }
EXPORT void Compute_dims(int nodes, int ndims, int *dims) { MPI_Dims_create(nodes, ndims, dims); }
EXPORT void Open_port(const Info &info, char *port) { MPI_Open_port(info.handle, port); }
EXPORT void Close_port(const char *port) { MPI_Close_port(port); }
EXPORT void Lookup_name(const char *name, const Info &info, char *port) { MPI_Lookup_name(name, info.handle, port); }
EXPORT void Publish_name(const char *name, const Info &info, const char *port) {
    MPI_Publish_name(name, info.handle, port);
}
EXPORT void Unpublish_name(const char *name, const Info &info, const char *port) {
    MPI_Unpublish_name(name, info.handle, port);
}
EXPORT void MPIR_Call_world_errhand(int code) { MPI_Comm_call_errhandler(COMM_WORLD.handle, code); }
}

static void throw_exception(int code) { throw MPI::Exception(code); }

DEFINE(_ZNK3MPI4Comm15Call_errhandlerEi, void, const Comm &comm, int code) {
    MPI_Comm_call_errhandler(comm.handle, code);
}
DEFINE(_ZNK3MPI3Win15Call_errhandlerEi, void, const Object<MPI_Win> &win, int code) {
    MPI_Win_call_errhandler(win.handle, code);
}
DEFINE(_ZNK3MPI4File15Call_errhandlerEi, void, const Object<MPI_File> &file, int code) {
    MPI_File_call_errhandler(file.handle, code);
}
DEFINE(_ZN3MPI2Op4InitEPFvPKvPviRKNS_8DatatypeEEb, void, Object<MPI_Op> &op, void *function, bool commute) {
    init_op(op, function, commute);
}
DEFINE(_ZN3MPI4Comm10Get_parentEv, Comm) { return made(Intercomm_table, MPI_Comm_get_parent); }
DEFINE(_ZN3MPI4Comm4JoinEi, Comm, int socket) { return {Intercomm_table, result_of<MPI_Comm>(MPI_Comm_join, socket)}; }
DEFINE(_ZNK3MPI9Intercomm5MergeEb, Comm, const Comm &comm, bool high) { return merge(comm, high); }

DEFINE(_ZNK3MPI9Intracomm11Create_cartEiPKiPKbb, Comm, const Comm &comm, int ndims, const int *dims,
       const bool *periods, bool reorder) {
    return create_cart(comm, ndims, dims, periods, reorder);
}

DEFINE(_ZNK3MPI9Intracomm12Create_graphEiPKiS2_b, Comm, const Comm &comm, int nodes, const int *index, const int *edges,
       bool reorder) {
    return create_graph(comm, nodes, index, edges, reorder);
}

DEFINE(_ZNK3MPI8Datatype4PackEPKviPviRiRKNS_4CommE, void, const Datatype &type, const void *from, int count, void *to,
       int size, int *position, const Comm &comm) {
    MPI_Pack(from, count, type.handle, to, size, position, comm.handle);
}

DEFINE(_ZNK3MPI8Datatype6UnpackEPKviPviRiRKNS_4CommE, void, const Datatype &type, const void *from, int size, void *to,
       int count, int *position, const Comm &comm) {
    unpack(type, from, size, to, count, position, comm);
}

DEFINE(_ZNK3MPI8Datatype9Pack_sizeEiRKNS_4CommE, int, const Datatype &type, int count, const Comm &comm) {
    return result_of(MPI_Pack_size, count, type.handle, comm.handle);
}

#define KEYS(symbol, Handle, function) \
    DEFINE(symbol, int, void *copy, void *remove, void *state) { \
        return result_of(Key<Handle>::create<decltype(&function)>, function, nullptr, nullptr, copy, remove, state); \
    }
KEYS(_ZN3MPI4Comm13Create_keyvalEPFiRKS0_iPvS3_S3_RbEPFiRS0_iS3_S3_ES3_, MPI_Comm, MPI_Comm_create_keyval)
KEYS(_ZN3MPI3Win13Create_keyvalEPFiRKS0_iPvS3_S3_RbEPFiRS0_iS3_S3_ES3_, MPI_Win, MPI_Win_create_keyval)
KEYS(_ZN3MPI8Datatype13Create_keyvalEPFiRKS0_iPvS3_S3_RbEPFiRS0_iS3_S3_ES3_, MPI_Datatype, MPI_Type_create_keyval)

DEFINE(_ZN3MPI16Register_datarepEPKcPFiPvRNS_8DatatypeEiS2_lS2_ES6_PFiRKS3_RlS2_ES2_, void, const char *name,
       void *read, void *write, void *extent, void *state) {
    Representation::add<false, false>(name, read, write, extent, state);
}

// MPICH does not make this one static.
DEFINE(_ZN3MPI8Grequest5StartEPFiPvRNS_6StatusEEPFiS1_EPFiS1_bES1_, Object<MPI_Request>, void *,
       int query(void *, Status &), int free(void *), int cancel(void *, bool), void *state) {
    return {Grequest_table,
            result_of<MPI_Request>(MPI_Grequest_start, Generalized::on_query, Generalized::on_free,
                                   Generalized::on_cancel, new Generalized{state, query, free, cancel})};
}
