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

/// Whether a shell or the loader would take `name` as it is, and not search for it.
pub(crate) fn is_path(name: &OsStr) -> bool {
    name.as_encoded_bytes().contains(&b'/')
}

pub(crate) fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

pub(crate) fn find_on_path(name: &OsStr, search_path: Option<OsString>) -> Option<PathBuf> {
    let found =
        env::split_paths(&search_path?).map(|folder| folder.join(name)).find(|path| is_executable(path));
    std::path::absolute(found?).ok()
}

/// `text` as one word of a POSIX shell, and of zsh, fish or csh, since ssh gives its command to the user's login shell.
///
/// csh has no way to quote a newline that the others share, and refuses such a command. Quoting crates leave csh out.
pub(crate) fn quote(text: &str) -> String {
    // zsh replaces `=NAME` with the path of that command, and can be set to do so after `=` and `:` too.
    let names_a_command = text.starts_with('=') || text.contains("==") || text.contains(":=");
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-+/@:,=".contains(c);
    if !text.is_empty() && !names_a_command && text.chars().all(is_plain) {
        return text.to_owned();
    }
    // Even between single quotes, `\` is special to fish and `!` to csh.
    let escape = |c: char| if r"'\!".contains(c) { format!(r"'\{c}'") } else { c.to_string() };
    format!("'{}'", text.chars().map(escape).collect::<String>())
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
    #[ignore = "needs zsh, fish and tcsh"]
    fn a_quoted_word_passes_through_any_login_shell_and_a_gateway() {
        let words = [
            "",
            "=ls",
            "a==ls",
            "a:=ls",
            "it's",
            r"\",
            r"a\\b\'",
            "!x !!",
            "$HOME `id` \"*",
            "{a,b} (c) ~ ^d %1",
            "é",
        ];
        for shell in
            [&["zsh", "-f", "-o", "magic_equal_subst"][..], &["fish", "-N"], &["tcsh", "-f"], &["bash"]]
        {
            for word in words {
                let direct = format!("env printf '<%s>' {}", quote(word));
                for script in [format!("exec {} -c {}", shell.join(" "), quote(&direct)), direct] {
                    let run =
                        Command::new(shell[0]).args(&shell[1..]).args(["-c", &script]).output().unwrap();
                    assert_eq!(
                        String::from_utf8(run.stdout).unwrap(),
                        format!("<{word}>"),
                        "{shell:?}: {script}"
                    );
                }
            }
        }
    }

    #[test]
    fn what_only_other_shells_expand_is_quoted() {
        assert_eq!(["=ls", "--mem=1G", r"a\b!"].map(quote), ["'=ls'", "--mem=1G", r"'a'\\'b'\!''"]);
    }

    #[test]
    fn paths_that_leave_their_folder_are_recognised() {
        assert!(["a", "./a/b"].iter().all(|path| stays_inside(Path::new(path))));
        assert!(!["", ".", "/a", "../a", "a/../../b"].iter().any(|path| stays_inside(Path::new(path))));
    }
}
