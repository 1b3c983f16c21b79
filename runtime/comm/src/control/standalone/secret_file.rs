//! The file that holds the key of jobs with no launcher.

use std::fs::OpenOptions;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use crate::control::error::ControlError;
use crate::control::secret::Secret;

const SIZES: std::ops::RangeInclusive<usize> = 16..=4096;

pub(super) fn read(path: &Path) -> Result<Secret, ControlError> {
    let refuse = |problem, remedy| ControlError::SecretFile { path: path.to_owned(), problem, remedy };
    let file_name = quoted(path);
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let make = format!(
        "make it with\n  mkdir -p {} && (umask 077; head -c 32 /dev/urandom | base64 > {file_name})\n\
         and give every node the same file, or name another in TIERLINK_SECRET_FILE",
        quoted(folder),
    );
    let unreadable = |error| refuse(format!("cannot be read: {error}"), make.clone());

    // Not blocking, in case it is a pipe that nobody writes to.
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(refuse("is not a regular file".into(), make));
    }
    if metadata.uid() != rustix::process::geteuid().as_raw() {
        return Err(refuse("belongs to another user".into(), make));
    }
    if metadata.mode() & 0o077 != 0 {
        return Err(refuse("is open to other users".into(), format!("run: chmod 600 {file_name}")));
    }
    let mut contents = Vec::new();
    file.take(*SIZES.end() as u64 + 1).read_to_end(&mut contents).map_err(unreadable)?;
    // Editors and secret stores differ on a final newline.
    let key = contents.trim_ascii();
    if !SIZES.contains(&key.len()) || !SIZES.contains(&contents.len()) {
        return Err(refuse(format!("must hold {} to {} bytes", SIZES.start(), SIZES.end()), make));
    }
    Ok(Secret::digest(key))
}

/// As one word for a shell.
fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte));
    if plain { text.into_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn read_back(contents: &[u8], mode: u32) -> Result<[u8; 32], String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, contents).unwrap();
        fs::set_permissions(&file, Permissions::from_mode(mode)).unwrap();
        read(file.path()).map(|secret| secret.derive("test")).map_err(|error| error.to_string())
    }

    #[test]
    fn the_key_depends_on_the_contents_but_not_the_line_ending() {
        let key = read_back(b"sixteen or more bytes", 0o600).unwrap();
        assert_eq!(read_back(b"sixteen or more bytes\r\n", 0o400), Ok(key));
        assert_ne!(read_back(b"sixteen or more bytez", 0o600).unwrap(), key);
    }

    #[test]
    fn an_unfit_file_is_refused_with_a_remedy() {
        assert!(read_back(b"sixteen or more bytes", 0o640).unwrap_err().contains("chmod 600"));
        assert!(read_back(b"short\n", 0o600).unwrap_err().contains("16 to 4096 bytes"));
        assert!(read_back(&[b'x'; 5000], 0o600).unwrap_err().contains("16 to 4096 bytes"));
        let missing = read(Path::new("/no such/it's")).unwrap_err().to_string();
        assert!(missing.contains(r"base64 > '/no such/it'\''s')"), "{missing}");
    }
}
