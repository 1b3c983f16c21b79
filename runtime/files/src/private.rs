//! Where tierlink keeps what is one user's own.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use tempfile::TempDir;

/// The folder of what outlives a job: `tierlink` in `$XDG_STATE_HOME` or `~/.local/state`. It need not exist.
///
/// # Errors
/// If neither is an absolute path.
pub fn state_folder() -> io::Result<PathBuf> {
    let given = env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let usual = env::home_dir().map(|home| home.join(".local/state"));
    let state = given.into_iter().chain(usual).find(|path| path.is_absolute());
    Ok(state.ok_or_else(|| io::Error::other("there is no home; set XDG_STATE_HOME"))?.join("tierlink"))
}

/// A hidden, temporary folder in `parent` that only its owner can enter. By default, tempfile leaves that to the umask.
///
/// # Errors
/// If it cannot be made.
pub fn scratch_folder(parent: &Path) -> io::Result<TempDir> {
    crate::draft::hidden_names().permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
}
