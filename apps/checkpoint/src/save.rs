//! Storing one checkpoint, on a thread of each rank's own.
//!
//! A rank whose disk fails still takes in the copies that it is sent, and tells of the failure at the end. So all ranks
//! reach the same verdict, and only a verdict of success lets anything older be removed.

use std::io::{self, Write};

use tierlink::{Comm, Max};
use tierlink_files::Draft;

use crate::copies::holders;
use crate::error::{Error, Result};
use crate::folder::{Folder, PartFile, present_generation};
use crate::format::{Header, Item, check_depth};
use crate::problems::first_problem;

/// What a holder has in memory of a copy. Each takes a round trip, which is small beside its time on any long link.
const CHUNK_BYTES: usize = 16 << 20;
const LENGTH_TAG: u32 = 0;
const CHUNK_TAG: u32 = 1;

/// A snapshot that has been copied, or the reason why it could not be.
pub(crate) struct Copied<'d> {
    pub step: u64,
    pub items: Result<Vec<Item>, String>,
    pub data: &'d [u8],
}

/// Returns once every rank has begun the save.
pub(crate) fn next_generation(comm: &Comm, newest: u64) -> Result<u64> {
    Ok(comm.allreduce_value(present_generation().max(newest.saturating_add(1)), Max)?)
}

/// Stores this rank's part and the copies that it holds. It succeeds only if every rank has.
pub(crate) fn store(comm: &Comm, folder: &Folder, generation: u64, copied: Copied<'_>) -> Result<()> {
    let Copied { step, items, data } = copied;
    let items = items.and_then(|items| check_depth(&items, data).map(|()| items));
    let header = Header {
        generation,
        step,
        rank: comm.rank(),
        ranks: comm.size(),
        items: items.clone().unwrap_or_default(),
    };
    let first = comm.broadcast_object(0, Some(&header).filter(|_| comm.rank() == 0))?;
    let problem = match items {
        Ok(_) if header.is_like(&first) => None,
        Ok(_) => Some("gave another step, or other names or types, than rank 0".to_owned()),
        Err(cause) => Some(format!("says that {cause}")),
    };
    check(comm, step, problem)?;

    let (prefix, checksum) = header.frame(data);
    let written = write_all_files(comm, folder, generation, [&prefix, data, &checksum])?;
    let cannot_write = |error| format!("cannot write in {}: {error}", folder.path_of(generation).display());
    check(comm, step, written.err().map(cannot_write))
}

/// Fails on all ranks, with the first rank's problem, if any has one.
fn check(comm: &Comm, step: u64, problem: Option<String>) -> Result<()> {
    first_problem(comm, problem)?.map_or(Ok(()), |cause| Err(Error::NotSaved { step, cause }))
}

/// The outer result is that of the messages, and the inner that of the disk.
fn write_all_files(
    comm: &Comm,
    folder: &Folder,
    generation: u64,
    file: [&[u8]; 3],
) -> Result<io::Result<()>> {
    let holders = holders(comm);
    let length = [file.iter().map(|piece| piece.len()).sum::<usize>()];
    let path =
        |rank, is_copy| folder.path_of_part(generation, PartFile { rank, ranks: comm.size(), is_copy });
    Ok(comm.scope(|scope| {
        if let Some(holder) = holders[comm.rank()] {
            drop(scope.send(holder, LENGTH_TAG, &length)?);
            // Synchronous, so that they take none of the room that the program's own messages have at the holder.
            for chunk in file.iter().flat_map(|piece| piece.chunks(CHUNK_BYTES)) {
                drop(scope.send_sync(holder, CHUNK_TAG, chunk)?);
            }
        }
        let write_own = |out: &mut dyn Write| file.iter().try_for_each(|piece| out.write_all(piece));
        let mut written = folder
            .create(generation)
            .and_then(|()| tierlink_files::replace(&path(comm.rank(), false), write_own));
        for source in (0..comm.size()).filter(|&rank| holders[rank] == Some(comm.rank())) {
            let draft = written.and_then(|()| Draft::create(&path(source, true)));
            written = receive_copy(comm, source, draft)?.and_then(Draft::commit);
        }
        Ok(written)
    })?)
}

fn receive_copy(
    comm: &Comm,
    source: usize,
    mut draft: io::Result<Draft>,
) -> tierlink::Result<io::Result<Draft>> {
    let mut missing = [0usize];
    comm.recv_into(source, LENGTH_TAG, &mut missing)?;
    let mut chunk = vec![0u8; missing[0].min(CHUNK_BYTES)];
    while missing[0] > 0 {
        let received = comm.recv_into(source, CHUNK_TAG, &mut chunk)?.len();
        missing[0] -= received;
        draft = draft.and_then(|draft| draft.file().write_all(&chunk[..received]).map(|()| draft));
    }
    Ok(draft)
}
