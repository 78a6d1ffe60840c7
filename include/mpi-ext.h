/* Where programs written for Open MPI look for its extensions. mpi.h declares the functions. */
#ifndef TERCET_MPI_EXT_H
#define TERCET_MPI_EXT_H

#include <mpi.h>

/* The library takes CUDA buffers. MPIX_Query_cuda_support says whether this machine has the driver. */
#define MPIX_CUDA_AWARE_SUPPORT 1

/* Fault tolerance (ULFM). The attribute MPIX_FT says whether this job goes on when a rank dies. */
#define OMPI_HAVE_MPI_EXT_FTMPI 1
#define OMPI_HAVE_MPIX_COMM_GET_FAILED 1
#define OMPI_HAVE_MPIX_COMM_ACK_FAILED 1
#define OMPI_HAVE_MPIX_COMM_ISHRINK 1

#endif
