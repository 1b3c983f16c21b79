//! Includes the compiled MPI library and the small agent in the `tierlink` command, since `cargo install` installs
//! only that.
//!
//! Stable Cargo cannot depend on a crate's shared library, and a build script could get it only by compiling every
//! dependency again. But Cargo builds the shared library together with the rlib, and names the rlib to the compiler, in
//! whose process a procedural macro runs.

use std::path::PathBuf;
use std::{env, fs};

use proc_macro::TokenStream;

/// The bytes of tierlink-mpi's shared library, as a `&'static [u8; N]`. The caller must depend on that crate.
///
/// They are empty where no code is generated, as under `cargo check` or in an editor.
#[proc_macro]
pub fn library(_: TokenStream) -> TokenStream {
    let code = match rlib("tierlink_mpi").map(|rlib| fs::canonicalize(rlib.with_extension("so"))) {
        None => r#"b"""#.to_owned(),
        Some(Ok(library)) => format!("include_bytes!({:?})", library.to_string_lossy()),
        Some(Err(error)) => {
            let cause = format!(
                "tierlink-mpi has no shared library ({error}); on musl, build with \
                 RUSTFLAGS='-C target-feature=-crt-static', or without the feature `mpi`"
            );
            format!("compile_error!({cause:?})")
        }
    };
    code.parse().expect("the code is an expression")
}

/// Likewise the bytes of tierlink-agent's. They are also empty for a target that has no shared libraries.
#[proc_macro]
pub fn agent(_: TokenStream) -> TokenStream {
    let file = rlib("tierlink_agent").and_then(|rlib| fs::canonicalize(rlib.with_extension("so")).ok());
    let code =
        file.map_or(r#"b"""#.to_owned(), |file| format!("include_bytes!({:?})", file.to_string_lossy()));
    code.parse().expect("the code is an expression")
}

/// The value of the compiler's `--extern NAME=PATH`. Cargo passes a long command line as `@FILE`.
fn rlib(name: &str) -> Option<PathBuf> {
    let words = env::args_os().map(|word| word.to_string_lossy().into_owned()).flat_map(|word| {
        let file = word.strip_prefix('@').and_then(|file| fs::read_to_string(file).ok());
        file.map_or(vec![word], |file| file.lines().map(str::to_owned).collect())
    });
    let mut paths = words.filter_map(|word| word.strip_prefix(name)?.strip_prefix('=').map(PathBuf::from));
    paths.find(|path| path.extension().is_some_and(|extension| extension == "rlib"))
}
