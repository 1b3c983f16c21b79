//! Files that are replaced together or not at all.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::access::check_unprotected;
use crate::draft::{Renaming, create_beside, folder_of, sync_folder};
use crate::{Draft, DraftOptions, SyncedDraft};

/// The file that kept a [`FileSet`] from being stored.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {source}", path.display())]
pub struct SetError {
    /// The file or folder.
    pub path: PathBuf,
    /// What went wrong there.
    pub source: io::Error,
}

/// New files, and old ones that go when those arrive. Nothing changes before [`FileSet::commit`], and by then all
/// new files are on the disk. So a full disk never leaves a mix of two runs.
#[derive(Debug, Default)]
pub struct FileSet {
    new: Vec<Renaming>,
    obsolete: Vec<PathBuf>,
}

/// A name that a commit has changed, with the file that had it before.
struct Change {
    path: PathBuf,
    previous: Option<TempPath>,
}

impl FileSet {
    /// Lets `write` fill the file that will replace `path`.
    ///
    /// # Errors
    /// If it cannot be stored, or `path` is write-protected.
    pub fn write(
        &mut self,
        path: &Path,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), SetError> {
        let draft = Draft::unnamed(path, DraftOptions::default())
            .and_then(|draft| draft.fill(write)?.sync())
            .map_err(at(path))?;
        self.add(draft);
        Ok(())
    }

    /// Adds a file that was written elsewhere.
    pub fn add(&mut self, draft: SyncedDraft) {
        self.new.extend(draft.0);
    }

    /// Has the commit remove `path`, if it exists. A new file of the set may take the same name.
    ///
    /// # Errors
    /// If it is a folder, or is write-protected.
    pub fn remove(&mut self, path: &Path) -> Result<(), SetError> {
        match fs::symlink_metadata(path) {
            Ok(old) if old.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            Ok(old) => check_unprotected(path, &old).and_then(|()| {
                self.obsolete.push(std::path::absolute(path)?);
                Ok(())
            }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(error) => Err(error),
        }
        .map_err(at(path))
    }

    /// Renames the new files into place, in the order in which they were added, and removes the obsolete ones.
    ///
    /// # Errors
    /// If a step fails. The earlier steps are undone then.
    pub fn commit(self) -> Result<(), SetError> {
        let mut changes = Vec::new();
        let result = self.apply(&mut changes);
        if result.is_err() {
            changes.into_iter().rev().for_each(Change::undo);
        }
        // Otherwise, dropping the changes deletes the previous files.
        result
    }

    fn apply(self, changes: &mut Vec<Change>) -> Result<(), SetError> {
        for path in self.obsolete {
            changes.extend(set_aside(&path).map_err(at(&path))?);
        }
        // All old files go before any new one comes, so that not even a crash leaves a mix of the two.
        for renaming in self.new.iter().filter(|renaming| renaming.replace) {
            changes.extend(set_aside(&renaming.target).map_err(at(&renaming.target))?);
        }
        for renaming in self.new {
            let path = renaming.target.clone();
            renaming.rename().map_err(at(&path))?;
            changes.push(Change { path, previous: None });
        }
        let folders: BTreeSet<_> = changes.iter().map(|change| folder_of(&change.path)).collect();
        folders.into_iter().try_for_each(|folder| sync_folder(folder).map_err(at(folder)))
    }
}

impl Change {
    fn undo(self) {
        match self.previous {
            Some(previous) => {
                if let Err(failure) = previous.persist(&self.path) {
                    // A hidden name is better than no file.
                    let _ = failure.path.keep();
                }
            }
            None => _ = fs::remove_file(&self.path),
        }
    }
}

/// Gives the file at `path`, if there is one, a hidden name.
fn set_aside(path: &Path) -> io::Result<Option<Change>> {
    if fs::symlink_metadata(path).is_err() {
        return Ok(None);
    }
    let hidden = create_beside(path, 0o600)?.into_temp_path();
    fs::rename(path, &hidden)?;
    Ok(Some(Change { path: path.to_owned(), previous: Some(hidden) }))
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> SetError {
    |source| SetError { path: path.to_owned(), source }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each file of `folder` as `name=contents`.
    fn listing(folder: &Path) -> Vec<String> {
        let files =
            fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
        let show = |path: PathBuf| {
            format!("{}={}", path.file_name().unwrap().display(), fs::read_to_string(&path).unwrap())
        };
        files.map(show).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Replaces `a`, removes `b`, and adds `c` and `d`.
    fn second_run(folder: &Path) -> FileSet {
        fs::write(folder.join("a"), "old").unwrap();
        fs::write(folder.join("b"), "old").unwrap();
        let mut set = FileSet::default();
        for name in ["a", "b", "absent"] {
            set.remove(&folder.join(name)).unwrap();
        }
        for name in ["a", "c", "d"] {
            set.write(&folder.join(name), |out| out.write_all(b"new")).unwrap();
        }
        set
    }

    #[test]
    fn a_commit_leaves_only_the_new_files() {
        let folder = tempfile::tempdir().unwrap();
        second_run(folder.path()).commit().unwrap();
        assert_eq!(listing(folder.path()), ["a=new", "c=new", "d=new"]);
    }

    #[test]
    fn a_dropped_set_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        drop(second_run(folder.path()));
        assert_eq!(listing(folder.path()), ["a=old", "b=old"]);
    }

    #[test]
    fn a_commit_that_fails_at_its_last_file_is_undone() {
        let folder = tempfile::tempdir().unwrap();
        let set = second_run(folder.path());
        fs::create_dir(folder.path().join("d")).unwrap();
        assert_eq!(set.commit().unwrap_err().path, folder.path().join("d"));
        assert_eq!(listing(folder.path()), ["a=old", "b=old"]);
    }
}
