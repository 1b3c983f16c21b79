//! One pass over a file by all ranks that can see it, each byte read once.
//!
//! The body is cut into pieces. In each round every reader decodes one, and all ranks learn how many
//! lines and entries it had. Those counts give values their places and faults their true line numbers.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable, cast_slice};
use tierlink::Min;

use super::header::Encoding;
use super::lines::{TOO_LONG, lines_in};
use super::repeats::Census;
use super::source::Source;
use super::text::{self, Parsed};
use super::{MatrixFile, market, npy, pair};
use crate::entry::{Complex, Entry, Scalar, first_not_finite};
use crate::{Error, Position, Result, agree};

/// What all readers together decode in a round, as far as the bounds on a piece allow. One rank may
/// own all of it, so this bounds the memory that reading takes.
const ROUND_BYTES: u64 = 32 << 20;
const PIECE_BYTES: Range<u64> = 16 << 10..1 << 20;

/// Which reader decodes which bytes when.
struct Schedule {
    body: Range<u64>,
    piece_bytes: u64,
    pieces: usize,
    readers: usize,
    rounds: usize,
    /// Whether a round's pieces are neighbours. Otherwise each reader has one stretch of the file, which
    /// for a sorted file in blocks of rows is mostly its own.
    in_file_order: bool,
}

impl Schedule {
    fn new(file: &MatrixFile) -> Self {
        let body = file.header.body..file.source.len();
        let (bytes, readers) = (body.end - body.start, file.readers.len() as u64);
        let largest = (ROUND_BYTES / readers).clamp(PIECE_BYTES.start, PIECE_BYTES.end);
        let rounds = bytes.div_ceil(readers * largest).max(1);
        let piece_bytes = bytes.div_ceil(readers * rounds).max(PIECE_BYTES.start);
        let piece_bytes = piece_bytes.next_multiple_of(file.header.record_bytes().unwrap_or(1));
        Self {
            body,
            piece_bytes,
            pieces: bytes.div_ceil(piece_bytes) as usize,
            readers: readers as usize,
            rounds: rounds as usize,
            // These lines mean nothing until all before them are counted.
            in_file_order: matches!(file.header.encoding, Encoding::Array | Encoding::PairText),
        }
    }

    fn piece(&self, round: usize, reader: usize) -> Option<usize> {
        let piece =
            if self.in_file_order { round * self.readers + reader } else { reader * self.rounds + round };
        (piece < self.pieces).then_some(piece)
    }

    fn bytes(&self, piece: usize) -> Range<u64> {
        let start = self.body.start + piece as u64 * self.piece_bytes;
        start..self.body.end.min(start + self.piece_bytes)
    }
}

/// What a piece held, up to any fault.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Tally {
    lines: u64,
    entries: u64,
    faults: u64,
}

tierlink::describe_element!(Tally { lines, entries, faults });

struct Scan<'a, T> {
    file: &'a MatrixFile,
    schedule: Schedule,
    /// For each piece, once it is read. All ranks hold the same.
    tallies: Vec<Tally>,
    buffer: Vec<u8>,
    entries: Vec<Entry<T>>,
    /// This rank's first fault in a pair's values. It counts only if the indices have none.
    bad_value: Option<(u64, Error)>,
}

/// Decodes `file`, and hands `consume` this rank's entries, mirrored, on all ranks once a round.
pub(super) fn scan<T: Scalar>(
    file: &MatrixFile,
    mut consume: impl FnMut(&[Entry<T>]) -> Result<()>,
) -> Result<()> {
    match (T::IS_SINGLE, T::IS_COMPLEX) {
        (false, false) => scan_real(file, &mut |entries| consume(cast_slice(entries))),
        (false, true) => scan_complex(file, &mut |entries| consume(cast_slice(entries))),
        (true, _) => scan_rounded(file, consume),
    }
}

type Consumer<'a, T> = &'a mut dyn FnMut(&[Entry<T>]) -> Result<()>;

