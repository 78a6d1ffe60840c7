! ranks: 1 3. `use mpi`: callbacks, arrays of handles, logicals, weights, windows and files.
module callbacks
  use mpi
  implicit none
  integer, parameter :: aint = MPI_ADDRESS_KIND
  integer :: seen_type = 0, seen_comm = 0, seen_code = 0
  integer(aint) :: deleted = 0, freed = 0
contains
  subroutine add_squares(in, inout, length, datatype)
    integer :: length, datatype, in(length), inout(length)
    seen_type = datatype
    inout = inout + in**2
  end subroutine

  subroutine note_error(comm, code)
    integer :: comm, code
    seen_comm = comm
    seen_code = code
  end subroutine

  subroutine add_state(comm, keyval, state, in, out, flag, e)
    integer :: comm, keyval, e
    integer(aint) :: state, in, out
    logical :: flag
    seen_comm = comm
    out = in + state
    flag = .true.
    e = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(comm, keyval, value, state, e)
    integer :: comm, keyval, e
    integer(aint) :: value, state
    deleted = value
    e = MPI_SUCCESS
  end subroutine

  subroutine query(state, status, e)
    integer(aint) :: state
    integer :: status(MPI_STATUS_SIZE), e
    call MPI_Status_set_cancelled(status, .false., e)
    call MPI_Status_set_elements(status, MPI_INTEGER, int(state), e)
  end subroutine

  subroutine release(state, e)
    integer(aint) :: state
    integer :: e
    freed = state
    state = 0
    e = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, e)
    integer(aint) :: state
    logical :: complete
    integer :: e
    e = MPI_SUCCESS
  end subroutine
end module

program fortran_module
  use callbacks
  use, intrinsic :: iso_c_binding
  implicit none
  integer :: rank, ranks, provided, e

  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, e)
  call check(provided >= MPI_THREAD_FUNNELED, 'thread level')
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  call user_functions
  call attributes
  call arrays_of_types
  call topologies
  call windows
  call files
  call MPI_Finalize(e)

