//! Converting statuses between C and Fortran.
//!
//! They have the same layout in all three.

use crate::abi::*;

pub fn status_c2f(c_status: StatusIn, f_status: FortranStatusMut) -> Result<()> {
    c_status.copy_to(&f_status);
    Ok(())
}

pub fn status_f2c(f_status: FortranStatusIn, c_status: StatusMut) -> Result<()> {
    status_c2f(f_status, c_status)
}

pub fn status_c2f08(c_status: StatusIn, f08_status: F08StatusMut) -> Result<()> {
    status_c2f(c_status, f08_status)
}

pub fn status_f082c(f08_status: F08StatusIn, c_status: StatusMut) -> Result<()> {
    status_c2f(f08_status, c_status)
}

pub fn status_f2f08(f_status: FortranStatusIn, f08_status: F08StatusMut) -> Result<()> {
    status_c2f(f_status, f08_status)
}

pub fn status_f082f(f08_status: F08StatusIn, f_status: FortranStatusMut) -> Result<()> {
    status_c2f(f08_status, f_status)
}
