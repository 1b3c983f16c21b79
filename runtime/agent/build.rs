//! Has the shared library linked as a stripped executable.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Only glibc gives a program its arguments without Rust's own `main`.
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|library| library == "gnu") {
        // gcc lets `-pie` cancel the `-shared` before it.
        for argument in ["-pie", "-Wl,--defsym=main=tierlink_agent_main", "-s"] {
            println!("cargo::rustc-link-arg-cdylib={argument}");
        }
    }
}
