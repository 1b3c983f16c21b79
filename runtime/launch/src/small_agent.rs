//! The executable that is only an agent. The `tierlink` command carries it, and sends it in place of itself where it can.

use std::sync::OnceLock;

use elf::ElfBytes;
use elf::abi::PT_INTERP;
use elf::endian::AnyEndian;

use crate::{agent, os};

static CARRIED: OnceLock<&[u8]> = OnceLock::new();

/// Declares the small agent that this executable holds.
pub fn carry(executable: &'static [u8]) {
    CARRIED.get_or_init(|| executable);
}

/// The small agent's `main`, which returns its exit status. It takes the arguments of any other agent.
pub fn main() -> i32 {
    // Rust's own `main` would have done so.
    os::ignore(libc::SIGPIPE);
    agent::main()
}

/// `None` too if it was linked as a library, or was left out when this executable was shipped.
pub(crate) fn carried() -> Option<&'static [u8]> {
    let content = *CARRIED.get()?;
    let segments = ElfBytes::<AnyEndian>::minimal_parse(content).ok()?.segments()?;
    segments.iter().any(|segment| segment.p_type == PT_INTERP).then_some(content)
}
