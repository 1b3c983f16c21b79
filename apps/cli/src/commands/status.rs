//! `tierlink status`.

use serde_json::json;
use tierlink_launch::status::{self, Report};
use tierlink_topology::text::printable;

use crate::failure::{Failure, Result};
use crate::output::Output;

/// Show what the ranks of your running jobs are waiting for
#[derive(clap::Args)]
#[command(after_help = "Run it on the machine of `tierlink run`. SIGUSR1 makes the launcher print the same.

Example:
  tierlink status")]
pub(crate) struct Args {
    /// The process id of one job's launcher
    pid: Option<u32>,
}

pub(crate) fn run(args: Args, output: Output) -> Result {
    let jobs = status::inquire(args.pid)?;
    if let Some(pid) = args.pid.filter(|_| jobs.is_empty()) {
        return Err(Failure::input(format_args!(
            "process {pid} is not the launcher of a running job of yours"
        )));
    }
    let describe =
        |job: &Report| format!("job {}: {}\n{}", job.pid, printable(&job.command), job.text.trim_end());
    let text = match jobs.as_slice() {
        [] => "no job of yours is running from this machine".to_owned(),
        jobs => jobs.iter().map(describe).collect::<Vec<_>>().join("\n\n"),
    };
    output.report(&json!({ "jobs": jobs }), text)
}