// These two are not generic, so that the decoders are compiled once, and in this crate.
fn scan_real(file: &MatrixFile, consume: Consumer<f64>) -> Result<()> {
    scan_double(file, consume)
}

fn scan_complex(file: &MatrixFile, consume: Consumer<Complex>) -> Result<()> {
    scan_double(file, consume)
}

/// Rounds the values to single precision, and refuses one that is too large for it.
fn scan_rounded<T: Scalar>(
    file: &MatrixFile,
    mut consume: impl FnMut(&[Entry<T>]) -> Result<()>,
) -> Result<()> {
    let (mut rounded, mut overflowed) = (Vec::new(), None);
    scan_complex(file, &mut |entries| {
        rounded.clear();
        rounded.extend(entries.iter().map(|&Entry { row, col, value }| Entry::<T> {
            row,
            col,
            value: value.convert(),
        }));
        let faulty = rounded.iter().copied().filter(|entry| !{ entry.value }.has_finite_parts());
        overflowed = faulty.chain(overflowed).min_by_key(|entry| (entry.row, entry.col));
        consume(&rounded)
    })?;
    match first_not_finite(&file.comm, overflowed.into_iter())? {
        Some(value) => Err(Error::invalid(format_args!(
            "{}: {value} is too large for single precision, which ends at {:.1e}",
            file.name(),
            f32::MAX
        ))),
        None => Ok(()),
    }
}

fn scan_double<T: Scalar>(file: &MatrixFile, consume: Consumer<T>) -> Result<()> {
    let header = &file.header;
    let mut census = (Census::is_needed(header) && !file.repeats_checked.load(Relaxed)).then(Census::default);
    stored(file, |entries| {
        if let Some(census) = &mut census {
            census.count(header, entries);
        }
        market::mirror(header.symmetry, entries);
        consume(entries)
    })?;
    if let Some(census) = census {
        census.check(file)?;
        file.repeats_checked.store(true, Relaxed);
    }
    Ok(())
}

/// As [`scan`], with only the entries that the file stores, and no check of how they add up.
pub(super) fn stored<T: Scalar>(
    file: &MatrixFile,
    mut consume: impl FnMut(&mut Vec<Entry<T>>) -> Result<()>,
) -> Result<()> {
    let schedule = Schedule::new(file);
    let tallies = vec![Tally::default(); schedule.pieces];
    let mut scan = Scan { file, schedule, tallies, buffer: Vec::new(), entries: Vec::new(), bad_value: None };
    let reader = file.readers.iter().position(|&rank| rank == file.comm.rank());
    let mut first_faulty = usize::MAX;
    let mut failure = Ok(());

    for round in 0..scan.schedule.rounds {
        // After a fault, only the pieces before it still matter: for their lines, and for earlier faults.
        let piece = reader
            .and_then(|reader| scan.schedule.piece(round, reader))
            .filter(|&piece| piece < first_faulty);
        scan.entries.clear();
        let tally = match piece.map(|piece| scan.decode(piece, u64::MAX)) {
            Some(Ok(Parsed { lines, fault })) => {
                Tally { lines, entries: scan.entries.len() as u64, faults: fault.is_some().into() }
            }
            Some(Err(error)) => {
                failure = Err(error);
                Tally { faults: 1, ..Tally::default() }
            }
            None => Tally::default(),
        };
        let tallies = file.comm.allgather(&[tally])?;
        for (reader, &rank) in file.readers.iter().enumerate() {
            if let Some(piece) = scan.schedule.piece(round, reader) {
                scan.tallies[piece] = tallies[rank];
                first_faulty = first_faulty.min(if tallies[rank].faults > 0 { piece } else { usize::MAX });
            }
        }
        if first_faulty == usize::MAX {
            piece.into_iter().for_each(|piece| scan.complete(piece));
            consume(&mut scan.entries)?;
        }
    }
    let unchanged = [&file.source].into_iter().chain(&file.values).try_for_each(Source::check_unchanged);
    agree(&file.comm, unchanged.and(failure))?;
    scan.verdict()
}

