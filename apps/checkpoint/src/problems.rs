//! Letting all ranks hear of a problem that only some have.

use std::io;
use std::path::Path;

use tierlink::{Comm, Min};

use crate::error::{Error, Result};

/// The problem of the first rank that has one, with that rank's name before it.
pub(crate) fn first_problem(comm: &Comm, problem: Option<String>) -> Result<Option<String>> {
    let first = comm.allreduce_value(if problem.is_some() { comm.rank() } else { usize::MAX }, Min)?;
    if first == usize::MAX {
        return Ok(None);
    }
    let problem = comm.broadcast_object(first, problem.as_ref().filter(|_| comm.rank() == first))?;
    Ok(Some(format!("rank {} ({}) {problem}", comm.world_rank(first), comm.location(first))))
}

/// This rank's result of using `folder`. It fails on all ranks if it has on any.
pub(crate) fn on_every_node<T>(comm: &Comm, folder: &Path, result: io::Result<T>) -> Result<T> {
    let result = result.map_err(|error| format!("cannot keep checkpoints in {}: {error}", folder.display()));
    first_problem(comm, result.as_ref().err().cloned())?.map_or(result, Err).map_err(Error::Folder)
}
