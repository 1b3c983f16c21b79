//! Files that appear whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use tempfile::{NamedTempFile, TempPath};

use crate::access;

/// As many symbolic links as the kernel follows in one path; see path_resolution(7).
const MAX_LINKS: usize = 40;

/// How the name of a draft begins, which a killed process may leave behind.
pub const HIDDEN_PREFIX: &str = ".tierlink-";

/// How a [`Draft`] treats its target.
#[derive(Clone, Copy, Debug)]
pub struct DraftOptions {
    /// The mode of a target that does not exist yet, before the umask. One that exists keeps its own.
    pub mode: u32,
    /// Whether a target that exists may be replaced. It may not if the user did not name it.
    pub replace: bool,
}

impl Default for DraftOptions {
    fn default() -> Self {
        Self { mode: 0o666, replace: true }
    }
}

/// A file that is written beside its target and then renamed. Dropping it leaves the target as it was.
///
/// A device or a pipe cannot be replaced, so it is written to directly.
#[derive(Debug)]
pub struct Draft {
    file: File,
    /// `None` for a device or a pipe.
    pending: Option<Pending>,
}

/// An empty file, and its hidden name if it has one.
type NewFile = (File, Option<TempPath>);

#[derive(Debug)]
struct Pending {
    /// `None` while the file has no name.
    name: Option<TempPath>,
    target: PathBuf,
    replace: bool,
}

/// A [`Draft`] that is on the disk and closed, and has only to take its target's name.
#[derive(Debug)]
pub struct SyncedDraft(pub(crate) Option<Renaming>);

#[derive(Debug)]
pub(crate) struct Renaming {
    draft: TempPath,
    pub(crate) target: PathBuf,
    pub(crate) replace: bool,
}

impl Draft {
    /// Starts a file that replaces `path`, and keeps its mode and group. If `path` is a symbolic link, it stays,
    /// and the file that it points to will be replaced.
    ///
    /// # Errors
    /// If `path` is a folder or is write-protected, or its folder takes no new file.
    pub fn create(path: &Path) -> io::Result<Self> {
        Self::with_options(path, DraftOptions::default())
    }

    /// Like [`Draft::create`].
    ///
    /// # Errors
    /// Also [`io::ErrorKind::AlreadyExists`], if `path` exists and may not be replaced.
    pub fn with_options(path: &Path, options: DraftOptions) -> io::Result<Self> {
        Self::start(path, options, create_named)
    }

    /// Like [`Draft::with_options`], but the draft has no name until it is synced, so that a process that is killed
    /// leaves nothing behind. On a file system that has no such files, such as NFS, it has a hidden name.
    ///
    /// # Errors
    /// As there.
    pub fn unnamed(path: &Path, options: DraftOptions) -> io::Result<Self> {
        Self::start(path, options, |target, mode| {
            let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
            match rustix::fs::open(folder_of(target), flags, Mode::from_raw_mode(mode)).map(File::from) {
                // The file gets its name through /proc, which a chroot may lack.
                Ok(file) if descriptor_path(&file).exists() => Ok((file, None)),
                _ => create_named(target, mode),
            }
        })
    }

