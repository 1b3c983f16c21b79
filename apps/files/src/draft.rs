//! Files that appear whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// A file that is written beside its target and then renamed. Dropping it leaves the target as it was.
///
/// A device or a pipe cannot be replaced, so it is written to directly.
#[derive(Debug)]
pub struct Draft {
    file: File,
    /// The draft's own path, and the one that it will take.
    renaming: Option<(TempPath, PathBuf)>,
}

impl Draft {
    /// If `path` is a symbolic link, it stays, and the file that it points to will be replaced.
    ///
    /// # Errors
    /// If `path` is a folder, or its folder takes no new file.
    pub fn create(path: &Path) -> io::Result<Self> {
        if is_stream(path) {
            return Ok(Self { file: File::options().append(true).open(path)?, renaming: None });
        }
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().filter(|_| !target.is_dir()).ok_or(io::ErrorKind::IsADirectory)?;
        // Unlike tempfile's error, this one does not name the draft.
        fs::metadata(folder)?;
        let mut builder = tempfile::Builder::new();
        // The umask narrows the mode, as for any new file.
        builder.prefix(".tierlink-").rand_bytes(12).permissions(Permissions::from_mode(0o666));
        let (file, draft) = builder.tempfile_in(folder)?.into_parts();
        if let Ok(old) = fs::metadata(&target) {
            file.set_permissions(old.permissions())?;
        }
        Ok(Self { file, renaming: Some((draft, target)) })
    }

    /// What to write to.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Where other processes can open the draft; `None` for a device or a pipe.
    pub fn path(&self) -> Option<&Path> {
        self.renaming.as_ref().map(|(draft, _)| &**draft)
    }

    /// Waits until the bytes are on the disk, and puts them in the target's place.
    ///
    /// # Errors
    /// If either fails. The target is unchanged then.
    pub fn commit(self) -> io::Result<()> {
        let Some((draft, target)) = self.renaming else { return Ok(()) };
        self.file.sync_all()?;
        draft.persist(target).map_err(|failure| failure.error)
    }
}

/// Lets `write` fill a [`Draft`] of `path`, and commits it.
///
/// # Errors
/// If any step fails. What was at `path` is unchanged then.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let draft = Draft::create(path)?;
    let mut out = BufWriter::new(draft.file());
    write(&mut out)?;
    out.into_inner().map_err(io::IntoInnerError::into_error)?;
    draft.commit()
}

pub(crate) fn is_stream(path: &Path) -> bool {
    // These may stand for a file that the shell has opened, such as a log, which must not be replaced.
    let is_descriptor =
        ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|root| path.starts_with(root));
    is_descriptor || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_leaves_the_old_file_and_no_draft() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("result");
        fs::write(&path, "old").unwrap();
        let half = |out: &mut dyn Write| out.write_all(&[0; 1 << 16]).and(Err(io::Error::other("full")));
        assert_eq!(replace(&path, half).unwrap_err().to_string(), "full");
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[test]
    fn a_link_and_the_mode_stay() {
        let folder = tempfile::tempdir().unwrap();
        let (file, link) = (folder.path().join("file"), folder.path().join("link"));
        fs::write(&file, "old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        replace(&link, |out| out.write_all(b"new")).unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(&file).unwrap(), "new");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}
