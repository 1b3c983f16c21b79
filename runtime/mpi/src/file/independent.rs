//! A rank's own reading and writing.
//!
//! Runs that lie close together are read at once, with their gaps. They are never written so, since putting a gap back
//! could undo what another rank or program has just written there.

use super::Direction;
use super::access::Access;
use super::runs::{Runs, joined};
use super::storage::Storage;
use crate::error::Result;

/// So much data is handled at a time, which bounds the memory for staging it and for listing its runs.
const PIECE: usize = 4 << 20;

/// Returns how many bytes have moved, which is fewer than all only if a read meets the end of the file.
pub(super) fn transfer(storage: &Storage, access: &Access) -> Result<usize> {
    let Access { direction, view, positions, data, .. } = access;
    storage.access(view.span(positions), *direction, access.is_atomic, || {
        let (mut staging, mut with_gaps) = (Vec::new(), Vec::new());
        for done in (0..positions.len()).step_by(PIECE) {
            let piece = done..positions.len().min(done + PIECE);
            let runs = view.runs(positions.start + piece.start..positions.start + piece.end);
            if *direction == Direction::Write {
                write(storage, &runs, data.view(piece, &mut staging))?;
                continue;
            }
            let filled =
                data.fill(piece.clone(), &mut staging, |bytes| read(storage, &runs, bytes, &mut with_gaps))?;
            if filled < piece.len() {
                return Ok(done + filled);
            }
        }
        Ok(positions.len())
    })
}

fn write(storage: &Storage, runs: &Runs, mut bytes: &[u8]) -> Result<()> {
    runs.iter().try_for_each(|run| {
        let next;
        (next, bytes) = bytes.split_at(run.len());
        storage.write(run.start, next)
    })
}

fn read(storage: &Storage, runs: &Runs, bytes: &mut [u8], with_gaps: &mut Vec<u8>) -> Result<usize> {
    let (mut remaining, mut filled) = (runs.iter(), 0);
    for (span, count) in joined(runs.iter(), PIECE) {
        let found;
        if count == 1 {
            remaining.next();
            found = storage.read(span.start, &mut bytes[filled..filled + span.len()])?;
            filled += found;
        } else {
            with_gaps.resize(span.len(), 0);
            found = storage.read(span.start, with_gaps)?;
            remaining.by_ref().take(count).for_each(|run| {
                let present =
                    &with_gaps[(run.start - span.start).min(found)..(run.end - span.start).min(found)];
                bytes[filled..filled + present.len()].copy_from_slice(present);
                filled += present.len();
            });
        }
        if found < span.len() {
            break;
        }
    }
    Ok(filled)
}
