//! A checkpoint under a name of our choosing, for a run that has none or cannot write its own.
//!
//! A save replaces only a checkpoint of the same case whose sample the run has too. That also holds for a
//! rank that takes over from a lost rank 0, and saves to the same path on its own host.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::case::Case;
use crate::flow::Flow;
use crate::physics::Tally;
use tierlink_farm::{Checkpoint, Snapshot};

const FILE: &str = "checkpoint";

/// The file of the case at `index` among `cases`, in the checkpoint called `path`.
pub(crate) fn file_of_case(path: &Path, index: usize, cases: usize) -> PathBuf {
    if cases > 1 { path.with_added_extension((index + 1).to_string()) } else { path.to_owned() }
}

/// The case that is running, and its finished realizations.
pub(crate) type Unfinished<'a> = Option<(&'a Case, &'a Snapshot<Tally>)>;

#[derive(Debug)]
pub(crate) struct Autosave {
    /// Where a folder may be made, best first.
    parents: Vec<PathBuf>,
    cases: usize,
    folder: Option<PathBuf>,
    /// The cases that are complete in `folder`.
    complete: usize,
    last_save: Instant,
}

impl Autosave {
    pub(crate) fn new(parents: Vec<PathBuf>, cases: usize) -> Self {
        Self { parents, cases, folder: None, complete: 0, last_save: Instant::now() }
    }

    pub(crate) fn is_due(&self, interval: Duration) -> bool {
        self.last_save.elapsed() >= interval
    }

    /// Returns the name to resume from. If the folder takes no more, a new one is made.
    pub(crate) fn save(&mut self, flows: &[Flow], unfinished: Unfinished<'_>) -> io::Result<PathBuf> {
        self.last_save = Instant::now();
        let mut saved = match &self.folder {
            Some(folder) => self.write(folder, flows, self.complete, unfinished).map(|()| folder.clone()),
            None => Err(io::Error::other("there is no folder for it")),
        };
        for parent in &self.parents {
            saved = saved.or_else(|_| self.write_in_new_folder(parent, flows, unfinished));
        }
        let folder = saved?;
        if self.folder.as_ref() != Some(&folder) {
            self.remove();
        }
        self.complete = flows.len();
        Ok(self.folder.insert(folder).join(FILE))
    }

    pub(crate) fn remove(&mut self) {
        if let Some(folder) = self.folder.take() {
            self.remove_folder(&folder);
        }
    }

    fn write_in_new_folder(
        &self,
        parent: &Path,
        flows: &[Flow],
        unfinished: Unfinished<'_>,
    ) -> io::Result<PathBuf> {
        let parent = std::path::absolute(parent)?;
        let folder = tierlink_files::claim_folder(|number| parent.join(format!("dsmc-autosave-{number}")))?;
        // The parent may be open to all users. Some file systems have no modes to set.
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        self.write(&folder, flows, 0, unfinished).inspect_err(|_| self.remove_folder(&folder))?;
        Ok(folder)
    }

    fn write(
        &self,
        folder: &Path,
        flows: &[Flow],
        first: usize,
        unfinished: Unfinished<'_>,
    ) -> io::Result<()> {
        let save = |index, case: &Case, snapshot: &Snapshot<Tally>| {
            Checkpoint::new(&file_of_case(&folder.join(FILE), index, self.cases), case).save(snapshot)
        };
        for (index, flow) in flows.iter().enumerate().skip(first) {
            save(index, flow.case(), &flow.snapshot())?;
        }
        unfinished.map_or(Ok(()), |(case, snapshot)| save(flows.len(), case, snapshot))
    }

    /// The folder stays if the user has put files in it. What cannot be removed does no harm.
    fn remove_folder(&self, folder: &Path) {
        for index in 0..self.cases {
            let _ = fs::remove_file(file_of_case(&folder.join(FILE), index, self.cases));
        }
        let _ = fs::remove_dir(folder);
    }
}
