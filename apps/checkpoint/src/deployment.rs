//! Where the ranks of `tierlink deploy run` keep their checkpoints.
//!
//! A deployment's working folders do not outlive it, so a relative folder lies among the user's state. Each run has a folder
//! `run-NUMBER` in there, since two runs of one application may go on at once. A resumed run goes on in the folder that it
//! resumes from.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, io};

use tierlink::Comm;

use crate::copies::is_first_of_node;
use crate::error::Result;
use crate::folder::{Folder, list, present_generation};
use crate::problems::on_every_node;

/// The application's name.
const DEPLOYMENT: &str = "TIERLINK_DEPLOYMENT";
/// [`REQUIRED`], or the number of a run that starts afresh.
const RESUME: &str = "TIERLINK_RESUME";
const REQUIRED: &str = "required";

/// The variables for the ranks of a deployment.
pub fn deployment_variables(application: &str, resume: bool) -> [(&'static str, String); 2] {
    let resume = if resume { REQUIRED.to_owned() } else { present_generation().to_string() };
    [(DEPLOYMENT, application.to_owned()), (RESUME, resume)]
}

pub(crate) struct Deployment {
    application: OsString,
    /// `None` if it resumes an earlier one.
    new_run: Option<u64>,
}

impl Deployment {
    pub fn of_this_process() -> Option<Self> {
        let new_run = match env::var(RESUME).ok()?.as_str() {
            REQUIRED => None,
            number => Some(number.parse().ok()?),
        };
        Some(Self { application: env::var_os(DEPLOYMENT)?, new_run })
    }

    pub fn must_resume(&self) -> bool {
        self.new_run.is_none()
    }

    /// This run's folder, for the one that the program names; a collective.
    pub fn folder(&self, comm: &Comm, named: &Path) -> Result<Folder> {
        let root = on_every_node(comm, named, self.root(named))?;
        if self.new_run.is_some() {
            return Ok(folder_of(&root, self.new_run));
        }
        let own = if is_first_of_node(comm) { newest_save(&root) } else { Ok(None) };
        let newest = comm.allgather_object(&on_every_node(comm, &root, own)?)?.into_iter().flatten().max();
        Ok(folder_of(&root, newest.and_then(|(_, _, run)| run)))
    }

    fn root(&self, named: &Path) -> io::Result<PathBuf> {
        if named.is_absolute() {
            return Ok(named.to_owned());
        }
        Ok(tierlink_files::state_folder()?.join("checkpoints").join(&self.application).join(named))
    }
}

/// A job that was no deployment has its checkpoints in the root itself.
fn folder_of(root: &Path, run: Option<u64>) -> Folder {
    Folder(run.map_or_else(|| root.to_owned(), |run| root.join(format!("run-{run}"))))
}

/// Whether the best save on this node was completed, its generation, and its run.
fn newest_save(root: &Path) -> io::Result<Option<(bool, u64, Option<u64>)>> {
    let runs = list(root, |name| name.strip_prefix("run-")?.parse().ok())?;
    let mut newest = None;
    for run in runs.into_iter().map(Some).chain([None]) {
        let folder = folder_of(root, run);
        for generation in folder.generations()? {
            newest = newest.max(Some((folder.is_marked_complete(generation), generation, run)));
        }
    }
    Ok(newest)
}
