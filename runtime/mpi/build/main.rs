//! Generates the library's symbols and headers from the signatures of the functions in `src/interface`.

mod exports;
mod kinds;
mod table;

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=src/interface");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libmpi.so.12");
    let functions = table::read(Path::new("src/interface"));
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let write =
        |name: &str, text: String| fs::write(folder.join(name), text).expect("OUT_DIR can be written to");
    write("exports.rs", exports::source(&functions));
}
