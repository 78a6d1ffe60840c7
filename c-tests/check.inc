! What every Fortran test shares. Include it after CONTAINS, in fixed or free form.
      subroutine check(holds, what)
        logical, intent(in) :: holds
        character(len=*), intent(in) :: what
        if (holds) return
        print '(2a)', 'not true: ', what
        error stop 1
      end subroutine
