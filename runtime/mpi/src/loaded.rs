//! The other libraries in this process, which tell what the program was built for.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};

use crate::error::{Class, Error, Result};

/// Open MPI's library since its version 2.0, and its Fortran bindings.
const OPEN_MPI: [&str; 4] = ["libmpi.so.20", "libmpi.so.40", "libmpi.so.80", "libmpi_mpifh.so"];

/// Whether the file name of a loaded library starts with `start`.
pub(crate) fn has_library(start: &str) -> bool {
    unsafe extern "C" fn matches(library: *mut libc::dl_phdr_info, _: usize, start: *mut c_void) -> c_int {
        // SAFETY: The loader passes a description that holds the library's path or an empty string, and our pointer.
        let (path, start) =
            unsafe { (CStr::from_ptr((*library).dlpi_name).to_bytes(), *start.cast::<&str>()) };
        path.rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(start.as_bytes())).into()
    }
    // SAFETY: The callback only reads what it is passed, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(matches), (&raw const start).cast_mut().cast()) != 0 }
}

/// Our preloaded symbols displace Open MPI's too, but such a program's handles mean nothing to us. The launcher cannot
/// see that in a program that a script starts, or in a Python module.
pub(crate) fn refuse_open_mpi() -> Result<()> {
    if OPEN_MPI.into_iter().any(has_library) {
        let cause = "this program is built for Open MPI, whose binary interface is not MPICH's; build it with \
                     `tierlink mpicc` or with MPICH";
        return Err(Error::new(Class::Other, cause));
    }
    Ok(())
}
