! ranks: 1 3. mpif.h in fixed form: sentinels, statuses, indices, strings, and MPI 1's attributes.
      program fortran_mpif
      implicit none
      include 'mpif.h'
      integer rank, ranks, e
      logical started

      call MPI_Initialized(started, e)
      call check(.not. started, 'not started before MPI_Init')
      call MPI_Init(e)
      call check(e .eq. MPI_SUCCESS, 'MPI_Init succeeds')
      call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
      call PMPI_Comm_size(MPI_COMM_WORLD, ranks, e)
      call check(MPI_Wtick() .gt. 0, 'the clock ticks')
      call check(MPI_Wtime() .ge. 0, 'the clock runs')
      call messages
      call indices
      call strings
      call attributes
      call errors
      call MPI_Pcontrol(1)
      call MPI_Finalize(e)

      contains
      include 'check.inc'

      subroutine messages
      integer status(MPI_STATUS_SIZE), got(2), items, left, placed
      integer total
      integer(kind=MPI_ADDRESS_KIND) address(1)
      left = mod(rank + ranks - 1, ranks)
      got = rank
      call MPI_Sendrecv_replace(got, 2, MPI_INTEGER,
     &    mod(rank + 1, ranks), 7, MPI_ANY_SOURCE, MPI_ANY_TAG,
     &    MPI_COMM_WORLD, status, e)
      call MPI_Get_count(status, MPI_INTEGER, items, e)
      call check(all(got .eq. left) .and. items .eq. 2, 'ring data')
      call check(status(MPI_SOURCE) .eq. left, 'status has source')
      call check(status(MPI_TAG) .eq. 7, 'status has tag')

      total = rank + 1
      call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM,
     &    MPI_COMM_WORLD, e)
      call check(total .eq. ranks * (ranks + 1) / 2, 'MPI_IN_PLACE')

      total = 40 + rank
      call MPI_Get_address(total, address(1), e)
      call MPI_Type_create_hindexed_block(1, 1, address, MPI_INTEGER,
     &    placed, e)
      call MPI_Type_commit(placed, e)
      call MPI_Bcast(MPI_BOTTOM, 1, placed, 0, MPI_COMM_WORLD, e)
      call check(total .eq. 40, 'MPI_BOTTOM')
      call MPI_Type_free(placed, e)
      call check(placed .eq. MPI_DATATYPE_NULL, 'a freed type is null')
      end subroutine

      subroutine indices
      integer requests(3), which(3), statuses(MPI_STATUS_SIZE, 3)
      integer done, first
      integer got
      logical flag
      requests = MPI_REQUEST_NULL
      MPI_STATUS_IGNORE(MPI_TAG) = 99
      call MPI_Irecv(got, 1, MPI_INTEGER, 0, 1, MPI_COMM_SELF,
     &    requests(2), e)
      call MPI_Testany(3, requests, first, flag, MPI_STATUS_IGNORE, e)
      call check(.not. flag .and. first .eq. MPI_UNDEFINED, 'none yet')
      call MPI_Send(5, 1, MPI_INTEGER, 0, 1, MPI_COMM_SELF, e)
      call MPI_Waitany(3, requests, first, MPI_STATUS_IGNORE, e)
      call check(first .eq. 2 .and. got .eq. 5, 'indices start at 1')
      call check(MPI_STATUS_IGNORE(MPI_TAG) .eq. 99, 'status ignored')
      call check(requests(2) .eq. MPI_REQUEST_NULL, 'request is spent')

      call MPI_Irecv(got, 1, MPI_INTEGER, 0, 4, MPI_COMM_SELF,
     &    requests(3), e)
      call MPI_Send(6, 1, MPI_INTEGER, 0, 4, MPI_COMM_SELF, e)
      call MPI_Waitsome(3, requests, done, which, statuses, e)
      call check(done .eq. 1 .and. which(1) .eq. 3, 'MPI_Waitsome')
      call check(statuses(MPI_TAG, 1) .eq. 4, 'array of statuses')
      call MPI_Waitsome(3, requests, done, which, statuses, e)
      call check(done .eq. MPI_UNDEFINED, 'nothing left to wait for')
      end subroutine

      subroutine strings
      character(len=MPI_MAX_OBJECT_NAME) name
      character(len=8) value
      integer info, length
      logical found
      call MPI_Comm_set_name(MPI_COMM_SELF, 'just me   ', e)
      name = repeat('x', len(name))
      call MPI_Comm_get_name(MPI_COMM_SELF, name, length, e)
      call check(name .eq. 'just me' .and. length .eq. 7, 'padding')

      call MPI_Info_create(info, e)
      call MPI_Info_set(info, '  colour ', ' dark blue ', e)
      call MPI_Info_get_valuelen(info, 'colour', length, found, e)
      call check(found .and. length .eq. 9, 'blanks are stripped')
      call MPI_Info_get(info, 'colour', 8, value, found, e)
      call check(value .eq. 'dark blu', 'a value is cut to fit')
      call MPI_Info_get(info, 'shape', 8, value, found, e)
      call check(.not. found .and. value .eq. 'dark blu', 'no key')
      call MPI_Info_free(info, e)
      end subroutine

      subroutine attributes
      integer kept, lost, copy, value
      logical found
      call MPI_Attr_get(MPI_COMM_WORLD, MPI_TAG_UB, value, found, e)
      call check(found .and. value .ge. 32767, 'MPI_TAG_UB by value')
      call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, kept, 0, e)
      call MPI_Keyval_create(MPI_NULL_COPY_FN, MPI_NULL_DELETE_FN,
     &    lost, 0, e)
      call MPI_Attr_put(MPI_COMM_WORLD, kept, -12, e)
      call MPI_Attr_put(MPI_COMM_WORLD, lost, 13, e)
      call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
      call MPI_Attr_get(copy, kept, value, found, e)
      call check(found .and. value .eq. -12, 'MPI_DUP_FN copies')
      call MPI_Attr_get(copy, lost, value, found, e)
      call check(.not. found, 'MPI_NULL_COPY_FN does not')
      call MPI_Comm_free(copy, e)
      end subroutine

      subroutine errors
      integer code, class, length, pair, extent
      character(len=MPI_MAX_ERROR_STRING) text
      call MPI_Errhandler_set(MPI_COMM_WORLD, MPI_ERRORS_RETURN, e)
      call MPI_Send(5, 1, MPI_INTEGER, ranks, 0, MPI_COMM_WORLD, code)
      call MPI_Error_class(code, class, e)
      call check(class .eq. MPI_ERR_RANK, 'IERROR has the class')
      call MPI_Error_string(code, text, length, e)
      call check(length .gt. 0 .and. length .eq. len_trim(text), 'text')

      call MPI_Type_struct(2, (/1, 1/), (/0, 12/),
     &    (/MPI_INTEGER, MPI_REAL/), pair, e)
      call MPI_Type_size(pair, extent, e)
      call check(extent .eq. kind(0) + 4, 'MPI_Type_struct')
      call check(extent_of(pair) .eq. 16, 'INTEGER displacements')
      call MPI_Type_free(pair, e)
      end subroutine

      integer function extent_of(datatype)
      integer datatype
      integer(kind=MPI_ADDRESS_KIND) lower, extent
      call MPI_Type_get_extent(datatype, lower, extent, e)
      extent_of = int(extent)
      end function
      end program
