//! The `tierlink` command again: Cargo builds a package's tests only that package's binaries.

fn main() -> std::process::ExitCode {
    tierlink_cli::main()
}