    fn start(
        path: &Path,
        options: DraftOptions,
        create: fn(&Path, u32) -> io::Result<NewFile>,
    ) -> io::Result<Self> {
        if is_stream(path) {
            return Ok(Self { file: File::options().append(true).open(path)?, pending: None });
        }
        let target = follow_links(path)?;
        let (file, name) = match fs::metadata(&target) {
            Ok(old) if old.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Ok(_) if !options.replace => {
                return Err(io::Error::new(io::ErrorKind::AlreadyExists, "it exists"));
            }
            Ok(old) => {
                access::check_unprotected(&target, &old)?;
                // Private at first, or someone could open it before it has the old file's mode.
                let draft = create(&target, 0o600)?;
                access::inherit(&draft.0, &target, &old)?;
                draft
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => create(&target, options.mode)?,
            Err(error) => return Err(error),
        };
        Ok(Self { file, pending: Some(Pending { name, target, replace: options.replace }) })
    }

    /// What to write to.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Where other processes can open the draft; `None` for a device, a pipe or an [unnamed](Self::unnamed) draft.
    pub fn path(&self) -> Option<&Path> {
        self.pending.as_ref()?.name.as_deref()
    }

    /// Lets `write` add to the draft through a buffer.
    ///
    /// # Errors
    /// If `write` fails, or the buffer cannot be written out.
    pub fn fill(self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Self> {
        let mut out = BufWriter::new(&self.file);
        write(&mut out)?;
        out.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(self)
    }

    /// Waits until the bytes are on the disk. On NFS, this is where a full disk or quota shows.
    ///
    /// # Errors
    /// If they cannot be stored.
    pub fn sync(self) -> io::Result<SyncedDraft> {
        let Some(Pending { name, target, replace }) = self.pending else { return Ok(SyncedDraft(None)) };
        self.file.sync_all()?;
        let link = |name: &Path| {
            Ok(rustix::fs::linkat(CWD, descriptor_path(&self.file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
        };
        let draft = match name {
            Some(name) => name,
            None => hidden_names().make_in(folder_of(&target), link)?.into_temp_path(),
        };
        Ok(SyncedDraft(Some(Renaming { draft, target, replace })))
    }

    /// Waits until the bytes are on the disk, and puts them in the target's place.
    ///
    /// # Errors
    /// If either fails.
    pub fn commit(self) -> io::Result<()> {
        self.sync()?.commit()
    }
}

impl SyncedDraft {
    /// Puts the draft in its target's place.
    ///
    /// # Errors
    /// If renaming fails, or the new name cannot be stored.
    pub fn commit(self) -> io::Result<()> {
        match self.0 {
            Some(renaming) => sync_folder(folder_of(&renaming.rename()?)),
            None => Ok(()),
        }
    }
}

impl Renaming {
    /// Returns the target.
    pub(crate) fn rename(self) -> io::Result<PathBuf> {
        let Self { draft, target, replace } = self;
        let renamed = if replace { draft.persist(&target) } else { draft.persist_noclobber(&target) };
        renamed.map_err(|failure| failure.error)?;
        Ok(target)
    }
}

/// Lets `write` fill a [`Draft`] of `path`, and commits it.
///
/// # Errors
/// If any step fails. What was at `path` is unchanged then.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    Draft::unnamed(path, DraftOptions::default())?.fill(write)?.commit()
}

/// Makes an empty file with a hidden, unused name in `target`'s folder.
pub(crate) fn create_beside(target: &Path, mode: u32) -> io::Result<NamedTempFile> {
    let mut builder = hidden_names();
    builder.permissions(Permissions::from_mode(mode));
    // tempfile's own message would name the hidden file, which means nothing to the user.
    builder.tempfile_in(folder_of(target)).map_err(|error| error.kind().into())
}

fn create_named(target: &Path, mode: u32) -> io::Result<NewFile> {
    let (file, name) = create_beside(target, mode)?.into_parts();
    Ok((file, Some(name)))
}

pub(crate) fn hidden_names() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(HIDDEN_PREFIX).rand_bytes(12);
    builder
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

pub(crate) fn folder_of(absolute: &Path) -> &Path {
    absolute.parent().unwrap_or(absolute)
}

/// Makes the names in `folder` outlast a crash.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        // A folder may be writable but not readable, and some file systems cannot sync one.
        Err(error) if matches!(error.kind(), PermissionDenied | InvalidInput | Unsupported) => Ok(()),
        synced => synced,
    }
}

/// Unlike [`fs::canonicalize`], this also follows a link to a file that does not exist yet. It stops at a descriptor.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        match fs::read_link(&path) {
            Ok(next) if !is_descriptor(&path) => path = folder_of(&path).join(next),
            _ => return Ok(path),
        }
    }
    Err(rustix::io::Errno::LOOP.into())
}

