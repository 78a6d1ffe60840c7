project('examples', 'c', 'cpp', 'fortran')

libm = meson.get_compiler('c').find_library('m')
foreach language, source : {'c': 'heat.c', 'cpp': 'sum.cpp', 'fortran': 'life.f90'}
  # Older Mesons would otherwise prefer an installed Open MPI to the wrappers on the path.
  mpi = dependency('mpi', language: language, method: 'config-tool')
  executable(source.split('.')[0], source, dependencies: [mpi, libm])
endforeach
