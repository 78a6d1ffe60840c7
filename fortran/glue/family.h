/* What differs between the ABIs: C's types and constants. */
#ifndef FAMILY_H
#define FAMILY_H

#include <stdbool.h>
#include <stdint.h>

#ifdef TERCET_ABI_standard
#include <mpi.h>
#define STATUS_WORDS MPI_F_STATUS_SIZE
#else

#ifdef TERCET_ABI_mpich
typedef int Handle;
extern int *const MPI_UNWEIGHTED, *const MPI_WEIGHTS_EMPTY;
#define STATUS_WORDS 5
#define MPI_IN_PLACE ((void *)-1)
#define MPI_BUFFER_AUTOMATIC ((void *)-2)
#define MPI_STATUS_IGNORE ((MPI_Status *)1)
#define MPI_CART 2
#define MPI_GRAPH 1
#else
typedef void *Handle;
#define STATUS_WORDS 6
#define MPI_UNWEIGHTED ((int *)2)
#define MPI_WEIGHTS_EMPTY ((int *)3)
#define MPI_IN_PLACE ((void *)1)
#define MPI_BUFFER_AUTOMATIC ((void *)4)
#define MPI_STATUS_IGNORE ((MPI_Status *)0)
#define MPI_CART 1
#define MPI_GRAPH 2
#endif

typedef Handle MPI_Comm, MPI_Datatype, MPI_Errhandler, MPI_Group, MPI_Info, MPI_Message, MPI_Op, MPI_Request,
    MPI_Session, MPI_Win;
typedef void *MPI_File;
typedef struct status MPI_Status, MPI_F08_status;
typedef intptr_t MPI_Aint;
typedef int64_t MPI_Offset, MPI_Count;
#define MPI_SUCCESS 0
#define MPI_UNDEFINED (-32766)
#endif

#endif
