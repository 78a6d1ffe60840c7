/* Open MPI 4.1's mpi.h, brought up to the types and constants of Open MPI 5. */
#define OMPI_OMIT_MPI1_COMPAT_DECLS 0
#include <mpi.h>

#if OMPI_MAJOR_VERSION < 5
typedef struct ompi_instance_t *MPI_Session;
typedef void MPI_Session_errhandler_function(MPI_Session *, int *, ...);
extern char ompi_mpi_instance_null[512], ompi_mpi_errors_abort[1024];
#define MPI_SESSION_NULL ((MPI_Session)ompi_mpi_instance_null)
#define MPI_ERRORS_ABORT ((MPI_Errhandler)ompi_mpi_errors_abort)
#define MPI_COMM_TYPE_HW_UNGUIDED 12
#define MPI_COMM_TYPE_HW_GUIDED 13
#define MPI_ERR_PROC_ABORTED 74
#define MPI_ERR_SESSION 78
#define MPI_ERR_VALUE_TOO_LARGE 79
#define MPI_F_STATUS_SIZE 6
#define MPI_F_SOURCE 0
#define MPI_F_TAG 1
#define MPI_F_ERROR 2
#define MPI_MAX_PSET_NAME_LEN 512
#define MPI_MAX_STRINGTAG_LEN 1024
#endif

#if MPI_VERSION < 4
typedef void MPI_User_function_c(void *, void *, MPI_Count *, MPI_Datatype *);
typedef int MPI_Datarep_conversion_function_c(void *, MPI_Datatype, MPI_Count, void *, MPI_Offset, void *);
#define MPI_CONVERSION_FN_NULL_C ((MPI_Datarep_conversion_function_c *)0)
#endif

#if OMPI_MAJOR_VERSION < 5
typedef struct {
    MPI_Fint MPI_SOURCE, MPI_TAG, MPI_ERROR, internal[3];
} MPI_F08_status;
#endif

/* Open MPI has no numbers for these, so they are Tercet's. */
#ifndef MPI_BUFFER_AUTOMATIC
#define MPI_BUFFER_AUTOMATIC ((void *)4)
#endif
#ifndef MPI_ERR_ABI
#define MPI_ERR_ERRHANDLER MPI_ERR_ARG
#define MPI_ERR_ABI 81
#endif

#ifndef MPIX_FT
#define MPIX_ERR_PROC_FAILED 75
#define MPIX_ERR_PROC_FAILED_PENDING 76
#define MPIX_ERR_REVOKED 77
#define MPIX_FT 12
#endif
