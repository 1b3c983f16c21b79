//! What the program can ask about the library and its machine.

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use crate::abi::constants::{MPI_MAX_LIBRARY_VERSION_STRING, MPI_MAX_PROCESSOR_NAME, VERSION};
use crate::abi::*;

pub fn get_version(version: Out<Int>, subversion: Out<Int>) -> Result<()> {
    version.set(VERSION.0);
    subversion.set(VERSION.1);
    Ok(())
}

pub fn get_library_version(version: TextOut, resultlen: Out<usize>) -> Result<()> {
    let text = concat!("tierlink ", env!("CARGO_PKG_VERSION"));
    resultlen.set(version.set(text, MPI_MAX_LIBRARY_VERSION_STRING.get() as usize)?);
    Ok(())
}

pub(super) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn get_processor_name(name: TextOut, resultlen: Out<usize>) -> Result<()> {
    resultlen.set(name.set(&host_name(), MPI_MAX_PROCESSOR_NAME.get() as usize)?);
    Ok(())
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

pub fn wtime() -> f64 {
    seconds(clock_gettime(ClockId::Monotonic))
}

pub fn wtick() -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}

pub fn aint_add(base: Aint, disp: Aint) -> Aint {
    base.wrapping_add(disp)
}

pub fn aint_diff(addr1: Aint, addr2: Aint) -> Aint {
    addr1.wrapping_sub(addr2)
}
