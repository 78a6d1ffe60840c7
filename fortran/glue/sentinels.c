/* The objects whose addresses stand for MPI_BOTTOM, MPI_STATUS_IGNORE and their like. */
#include "family.h"

/* The linker warns if a program's common block is more aligned than ours. */
#define DEFINE_SENTINEL(type, name, length) _Alignas(64) type name[length];
SENTINELS(DEFINE_SENTINEL)

/* How C code recognises them. */
int *MPI_F_STATUS_IGNORE = OLD(status_ignore), *MPI_F_STATUSES_IGNORE = OLD(statuses_ignore);
#ifdef TERCET_ABI_standard
MPI_F08_status *MPI_F08_STATUS_IGNORE = (void *)F08(status_ignore);
MPI_F08_status *MPI_F08_STATUSES_IGNORE = (void *)F08(statuses_ignore);
#else
void *MPI_F08_STATUS_IGNORE = F08(status_ignore), *MPI_F08_STATUSES_IGNORE = F08(statuses_ignore);
#endif

#ifdef TERCET_ABI_mpich
/* Profiling tools that wrap MPICH's Fortran calls read these. */
void *MPIR_F_MPI_BOTTOM = OLD(bottom), *MPIR_F_MPI_IN_PLACE = OLD(in_place);
#endif
