! The same as ring.c, through the module that MODULE names, or else through mpif.h.
program ring
#ifdef MODULE
  use MODULE
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer :: rank, ranks, sent, received, total, length, error
  character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  sent = rank + 1
  call MPI_Sendrecv(sent, 1, MPI_INTEGER, mod(rank + 1, ranks), 7, received, 1, MPI_INTEGER, MPI_ANY_SOURCE, 7, &
                    MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  total = received
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Get_library_version(version, length, error)
  if (rank == 0) print '(a, ": ", i0, " ranks, received ", i0, ", sum ", i0)', version(1:8), ranks, received, total
  call MPI_Finalize(error)
end program
