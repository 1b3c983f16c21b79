//! MPI's functions, one module for each chapter. Their signatures are the table from which the build script generates
//! the C and Fortran symbols, the headers, and the list of what is supported.
//!
//! # Writing a function
//!
//! ```ignore
//! use crate::abi::*;
//!
//! pub fn comm_rank(comm: &Comm, rank: Out<usize>) -> Result<()> {
//!     rank.set(comm.rank());
//!     Ok(())
//! }
//! ```
//!
//! Every plain `pub fn` in this folder is exported, so helpers are private or `pub(super)`. Modules are declared
//! `pub(crate)`. The parameters have the standard's order and names, since Fortran programs may pass them by name.
//!
//! `comm_rank` becomes `MPI_Comm_rank`, `PMPI_Comm_rank` and `mpi_comm_rank_`, and `mpix_comm_revoke` becomes
//! `MPIX_Comm_revoke`. A function with a *large* parameter also gets its `_c` form, unless a function of that name is
//! written out because its parameters differ.
//!
//! A function that returns `Described` is a collective, and becomes three: `MPI_Bcast`, `MPI_Ibcast` and `MPI_Bcast_init`.
//!
//! An error goes to the handler of the first communicator, window, file or session among the parameters. Without one it
//! goes to the handler that is passed in, to that of `MPI_FILE_NULL` for a `file_` function, or to the default.
//! `raise_on(&object)`, just before an error is returned, chooses another, such as a request's communicator.
//!
//! # Values
//!
//! | Type | C | Notes |
//! | --- | --- | --- |
//! | `Int`, `Aint`, `Offset`, `Count` | `int`, `MPI_Aint`, `MPI_Offset`, `MPI_Count` | `i32`, `isize`, `i64`, `i64` |
//! | `usize` | `int` | Not negative: `MPI_ERR_COUNT`, `_RANK` or `_ARG`, by the parameter's name |
//! | `Length(usize)` | `int`, large `MPI_Count` | Not negative: `MPI_ERR_COUNT` |
//! | `Wide(i64)` | `int`, large `MPI_Count` | |
//! | `Displacement(isize)` | `int`, large `MPI_Aint` | |
//! | `WideAint(isize)` | `MPI_Aint`, large `MPI_Count` | |
//! | `Index(usize)` | `int` | Counts from 1 in Fortran |
//! | `Option<usize>`, `Option<Length>`, `Option<Index>`, `Option<Count>` | as above | `None` is `MPI_UNDEFINED`, as is an output that does not fit |
//! | `bool` | `int` | A `LOGICAL` |
//! | `Peer`, `Tag` | `int` | With their special values |
//! | an enum | `int` | After `enumeration!(Order, Class::Arg, { C = MPI_ORDER_C, Fortran = MPI_ORDER_FORTRAN });` |
//! | `Pointer(usize)` | `void *` | Extra state, or with `Out` a base address. An address-sized integer in Fortran |
//! | `&T`, `Option<&T>` | a handle | `None` is the null handle |
//! | `Info` | `MPI_Info` | A copy, which is empty for `MPI_INFO_NULL` |
//!
//! Other constants, such as mode bits, are read as `constants::MPI_MODE_RDONLY.get()`.
//!
//! The objects `T` are `Arc<Comm>`, `Arc<Window>`, `Arc<File>`, `Arc<Session>`, `Group`, `Datatype`, `Op`, `Request`,
//! `Message` and `ErrorHandler`. `&Comm` serves for `&Arc<Comm>`, and so on. An object's chapter declares it with
//! [`object!`](crate::abi::object). As an output, `T` or `Option<T>` gets a handle.
//!
//! # Parameters made of values
//!
//! | Type | Methods |
//! | --- | --- |
//! | `Lazy<V>`, which is checked only if it is used | `get()?` |
//! | `Out<V>` | `set(value)` |
//! | `InOut<V>` | `get()?`, `set(value)` |
//! | `Array<V>` | `get(index)?`, `to_vec(length)?`, `is_unweighted()` |
//! | `OutArray<V>` | `get(index)?`, `to_vec(length)?`, `set(index, value)?`, `fill(values)?`, `is_unweighted()` |
//! | `HandleMut<T>` | `get()?` (an `Option<&T>`), `object()?`, `free()?`, `take()?`, `set_null()` |
//! | `HandlesMut<T>` | `iter(length)?` checks them all and yields `Option<&T>`; `at(index)` is a `HandleMut<T>` |
//!
//! # Other parameters
//!
//! | Type | C | Methods |
//! | --- | --- | --- |
//! | `Buf`, `BufMut` | `const void *`, `void *` | `is_in_place()`, `is_automatic()`, `address()?`, `location()`, `buffer(count, &datatype)?`, `message(count, datatype)?` |
//! | `DetachedBuffer` | `void *` | `set(address)`, `set_automatic()` |
//! | `StatusOut` | `MPI_Status *` | `set(status)`, `set_error(code)` |
//! | `StatusIn`, `StatusMut` | `const MPI_Status *`, `MPI_Status *` | `get()`, `error()`, `set(status)`, `set_error(code)` |
//! | `Statuses` | `MPI_Status []` | `at(index)?` is a `StatusOut` |
//! | `String`, `PathBuf` | `const char *` | |
//! | `TextOut` | `char *` | `set(text, capacity)?` returns the length, `set_with_length(text, &length)?` |
//! | `Ranges` | `int [][3]` | `to_vec(length)?` |
//! | `Argc`, `Argv` | `int *`, `char ***` | Absent in Fortran |
//! | `UserFunction` (large), `GrequestQueryFunction` and so on | the function's type | A [`Callback`](crate::abi::Callback): `is_null()`, `form`, `unsafe call(&[words])` |
//! | `ExtraState` | `void *` | `lend(callback)`, for a generalized request |
//! | `Form` | none | `is_fortran()`, `is_large()` |
//!
//! `lend(&object, |handle| ...)` gives a callback an object's handle, `error_code(&error)` is an error's code for a
//! status, and `check_returned(code)?` passes on what a callback returned. A duplicate gets its attributes from
//! `attribute::copy_attributes(&old, &new)?`. `free` deletes them, and `attribute::delete_attributes(&object)?` does so
//! earlier.

#![allow(clippy::too_many_arguments, reason = "the standard sets the parameters")]

pub(crate) mod attribute;
pub(crate) mod buffered;
pub(crate) mod collective;
pub(crate) mod comm;
pub(crate) mod conversion;
pub(crate) mod datatype;
pub(crate) mod datatype_contents;
pub(crate) mod environment;
pub(crate) mod errors;
pub(crate) mod file;
pub(crate) mod file_access;
pub(crate) mod generalized;
pub(crate) mod group;
pub(crate) mod handlers;
pub(crate) mod info;
pub(crate) mod mpich_bindings;
pub(crate) mod one_sided;
pub(crate) mod op;
pub(crate) mod packing;
pub(crate) mod point_to_point;
pub(crate) mod process;
pub(crate) mod recovery;
pub(crate) mod request;
pub(crate) mod session;
pub(crate) mod topology;
pub(crate) mod unsupported;
pub(crate) mod window;
