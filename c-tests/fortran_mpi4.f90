! ranks: 2. What MPI 4.0 added to mpi_f08: large counts, sessions, and strings with a length argument.
! abis: standard mpich
program fortran_mpi4
  use mpi_f08
  implicit none
  integer, parameter :: large = MPI_COUNT_KIND
  type(MPI_Session) :: session
  type(MPI_Comm) :: comm

  call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session)
  call process_sets
  call large_counts
  call sized_strings
  call MPI_Comm_free(comm)
  call MPI_Session_finalize(session)

contains
  include 'check.inc'

  subroutine process_sets
    character(len=255) :: name
    type(MPI_Group) :: group
    integer :: length
    length = 0
    call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, name)
    call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, name)
    call check(name == 'mpi://WORLD' .and. length == 11, 'a length does not count the NUL')
    call MPI_Group_from_session_pset(session, name, group)
    call MPI_Comm_create_from_group(group, 'fortran', MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, comm)
    call MPI_Group_free(group)
  end subroutine

  subroutine large_counts
    type(MPI_Datatype) :: vast
    integer(large) :: bytes, integers, addresses, counts, types
    integer :: rank, combiner, got(5)
    call MPI_Type_contiguous(3_large * 2**30, MPI_INTEGER, vast)
    call MPI_Type_size(vast, bytes)
    call MPI_Type_get_envelope(vast, integers, addresses, counts, types, combiner)
    call check(bytes == 12_large * 2**30 .and. counts == 1, 'a datatype past 2**31 items')
    call MPI_Type_free(vast)

    call MPI_Comm_rank(comm, rank)
    got = -1
    call MPI_Allgatherv([rank, rank], 2_large, MPI_INTEGER, got, [2_large, 2_large], &
                        [3_MPI_ADDRESS_KIND, 0_MPI_ADDRESS_KIND], MPI_INTEGER, comm)
    call check(all(got == [1, 1, -1, 0, 0]), 'arrays of large counts')
  end subroutine

  subroutine sized_strings
    type(MPI_Info) :: info
    character(len=10) :: value
    integer :: length
    logical :: found
    call MPI_Info_create(info)
    call MPI_Info_set(info, 'key', 'abcdef')
    length = 4
    call MPI_Info_get_string(info, 'key', length, value, found)
    call check(found .and. value == 'abcd' .and. length == 6, 'the whole length, and as much text as was asked for')
    call MPI_Info_get_string(info, 'other', length, value, found)
    call check(.not. found .and. length == 6, 'a missing key leaves the length')
    call MPI_Info_free(info)
  end subroutine
end program
