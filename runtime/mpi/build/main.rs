//! Generates the library's symbols and headers from the signatures of the functions in `src/interface`.

mod c_header;
#[path = "../src/abi/constants/mod.rs"]
mod constants;
mod direct;
mod exports;
mod fortran;
mod kinds;
mod support;
mod table;

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=src/interface");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libmpi.so.12");
    let table = table::read(Path::new("src/interface"));
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let write =
        |name: &str, text: String| fs::write(folder.join(name), text).expect("OUT_DIR can be written to");
    write("exports.rs", exports::source(&table));
    write("mpi.h", c_header::source(&table));
    write("mpif.h", fortran::header());
    write("mpi.f90", fortran::modules(&table));
    write("supported.md", support::markdown(&table));
}