contains
  include 'check.inc'

  subroutine user_functions
    integer :: op, handler, comm, request, items, sums(2), status(MPI_STATUS_SIZE)
    integer(aint), volatile :: state
    sums = 1
    state = 6
    call MPI_Op_create(add_squares, .false., op, e)
    call MPI_Reduce_local([2, 3], sums, 2, MPI_INTEGER, op, e)
    call check(all(sums == [5, 10]) .and. seen_type == MPI_INTEGER, 'an operation gets the Fortran datatype')
    call MPI_Op_free(op, e)

    call MPI_Comm_dup(MPI_COMM_WORLD, comm, e)
    call MPI_Comm_create_errhandler(note_error, handler, e)
    call MPI_Comm_set_errhandler(comm, handler, e)
    call MPI_Comm_call_errhandler(comm, MPI_ERR_OTHER, e)
    call check(seen_comm == comm .and. seen_code == MPI_ERR_OTHER, 'a handler gets the Fortran communicator')
    call MPI_Errhandler_free(handler, e)
    call MPI_Comm_free(comm, e)

    call MPI_Grequest_start(query, release, cancel, state, request, e)
    call MPI_Grequest_complete(request, e)
    call MPI_Wait(request, status, e)
    call MPI_Get_count(status, MPI_INTEGER, items, e)
    call check(items == 6 .and. freed == 6 .and. state == 0, 'callbacks read and change the state')
  end subroutine

  subroutine attributes
    integer :: keyval, copy
    integer(aint) :: value
    logical :: found
    call MPI_Comm_create_keyval(add_state, note_deletion, keyval, 5_aint, e)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, 2_aint**40, e)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
    call MPI_Comm_get_attr(copy, keyval, value, found, e)
    call check(found .and. value == 2_aint**40 + 5 .and. seen_comm == MPI_COMM_WORLD, 'the copy callback')
    call MPI_Comm_free(copy, e)
    call check(deleted == 2_aint**40 + 5, 'the delete callback')
  end subroutine

  subroutine arrays_of_types
    integer :: sent(ranks), got(ranks), ones(ranks), places(ranks), types(ranks), i, pair, numbers(3), parts(4), bytes
    integer(aint) :: addresses(2)
    sent = [(100 * rank + i, i = 0, ranks - 1)]
    places = [(kind(0) * i, i = 0, ranks - 1)]
    ones = 1
    types = MPI_INTEGER
    call MPI_Alltoallw(sent, ones, places, types, got, ones, places, types, MPI_COMM_WORLD, e)
    call check(all(got == [(100 * i + rank, i = 0, ranks - 1)]), 'MPI_Alltoallw')
    call MPI_Alltoallw(MPI_IN_PLACE, ones, places, [MPI_DATATYPE_NULL], got, ones, places, types, MPI_COMM_WORLD, e)
    call check(all(got == sent), 'MPI_Alltoallw in place')

    call MPI_Type_create_struct(2, [1, 2], [0_aint, 8_aint], [MPI_LOGICAL, MPI_REAL], pair, e)
    call MPI_Type_get_contents(pair, 3, 2, 2, numbers, addresses, parts, e)
    call check(all(parts(1:2) == [MPI_LOGICAL, MPI_REAL]) .and. addresses(2) == 8, 'MPI_Type_get_contents')
    call MPI_Type_free(pair, e)
    call MPI_Sizeof(addresses, bytes, e)
    call check(bytes == 8, 'MPI_Sizeof')
    call check(MPI_Aint_diff(MPI_Aint_add(addresses(2), 4_aint), 2_aint) == 10, 'functions of addresses')
  end subroutine

  subroutine topologies
    integer :: grid, graph, sizes(2), place(2), in, out, got(1), left, right
    logical :: periodic(2), weighted
    call MPI_Cart_create(MPI_COMM_WORLD, 2, [ranks, 1], [.true., .false.], .false., grid, e)
    call MPI_Cart_get(grid, 2, sizes, periodic, place, e)
    call check(periodic(1) .and. .not. periodic(2) .and. all(place == [rank, 0]), 'arrays of logicals')
    call MPI_Cart_shift(grid, 0, 1, left, right, e)
    call MPI_Comm_free(grid, e)

    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [left], MPI_UNWEIGHTED, 1, [right], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., graph, e)
    call MPI_Dist_graph_neighbors_count(graph, in, out, weighted, e)
    call check(.not. weighted, 'MPI_UNWEIGHTED')
    call MPI_Neighbor_alltoallw([rank], [1], [0_aint], [MPI_INTEGER], got, [1], [0_aint], [MPI_INTEGER], graph, e)
    call check(got(1) == left, 'MPI_Neighbor_alltoallw')
    call MPI_Comm_free(graph, e)
  end subroutine

  subroutine windows
    integer(aint) :: base, value
    integer, pointer :: cell
    integer :: win
    logical :: found
    call MPI_Win_allocate(8_aint, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, win, e)
    call c_f_pointer(transfer(base, c_null_ptr), cell)
    call MPI_Win_get_attr(win, MPI_WIN_BASE, value, found, e)
    call check(found .and. value == base, 'MPI_WIN_BASE is the address')
    call MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, value, found, e)
    call check(found .and. value == 4, 'MPI_WIN_DISP_UNIT is the value')
    call MPI_Win_fence(0, win, e)
    call MPI_Put(rank, 1, MPI_INTEGER, mod(rank + 1, ranks), 0_aint, 1, MPI_INTEGER, win, e)
    call MPI_Win_fence(0, win, e)
    call MPI_F_sync_reg(cell)
    call check(cell == mod(rank + ranks - 1, ranks), 'MPI_Put')
    call MPI_Win_free(win, e)
    call check(win == MPI_WIN_NULL, 'a freed window is null')
  end subroutine

  subroutine files
    integer :: file, got, etype, filetype
    integer(MPI_OFFSET_KIND) :: start
    character(len=MPI_MAX_DATAREP_STRING) :: representation
    call MPI_File_open(MPI_COMM_WORLD, 'fortran module.dat  ', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                       MPI_INFO_NULL, file, e)
    call MPI_File_set_view(file, 8_MPI_OFFSET_KIND * rank, MPI_INTEGER, MPI_INTEGER, 'native ', MPI_INFO_NULL, e)
    call MPI_File_get_view(file, start, etype, filetype, representation, e)
    call check(start == 8 * rank .and. etype == MPI_INTEGER .and. representation == 'native', 'MPI_File_get_view')
    call MPI_File_write_all(file, rank + 7, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_read_at(file, 0_MPI_OFFSET_KIND, got, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call check(got == rank + 7, 'a file gives back what was written')
    call MPI_File_close(file, e)
    call check(file == MPI_FILE_NULL, 'a closed file is null')
  end subroutine
end program
