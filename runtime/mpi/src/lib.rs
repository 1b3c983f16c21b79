//! MPI on tierlink: the library that `tierlink run --mpi` loads in place of MPICH's.
//!
//! The core has one module for each chapter of the standard, and knows no handles and no C constants. The interface
//! converts those, and its functions' signatures are the table from which the symbols and the headers are generated.

mod abi;
mod attribute;
mod call;
mod collective;
mod comm;
mod datatype;
mod errhandler;
mod error;
mod exports;
mod file;
mod group;
pub mod headers;
mod info;
mod interface;
mod loaded;
mod op;
mod point_to_point;
mod process;
mod request;
mod session;
mod status;
mod topology;
mod window;
