! ranks: 1 3. Array sections of mpi_f08 in blocking, nonblocking, persistent and one-sided calls.
! abis: standard mpich
program fortran_sections
  use mpi_f08
  implicit none
  integer, asynchronous :: cube(6, 5, 4)
  integer :: start(6, 5, 4), want(6, 5, 4), rank, ranks, i

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call check(MPI_SUBARRAYS_SUPPORTED, 'MPI_SUBARRAYS_SUPPORTED')
  start = reshape([(i, i = 1, 120)], shape(start))
  call every_count(6, 1, -2)
  call every_count(2, 4, 1)
  call every_count(1, 6, 1)
  call datatypes_across_gaps
  call collectives
  call one_sided
  call one_sided_across_gaps
  call partitioned
  call files
  call refusals
  call MPI_Finalize()

contains
  include 'check.inc'

  subroutine reset
    cube = start
    want = start
  end subroutine

  ! A count below the section's size takes its first elements, and nothing else changes.
  subroutine every_count(first, last, step)
    integer, intent(in) :: first, last, step
    integer, allocatable, asynchronous :: line(:)
    integer, allocatable :: flat(:)
    type(MPI_Request) :: request
    type(MPI_Status) :: status
    integer :: n, items
    allocate (flat(size(start(first:last:step, 1:5:2, 4:2:-1))), line(120))
    do n = 0, size(flat)
      call reset
      flat(:) = pack(start(first:last:step, 1:5:2, 4:2:-1), .true.)
      call MPI_Isend(cube(first:last:step, 1:5:2, 4:2:-1), n, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)
      call MPI_Recv(line, 120, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      call check(all(line(:n) == flat(:n)), 'sending a section')

      call MPI_Irecv(cube(first:last:step, 1:5:2, 4:2:-1), n, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)
      flat(:n) = -flat(:n)
      call MPI_Send(flat, n, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
      call MPI_Wait(request, status)
      call MPI_Get_count(status, MPI_INTEGER, items)
      want(first:last:step, 1:5:2, 4:2:-1) = reshape(flat, [size(flat) / 9, 3, 3])
      call check(all(cube == want) .and. items == n, 'receiving into a section')
    end do
  end subroutine

  ! Two receives are pending in one section, each with a datatype that spans its gaps.
  subroutine datatypes_across_gaps
    type(MPI_Datatype) :: rows(2)
    type(MPI_Request) :: requests(2)
    logical :: cancelled
    type(MPI_Status) :: status
    integer :: row
    call reset
    do row = 1, 2
      call MPI_Type_create_subarray(2, [5, 4], [1, 4], [row - 1, 0], MPI_ORDER_FORTRAN, MPI_INTEGER, rows(row))
      call MPI_Type_commit(rows(row))
      call MPI_Irecv(cube(3, :, :), 1, rows(row), 0, row, MPI_COMM_SELF, requests(row))
    end do
    do row = 1, 2
      want(3, row, :) = -row * [1, 2, 3, 4]
      call MPI_Send(want(3, row, :), 4, MPI_INTEGER, 0, row, MPI_COMM_SELF)
    end do
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call check(all(cube == want), 'receives that share a section')

    call MPI_Irecv(cube(3, :, :), 1, rows(1), 0, 0, MPI_COMM_SELF, requests(1))
    call MPI_Cancel(requests(1))
    call MPI_Wait(requests(1), status)
    call MPI_Test_cancelled(status, cancelled)
    call check(cancelled .and. all(cube == want), 'cancelling such a receive')

    call MPI_Issend(cube(3, :, :), 1, rows(2), 0, 0, MPI_COMM_SELF, requests(1))
    call MPI_Request_free(requests(1))
    call MPI_Recv(want(1, 1, :), 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE)
    call check(all(want(1, 1, :) == [-2, -4, -6, -8]), 'a freed send still arrives')
    call MPI_Type_free(rows(1))
    call MPI_Type_free(rows(2))
  end subroutine

  subroutine collectives
    type(MPI_Request) :: request
    integer :: round
    call reset
    call MPI_Allgather(rank, 1, MPI_INTEGER, cube(2, :, 2), 1, MPI_INTEGER, MPI_COMM_WORLD)
    want(2, :ranks, 2) = [(i, i = 0, ranks - 1)]
    call check(all(cube == want), 'gathering into a section')

    call reset
    call MPI_Iallreduce(cube(1, :, 1), cube(5:1:-1, 2, 3), 5, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    want(5:1:-1, 2, 3) = ranks * start(1, :, 1)
    call check(all(cube == want), 'a nonblocking reduction between two layouts')

    call MPI_Allreduce_init(MPI_IN_PLACE, cube(4, 4, :), 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, request)
    do round = 1, 3
      cube(4, 4, :) = round
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      call check(all(cube(4, 4, :) == round * ranks), 'each start reads the section anew')
    end do
    call MPI_Request_free(request)
  end subroutine

  subroutine one_sided
    type(MPI_Win) :: win
    integer, asynchronous :: exposed(5)
    call reset
    exposed = 0
    call MPI_Win_create(exposed, 5_MPI_ADDRESS_KIND * kind(0), 4, MPI_INFO_NULL, MPI_COMM_WORLD, win)
    call MPI_Win_fence(0, win)
    call MPI_Accumulate(cube(1, :, 1), 5, MPI_INTEGER, 0, 0_MPI_ADDRESS_KIND, 5, MPI_INTEGER, MPI_SUM, win)
    call MPI_Win_fence(0, win)
    call MPI_Get(cube(6, :, 4), 5, MPI_INTEGER, 0, 0_MPI_ADDRESS_KIND, 5, MPI_INTEGER, win)
    call MPI_Win_fence(0, win)
    want(6, :, 4) = ranks * start(1, :, 1)
    call check(all(cube == want), 'accumulating from a section and getting into one')
    call MPI_Win_free(win)
  end subroutine

  ! Each item, and even each pair, has a gap inside.
  subroutine one_sided_across_gaps
    integer(MPI_ADDRESS_KIND), parameter :: zero = 0
    type(MPI_Win) :: win
    type(MPI_Datatype) :: ends
    integer, asynchronous :: exposed(4)
    call reset
    exposed = 0
    call MPI_Type_vector(2, 1, 4, MPI_INTEGER, ends)
    call MPI_Type_commit(ends)
    call MPI_Win_create(exposed, 4_MPI_ADDRESS_KIND * kind(0), 4, MPI_INFO_NULL, MPI_COMM_WORLD, win)
    call MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win)
    call MPI_Put(cube(1, :, 1:2), 2, ends, rank, zero, 4, MPI_INTEGER, win)
    call MPI_Win_flush(rank, win)
    call check(all(exposed == [1, 25, 31, 55]), 'putting items that span gaps')
    call MPI_Get_accumulate(cube(2, 5:1:-1, 1), 1, ends, cube(3, :, 1), 1, ends, rank, zero, 2, MPI_INTEGER, MPI_SUM, win)
    call MPI_Win_flush(rank, win)
    want(3, 1:5:4, 1) = [1, 25]
    call check(all(exposed == [27, 27, 31, 55]) .and. all(cube == want), 'accumulating such items')
    call MPI_Accumulate(cube(1, 1:4, 4), 2, MPI_2INTEGER, rank, zero, 2, MPI_2INTEGER, MPI_MAXLOC, win)
    call MPI_Fetch_and_op(cube(4, :, 1), cube(5, :, 1), MPI_2INTEGER, rank, zero, MPI_MINLOC, win)
    call MPI_Win_unlock(rank, win)
    want(5, 1:2, 1) = [91, 97]
    call check(all(exposed == [4, 10, 103, 109]) .and. all(cube == want), 'pairs that span gaps')
    call MPI_Win_free(win)
    call MPI_Type_free(ends)
  end subroutine

  subroutine partitioned
    type(MPI_Request) :: requests(2)
    integer(MPI_COUNT_KIND), parameter :: four = 4, ten = 10
    call reset
    call MPI_Psend_init(cube(1, :, :), 5, four, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, requests(1))
    call MPI_Precv_init(cube(2, :, :), 2, ten, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, requests(2))
    call MPI_Startall(2, requests)
    cube(1, :, :) = -cube(1, :, :)
    call MPI_Pready_range(0, 4, requests(1))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call check(all(cube(2, :, :) == -start(1, :, :)) .and. all(cube(3:, :, :) == start(3:, :, :)), 'partitions')
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
  end subroutine

  subroutine files
    type(MPI_File) :: file
    type(MPI_Datatype) :: three
    call reset
    call MPI_Type_contiguous(3, MPI_INTEGER, three)
    call MPI_Type_commit(three)
    call MPI_File_open(MPI_COMM_WORLD, 'sections.data', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                       MPI_INFO_NULL, file)
    call MPI_File_set_view(file, 100_MPI_OFFSET_KIND * rank, MPI_INTEGER, MPI_INTEGER, 'external32', MPI_INFO_NULL)
    call MPI_File_write_all_begin(file, cube(1, 1:3, :), 4, three)
    call MPI_File_write_all_end(file, cube(1, 1:3, :), MPI_STATUS_IGNORE)
    call MPI_File_read_at_all_begin(file, 0_MPI_OFFSET_KIND, cube(6, 5:3:-1, :), 4, three)
    call MPI_File_read_at_all_end(file, cube(6, 5:3:-1, :), MPI_STATUS_IGNORE)
    want(6, 5:3:-1, :) = start(1, 1:3, :)
    call check(all(cube == want), 'split collectives')
    call MPI_File_close(file)
    call MPI_Type_free(three)
  end subroutine

  subroutine refusals
    type(MPI_Win) :: win
    integer :: code, class
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
    call MPI_Send(cube(1, :, 1), 6, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, code)
    call MPI_Error_class(code, class)
    call check(class == MPI_ERR_COUNT, 'a count beyond the section is refused')
    call MPI_Win_create(cube(1, :, 1), 20_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, code)
    call MPI_Error_class(code, class)
    call check(class == MPI_ERR_BUFFER, 'a window over gaps is refused')
  end subroutine
end program
