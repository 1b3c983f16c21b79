//! Receiving the ranks' traces and output files.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::files::stays_inside;
use crate::protocol::Returned;
use crate::{Error, Job, Result};

pub(super) struct Returns {
    trace_dir: Option<PathBuf>,
    output_dir: Option<PathBuf>,
    /// The file that each node is sending.
    open: HashMap<usize, Arriving>,
    outputs: Vec<PathBuf>,
}

/// It takes its name only when it is whole.
struct Arriving {
    file: File,
    partial: PathBuf,
    target: PathBuf,
    kind: Returned,
}

impl Drop for Arriving {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.partial);
    }
}

impl Returns {
    /// Makes the folders now, so that a job never runs only to find nowhere to put its results.
    pub(super) fn new(job: &Job) -> Result<Self> {
        let trace_dir = job.settings.trace_dir.clone();
        let with_outputs = job.folder.as_ref().filter(|folder| !folder.outputs.is_empty());
        let output_dir = with_outputs.map(|folder| folder.outputs_into.clone());
        let unusable =
            |dir: &Path, error| Error::Input(format!("cannot use the folder {}: {error}", dir.display()));
        for dir in trace_dir.iter().chain(&output_dir) {
            fs::create_dir_all(dir).map_err(|error| unusable(dir, error))?;
        }
        if let Some(dir) = &trace_dir {
            remove_old_traces(dir).map_err(|error| unusable(dir, error))?;
        }
        Ok(Self { trace_dir, output_dir, open: HashMap::new(), outputs: Vec::new() })
    }

    pub(super) fn begin(
        &mut self,
        (node, node_name): (usize, &str),
        kind: Returned,
        name: &Path,
        executable: bool,
    ) -> Result<(), String> {
        self.open.remove(&node);
        let folder = match kind {
            Returned::Trace => self.trace_dir.clone().filter(|_| is_trace(name)),
            Returned::Output => self.output_dir.as_ref().map(|dir| dir.join(node_name)),
        };
        let Some(folder) = folder.filter(|_| stays_inside(name)) else { return Ok(()) };
        let target = folder.join(name);
        let partial = target.with_file_name(format!(".partial-{}-{node}", std::process::id()));
        let mode = if executable { 0o777 } else { 0o666 };
        let file = fs::create_dir_all(target.parent().unwrap_or(&folder))
            .and_then(|()| File::options().write(true).create(true).truncate(true).mode(mode).open(&partial))
            .map_err(|error| unwritable(&target, &error))?;
        self.open.insert(node, Arriving { file, partial, target, kind });
        Ok(())
    }

    /// The next part of the node's file; empty at its end.
    pub(super) fn data(&mut self, node: usize, bytes: &[u8]) -> Result<(), String> {
        let Some(mut arriving) = self.open.remove(&node) else { return Ok(()) };
        if bytes.is_empty() {
            fs::rename(&arriving.partial, &arriving.target)
                .map_err(|error| unwritable(&arriving.target, &error))?;
            self.outputs.extend((arriving.kind == Returned::Output).then(|| arriving.target.clone()));
        } else {
            arriving.file.write_all(bytes).map_err(|error| unwritable(&arriving.target, &error))?;
            self.open.insert(node, arriving);
        }
        Ok(())
    }

    pub(super) fn into_outputs(mut self) -> Vec<PathBuf> {
        self.outputs.sort();
        self.outputs.dedup();
        self.outputs
    }
}

fn unwritable(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}

fn is_trace(name: &Path) -> bool {
    name.to_str().and_then(tierlink::internal::trace::rank_of_file).is_some()
}

/// Left beside the new ones, they would pass for ranks of this job.
fn remove_old_traces(dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if is_trace(entry.file_name().as_ref()) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
