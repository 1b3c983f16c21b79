//! Where this machine's cache may be, and how files get there.
//!
//! The shell in `remote::bootstrap` tries the same folders in the same order.

use std::env;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{StatVfsMountFlags, statvfs};
use tierlink_files::{Draft, DraftOptions};

use crate::protocol::CHUNK;

/// Calls `fill` with this machine's cache folder, or with the next one if it fails there. The launcher limits the
/// cache's size by removing the subfolders that were modified longest ago.
///
/// # Errors
/// With each folder and why it failed.
pub fn in_cache<T>(fill: impl FnMut(&Path) -> io::Result<T>) -> io::Result<T> {
    in_first_usable(None, fill)
}

/// Lets `fill` try each folder until it succeeds: the `chosen` one or `TIERLINK_CACHE`, else the user's cache folder and
/// the temporary one. It creates them, and passes over those from which no program may run.
pub(crate) fn in_first_usable<T>(
    chosen: Option<&Path>,
    mut fill: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user = rustix::process::geteuid().as_raw();
    let temporary = env::temp_dir().join(format!("tierlink-cache-{user}"));
    let folders = match variable("TIERLINK_CACHE") {
        Some(named) => vec![chosen.map_or(named, Path::to_owned)],
        None => {
            let usual = variable("XDG_CACHE_HOME").or(variable("HOME").map(|home| home.join(".cache")));
            let first = chosen.map(Path::to_owned).or(usual.map(|usual| usual.join("tierlink")));
            first.filter(|first| *first != temporary).into_iter().chain([temporary.clone()]).collect()
        }
    };
    let mut failures = String::new();
    for folder in folders {
        let filled = DirBuilder::new().recursive(true).mode(0o700).create(&folder).and_then(|()| {
            // Whoever else owns a folder in /tmp could plant a program there.
            if folder == temporary && folder.symlink_metadata()?.uid() != user {
                return Err(io::Error::other("it belongs to another user"));
            }
            if statvfs(&folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
                return Err(io::Error::other("it is mounted noexec"));
            }
            fill(&std::path::absolute(&folder)?)
        });
        match filled {
            Ok(value) => return Ok(value),
            Err(error) => failures += &format!("cannot use the cache {}: {error}; ", folder.display()),
        }
    }
    Err(io::Error::other(failures + "TIERLINK_CACHE names another folder"))
}

/// Whether `folder`, which need not exist yet, would be on a file system that is full or runs no programs.
pub(crate) fn is_unfit(folder: &Path) -> bool {
    let file_system = folder.ancestors().find_map(|folder| statvfs(folder).ok());
    file_system.is_some_and(|it| {
        it.f_flag.contains(StatVfsMountFlags::NOEXEC) || it.f_blocks > 0 && it.f_bavail == 0
    })
}

/// The time of an entry's folder says when it was last used, and the oldest are removed first.
pub(crate) fn note_use(entry: &Path) {
    let _ = File::open(entry).and_then(|entry| entry.set_modified(SystemTime::now()));
}

pub(crate) fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |parent| DirBuilder::new().recursive(true).mode(0o700).create(parent))
}

/// Makes `path` hold `content`. A file that is right already is never replaced: on NFS, that would kill the processes
/// of other nodes that have it mapped.
pub(crate) fn publish(path: &Path, content: &[u8]) -> io::Result<()> {
    if path.is_symlink() {
        fs::remove_file(path)?;
    }
    let found = holds(path, content);
    if matches!(found, Ok(true)) {
        return Ok(());
    }
    make_parent(path)?;
    let written = Draft::with_options(path, DraftOptions { mode: 0o700, replace: found.is_ok() })
        .and_then(|draft| draft.file().write_all(content).and_then(|()| draft.commit()));
    unless_present(written)
}

fn holds(path: &Path, content: &[u8]) -> io::Result<bool> {
    let (mut file, mut piece) = (File::open(path)?, vec![0; content.len().clamp(1, CHUNK)]);
    if file.metadata()?.len() != content.len() as u64 {
        return Ok(false);
    }
    for expected in content.chunks(piece.len()) {
        file.read_exact(&mut piece[..expected.len()])?;
        if piece[..expected.len()] != *expected {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Makes `path` a symbolic link to `target`.
pub(crate) fn link(path: &Path, target: &Path) -> io::Result<()> {
    if fs::read_link(path).is_ok_and(|present| present == target) {
        return Ok(());
    }
    make_parent(path)?;
    match symlink(target, path) {
        Err(_) if fs::read_link(path).is_ok_and(|present| present == target) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            fs::remove_file(path).and_then(|()| symlink(target, path))
        }
        made => made,
    }
}

/// Another process may have been quicker.
pub(crate) fn unless_present(made: io::Result<()>) -> io::Result<()> {
    made.or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}
