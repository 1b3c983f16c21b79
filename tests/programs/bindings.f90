! Fortran's modules: sentinels, indices, strings, logicals and callbacks.
program bindings
  use mpi
  implicit none
  integer :: ierror, rank, size, total

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, size, ierror)
  total = rank
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  if (total /= size * (size - 1) / 2 .or. MPI_Wtick() <= 0) error stop 'a sum in place'
  call with_mpi(rank)
  call with_mpi_f08(rank, size)
  call MPI_Finalize(ierror)
  print '(a)', 'ok'
end program

subroutine add_state(comm, key, state, value, copy, flag, ierror)
  use mpi
  implicit none
  integer :: comm, key, ierror
  integer(MPI_ADDRESS_KIND) :: state, value, copy
  logical :: flag
  copy = value + state
  flag = .true.
  ierror = MPI_SUCCESS
end subroutine

subroutine with_mpi(rank)
  use mpi
  implicit none
  integer :: rank, ierror, key, comm, length, index, received, requests(2), status(MPI_STATUS_SIZE)
  integer(MPI_ADDRESS_KIND) :: value, state = 2_8**40
  character(MPI_MAX_OBJECT_NAME) :: name
  logical :: flag
  external :: add_state

  call MPI_Comm_create_keyval(add_state, MPI_COMM_NULL_DELETE_FN, key, state, ierror)
  value = -1
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, value, ierror)
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, ierror)
  call MPI_Comm_get_attr(comm, key, value, flag, ierror)
  if (.not. flag .or. value /= state - 1) error stop 'a copied attribute'
  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_HOST, value, flag, ierror)
  if (.not. flag .or. value /= MPI_PROC_NULL) error stop 'a predefined attribute'

  name = repeat('x', len(name))
  call MPI_Comm_set_name(comm, 'a name   ', ierror)
  call MPI_Comm_get_name(comm, name, length, ierror)
  if (name /= 'a name' .or. length /= 6) error stop 'a name'

  requests(1) = MPI_REQUEST_NULL
  call MPI_Irecv(received, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, requests(2), ierror)
  call MPI_Send(key, 1, MPI_INTEGER, rank, 5, comm, ierror)
  call MPI_Waitany(2, requests, index, status, ierror)
  if (index /= 2 .or. status(MPI_SOURCE) /= rank .or. status(MPI_TAG) /= 5) error stop 'an index and a status'
  call MPI_Sendrecv(key, 1, MPI_INTEGER, rank, 6, received, 1, MPI_INTEGER, rank, 6, comm, MPI_STATUS_IGNORE, ierror)
  if (any(MPI_STATUS_IGNORE /= 0)) error stop 'an ignored status'
  call MPI_Comm_free(comm, ierror)
end subroutine

subroutine multiply(invec, inoutvec, len, datatype)
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  type(c_ptr), value :: invec, inoutvec
  integer :: len
  type(MPI_Datatype) :: datatype
  integer, pointer :: factors(:), products(:)
  if (datatype /= MPI_INTEGER) error stop 'the datatype of an operator'
  call c_f_pointer(invec, factors, [len])
  call c_f_pointer(inoutvec, products, [len])
  products = products * factors
end subroutine

subroutine with_mpi_f08(rank, size)
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  integer :: rank, size, product, bytes, received
  integer, target :: room(100)
  type(MPI_Op) :: op
  type(MPI_Status) :: status
  type(c_ptr) :: detached
  class(*), allocatable :: anything
  procedure(MPI_User_function) :: multiply
  procedure(MPI_Datarep_extent_function), pointer :: no_extent => null()

  call MPI_Op_create(multiply, .true., op)
  call MPI_Allreduce(2, product, 1, MPI_INTEGER, op, MPI_COMM_WORLD)
  call MPI_Op_free(op)
  if (product /= 2**size .or. op /= MPI_OP_NULL) error stop 'an operator'

  allocate(anything, source=MPI_COMM_WORLD)
  if (storage_size(anything) /= storage_size(rank) .or. associated(no_extent)) error stop 'a polymorphic handle'

  call MPI_F_sync_reg(room)
  call MPI_Sizeof(room, bytes)
  call MPI_Buffer_attach(room, 100 * bytes)
  call MPI_Bsend(product, 1, MPI_INTEGER, dest=rank, tag=3, comm=MPI_COMM_WORLD)
  call MPI_Recv(received, 1_MPI_COUNT_KIND, MPI_INTEGER, rank, MPI_ANY_TAG, MPI_COMM_WORLD, status)
  call MPI_Buffer_detach(detached, bytes)
  if (status%MPI_TAG /= 3 .or. bytes /= 400 .or. .not. c_associated(detached, c_loc(room))) error stop 'a buffer'
end subroutine
