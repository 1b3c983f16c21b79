//! `tierlink attach`, `fetch` and `stop`.

use std::path::PathBuf;

use serde_json::json;
use tierlink_detach::{DetachedJob, JobId, Summary};
use tierlink_topology::text::{counted, printable};

use crate::failure::{Failure, Result};
use crate::job_report::exact;
use crate::output::Output;

/// Show a detached job's output so far, follow it, and end with the job's status
#[derive(clap::Args)]
#[command(after_help = "Ctrl-C leaves the job running.

Examples:
  tierlink attach 3f9a1c07d2
  tierlink attach")]
pub(crate) struct Attach {
    /// The id that --detach printed. Without one, your detached jobs are listed
    job: Option<JobId>,
    #[command(flatten)]
    login: Login,
}

/// Bring back a detached job's output files, during its run or after it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tierlink fetch 3f9a1c07d2@head -o results")]
pub(crate) struct Fetch {
    /// The id that --detach printed
    job: JobId,
    /// Put the files in this folder, under the names that the job gave them
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    #[command(flatten)]
    login: Login,
}

/// End a detached job, as SIGTERM would
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tierlink stop 3f9a1c07d2")]
pub(crate) struct Stop {
    /// The id that --detach printed
    job: JobId,
    /// Also delete all that is kept of the job: its output, its status, and the files that only its folder has
    #[arg(long)]
    remove: bool,
    #[command(flatten)]
    login: Login,
}

#[derive(clap::Args)]
struct Login {
    /// Log in with `COMMAND HOST REMOTE-COMMAND` [default: as the job was started]
    #[arg(long, value_name = "COMMAND")]
    rsh: Option<String>,
}

pub(crate) fn attach(args: Attach, output: Output) -> Result {
    let Some(id) = args.job else { return list(output) };
    if output.is_json() {
        return Err(Failure::input(
            "attach shows what the job printed; give --json to the command that starts it",
        ));
    }
    Ok(DetachedJob::find(&id, args.login.rsh)?.attach()?)
}

pub(crate) fn fetch(args: Fetch, output: Output) -> Result {
    let files = DetachedJob::find(&args.job, args.login.rsh)?.fetch(&args.output)?;
    let report = json!({ "outputs": files.iter().map(exact).collect::<Vec<_>>() });
    output.report(
        &report,
        format_args!("{} came back to {}", counted(files.len(), "file"), args.output.display()),
    )
}

pub(crate) fn stop(args: Stop, output: Output) -> Result {
    let job = DetachedJob::find(&args.job, args.login.rsh)?;
    if args.remove { job.remove() } else { job.stop() }?;
    let state = if args.remove { "has been removed" } else { "has ended" };
    output.report(
        &json!({ "job": args.job.to_string(), "removed": args.remove }),
        format_args!("job {} {state}", args.job),
    )
}

fn list(output: Output) -> Result {
    let jobs = tierlink_detach::list()?;
    let as_json = |job: &Summary| json!({ "job": job.id.to_string(), "command": job.command.as_ref().ok(), "status": job.status });
    let as_line = |job: &Summary| {
        let command =
            job.command.as_ref().map_or_else(ToString::to_string, |command| format!("tierlink {command}"));
        let ending = job.status.map_or(String::new(), |status| format!("  (ended with status {status})"));
        printable(&format!("{}  {command}{ending}", job.id))
    };
    let text = match jobs.as_slice() {
        [] => "you have no detached jobs here".to_owned(),
        jobs => jobs.iter().map(as_line).collect::<Vec<_>>().join("\n"),
    };
    output.report(&json!({ "jobs": jobs.iter().map(as_json).collect::<Vec<_>>() }), text)
}
