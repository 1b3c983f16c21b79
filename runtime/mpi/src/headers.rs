//! What a compiler needs to build a program for this library, generated from the library's table of functions.

/// `mpi.h`, with the types and values of MPICH's binary interface.
pub const MPI_H: &str = include_str!(concat!(env!("OUT_DIR"), "/mpi.h"));

/// `mpif.h`, for fixed and for free form.
pub const MPIF_H: &str = include_str!(concat!(env!("OUT_DIR"), "/mpif.h"));

/// Free-form source of the Fortran modules `mpi` and `mpi_f08`, and of `tierlink_mpi`, which both use. Its object code
/// has only the descriptions of the types, which a program needs if it keeps a handle in a `class(*)`.
pub const MPI_MODULE: &str = include_str!(concat!(env!("OUT_DIR"), "/mpi.f90"));

/// A Markdown table of the functions that are supported, and of those that only return an error.
pub const SUPPORTED: &str = include_str!(concat!(env!("OUT_DIR"), "/supported.md"));
