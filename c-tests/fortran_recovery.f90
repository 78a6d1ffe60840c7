! ranks: 2. Revoking, agreeing and shrinking, with results that come after the call has returned.
! abis: standard
program recovery
  use mpi_f08
  use mpi_f08_ext
  implicit none
  type(MPI_Comm) :: comm, copy
  type(MPI_Comm), asynchronous :: living
  type(MPI_Group) :: failed
  type(MPI_Request) :: requests(2)
  integer, asynchronous :: flag
  integer :: rank, e, class, count
  logical :: revoked
  call MPI_Init()
  call MPI_Comm_dup(MPI_COMM_WORLD, comm)
  call MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN)
  call MPI_Comm_rank(comm, rank)
  if (rank == 1) call MPIX_Comm_revoke(comm)
  call MPI_Barrier(comm, e)
  call MPI_Error_class(e, class)
  call MPIX_Comm_is_revoked(comm, revoked)
  call check(class == MPIX_ERR_REVOKED .and. revoked, 'the communicator is revoked')
  flag = not(rank + 1)
  call MPIX_Comm_iagree(comm, flag, requests(1))
  call MPIX_Comm_ishrink(comm, living, requests(2))
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
  call check(flag == not(3), 'the flags are combined')
  call MPIX_Comm_shrink(living, copy)
  call MPIX_Comm_agree(copy, flag, e)
  call MPIX_Comm_ack_failed(copy, 2, count)
  call MPIX_Comm_get_failed(copy, failed)
  call check(e == MPI_SUCCESS .and. count == 0 .and. failed == MPI_GROUP_EMPTY, 'nobody has failed')
  call MPI_Finalize()
contains
  include 'check.inc'
end program
