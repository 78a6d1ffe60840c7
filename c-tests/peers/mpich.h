/* MPICH 4.0's mpi.h, brought up to the constants of MPICH 5. */
#include <mpi.h>

#ifndef MPI_BUFFER_AUTOMATIC
#define MPI_BUFFER_AUTOMATIC ((void *)-2)
#define MPI_COMBINER_VALUE_INDEX 20
#define MPI_COMM_TYPE_RESOURCE_GUIDED 4
#define MPI_ERR_ERRHANDLER 80
#endif

#ifndef MPI_ERR_ABI
#define MPI_ERR_ABI 81
#define MPI_T_ERR_NOT_ACCESSIBLE 79
#define MPI_REAL2 ((MPI_Datatype)0x4c000226)
#define MPI_COMPLEX4 ((MPI_Datatype)0x4c00042e)
#define MPI_LOGICAL1 ((MPI_Datatype)0x4c000147)
#define MPI_LOGICAL2 ((MPI_Datatype)0x4c000248)
#define MPI_LOGICAL4 ((MPI_Datatype)0x4c000449)
#define MPI_LOGICAL8 ((MPI_Datatype)0x4c00084a)
#define MPI_LOGICAL16 ((MPI_Datatype)0x4c00104b)
#endif

#define MPIX_FT 0x6440001f
