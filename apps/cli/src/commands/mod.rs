//! One module per command: its clap `Args`, whose doc comment is its help, and `run`.

mod completions;

use crate::failure::Result;
use crate::output::Output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Completions(completions::Args),
}

impl Command {
    pub(crate) fn run(self, output: Output) -> Result {
        match self {
            Self::Completions(args) => completions::run(args, output),
        }
    }
}
