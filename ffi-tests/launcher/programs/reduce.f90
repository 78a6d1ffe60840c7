! One MPI_Allreduce, for a profiling tool to see or not.
program reduce
  use mpi
  implicit none
  integer :: ranks, error
  call MPI_Init(error)
  call MPI_Allreduce(1, ranks, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  print '(a, i0)', 'ranks: ', ranks
  call MPI_Finalize(error)
end program
