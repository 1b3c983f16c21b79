//! The file that holds the key of jobs with no launcher.

use std::fs::OpenOptions;
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::auth::secret::Secret;
use crate::os::limits::name_limit;

const SIZES: std::ops::RangeInclusive<usize> = 16..=4096;
/// Anyone who reaches rank 0's port can test guesses offline. The recommended file scores about 200.
const LEAST_BITS: usize = 80;

/// The secret file is missing, or unfit to keep a job private.
#[derive(Debug, thiserror::Error)]
#[error("ranks with no launcher need a shared secret, but {} {problem}; {remedy}", path.display())]
pub struct SecretFileError {
    path: PathBuf,
    problem: String,
    remedy: String,
    source: Option<io::Error>,
}

pub(crate) fn read(path: &Path) -> Result<Secret, SecretFileError> {
    let refuse = |problem, remedy| SecretFileError { path: path.to_owned(), problem, remedy, source: None };
    let file_name = quoted(path);
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let make = format!(
        "make it with\n  mkdir -p {} && (umask 077; head -c 32 /dev/urandom | base64 > {file_name})\n\
         and give every node the same file, or name another in TIERLINK_SECRET_FILE",
        quoted(folder),
    );
    let unreadable = |error| {
        let error = name_limit(error);
        let problem = format!("cannot be read: {error}");
        SecretFileError { source: Some(error), ..refuse(problem, make.clone()) }
    };

    // Not blocking, in case it is a pipe that nobody writes to.
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(refuse("is not a regular file".into(), make));
    }
    match privacy(metadata.uid(), metadata.mode(), rustix::process::geteuid().as_raw()) {
        Privacy::Private => {}
        Privacy::OfAnotherUser => return Err(refuse("belongs to another user".into(), make)),
        Privacy::Open => {
            let remedy =
                format!("run: chmod 600 {file_name}, or mount a Kubernetes Secret with `defaultMode: 0400`");
            return Err(refuse("is open to other users".into(), remedy));
        }
    }
    let mut contents = Vec::new();
    file.take(*SIZES.end() as u64 + 1).read_to_end(&mut contents).map_err(unreadable)?;
    parse(&contents).map_err(|problem| refuse(problem, make))
}

/// An error continues a sentence about the secret.
pub(crate) fn parse(contents: &[u8]) -> Result<Secret, String> {
    // Editors and secret stores differ on a final newline.
    let key = contents.trim_ascii();
    if !SIZES.contains(&key.len()) || !SIZES.contains(&contents.len()) {
        return Err(format!("must hold {} to {} bytes", SIZES.start(), SIZES.end()));
    }
    if estimated_bits(key) < LEAST_BITS {
        return Err("holds a password or a pattern, which could be guessed".into());
    }
    Ok(Secret::digest(key))
}

#[derive(Debug, PartialEq)]
enum Privacy {
    Private,
    Open,
    OfAnotherUser,
}

/// Root may hand a secret to a group, as Kubernetes does when it mounts one as `root:fsGroup` with mode 0440. Where
/// root is the `user`, a file that it can write is taken for its own, and must be closed to the group too.
fn privacy(owner: u32, mode: u32, user: u32) -> Privacy {
    let is_handed_out = owner == 0 && (user != 0 || mode & 0o200 == 0);
    let forbidden = if is_handed_out { 0o037 } else { 0o077 };
    if owner != user && owner != 0 {
        Privacy::OfAnotherUser
    } else if mode & forbidden != 0 {
        Privacy::Open
    } else {
        Privacy::Private
    }
}

