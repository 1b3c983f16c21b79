//! Naming files: by place, by content, and to a shell.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::Access;
use serde::{Deserialize, Serialize};

/// Tells, without reading a file, whether another machine sees that very file at the same path.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    pub(crate) path: OsString,
    /// Size, inode and time of modification, as [`Self::STAT_FORMAT`] prints them.
    pub(crate) stat: String,
}

impl Fingerprint {
    pub(crate) const STAT_FORMAT: &str = "%s %i %.9Y";

    pub(crate) fn new(path: &Path, file: &Metadata) -> Self {
        let stat = format!("{} {} {}.{:09}", file.len(), file.ino(), file.mtime(), file.mtime_nsec());
        Self { path: path.into(), stat }
    }

    pub(crate) fn is_seen_here(&self) -> bool {
        let path = Path::new(&self.path);
        path.metadata().is_ok_and(|file| Self::new(path, &file) == *self)
            && rustix::fs::access(path, Access::READ_OK).is_ok()
    }
}

/// A file in a node's cache, where it is `HASH/NAME`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct CacheKey {
    /// SHA-256, in hexadecimal.
    pub(crate) hash: String,
    /// Close to the original's, so that `ps` shows it, but plain enough for any shell.
    pub(crate) name: String,
    pub(crate) size: u64,
}

impl CacheKey {
    pub(crate) fn new(hash: &[u8], original: &Path, size: u64) -> Self {
        let name = original.file_name().unwrap_or_default().to_string_lossy();
        let name =
            name.chars().map(|c| if c.is_ascii_alphanumeric() || "._-+".contains(c) { c } else { '_' });
        Self { hash: hex(hash), name: name.collect(), size }
    }

    pub(crate) fn entry(&self) -> String {
        format!("{}/{}", self.hash, self.name)
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

/// Whether `path`, joined to a folder, names something inside it.
pub(crate) fn stays_inside(path: &Path) -> bool {
    path.file_name().is_some()
        && path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

pub(crate) fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

pub(crate) fn find_on_path(name: &OsStr, search_path: Option<OsString>) -> Option<PathBuf> {
    let found =
        env::split_paths(&search_path?).map(|folder| folder.join(name)).find(|path| is_executable(path));
    std::path::absolute(found?).ok()
}

/// `text` as one word of a POSIX shell.
pub(crate) fn quote(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-+/@:,=".contains(c)) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_quoted_word_passes_through_a_shell_unchanged() {
        for word in ["", "plain", "a b", "it's", "$HOME `id` \"\\\n*", "~", "#"] {
            let script = format!("printf '<%s>' {}", quote(word));
            let printed = Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
            assert_eq!(String::from_utf8(printed).unwrap(), format!("<{word}>"));
        }
    }

    #[test]
    fn paths_that_leave_their_folder_are_recognised() {
        assert!(["a", "./a/b"].iter().all(|path| stays_inside(Path::new(path))));
        assert!(!["", ".", "/a", "../a", "a/../../b"].iter().any(|path| stays_inside(Path::new(path))));
    }
}
