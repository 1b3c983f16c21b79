//! Finding a sound file for each part of a checkpoint, among the disks of the present ranks.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use tierlink::{Comm, Max, Min, Sum};

use crate::error::{Error, Result};
use crate::folder::{Folder, PartFile};
use crate::format::{Flaw, Header, Part};
use crate::problems::first_problem;

/// The priority of a rank that has no file of a part.
const NO_FILE: u64 = u64::MAX;

/// A checkpoint whose parts have all been read, each by one rank.
pub(crate) struct Found {
    /// By the rank that saved the part.
    pub headers: Vec<Header>,
    pub readers: Vec<usize>,
    /// Those that this rank has read.
    pub parts: BTreeMap<usize, Part>,
}

/// Reads one generation, or says in words what it lacks; a collective.
pub(crate) fn find(comm: &Comm, folder: &Folder, generation: u64) -> Result<Result<Found, String>> {
    let listed = folder.parts(generation);
    let mut flaws = Vec::from_iter(listed.as_ref().err().map(|error| format!("cannot list it: {error}")));
    let mut untried = listed.unwrap_or_default();
    let ranks = comm.allreduce_value(untried.iter().map(|file| file.ranks).max().unwrap_or(0), Max)?;
    untried.retain(|file| file.ranks == ranks);
    untried.sort_unstable();

    let (mut parts, mut newer_format) = (BTreeMap::new(), None);
    loop {
        let readers = choose_readers(comm, ranks, &parts, &untried)?;
        let missing: Vec<usize> = (0..ranks).filter(|&part| readers[part].is_none()).collect();
        if ranks == 0 || !missing.is_empty() {
            let flaw =
                first_problem(comm, flaws.pop())?.map_or(String::new(), |flaw| format!(", and {flaw}"));
            return Ok(Err(format!("{}{flaw}", describe_missing(&missing, ranks))));
        }
        for file in untried.extract_if(.., |file| readers[file.rank] == Some(comm.rank())) {
            if parts.contains_key(&file.rank) {
                continue;
            }
            let path = folder.path_of_part(generation, file);
            match read(&path, generation, file) {
                Ok(part) => _ = parts.insert(file.rank, part),
                Err(flaw @ Flaw::Newer(_)) => {
                    newer_format = Some(format!("cannot use {}: {flaw}", path.display()))
                }
                Err(flaw) => flaws.push(format!("cannot use {}: {flaw}", path.display())),
            }
        }
        if let Some(cause) = first_problem(comm, newer_format.take())? {
            return Err(Error::NewerFormat(cause));
        }
        if comm.allreduce_value(parts.len(), Sum)? == ranks {
            let own: Vec<Header> = parts.values().map(|part| part.header.clone()).collect();
            let mut headers = comm.allgather_object(&own)?.concat();
            headers.sort_unstable_by_key(|header| header.rank);
            if !headers.iter().all(|header| header.is_like(&headers[0])) {
                return Ok(Err("has parts that do not fit each other".to_owned()));
            }
            return Ok(Ok(Found { headers, readers: readers.into_iter().flatten().collect(), parts }));
        }
    }
}

/// For each part: the rank that has read it, else the one that will get most of it, else any that has a file of it.
fn choose_readers(
    comm: &Comm,
    ranks: usize,
    read: &BTreeMap<usize, Part>,
    untried: &[PartFile],
) -> Result<Vec<Option<usize>>> {
    let mut bids = vec![NO_FILE; ranks];
    let bid = |priority: u32| u64::from(priority) << 32 | comm.rank() as u64;
    for file in untried {
        // A hash spreads the reading over the ranks that see a disk.
        let mut hasher = DefaultHasher::new();
        (file.rank, comm.rank()).hash(&mut hasher);
        let is_recipient = file.rank * comm.size() / ranks == comm.rank();
        bids[file.rank] = bid(if is_recipient { 1 } else { 2 + hasher.finish() as u16 as u32 });
    }
    read.keys().for_each(|&part| bids[part] = bid(0));
    comm.allreduce(&mut bids, Min)?;
    Ok(bids.into_iter().map(|bid| (bid != NO_FILE).then_some(bid as u32 as usize)).collect())
}

fn read(path: &Path, generation: u64, file: PartFile) -> Result<Part, Flaw> {
    let part = Part::read(path)?;
    let Header { generation: of, rank, ranks, .. } = part.header;
    if (of, rank, ranks) != (generation, file.rank, file.ranks) {
        return Err(Flaw::Misplaced);
    }
    Ok(part)
}

fn describe_missing(missing: &[usize], ranks: usize) -> String {
    match missing {
        [] => "has no parts on this job's nodes".to_owned(),
        [only] => format!("lacks the part of rank {only} of {ranks} on this job's nodes"),
        [first, ..] => format!(
            "lacks the parts of {} of {ranks} ranks on this job's nodes, first that of rank {first}",
            missing.len()
        ),
    }
}
