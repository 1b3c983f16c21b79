//! The files that a job reads, and which nothing that it writes may replace.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::Job;
use crate::program::Lookup;

/// Each by device and inode, so that it is recognised under any name.
pub(super) struct Inputs(HashSet<(u64, u64)>);

impl Inputs {
    pub(super) fn of(job: &Job) -> Self {
        let programs = job.programs.iter().filter_map(|program| match program.lookup() {
            Lookup::Shipped(path) => Some(path),
            Lookup::OnPath(_) | Lookup::Agent => None,
        });
        let shipped = job.folder.iter().flat_map(|folder| &folder.inputs).map(|(file, _)| file.as_path());
        let stdin = job.stdin_rank.filter(|_| job.stdin_pipe.is_none()).map(|_| Path::new("/dev/stdin"));
        let paths = job
            .spared
            .iter()
            .chain(&job.shipped)
            .map(AsRef::as_ref)
            .chain(programs)
            .chain(shipped)
            .chain(stdin);
        Self(paths.filter_map(identity).collect())
    }

    pub(super) fn check_spared(&self, path: &Path) -> io::Result<()> {
        if identity(path).is_some_and(|file| self.0.contains(&file)) {
            let cause = format!("{} is an input of this job; write to another folder", path.display());
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        Ok(())
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()))
}
