! Conway's Game of Life on a torus. Each rank owns a band of rows, and trades its outer rows,
! which are strided array sections, with its neighbours.
!
!     mpifort -O2 life.f90 -o life && mpiexec -n 4 ./life
program life
  use mpi_f08
  implicit none
  integer, parameter :: side = 64
  integer, allocatable, asynchronous :: cells(:, :)
  integer, allocatable :: start(:, :), around(:, :)
  type(MPI_Comm) :: ring
  type(MPI_Request) :: requests(4)
  integer :: rank, ranks, above, below, rows, step, counts(2)

  call MPI_Init()
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.true.], .true., ring)
  call MPI_Comm_rank(ring, rank)
  call MPI_Cart_shift(ring, 0, 1, above, below)
  rows = side * (rank + 1) / ranks - side * rank / ranks
  if (rows < 3) error stop 'too many ranks for this board'

  allocate (cells(0:rows + 1, side), start(rows, side), around(rows, side), source=0)
  if (rank == 0) start(1:3, 1:3) = reshape([0, 0, 1, 1, 0, 1, 0, 1, 1], [3, 3])
  cells(1:rows, :) = start

  ! A glider moves one cell diagonally in four steps, so this takes it once round the torus.
  do step = 1, 4 * side
    call MPI_Irecv(cells(0, :), side, MPI_INTEGER, above, 0, ring, requests(1))
    call MPI_Irecv(cells(rows + 1, :), side, MPI_INTEGER, below, 1, ring, requests(2))
    call MPI_Isend(cells(rows, :), side, MPI_INTEGER, below, 0, ring, requests(3))
    call MPI_Isend(cells(1, :), side, MPI_INTEGER, above, 1, ring, requests(4))
    call MPI_Waitall(4, requests, MPI_STATUSES_IGNORE)
    around = cells(0:rows - 1, :) + cells(1:rows, :) + cells(2:rows + 1, :)
    around = around + cshift(around, 1, 2) + cshift(around, -1, 2) - cells(1:rows, :)
    cells(1:rows, :) = merge(1, 0, around == 3 .or. (around == 2 .and. cells(1:rows, :) == 1))
  end do

  counts = [sum(cells(1:rows, :)), count(cells(1:rows, :) /= start)]
  call MPI_Allreduce(MPI_IN_PLACE, counts, 2, MPI_INTEGER, MPI_SUM, ring)
  if (rank == 0) print '(i0, a, i0, a)', counts(1), ' cells live, and ', counts(2), ' differ from the start'
  call MPI_Finalize()
  if (counts(2) /= 0) error stop
end program
