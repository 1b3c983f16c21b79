//! Shared libraries that hold nothing but a name.
//!
//! A library has only one soname, but programs ask for MPICH by several. A stub answers to each of the others, or to the
//! path by which a library is linked, and the symbols come from the real one.

use elf::abi::{
    DT_HASH, DT_NEEDED, DT_NULL, DT_SONAME, DT_STRSZ, DT_STRTAB, DT_SYMENT, DT_SYMTAB, PF_R, PF_W,
    PT_DYNAMIC, PT_GNU_STACK, PT_LOAD,
};

// The sizes of ELF64's structures.
pub(crate) const HEADER: usize = 64;
const SEGMENT: usize = 56;
const DYNAMIC_ENTRY: usize = 16;
const SYMBOL: usize = 24;

/// The largest page of x86-64 and AArch64.
const PAGE: usize = 64 << 10;

/// A library called `soname` that loads `needed`, for the same machine as the one that starts with `model`.
pub(crate) fn library(soname: &str, model: &[u8; HEADER], needed: &str) -> Vec<u8> {
    let names = format!("\0{soname}\0{needed}\0");
    let dynamic = HEADER + 3 * SEGMENT;
    let symbols = dynamic + 8 * DYNAMIC_ENTRY;
    let hash = symbols + SYMBOL;
    let strings = hash + 4 * size_of::<u32>();
    let size = strings + names.len();
    let wide = |number: usize| (number as u64).to_ne_bytes();

    // The model's identity, type, machine and version; no entry point; the segments; no sections; the model's flags.
    let mut file = model[..24].to_vec();
    file.extend([0, HEADER, 0].map(wide).concat());
    file.extend(&model[48..52]);
    file.extend([HEADER as u16, SEGMENT as u16, 3, 0, 0, 0].map(u16::to_ne_bytes).concat());
    // Without the last segment, the loader would make the stack executable.
    for (kind, start, end, alignment) in
        [(PT_LOAD, 0, size, PAGE), (PT_DYNAMIC, dynamic, symbols, 8), (PT_GNU_STACK, 0, 0, 16)]
    {
        file.extend([kind, PF_R | PF_W].map(u32::to_ne_bytes).concat());
        file.extend([start, start, start, end - start, end - start, alignment].map(wide).concat());
    }
    for (tag, value) in [
        (DT_SONAME, 1),
        (DT_NEEDED, soname.len() + 2),
        (DT_HASH, hash),
        (DT_SYMTAB, symbols),
        (DT_SYMENT, SYMBOL),
        (DT_STRTAB, strings),
        (DT_STRSZ, names.len()),
        (DT_NULL, 0),
    ] {
        file.extend([tag.to_ne_bytes(), wide(value)].concat());
    }
    // Only the null symbol, and a hash table of one empty bucket.
    file.extend([0; SYMBOL]);
    file.extend([1, 1, 0, 0].map(u32::to_ne_bytes).concat());
    file.extend(names.as_bytes());
    file
}
