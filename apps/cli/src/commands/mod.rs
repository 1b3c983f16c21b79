//! One module per command: its clap `Args`, whose doc comment is its help, and `run`.

mod completions;
mod topo;

use crate::failure::Result;
use crate::output::Output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Topo(topo::Args),
    Completions(completions::Args),
}

impl Command {
    pub(crate) fn run(self, output: Output) -> Result {
        match self {
            Self::Topo(args) => topo::run(args, output),
            Self::Completions(args) => completions::run(args, output),
        }
    }
}
