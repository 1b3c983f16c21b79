//! C functions and variables that need no conversion of arguments.

use std::sync::atomic::AtomicI32;

use super::entry::export;

/// A handle has the same 32 bits in C and in Fortran, and in C any further bits are zero.
pub(crate) extern "C" fn same_handle(handle: u32) -> u64 {
    handle.into()
}

pub(crate) extern "C" fn succeed() -> i32 {
    0
}

/// `MPI_COMM_DUP_FN` and its like.
unsafe extern "C" fn duplicate(
    _: u32,
    _: i32,
    _: usize,
    value: usize,
    copy: *mut usize,
    flag: *mut i32,
) -> i32 {
    // SAFETY: A copy callback is passed room for both.
    unsafe { (*copy, *flag) = (value, 1) };
    0
}

export!(duplicate: MPIR_Dup_fn);

// MPICH's own Fortran library, which a program that uses its `mpi_f08` still needs, reads and sets these.
#[unsafe(export_name = "MPIR_fortran_true")]
static FORTRAN_TRUE: AtomicI32 = AtomicI32::new(1);
#[unsafe(export_name = "MPIR_fortran_false")]
static FORTRAN_FALSE: AtomicI32 = AtomicI32::new(0);