/// A cautious guess at how many bits it takes to describe `key` to someone who expects words and patterns.
fn estimated_bits(key: &[u8]) -> usize {
    let is_hex = key.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-');
    let is_binary = str::from_utf8(key).is_err();
    let bits_at = |index: usize| {
        let (earlier, byte) = (&key[..index], key[index]);
        let repeats = index >= 2 && earlier.windows(3).any(|run| run == &key[index - 2..=index]);
        match *earlier {
            _ if repeats => 0,
            // As in abc and 321.
            [.., first, second]
                if first.abs_diff(second) <= 1 && second.wrapping_sub(first) == byte.wrapping_sub(second) =>
            {
                0
            }
            _ if is_hex => 4,
            _ if is_binary => 8,
            // A letter of English text carries about two bits, and so does a digit of a date.
            [.., last] if last.is_ascii_alphabetic() && byte.is_ascii_lowercase() => 2,
            [.., last] if last.is_ascii_digit() && byte.is_ascii_digit() => 2,
            _ if byte == b' ' || !byte.is_ascii() => 1,
            _ => 6,
        }
    };
    (0..key.len()).map(bits_at).sum()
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

    use rand::prelude::*;

    use super::*;

    fn read_back(contents: &[u8], mode: u32) -> Result<[u8; 32], String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, contents).unwrap();
        fs::set_permissions(&file, Permissions::from_mode(mode)).unwrap();
        read(file.path()).map(|secret| secret.derive("test")).map_err(|error| error.to_string())
    }

    #[test]
    fn the_key_depends_on_the_contents_but_not_the_line_ending() {
        let key = read_back(b"q3Zr8LW0vKd1+TfX9uNs6Bhy2Ec5", 0o600).unwrap();
        assert_eq!(read_back(b"q3Zr8LW0vKd1+TfX9uNs6Bhy2Ec5\r\n", 0o400), Ok(key));
        assert_ne!(read_back(b"q3Zr8LW0vKd1+TfX9uNs6Bhy2Ec6", 0o600).unwrap(), key);
    }

    #[test]
    fn passwords_and_patterns_are_refused() {
        for weak in [
            "passwordpassword",
            "correct horse battery staple",
            "MySuperSecretPassword2026!",
            "1234567890123456789012345678901234567890",
            "abcdefghijklmnopqrstuvwxyz",
            "deadbeefdeadbeefdeadbeefdeadbeef",
            "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0",
            "очень секретный пароль",
        ] {
            assert!(read_back(weak.as_bytes(), 0o600).unwrap_err().contains("could be guessed"), "{weak}");
        }
    }

    #[test]
    fn random_keys_pass_as_bytes_hex_and_base64() {
        let mut random = StdRng::seed_from_u64(1);
        let base64: Vec<u8> = (b'A'..=b'Z').chain(b'a'..=b'z').chain(b'/'..=b'9').chain([b'+']).collect();
        let bytes: Vec<u8> = (0..=255).collect();
        for (alphabet, length) in [(&bytes[..], 32), (b"0123456789abcdef", 32), (&base64, 43)] {
            for _ in 0..2000 {
                let key: Vec<u8> = (0..length).map(|_| *alphabet.choose(&mut random).unwrap()).collect();
                assert!(estimated_bits(&key) >= LEAST_BITS, "{key:?}");
            }
        }
    }

    #[test]
    fn only_root_may_hand_a_secret_to_a_group() {
        for (owner, mode, user, expected) in [
            (0, 0o440, 1000, Privacy::Private),
            (0, 0o640, 1000, Privacy::Private),
            (0, 0o440, 0, Privacy::Private),
            (0, 0o640, 0, Privacy::Open),
            (0, 0o644, 1000, Privacy::Open),
            (0, 0o460, 1000, Privacy::Open),
            (1000, 0o440, 1000, Privacy::Open),
            (1001, 0o440, 1000, Privacy::OfAnotherUser),
        ] {
            assert_eq!(privacy(owner, mode, user), expected, "{owner} {mode:o} {user}");
        }
    }

    #[test]
    fn an_unfit_file_is_refused_with_a_remedy() {
        assert!(read_back(b"sixteen or more bytes", 0o640).unwrap_err().contains("chmod 600"));
        assert!(read_back(b"short\n", 0o600).unwrap_err().contains("16 to 4096 bytes"));
        assert!(read_back(&[b'x'; 5000], 0o600).unwrap_err().contains("16 to 4096 bytes"));
        let missing = read(Path::new("/no such/it's")).unwrap_err().to_string();
        assert!(std::error::Error::source(&read(Path::new("/no such")).unwrap_err()).is_some());
        assert!(missing.contains(r"base64 > '/no such/it'\''s')"), "{missing}");
    }
}
