//! `tierlink mpi`, and the compiler wrappers.

pub(super) mod compiler;
mod prefix;

use serde_json::json;
use tierlink_mpi::headers;

use self::prefix::Prefix;
use crate::failure::Result;
use crate::output::Output;

/// Let build systems find tierlink's MPI, and list what it supports
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tierlink mpi prefix\n  tierlink mpi functions")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print a folder that is laid out like an installed MPI, with mpicc and mpiexec in its bin
    #[command(
        after_help = "Example:\n  tierlink mpi prefix\n\nThen give it to CMake as MPI_HOME, or put its bin on PATH."
    )]
    Prefix,
    /// Print the table of MPI's functions, and whether each is supported
    #[command(after_help = "Example:\n  tierlink mpi functions")]
    Functions,
}

pub(crate) fn run(args: Args, output: Output) -> Result {
    match args.command {
        Command::Prefix => {
            let prefix = Prefix::install()?;
            prefix.add_tools()?;
            output.report(&json!({ "prefix": prefix.root().to_string_lossy() }), prefix.root().display())
        }
        Command::Functions => {
            output.report(&json!({ "markdown": headers::SUPPORTED }), headers::SUPPORTED.trim_end())
        }
    }
}
