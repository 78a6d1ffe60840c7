cmake_minimum_required(VERSION 3.18)
project(examples C CXX Fortran)

find_package(MPI 5.0 REQUIRED)
if(NOT (MPI_Fortran_HAVE_F77_HEADER AND MPI_Fortran_HAVE_F90_MODULE AND MPI_Fortran_HAVE_F08_MODULE))
  message(FATAL_ERROR "A Fortran interface was not found")
endif()

add_executable(heat heat.c)
target_link_libraries(heat MPI::MPI_C m)
add_executable(sum sum.cpp)
target_link_libraries(sum MPI::MPI_CXX)
add_executable(life life.f90)
target_link_libraries(life MPI::MPI_Fortran)
