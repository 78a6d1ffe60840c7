! ranks: 2. Spawning from Fortran: lists of arguments, which only the root has, and their sentinels.
program fortran_spawn
  use mpi_f08
  implicit none
  type(MPI_Comm) :: other
  character(len=4096) :: self
  character(len=12) :: arguments(2, 3), own(2)
  integer :: rank, codes(2)

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_get_parent(other)
  if (other /= MPI_COMM_NULL) then
    call get_command_argument(1, own(1))
    call get_command_argument(2, own(2))
    call MPI_Send(own, 24, MPI_CHARACTER, 0, 0, other)
    call MPI_Comm_disconnect(other)
  else
    call get_command_argument(0, self)
    arguments = 'no end'
    if (rank == 0) arguments = reshape([character(len=12) :: ' two words', 'b', 'a', '', '', ''], [2, 3])

    call MPI_Comm_spawn(self, arguments(1, :), 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, other, MPI_ERRCODES_IGNORE)
    call expect(0, 'two words', 'a')
    call MPI_Comm_disconnect(other)

    call MPI_Comm_spawn(self, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, other, MPI_ERRCODES_IGNORE)
    call expect(0, '', '')
    call MPI_Comm_disconnect(other)

    codes = -1
    call MPI_Comm_spawn_multiple(2, [self, self], arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, &
                                 MPI_COMM_WORLD, other, codes)
    call check(rank /= 0 .or. all(codes == MPI_SUCCESS), 'error codes')
    call expect(0, 'two words', 'a')
    call expect(1, 'b', '')
    call MPI_Comm_disconnect(other)
  end if
  call MPI_Finalize()

contains
  include 'check.inc'

  subroutine expect(child, first, second)
    integer, intent(in) :: child
    character(len=*), intent(in) :: first, second
    if (rank /= 0) return
    call MPI_Recv(own, 24, MPI_CHARACTER, child, 0, other, MPI_STATUS_IGNORE)
    call check(own(1) == first .and. own(2) == second, 'a child gets its arguments')
  end subroutine
end program
