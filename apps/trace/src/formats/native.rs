//! Reads the files that the ranks of a job wrote.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tierlink_trace_format::{Event, Message, ReadError, Reader, file_name, rank_of_file};

use crate::error::{Error, Result};
use crate::model::{Builder, Envelope, Layer, MAX_TIME, Time, Trace};

pub(super) fn read_directory(dir: &Path) -> Result<Trace> {
    read_files(dir, &files_in(dir).map_err(|cause| Error::read(dir, cause))?)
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

pub(super) fn read_file(path: &Path) -> Result<Trace> {
    read_files(path, &BTreeMap::from([(open(path)?.rank(), path.to_owned())]))
}

fn read_files(source: &Path, files: &BTreeMap<usize, PathBuf>) -> Result<Trace> {
    let Some((_, first_path)) = files.first_key_value() else {
        let problem =
            format!("no files such as {}; record them with `tierlink run --trace DIR`", file_name(0));
        return Err(Error::input(source, problem));
    };
    let first = open(first_path)?;
    let placement = first.placement().map_err(|error| blame(first_path, error))?;
    let ranks = placement.size();
    let mut builder = Builder::new(placement);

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
        if !add_rank(&mut builder, reader, path)? {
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
            builder.lacks(format!("{}: {warning}", list_ranks(&ranks)));
        }
    }
    if !left_over.is_empty() {
        let warning = "the trace file is ignored, since it is from an earlier job with more ranks";
        builder.warn(format!("{}: {warning}", list_ranks(&left_over)));
    }
    builder.finish().map_err(|problem| Error::input(source, problem))
}

/// Adds one rank's events, and tells whether its file was complete.
fn add_rank(builder: &mut Builder, reader: Reader<File>, path: &Path) -> Result<bool> {
    let rank = reader.rank();
    let mut latest = 0;
    let ending = reader.read_events(|time, event| {
        latest = time;
        let time = time.min(MAX_TIME as u64) as Time;
        match event {
            Event::Enter(call) => builder.begin(rank, time, Layer::Call, call.name),
            Event::Leave => builder.end(rank, time, Layer::Call),
            Event::BeginRegion(name) => builder.begin(rank, time, Layer::Region, name),
            Event::EndRegion => builder.end(rank, time, Layer::Region),
            Event::Sent(Message { peer, number, context, tag, bytes, collective, .. }) => {
                builder.send(
                    rank,
                    time,
                    Envelope { to: peer, number, context, tag, bytes: bytes as u64, collective },
                );
            }
            Event::Received(message) => builder.receive(rank, time, message.peer, message.number),
            Event::Started(_) | Event::Collected(_) => {}
        }
    });
    let ending = ending.map_err(|error| blame(path, error))?;
    if latest.max(ending.clock_offset.unsigned_abs()) > MAX_TIME as u64 {
        return Err(Error::input(path, "the file is damaged: its clock is out of range"));
    }
    builder.set_clock_offset(rank, ending.clock_offset);
    Ok(ending.complete)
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