impl<T: Scalar> Scan<'_, T> {
    /// Reads a piece into `entries`, up to its first fault or `limit` entries.
    fn decode(&mut self, piece: usize, limit: u64) -> Result<Parsed> {
        let MatrixFile { source, header, .. } = self.file;
        let bytes = self.schedule.bytes(piece);
        let Some(record_bytes) = header.record_bytes() else {
            let lines = lines_in(source, header.body, bytes, &mut self.buffer)?;
            let parsed = text::parse(header, lines.text, limit, &mut self.entries);
            return Ok(Parsed {
                fault: parsed.fault.or(lines.cut_short.then(|| TOO_LONG.to_owned())),
                ..parsed
            });
        };
        source.read(bytes.start, bytes.end - bytes.start, &mut self.buffer)?;
        let outcome = match header.encoding {
            Encoding::Npy { dtype, by_column } => {
                let first = (bytes.start - header.body) / record_bytes;
                npy::decode((dtype, by_column), header.shape, first, &self.buffer, &mut self.entries)
            }
            _ => pair::decode(header.shape, &self.buffer, &mut self.entries),
        };
        Ok(Parsed { lines: self.entries.len() as u64, fault: outcome.err() })
    }

    /// Adds what the piece's own bytes do not say: an array's indices, and a pair's values.
    fn complete(&mut self, piece: usize) {
        let header = &self.file.header;
        if self.schedule.in_file_order || self.file.values.is_some() {
            let first = match header.record_bytes() {
                Some(record_bytes) => piece as u64 * self.schedule.piece_bytes / record_bytes,
                None => self.tallies[..piece].iter().map(|tally| tally.entries).sum(),
            };
            // Entries past the stated count have no place. The verdict reports them.
            self.entries.truncate(header.stored.saturating_sub(first) as usize);
            match &self.file.values {
                None => market::place(header, first, &mut self.entries),
                Some(values) => {
                    if let Err(error) = pair::fill(values, first, &mut self.entries, &mut self.buffer) {
                        self.bad_value.get_or_insert((first, error));
                    }
                }
            }
        }
    }

    /// The first fault in the file, which is the same however it was cut up.
    fn verdict(mut self) -> Result<()> {
        let MatrixFile { comm, source, header, readers, .. } = self.file;
        let position =
            |line| if header.record_bytes().is_some() { Position::Entry(line) } else { Position::Line(line) };
        let promise = match (header.lines, &self.file.values) {
            (0, Some(values)) => format!("{} has values for", values.name()),
            (line, _) => format!("line {line} announces"),
        };
        let (mut lines, mut entries, stored) = (header.lines, 0, header.stored);
        for (piece, tally) in std::mem::take(&mut self.tallies).into_iter().enumerate() {
            let too_many = entries + tally.entries > stored;
            if too_many || tally.faults > 0 {
                // Reading the piece once more, with the limit known, stops at the very line.
                self.entries.clear();
                let limit = if too_many { stored - entries } else { u64::MAX };
                let diagnosis = (comm.rank() == readers[0]).then(|| {
                    let parsed = self.decode(piece, limit)?;
                    let excess = || format!("there are more entries than the {stored} that {promise}");
                    let cause = parsed.fault.filter(|_| !too_many).unwrap_or_else(excess);
                    Err(source.malformed(position(lines + parsed.lines + 1), cause))
                });
                return agree(comm, diagnosis.unwrap_or(Ok(())));
            }
            (lines, entries) = (lines + tally.lines, entries + tally.entries);
        }
        if entries < stored {
            let cause = format!("the file ends after {entries} of the {stored} entries that {promise}");
            return Err(source.malformed(position(lines.max(1)), cause));
        }
        if self.file.values.is_none() {
            return Ok(());
        }
        let mut first = [self.bad_value.as_ref().map_or(u64::MAX, |(first, _)| *first)];
        comm.allreduce(&mut first, Min)?;
        agree(comm, self.bad_value.filter(|(own, _)| [*own] == first).map_or(Ok(()), |(_, error)| Err(error)))
    }
}
