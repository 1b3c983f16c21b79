//! Reads the files that the ranks of a job wrote.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tierlink_topology::Placement;
use tierlink_trace_format::{Ending, ReadError, Reader, file_name, rank_of_file};

use super::Job;
use crate::error::{Error, Result};
use crate::model::{MAX_TIME, Sink, Time};

pub(super) fn scan_directory<S: Sink>(
    dir: &Path,
    start: impl FnOnce(&Placement) -> Result<S, String>,
) -> Result<(Job, S)> {
    scan_files(dir, &files_in(dir).map_err(|cause| Error::read(dir, cause))?, start)
}

/// The trace files in a folder, by rank.
///
/// # Errors
/// If the folder cannot be listed.
pub fn files_in(dir: &Path) -> io::Result<BTreeMap<usize, PathBuf>> {
    let entries = dir.read_dir()?.collect::<io::Result<Vec<_>>>()?;
    Ok(entries
        .iter()
        .filter_map(|entry| Some((rank_of_file(entry.file_name().to_str()?)?, entry.path())))
        .collect())
}

pub(super) fn scan_file<S: Sink>(
    path: &Path,
    start: impl FnOnce(&Placement) -> Result<S, String>,
) -> Result<(Job, S)> {
    scan_files(path, &BTreeMap::from([(open(path)?.rank(), path.to_owned())]), start)
}

fn scan_files<S: Sink>(
    source: &Path,
    files: &BTreeMap<usize, PathBuf>,
    start: impl FnOnce(&Placement) -> Result<S, String>,
) -> Result<(Job, S)> {
    let Some((_, first_path)) = files.first_key_value() else {
        let problem =
            format!("no files such as {}; record them with `tierlink run --trace DIR`", file_name(0));
        return Err(Error::input(source, problem));
    };
    let first = open(first_path)?;
    let placement = first.placement().map_err(|error| blame(first_path, error))?;
    let ranks = placement.size();
    let mut sink = start(&placement).map_err(|problem| Error::input(source, problem))?;
    let mut job = Job::new(placement, true);

    let mut cut_short = Vec::new();
    for (&rank, path) in files.range(..ranks) {
        let reader = open(path)?;
        if reader.rank() != rank {
            return Err(Error::input(path, format!("this is the trace of rank {}", reader.rank())));
        }
        if !reader.same_placement(&first) {
            return Err(Error::input(
                path,
                format!("this is from another job than {}", first_path.display()),
            ));
        }
        let ending = scan_rank(&mut sink, reader, path)?;
        job.clock_offsets[rank] = ending.clock_offset;
        job.site_traffic.extend(ending.traffic);
        if !ending.complete {
            cut_short.push(rank);
        }
    }

    let missing = (0..ranks).filter(|rank| !files.contains_key(rank)).collect();
    let left_over: Vec<_> = files.range(ranks..).map(|(&rank, _)| rank).collect();
    for (ranks, warning) in [
        (cut_short, "the trace is truncated or unfinished, and is read up to its last flush"),
        (missing, "the trace file is missing"),
    ] {
        if !ranks.is_empty() {
            job.lacks(format!("{}: {warning}", list_ranks(&ranks)));
        }
    }
    if !left_over.is_empty() {
        let warning = "the trace file is ignored, since it is from an earlier job with more ranks";
        job.warnings.push(format!("{}: {warning}", list_ranks(&left_over)));
    }
    Ok((job, sink))
}

fn scan_rank(sink: &mut impl Sink, reader: Reader<File>, path: &Path) -> Result<Ending> {
    let rank = reader.rank();
    let mut latest = 0;
    let ending = reader.read_events(|time, event| {
        latest = time;
        sink.record(rank, time.min(MAX_TIME as u64) as Time, event);
    });
    let ending = ending.map_err(|error| blame(path, error))?;
    if latest.max(ending.clock_offset.unsigned_abs()) > MAX_TIME as u64 {
        return Err(Error::input(path, "the file is damaged: its clock is out of range"));
    }
    Ok(ending)
}

fn open(path: &Path) -> Result<Reader<File>> {
    File::open(path).map_err(ReadError::Io).and_then(Reader::new).map_err(|error| blame(path, error))
}

fn blame(path: &Path, error: ReadError) -> Error {
    match error {
        ReadError::Io(cause) => Error::read(path, cause),
        problem => Error::input(path, problem),
    }
}

fn list_ranks(ranks: &[usize]) -> String {
    const SHOWN: usize = 8;
    let list = ranks.iter().take(SHOWN).map(usize::to_string).collect::<Vec<_>>().join(", ");
    match ranks.len() {
        1 => format!("rank {list}"),
        ..=SHOWN => format!("ranks {list}"),
        count => format!("ranks {list} and {} more", count - SHOWN),
    }
}
