//! The `tierlink` command: arguments and output, no logic.
//!
//! It is a library only so that the end-to-end tests can have Cargo build them a fresh copy. It has no
//! stable API.

mod commands;
#[cfg(test)]
mod conventions;
mod detach;
mod failure;
mod files;
mod hosts;
mod interrupt;
mod job_report;
mod output;
mod ranks;
mod values;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::failure::Failure;
use crate::output::Output;

/// Message passing across nodes, clusters and sites
#[derive(Parser)]
#[command(name = "tierlink", bin_name = "tierlink", version)]
#[command(after_help = "Examples:
  tierlink run -n 4 ./program
  tierlink topo example > grid.toml
  tierlink run --topology grid.toml --emulate tierlink lu --size 2000")]
struct Cli {
    /// Print one JSON object on standard output instead of text
    #[arg(long, global = true, display_order = 900)]
    json: bool,

    #[command(subcommand)]
    command: Command,
}

/// Runs the command that this process's arguments name, and returns its exit status.
pub fn main() -> ExitCode {
    #[cfg(feature = "mpi")]
    tierlink_launch::mpi::carry(tierlink_mpi_embed::library!());
    #[cfg(feature = "small-agent")]
    tierlink_launch::small_agent::carry(tierlink_mpi_embed::agent!());
    tierlink_detach::serve_if_asked();
    tierlink_solve::serve_if_asked();
    let mut words: Vec<_> = std::env::args_os().collect();
    let own_words = commands::run::respell(&mut words);
    let cli = match Cli::try_parse_from(&words) {
        Ok(cli) => cli,
        Err(error) => {
            if error.use_stderr() && words[..own_words].iter().any(|word| word == "--json") {
                Output::new(true).failure_as_json(&Failure::usage(&error));
            }
            error.exit()
        }
    };
    let output = Output::new(cli.json);
    match cli.command.run(output) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            output.failure(&failure);
            ExitCode::from(failure.status())
        }
    }
}
