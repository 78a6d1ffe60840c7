! ranks: 2. Arrays of default integers, pairs and logicals, and with 8-byte ones the values that need them.
! abis: standard
! One file may use all three interfaces.
module with_f08
  use mpi_f08
contains
  subroutine wait_for_nothing
    type(MPI_Request) :: requests(1)
    requests = MPI_REQUEST_NULL
    call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE)
    if (MPI_STATUSES_IGNORE(1)%MPI_TAG /= 0) error stop 'MPI_STATUSES_IGNORE was written'
  end subroutine
end module

module with_header
contains
  logical function sizes_are_right()
    implicit none
    include 'mpif.h'
    integer(kind=2) :: short
    complex(kind=8) :: cube(2, 2, 2)
    integer :: bytes(3), line(3), e
    call MPI_Sizeof(short, bytes(1), e)
    call MPI_Sizeof(cube, bytes(2), e)
    call MPI_Sizeof(line, bytes(3), e)
    sizes_are_right = all(bytes == [2, 16, kind(0)])
  end function
end module

program fortran_integers
  use with_f08, only: wait_for_nothing
  use with_header
  use mpi
  implicit none
  integer :: rank, e

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call check(sizes_are_right(), 'MPI_SIZEOF of mpif.h')
  call wait_for_nothing
  call reductions
  call groups_and_graphs
  call datatypes
  if (bit_size(rank) == 64) call beyond_32_bits(ishft(1, bit_size(rank) / 2))
  call MPI_Finalize(e)

contains
  include 'check.inc'

  subroutine reductions
    integer :: pairs(2, 2), gathered(3)
    logical :: truths(2)
    pairs = reshape([huge(0) - rank, -1 - rank, rank, 7], shape(pairs))
    call MPI_Allreduce(MPI_IN_PLACE, pairs, 2, MPI_2INTEGER, MPI_MAXLOC, MPI_COMM_WORLD, e)
    call check(all(pairs(:, 1) == [huge(0), -1]) .and. all(pairs(:, 2) == [1, 7]), 'MPI_2INTEGER')
    truths = [rank == 0, .true.]
    call MPI_Allreduce(MPI_IN_PLACE, truths, 2, MPI_LOGICAL, MPI_LAND, MPI_COMM_WORLD, e)
    call check(.not. truths(1) .and. truths(2), 'MPI_LOGICAL')
    gathered = 9
    call MPI_Allgatherv(-rank, 1, MPI_INTEGER, gathered, [1, 1], [2, 0], MPI_INTEGER, MPI_COMM_WORLD, e)
    call check(all(gathered == [-1, 9, 0]), 'counts and displacements')
  end subroutine

  subroutine groups_and_graphs
    integer :: world, reversed, places(2), graph, ends(3), edges(3), weights(1), sizes(2), grid, line, found
    call MPI_Comm_group(MPI_COMM_WORLD, world, e)
    call MPI_Group_range_incl(world, 1, reshape([1, 0, -1], [3, 1]), reversed, e)
    call MPI_Group_translate_ranks(world, 2, [0, MPI_PROC_NULL], reversed, places, e)
    call check(all(places == [1, MPI_PROC_NULL]), 'ranges and ranks')

    call MPI_Graph_create(MPI_COMM_WORLD, 2, [1, 2], [1, 0], .false., graph, e)
    edges = huge(0)
    call MPI_Graph_get(graph, 3, 3, ends, edges, e)
    call check(all(ends(:2) == [1, 2]) .and. all(edges == [1, 0, huge(0)]), 'a graph, and nothing after it')
    call MPI_Dist_graph_create(MPI_COMM_WORLD, 1, [rank], [1], [1 - rank], [5 + rank], MPI_INFO_NULL, .false., graph, e)
    call MPI_Dist_graph_neighbors(graph, 1, ends, weights, 1, edges, places, e)
    call check(ends(1) == 1 - rank .and. weights(1) == 6 - rank .and. places(1) == 5 + rank, 'weights')

    sizes = [1, 0]
    call MPI_Dims_create(2, 2, sizes, e)
    call MPI_Cart_create(MPI_COMM_WORLD, 2, sizes, [.false., .true.], .false., grid, e)
    call MPI_Cart_rank(grid, [0, -1], found, e)
    call MPI_Cart_sub(grid, [.false., .true.], line, e)
    call MPI_Comm_size(line, sizes(1), e)
    call check(found == 1 .and. all(sizes == 2), 'a grid')
  end subroutine

  subroutine datatypes
    integer :: part, integers, addresses, types, combiner, numbers(8), old(1)
    integer(MPI_ADDRESS_KIND) :: none(1)
    call MPI_Type_create_subarray(2, [4, 5], [2, 3], [1, 0], MPI_ORDER_FORTRAN, MPI_INTEGER, part, e)
    call MPI_Type_get_envelope(part, integers, addresses, types, combiner, e)
    call MPI_Type_get_contents(part, integers, addresses, types, numbers, none, old, e)
    call check(all(numbers == [2, 4, 5, 2, 3, 1, 0, MPI_ORDER_FORTRAN]) .and. old(1) == MPI_INTEGER, 'contents')
  end subroutine

  subroutine beyond_32_bits(vast)
    integer, intent(in) :: vast
    integer :: datatype, bytes, comm, class
    call MPI_Type_contiguous(vast, MPI_INTEGER, datatype, e)
    call MPI_Type_size(datatype, bytes, e)
    call check(bytes == 8 * vast, 'a large count')
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, e)
    call MPI_Comm_split(MPI_COMM_WORLD, vast, 0, comm, e)
    call MPI_Error_class(e, class, bytes)
    call check(class == MPI_ERR_VALUE_TOO_LARGE, 'a colour is not cut short')
  end subroutine
end program
