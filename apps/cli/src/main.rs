//! The `tierlink` command.

fn main() -> std::process::ExitCode {
    tierlink_cli::main()
}
