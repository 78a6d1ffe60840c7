/* What differs between the ABIs: C's types and constants, and where Fortran's sentinels lie. */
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
typedef struct status MPI_Status;
typedef intptr_t MPI_Aint;
typedef int64_t MPI_Offset, MPI_Count;
#define MPI_SUCCESS 0
#define MPI_UNDEFINED (-32766)
#endif

/* Programs define these objects too, and theirs win: the library reaches them through the GOT. */
#ifdef TERCET_ABI_mpich
#define SENTINELS(each) \
    each(int, mpipriv1_, 7) each(int, mpipriv2_, 6) each(char, mpiprivc_, 2) \
    each(int, mpifcmb5_, 1) each(int, mpifcmb9_, 1) each(int, mpifcmba_, 1) \
    each(int, MPIR_F08_MPI_BOTTOM, 1) each(int, MPIR_F08_MPI_IN_PLACE, 1) \
    each(int, MPIR_F08_MPI_STATUS_IGNORE_OBJ, 5) each(int, MPIR_F08_MPI_STATUSES_IGNORE_OBJ, 5) \
    each(int, LINKED(buffer_automatic), 1) each(int, LINKED(errcodes_ignore), 1) \
    each(int, LINKED(unweighted), 1) each(int, LINKED(weights_empty), 1) \
    each(char, LINKED(argv_null), 1) each(char, LINKED(argvs_null), 1)
#define LINKED(name) __mpi_f08_link_constants_MOD_mpi_##name

/* Each sentinel's address for mpif.h and `use mpi`, then for mpi_f08. */
#define OLD(name) OLD_##name
#define OLD_bottom mpipriv1_
#define OLD_in_place (mpipriv1_ + 1)
#define OLD_status_ignore (mpipriv1_ + 2)
#define OLD_statuses_ignore mpipriv2_
#define OLD_errcodes_ignore (mpipriv2_ + 5)
#define OLD_argvs_null mpiprivc_
#define OLD_argv_null (mpiprivc_ + 1)
#define OLD_unweighted mpifcmb5_
#define OLD_weights_empty mpifcmb9_
#define OLD_buffer_automatic mpifcmba_
#define F08(name) LINKED(name)
#define __mpi_f08_link_constants_MOD_mpi_bottom MPIR_F08_MPI_BOTTOM
#define __mpi_f08_link_constants_MOD_mpi_in_place MPIR_F08_MPI_IN_PLACE
#define __mpi_f08_link_constants_MOD_mpi_status_ignore MPIR_F08_MPI_STATUS_IGNORE_OBJ
#define __mpi_f08_link_constants_MOD_mpi_statuses_ignore MPIR_F08_MPI_STATUSES_IGNORE_OBJ
#else
#define SENTINELS(each) \
    each(int, OLD(bottom), 1) each(int, OLD(in_place), 1) each(int, OLD(buffer_automatic), 1) \
    each(int, OLD(status_ignore), STATUS_WORDS) each(int, OLD(statuses_ignore), STATUS_WORDS) \
    each(int, OLD(errcodes_ignore), 1) each(int, OLD(unweighted), 1) each(int, OLD(weights_empty), 1) \
    each(char, OLD(argv_null), 1) each(char, OLD(argvs_null), 1)
#define OLD(name) mpi_fortran_##name##_
#define F08(name) OLD(name)
#endif

#define DECLARE_SENTINEL(type, name, length) extern type name[length];
SENTINELS(DECLARE_SENTINEL)
#define IS_SENTINEL(name, address) ((const void *)(address) == OLD(name) || (const void *)(address) == F08(name))

#endif
