//! Finding out before shipping that a file cannot run where it is meant to.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::plan::standard_name;

/// As much as Linux reads of a script's first line; see execve(2).
const START_BYTES: u64 = 256;
/// Values of `e_machine` in elf(5).
const MACHINES: [(u16, &str); 6] =
    [(3, "x86"), (62, "x86_64"), (183, "aarch64"), (21, "ppc64le"), (22, "s390x"), (243, "riscv64")];

/// Says why the file at `path` would not start on nodes of the architecture `arch`, if its first bytes show that.
pub(crate) fn fault(path: &Path, arch: &str) -> Option<String> {
    let mut start = Vec::new();
    File::open(path).ok()?.take(START_BYTES).read_to_end(&mut start).ok()?;
    if start.starts_with(b"#!") {
        let has_return = start.split(|&byte| byte == b'\n').next()?.ends_with(b"\r");
        return has_return
            .then(|| "has Windows line ends, which hide its interpreter's name; save it with LF".to_owned());
    }
    let machine = match (start.strip_prefix(b"\x7fELF")?.get(1)?, *start.get(18..20)?.first_chunk()?) {
        (1, little_endian) => u16::from_le_bytes(little_endian),
        (_, big_endian) => u16::from_be_bytes(big_endian),
    };
    let (_, built_for) = MACHINES.iter().find(|&&(known, _)| known == machine)?;
    let arch = standard_name(arch);
    // A topology may have names of its own for kinds of nodes, and x86_64 also runs x86.
    let is_known = MACHINES.iter().any(|&(_, name)| name == arch);
    let runs = *built_for == arch || (*built_for, arch.as_str()) == ("x86", "x86_64");
    (is_known && !runs)
        .then(|| format!("is a program for {built_for}, but would run on {arch}; check the build's `arch`"))
}
