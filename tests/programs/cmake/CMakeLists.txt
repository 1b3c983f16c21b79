cmake_minimum_required(VERSION 3.18)
project(ring C CXX Fortran)
find_package(MPI REQUIRED)
if(NOT MPI_Fortran_HAVE_F77_HEADER OR NOT MPI_Fortran_HAVE_F90_MODULE)
  message(FATAL_ERROR "a Fortran binding is missing")
endif()

add_executable(ring-c ../ring.c)
target_link_libraries(ring-c MPI::MPI_C)

configure_file(../ring.c ring.cpp COPYONLY)
add_executable(ring-cxx ${CMAKE_CURRENT_BINARY_DIR}/ring.cpp)
target_link_libraries(ring-cxx MPI::MPI_CXX)

add_executable(ring-fortran ../ring.F90)
target_compile_definitions(ring-fortran PRIVATE MODULE=mpi)
target_link_libraries(ring-fortran MPI::MPI_Fortran)

enable_testing()
foreach(program ring-c ring-cxx ring-fortran)
  add_test(NAME ${program} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:${program}>)
  set_tests_properties(${program} PROPERTIES PASS_REGULAR_EXPRESSION "tierlink: 3 ranks, received 3, sum 6")
endforeach()
