! ranks: 1 3. mpi_f08: typed handles and their operators, optional IERROR, sentinels and callbacks.
module f08_callbacks
  use mpi_f08
  use, intrinsic :: iso_c_binding, only: c_ptr, c_f_pointer
  implicit none
  type(MPI_File) :: seen_file
contains
  subroutine keep_larger_magnitude(invec, inoutvec, len, datatype)
    type(c_ptr), value :: invec, inoutvec
    integer :: len
    type(MPI_Datatype) :: datatype
    integer, pointer :: in(:), inout(:)
    call c_f_pointer(invec, in, [len])
    call c_f_pointer(inoutvec, inout, [len])
    if (datatype == MPI_INTEGER) inout = merge(in, inout, abs(in) > abs(inout))
  end subroutine

  subroutine note_file(file, error_code)
    type(MPI_File) :: file
    integer :: error_code
    seen_file = file
  end subroutine
end module

program fortran_f08
  use f08_callbacks
  use, intrinsic :: iso_c_binding, only: c_associated
  implicit none
  integer :: rank, ranks

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call handles
  call messages
  call user_functions
  call memory
  call MPI_Finalize()

contains
  include 'check.inc'

  subroutine handles
    type(MPI_Comm) :: copy
    class(*), allocatable :: anything
    integer :: e, bytes
    real(kind=8) :: matrix(2, 2) = 0
    e = -1
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
    call check(e == MPI_SUCCESS .and. copy /= MPI_COMM_WORLD, 'IERROR is set when given')
    allocate (anything, source=copy)
    select type (anything)
    type is (integer)
      call check(.false., 'a handle is not an integer')
    end select
    call MPI_Comm_free(copy)
    call check(copy == MPI_COMM_NULL, 'a freed communicator is null')
    call MPI_Sizeof(matrix, bytes, e)
    call check(bytes == 8 .and. MPI_Wtick() > 0, 'MPI_Sizeof and MPI_Wtick')
  end subroutine

  subroutine messages
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: statuses(2), status
    type(MPI_Message) :: message
    character(len=5), asynchronous :: got, sent
    integer :: items
    sent = 'hello'
    call MPI_Irecv(got, 5, MPI_CHARACTER, MPI_ANY_SOURCE, 3, MPI_COMM_WORLD, requests(1))
    call MPI_Isend(sent, 5, MPI_CHARACTER, mod(rank + 1, ranks), 3, MPI_COMM_WORLD, requests(2))
    call MPI_Waitall(2, requests, statuses)
    call MPI_Get_count(statuses(1), MPI_CHARACTER, items)
    call check(got == 'hello' .and. items == 5, 'characters as a buffer')
    call check(statuses(1)%MPI_SOURCE == mod(rank + ranks - 1, ranks) .and. statuses(1)%MPI_TAG == 3, 'status fields')
    call check(requests(1) == MPI_REQUEST_NULL, 'a request is spent')

    call MPI_Isend(sent, 2, MPI_CHARACTER, 0, 8, MPI_COMM_SELF, requests(1))
    call MPI_Mprobe(0, MPI_ANY_TAG, MPI_COMM_SELF, message, status)
    call MPI_Mrecv(got, 5, MPI_CHARACTER, message, MPI_STATUS_IGNORE)
    call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE)
    call check(status%MPI_TAG == 8 .and. message == MPI_MESSAGE_NULL, 'a matched probe')
  end subroutine

  subroutine user_functions
    type(MPI_Op) :: op
    type(MPI_Errhandler) :: handler
    type(MPI_Datatype) :: copy, again
    type(MPI_File) :: file
    integer(MPI_ADDRESS_KIND) :: value
    integer :: extreme, keyval
    logical :: found
    extreme = -rank
    call MPI_Op_create(keep_larger_magnitude, .true., op)
    call MPI_Allreduce(MPI_IN_PLACE, extreme, 1, MPI_INTEGER, op, MPI_COMM_WORLD)
    call check(extreme == 1 - ranks, 'an operation, in place')
    call MPI_Op_free(op)

    call MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, keyval, 0_MPI_ADDRESS_KIND)
    call MPI_Type_dup(MPI_REAL, copy)
    call MPI_Type_set_attr(copy, keyval, -2_MPI_ADDRESS_KIND**40)
    call MPI_Type_dup(copy, again)
    call MPI_Type_get_attr(again, keyval, value, found)
    call check(found .and. value == -2_MPI_ADDRESS_KIND**40, 'MPI_TYPE_DUP_FN')
    call MPI_Type_free(again)
    call MPI_Type_free(copy)

    call MPI_File_open(MPI_COMM_WORLD, 'f08.dat', MPI_MODE_CREATE + MPI_MODE_WRONLY + MPI_MODE_DELETE_ON_CLOSE, &
                       MPI_INFO_NULL, file)
    call MPI_File_create_errhandler(note_file, handler)
    call MPI_File_set_errhandler(file, handler)
    call MPI_File_call_errhandler(file, MPI_ERR_IO)
    call check(seen_file == file, 'a handler gets the Fortran file')
    call MPI_Errhandler_free(handler)
    call MPI_File_close(file)
  end subroutine

  subroutine memory
    integer, pointer :: cells(:)
    type(c_ptr) :: address, detached
    integer :: bytes
    call MPI_Alloc_mem(4000_MPI_ADDRESS_KIND, MPI_INFO_NULL, address)
    call c_f_pointer(address, cells, [1000])
    call MPI_Buffer_attach(cells, 4000)
    call MPI_Buffer_detach(detached, bytes)
    call check(c_associated(detached, address) .and. bytes == 4000, 'MPI_Buffer_detach gives the address')
    call MPI_Free_mem(cells)
  end subroutine
end program
