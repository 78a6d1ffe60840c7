subroutine log_in_fortran() bind(c)
  implicit none
  integer :: unit
  open (newunit=unit, file='log-fortran')
  write (unit, '(a)') 'fortran'
end subroutine log_in_fortran
