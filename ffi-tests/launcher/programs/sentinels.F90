! Counts the sentinels that MPI takes for ordinary variables. MODULE names a module, or else mpif.h is used.
integer(c_int) function missed() bind(C, name='missed')
  use, intrinsic :: iso_c_binding, only: c_int
#ifdef MODULE
  use MODULE
#endif
  implicit none
#ifndef MODULE
  include 'mpif.h'
#endif
#ifdef F08
#define HANDLE(kind) type(kind)
#define TAG(status) status%MPI_TAG
#define FIRST_TAG(statuses) statuses(1)%MPI_TAG
#else
#define HANDLE(kind) integer
#define TAG(status) status(MPI_TAG)
#define FIRST_TAG(statuses) statuses(MPI_TAG, 1)
#endif
  HANDLE(MPI_Comm) :: graph
  HANDLE(MPI_Request) :: requests(1)
  integer(MPI_ADDRESS_KIND) :: address
  integer :: total, copy, edges, error
  logical :: weighted

  total = 21
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Get_address(MPI_BOTTOM, address, error)
  call MPI_Irecv(copy, 1, MPI_INTEGER, 0, 7, MPI_COMM_SELF, requests(1), error)
  call MPI_Sendrecv_replace(total, 1, MPI_INTEGER, 0, 7, MPI_PROC_NULL, 7, MPI_COMM_SELF, MPI_STATUS_IGNORE, error)
  call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, error)
  call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 1, [0], MPI_UNWEIGHTED, 1, [0], MPI_UNWEIGHTED, MPI_INFO_NULL, &
                                      .false., graph, error)
  call MPI_Dist_graph_neighbors_count(graph, edges, copy, weighted, error)
  call MPI_Comm_free(graph, error)
  missed = count([total /= 42, address /= 0, TAG(MPI_STATUS_IGNORE) /= 0, FIRST_TAG(MPI_STATUSES_IGNORE) /= 0, weighted])
end function