/// Whether `path` is a device, a pipe or an open descriptor, which is written to and not replaced.
pub fn is_stream(path: &Path) -> bool {
    follow_links(path).is_ok_and(|target| is_descriptor(&target))
        || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// Such a name may stand for a file that the shell has opened, such as a log, which must not be replaced.
fn is_descriptor(absolute: &Path) -> bool {
    // `/dev/stdout` and `/dev/fd` are links into a process's folder `fd`. Its `cwd` and `root` lead to ordinary files.
    folder_of(absolute)
        .canonicalize()
        .is_ok_and(|folder| folder.starts_with("/proc") && folder.ends_with("fd"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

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
    fn an_unnamed_draft_leaves_nothing_even_if_it_is_never_dropped() {
        // The temporary folder may be on NFS, but this one is a tmpfs.
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        std::mem::forget(Draft::unnamed(&folder.path().join("result"), DraftOptions::default()).unwrap());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }

    #[test]
    fn a_link_the_mode_and_the_group_stay() {
        let folder = tempfile::tempdir().unwrap();
        let (file, link) = (folder.path().join("file"), folder.path().join("link"));
        fs::write(&file, "old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
        // Root can choose any group, and others one of their own.
        let groups = rustix::process::getgroups().unwrap();
        for group in groups.iter().map(|group| group.as_raw()).chain([54321]) {
            let _ = std::os::unix::fs::chown(&file, None, Some(group));
        }
        let group = file.metadata().unwrap().gid();
        std::os::unix::fs::symlink(&file, &link).unwrap();

        replace(&link, |out| out.write_all(b"new")).unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(&file).unwrap(), "new");
        let new = file.metadata().unwrap();
        assert_eq!((new.mode() & 0o777, new.gid()), (0o640, group));
    }

    #[test]
    fn a_link_to_a_file_that_does_not_exist_yet_stays() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("link");
        std::os::unix::fs::symlink("file", &link).unwrap();
        replace(&link, |out| out.write_all(b"new")).unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(folder.path().join("file")).unwrap(), "new");
    }

    #[test]
    fn an_open_file_is_appended_to_by_any_name_of_its_descriptor() {
        let folder = tempfile::tempdir().unwrap();
        let (log, link) = (folder.path().join("log"), folder.path().join("link"));
        let open = File::create(&log).unwrap();
        let descriptor = PathBuf::from(format!("/dev/fd/{}", open.as_raw_fd()));
        std::os::unix::fs::symlink(&descriptor, &link).unwrap();
        for (path, text) in [(descriptor, "first "), (link, "second")] {
            replace(&path, |out| out.write_all(text.as_bytes())).unwrap();
        }
        assert_eq!(fs::read_to_string(&log).unwrap(), "first second");
    }

    #[test]
    fn an_ordinary_file_that_is_reached_through_proc_is_replaced() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "old").unwrap();
        let path = PathBuf::from(format!("/proc/self/root{}", file.path().display()));
        replace(&path, |out| out.write_all(b"new")).unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "new");
    }

    #[test]
    fn a_write_protected_file_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("result");
        fs::write(&path, "old").unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o444)).unwrap();
        assert_eq!(replace(&path, |_| Ok(())).unwrap_err().to_string(), "it is write-protected");
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    }

    #[test]
    fn a_file_that_appears_meanwhile_is_not_replaced_unless_allowed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("result");
        let options = DraftOptions { mode: 0o600, replace: false };
        let draft = Draft::with_options(&path, options).unwrap();
        assert_eq!(draft.file().metadata().unwrap().mode() & 0o777, 0o600);
        fs::write(&path, "other").unwrap();
        assert_eq!(draft.commit().unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(Draft::with_options(&path, options).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(fs::read_to_string(&path).unwrap(), "other");
    }
}
