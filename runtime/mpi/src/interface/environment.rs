//! What the program can ask about the library and its machine.

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use crate::abi::constants::{MPI_MAX_LIBRARY_VERSION_STRING, MPI_MAX_PROCESSOR_NAME, VERSION};
use crate::abi::*;
use crate::datatype::{Datatype, Predefined};
use crate::info::Info;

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

pub fn alloc_mem(size: Aint, info: Info, baseptr: Out<Pointer>) -> Result<()> {
    let size = usize::try_from(size)
        .map_err(|_| Error::new(Class::Arg, format_args!("the size {size} is negative")))?;
    let alignment = info.get("mpi_minimum_memory_alignment").and_then(|text| text.trim().parse().ok());
    baseptr.set(Pointer(allocations::allocate(size, alignment)?));
    Ok(())
}

pub fn free_mem(base: BufMut) -> Result<()> {
    allocations::free(base.address()?)
}

/// The levels of hardware of which this process uses only one, as `MPI_Comm_split_type` takes them.
pub fn get_hw_resource_info(hw_info: Out<Info>) -> Result<()> {
    hw_info.set(
        ["node", "cluster", "site"]
            .into_iter()
            .map(|level| (format!("tierlink://{level}"), "true"))
            .collect(),
    );
    Ok(())
}

/// Programs such as mpi4py take a version above 0 to mean that they must use the standard interface.
pub fn abi_get_version(abi_major: Out<Int>, abi_minor: Out<Int>) -> Result<()> {
    let (major, minor) = if is_standard() { (1, 0) } else { (-1, -1) };
    abi_major.set(major);
    abi_minor.set(minor);
    Ok(())
}

pub fn abi_get_info(info: Out<Info>) -> Result<()> {
    let sizes = [("aint", size_of::<Aint>()), ("count", size_of::<Count>()), ("offset", size_of::<Offset>())];
    info.set(sizes.into_iter().map(|(name, size)| (format!("mpi_{name}_size"), size.to_string())).collect());
    Ok(())
}

pub fn abi_get_fortran_info(info: Out<Info>) -> Result<()> {
    let sizes = [("logical", 4), ("integer", 4), ("real", 4), ("double_precision", 8)];
    let sizes = sizes.into_iter().map(|(name, size)| (format!("mpi_{name}_size"), size.to_string()));
    let optional = "logical1 logical2 logical4 logical8 logical16 integer1 integer2 integer4 integer8 integer16 \
                    real2 real4 real8 real16 complex4 complex8 complex16 complex32 double_complex";
    let supported = optional.split(' ').map(|name| {
        let exists = Predefined::named(&format!("MPI_{}", name.to_uppercase())).is_some();
        (format!("mpi_{name}_supported"), exists.to_string())
    });
    info.set(sizes.chain(supported).collect());
    Ok(())
}

pub fn abi_get_fortran_booleans(
    logical_size: usize,
    logical_true: BufMut,
    logical_false: BufMut,
    is_set: Out<bool>,
) -> Result<()> {
    if ![1, 2, 4, 8, 16].contains(&logical_size) {
        return Err(Error::new(Class::Arg, format_args!("no logical has {logical_size} bytes")));
    }
    for (place, value) in [(logical_true, 1_u128), (logical_false, 0)] {
        place.buffer(logical_size, &Datatype::BYTE)?.unpack(&value.to_le_bytes()[..logical_size]);
    }
    is_set.set(true);
    Ok(())
}

/// The standard lets a library refuse once it knows Fortran's types, which this one does from the start.
fn fortran_is_fixed() -> Result<()> {
    Err(Error::new(
        Class::Returned(constants::MPI_ERR_ABI.get()),
        "Fortran's types are gfortran's and cannot be changed",
    ))
}

pub fn abi_set_fortran_info(_info: Info) -> Result<()> {
    fortran_is_fixed()
}

pub fn abi_set_fortran_booleans(
    _logical_size: Int,
    _logical_true: BufMut,
    _logical_false: BufMut,
) -> Result<()> {
    fortran_is_fixed()
}
