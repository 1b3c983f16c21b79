//! A job's log files and traces, and whether they replace an earlier job's.
//!
//! Earlier logs are removed once every rank has started and all output is on the disk, except those of ranks
//! that this job does not have. Earlier traces are removed once every rank's is on the disk, unless the job
//! failed with that disk full. New files get the mode and group of those that they replace. The job does not
//! start if one of those is write-protected or is one of its inputs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tierlink_trace_format as trace;

use super::earlier::Earlier;
use super::inputs::Inputs;
use crate::console::log_name;
use crate::protocol::{Stream, Writer};
use crate::{Error, Job, Outcome, RankOutput, Result};

/// Dropping it puts the earlier job's files back.
pub(super) struct Records {
    logs: Option<Earlier>,
    traces: Option<Earlier>,
}

impl Records {
    /// Makes the folders ready, so that a job never runs only to find nowhere to write.
    pub(super) fn begin(job: &Job, inputs: &Inputs) -> Result<Self> {
        let ranks = job.placement.size();
        let log_dir = if let RankOutput::Files(dir) = &job.output { Some(dir) } else { None };
        let logs = log_dir.map(|dir| begin_logs(dir, ranks, inputs).map_err(unusable(dir))).transpose()?;
        let traces = job.settings.trace_dir.as_ref();
        let traces = traces.map(|dir| begin_traces(dir, ranks, inputs).map_err(unusable(dir))).transpose()?;
        Ok(Self { logs, traces })
    }

    /// Lets the logs replace the earlier ones if they are `whole`, and the traces if every rank has one. Returns what
    /// the user should be told.
    pub(super) fn end(self, logs_are_whole: bool, outcome: &mut Outcome) -> Vec<String> {
        let logs = self.logs.and_then(|logs| end_logs(logs, logs_are_whole, outcome));
        let traces = self.traces.and_then(|traces| end_traces(traces, outcome));
        logs.into_iter().chain(traces).collect()
    }
}

pub(super) fn unusable(dir: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::Input(format!("cannot use the folder {}: {error}", dir.display()))
}

pub(super) fn is_trace(name: &Path) -> bool {
    name.to_str().and_then(trace::rank_of_file).is_some()
}

fn logs_of(rank: usize) -> [PathBuf; 2] {
    [Stream::Stdout, Stream::Stderr].map(|stream| log_name(Writer { rank, stream }))
}

fn begin_logs(dir: &Path, ranks: usize, inputs: &Inputs) -> io::Result<Earlier> {
    let rank_of = |name: PathBuf| name.to_str()?.strip_prefix("rank.")?.parse().ok();
    let earlier_ranks: BTreeSet<usize> = names_in(dir)?.into_iter().filter_map(rank_of).collect();
    let new: BTreeSet<_> = (0..ranks).flat_map(logs_of).collect();
    let earlier = set_aside(dir, earlier_ranks.into_iter().flat_map(logs_of), new.clone(), inputs)?;
    for path in new.iter().map(|name| dir.join(name)) {
        path.parent().map(fs::create_dir_all).transpose()?;
        File::options().append(true).create(true).open(path)?;
    }
    Ok(earlier)
}

fn begin_traces(dir: &Path, ranks: usize, inputs: &Inputs) -> io::Result<Earlier> {
    let old = names_in(dir)?.into_iter().filter(|name| is_trace(name));
    let earlier =
        set_aside(dir, old, (0..ranks).map(|rank| trace::file_name(rank).into()).collect(), inputs)?;
    tierlink_files::check_writable(&dir.join(trace::file_name(0)))?;
    Ok(earlier)
}

/// Makes the folder if need be.
fn names_in(dir: &Path) -> io::Result<Vec<PathBuf>> {
    fs::create_dir_all(dir)?;
    fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().into())).collect()
}

fn set_aside(
    dir: &Path,
    candidates: impl Iterator<Item = PathBuf>,
    new: BTreeSet<PathBuf>,
    inputs: &Inputs,
) -> io::Result<Earlier> {
    let old: Vec<_> = candidates.filter(|name| dir.join(name).is_file()).collect();
    old.iter().try_for_each(|name| inputs.check_spared(&dir.join(name)))?;
    Earlier::set_aside(dir, old, new)
}

fn end_logs(logs: Earlier, are_whole: bool, outcome: &mut Outcome) -> Option<String> {
    if !sync(&logs, outcome) || !are_whole {
        return restore(logs, "logs", outcome);
    }
    let stay_in = logs.discard_replaced()?;
    Some(format!("the earlier logs of ranks that this job does not have are in {}", stay_in.display()))
}

fn end_traces(traces: Earlier, outcome: &mut Outcome) -> Option<String> {
    let are_stored = sync(&traces, outcome) && traces.all_are_written();
    if !traces.exists() {
        return None;
    }
    if are_stored && (outcome.status == 0 || traces.has_room()) {
        // Left beside the new ones, the files of further ranks would pass for this job's.
        return traces.discard_all().map(|stay_in| format!("the earlier trace is in {}", stay_in.display()));
    }
    let cause = "not every rank joined the job and wrote a trace, so the folder still holds the earlier one";
    outcome.fail(1, cause.to_owned());
    restore(traces, "traces", outcome)
}

fn sync(files: &Earlier, outcome: &mut Outcome) -> bool {
    files.sync().map_err(|message| outcome.fail(1, message)).is_ok()
}

fn restore(mut files: Earlier, what: &str, outcome: &mut Outcome) -> Option<String> {
    match files.restore() {
        Ok(moved_to) => moved_to.map(|folder| {
            format!(
                "this job's {what} are incomplete, so they are in {} and the earlier ones stay",
                folder.display()
            )
        }),
        Err(message) => {
            outcome.fail(1, message.clone());
            Some(message)
        }
    }
}
