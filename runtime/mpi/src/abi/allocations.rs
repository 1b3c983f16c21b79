//! The memory of `MPI_Alloc_mem`. It is listed, so that freeing anything else is an error and no crash.

use std::alloc::{Layout, alloc, dealloc};
use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::{Class, Error, Result};

/// As `malloc` aligns: enough for every predefined datatype.
const LEAST_ALIGNMENT: usize = 16;

static ALLOCATED: Mutex<BTreeMap<usize, Layout>> = Mutex::new(BTreeMap::new());

/// An `alignment` that is no power of two is ignored, since it is only a hint.
pub(crate) fn allocate(size: usize, alignment: Option<usize>) -> Result<usize> {
    let alignment =
        alignment.filter(|alignment| alignment.is_power_of_two()).unwrap_or(1).max(LEAST_ALIGNMENT);
    let no_memory = || Error::new(Class::NoMem, format_args!("{size} bytes cannot be allocated"));
    let layout = Layout::from_size_align(size.max(1), alignment).map_err(|_| no_memory())?;
    // SAFETY: The size is not zero.
    let address = unsafe { alloc(layout) } as usize;
    if address == 0 {
        return Err(no_memory());
    }
    ALLOCATED.lock().insert(address, layout);
    Ok(address)
}

/// Like `free`, it accepts a null pointer.
pub(crate) fn free(address: *mut u8) -> Result<()> {
    match ALLOCATED.lock().remove(&(address as usize)) {
        // SAFETY: It was allocated with this layout, and has not been freed.
        Some(layout) => unsafe { dealloc(address, layout) },
        None if address.is_null() => {}
        None => {
            return Err(Error::new(
                Class::Base,
                format_args!("{address:p} is not from MPI_Alloc_mem, or has been freed"),
            ));
        }
    }
    Ok(())
}
