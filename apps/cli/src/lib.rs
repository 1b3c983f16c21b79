//! The `tierlink` command: arguments and output, no logic.
//!
//! It is a library only so that the end-to-end tests can have Cargo build them a fresh copy.

mod commands;
mod failure;
mod hosts;
mod output;
mod ranks;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::output::Output;

/// Message passing across nodes, clusters and sites
#[derive(Parser)]
#[command(name = "tierlink", bin_name = "tierlink", version)]
struct Cli {
    /// Print one JSON object on standard output instead of text
    #[arg(long, global = true, display_order = 900)]
    json: bool,

    #[command(subcommand)]
    command: Command,
}

/// Runs the command that this process's arguments name, and returns its exit status.
pub fn main() -> ExitCode {
    tierlink_solve::serve_if_asked();
    let mut words: Vec<_> = std::env::args_os().collect();
    commands::run::respell(&mut words);
    let cli = Cli::parse_from(words);
    match cli.command.run(Output::new(cli.json)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            failure.print();
            ExitCode::from(failure.status())
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_arguments_are_consistent() {
        super::Cli::command().debug_assert();
    }
}
