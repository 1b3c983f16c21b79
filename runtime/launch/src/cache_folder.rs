//! Where this machine's cache may be. The shell in `remote::bootstrap` tries the same folders in the same order.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, io};

use rustix::fs::{StatVfsMountFlags, statvfs};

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

/// The time of an entry's folder says when it was last used, and the oldest are removed first.
pub(crate) fn note_use(entry: &Path) {
    let _ = File::open(entry).and_then(|entry| entry.set_modified(SystemTime::now()));
}
