//! The file that lets a later call find the checkpoints of an earlier one.
//!
//! It is JSON, with the `format` `tierlink-solve` and a `version`. It has the matrix's size and checksum, the
//! run's name and folder, and for each checkpoint its number, block size, columns done and the nodes that
//! hold it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Run, Saved};
use crate::protocol::StoreName;
use crate::{Error, Event, Result};

const FORMAT: &str = "tierlink-solve";
const VERSION: u32 = 1;
/// Room for the names of 100,000 nodes, each five times.
const MAX_BYTES: u64 = 32 << 20;

#[derive(Deserialize)]
struct Heading {
    format: String,
    version: u32,
}

/// Nodes go by their names, since the topology may change between calls.
#[derive(Serialize, Deserialize)]
struct Record {
    format: String,
    version: u32,
    matrix: String,
    run: String,
    folder: Option<String>,
    ordered: u32,
    nodes: Vec<String>,
    checkpoints: Vec<Checkpoint>,
}

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    number: u32,
    block: usize,
    columns_done: usize,
    holders: Vec<Vec<String>>,
}

fn read(path: &Path) -> std::result::Result<Option<Record>, String> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|error| error.to_string())?,
    };
    match serde_json::from_slice::<Heading>(&bytes) {
        Ok(Heading { format, version: VERSION }) if format == FORMAT => {}
        Ok(Heading { format, version }) if format == FORMAT => {
            return Err(format!("it has format version {version}, but this tierlink reads {VERSION}"));
        }
        _ => return Err("it is not the checkpoint file of a solve".to_owned()),
    }
    let record: Record = serde_json::from_slice(&bytes).map_err(|error| format!("it is damaged: {error}"))?;
    // The name becomes part of folders that are removed.
    let is_sound = record.run.bytes().all(|byte| byte.is_ascii_hexdigit())
        && record.ordered < u32::MAX / 2
        && record.checkpoints.iter().all(|checkpoint| !checkpoint.holders.is_empty());
    if is_sound { Ok(Some(record)) } else { Err("it is damaged".to_owned()) }
}

impl Run<'_> {
    /// Takes over the checkpoints of an earlier call, if the solver names a file and that exists.
    pub(super) fn read_record(&mut self) -> Result<()> {
        let Some(path) = &self.solver.checkpoint_file else { return Ok(()) };
        let refusal = |cause: &dyn std::fmt::Display| {
            Error::input(format_args!("cannot use {}: {cause}", path.display()))
        };
        let is_output = |output: &Path| std::path::absolute(output).ok() == std::path::absolute(path).ok();
        if self.solver.output.as_deref().is_some_and(is_output) {
            return Err(refusal(&"it is also the output"));
        }
        if self.store.parent.as_ref().is_some_and(|folder| folder.to_str().is_none()) {
            return Err(refusal(&"the name of the checkpoints' folder is not UTF-8"));
        }
        let record = read(path).map_err(|cause| refusal(&cause))?;
        tierlink_files::check_writable(path).map_err(|error| refusal(&error))?;
        self.fingerprint = self.problem.fingerprint()?;
        let Some(record) = record else { return Ok(()) };
        if record.matrix != self.fingerprint {
            return Err(refusal(&"it belongs to another matrix; solve that one, or name another file"));
        }
        let topology = &self.solver.dispatch.topology;
        let known =
            |names: &[String]| names.iter().filter_map(|name| topology.node_named(name)).collect::<Vec<_>>();
        let saved = |Checkpoint { number, block, columns_done, holders }| Saved {
            number,
            block,
            columns_done,
            holders: holders.iter().map(|names| known(names)).collect(),
        };
        self.saved = record.checkpoints.into_iter().map(saved).collect();
        self.nodes_with_files.extend(known(&record.nodes));
        self.ordered = record.ordered;
        self.store = StoreName { parent: record.folder.map(Into::into), run: record.run };
        self.has_worked = !self.saved.is_empty();
        Ok(())
    }

    /// Notes what the nodes hold. A failure costs only the chance to resume in a later call.
    pub(super) fn write_record(&mut self) {
        let Some(path) = &self.solver.checkpoint_file else { return };
        let name = |&node: &usize| self.solver.dispatch.name(node).to_owned();
        let checkpoint = |&Saved { number, block, columns_done, ref holders }: &Saved| Checkpoint {
            number,
            block,
            columns_done,
            holders: holders.iter().map(|nodes| nodes.iter().map(name).collect()).collect(),
        };
        let record = Record {
            format: FORMAT.to_owned(),
            version: VERSION,
            matrix: self.fingerprint.clone(),
            run: self.store.run.clone(),
            folder: self.store.parent.as_ref().map(|folder| folder.to_string_lossy().into_owned()),
            ordered: self.ordered,
            nodes: self.nodes_with_files.iter().map(name).collect(),
            checkpoints: self.saved.iter().map(checkpoint).collect(),
        };
        if let Err(error) = tierlink_files::replace(path, |out| Ok(serde_json::to_writer(out, &record)?)) {
            self.journal
                .tell(Event::Warning { message: format!("cannot write {}: {error}", path.display()) });
        }
    }

    /// Removes the checkpoints and their record, unless the call has `failed` in a way that a later one may not.
    pub(super) fn finish_record(&mut self, failed: Option<&Error>) {
        let Some(path) = &self.solver.checkpoint_file else { return };
        if failed.is_some_and(|error| !matches!(error, Error::Numerical(_))) && !self.saved.is_empty() {
            let message =
                format!("the nodes keep their checkpoints; to resume, solve again with {}", path.display());
            return self.journal.tell(Event::Warning { message });
        }
        self.remove_checkpoints();
        // There is none if no checkpoint was ever due.
        let _ = fs::remove_file(path);
    }
}
