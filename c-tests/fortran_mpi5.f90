! ranks: 1. What only our own modules have: MPI 4.1 and 5.0, and both modules in one program.
! abis: standard
module old_style
  implicit none
contains
  integer function tag_of(typed)
    use mpi
    type(MPI_Status), intent(in) :: typed
    integer :: status(MPI_STATUS_SIZE), e
    call MPI_Status_f082f(typed, status, e)
    tag_of = status(MPI_TAG)
  end function

  subroutine allocate_with_c_pointer(address)
    use mpi
    use, intrinsic :: iso_c_binding, only: c_ptr
    type(c_ptr) :: address
    integer :: e
    call MPI_Alloc_mem(size=4_MPI_ADDRESS_KIND, info=MPI_INFO_NULL, baseptr=address, ierror=e)
  end subroutine
end module

module conversions
  use mpi_f08
  use, intrinsic :: iso_c_binding, only: c_ptr, c_f_pointer
  implicit none
contains
  subroutine negate(userbuf, datatype, count, filebuf, position, extra_state, ierror)
    type(c_ptr), value :: userbuf, filebuf
    type(MPI_Datatype) :: datatype
    integer :: count, ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: extra_state
    integer, pointer :: user(:), file(:)
    call c_f_pointer(userbuf, user, [position + count])
    call c_f_pointer(filebuf, file, [count])
    file = -user(position + 1:)
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
  end subroutine

  subroutine fixed_extent(datatype, extent, extra_state, ierror)
    type(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: extent, extra_state
    integer :: ierror
    extent = extra_state
    ierror = MPI_SUCCESS
  end subroutine
end module

program fortran_mpi5
  use conversions
  use old_style
  use, intrinsic :: iso_c_binding
  implicit none
  type(MPI_Request) :: requests(2)
  type(MPI_Status) :: status
  type(c_ptr) :: address
  integer, pointer :: cell
  integer :: major, minor, which, bytes
  logical :: done

  call MPI_Init()
  call MPI_Abi_get_version(major, minor)
  call check(major == MPI_ABI_VERSION .and. MPI_VERSION == 5, 'versions')
  call allocate_with_c_pointer(address)
  call c_f_pointer(address, cell)

  call MPI_Comm_attach_buffer(MPI_COMM_SELF, MPI_BUFFER_AUTOMATIC, 0)
  call MPI_Bsend(17, 1, MPI_INTEGER, 0, 9, MPI_COMM_SELF)
  requests = MPI_REQUEST_NULL
  call MPI_Irecv(cell, 1, MPI_INTEGER, 0, 9, MPI_COMM_SELF, requests(2))
  done = .false.
  do while (.not. done)
    call MPI_Request_get_status_any(2, requests, which, done, status)
  end do
  call check(which == 2 .and. tag_of(status) == 9, 'MPI_Request_get_status_any')
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
  call check(cell == 17 .and. all(requests == MPI_REQUEST_NULL), 'a buffered send')
  call MPI_Comm_detach_buffer(MPI_COMM_SELF, address, bytes)
  call check(c_associated(address, c_loc(MPI_BUFFER_AUTOMATIC)), 'MPI_BUFFER_AUTOMATIC comes back')

  call own_representation
  call MPI_Free_mem(cell)
  call MPI_Finalize()

contains
  include 'check.inc'

  subroutine own_representation
    type(MPI_File) :: file
    integer :: got, line(5)
    call MPI_Register_datarep('negated ', MPI_CONVERSION_FN_NULL, negate, fixed_extent, int(kind(0), MPI_ADDRESS_KIND))
    call MPI_File_open(MPI_COMM_SELF, 'mpi5.dat', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                       MPI_INFO_NULL, file)
    call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'negated', MPI_INFO_NULL)
    call MPI_File_write(file, 21, 1, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_read_at(file, 0_MPI_OFFSET_KIND, got, 1, MPI_INTEGER, MPI_STATUS_IGNORE)
    call check(got == -21, 'converted on writing, and not on reading')
    line = [1, 2, 3, 4, 5]
    call MPI_File_write(file, line(1:5:2), 3, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_read_at(file, 2_MPI_OFFSET_KIND, line(2:4:2), 2, MPI_INTEGER, MPI_STATUS_IGNORE)
    call check(all(line == [1, -3, 3, -5, 5]), 'a conversion sees no gaps of a section')
    call MPI_File_close(file)
  end subroutine
end program
