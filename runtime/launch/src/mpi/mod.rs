//! Running programs that were built for MPICH, on tierlink's own MPI library.
//!
//! The `tierlink` command carries that library in its executable. Each agent writes it to its cache, and has the loader
//! preload it: that displaces MPICH even where a program names its folder in `DT_RPATH`.
//!
//! The library comes after whatever the user preloads, and its folder comes first in `LD_LIBRARY_PATH`. Every
//! process that a rank starts loads it too, and it does nothing until `MPI_Init`. The loader cannot name a
//! folder with a space, `:`, `;` or `$`, so such a cache is passed over.

pub(crate) mod guard;
mod installation;

use std::path::PathBuf;
use std::sync::OnceLock;

pub use self::installation::Installation;

static CARRIED: OnceLock<&[u8]> = OnceLock::new();

/// Declares the MPI library that this executable holds. Call it before [`run_agent_if_asked`](crate::run_agent_if_asked).
pub fn carry(library: &'static [u8]) {
    CARRIED.get_or_init(|| library);
}

/// The library that the user wants in place of the carried one.
pub(crate) fn given_library() -> Option<PathBuf> {
    std::path::absolute(std::env::var_os("TIERLINK_MPI_LIBRARY")?).ok()
}

pub(crate) fn carried() -> Option<&'static [u8]> {
    CARRIED.get().copied().filter(|library| library.starts_with(&elf::abi::ELFMAGIC))
}
