//! The folder that holds what is kept of one job: `~/.local/state/tierlink/jobs/NAME`, which only its owner can enter.
//!
//! | entry | content |
//! | --- | --- |
//! | `job.json` | The [`Record`], whose version is that of the whole folder |
//! | `lock` | Locked by the keeper for as long as it lives |
//! | `pid`, `started`, `status` | The launcher's process id; that the ranks have been started; the exit status |
//! | `output.N` | The [log](crate::log) |
//! | `outputs.json`, `control` | The launcher's output files, and the socket at which it takes requests |
//! | `tierlink`, `stdin`, `libraries`, `package.zip` | For a job that came from another host: the command, and what came with it |
//! | `work`, `given` | Its other files, from inside and from outside its working directory |
//!
//! On the host that handed a job over, the folder has only the record, which says how to reach the other.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::remote::Access;

pub(crate) const RECORD: &str = "job.json";
pub(crate) const STATUS: &str = "status";
pub(crate) const STARTED: &str = "started";
pub(crate) const PID: &str = "pid";
pub(crate) const WORK: &str = "work";
pub(crate) const LIBRARIES: &str = "libraries";
pub(crate) const PACKAGE: &str = "package.zip";
const LOCK: &str = "lock";

pub(crate) const VERSION: u32 = 1;

#[derive(Debug, Clone)]
pub(crate) struct Folder(pub PathBuf);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub version: u32,
    /// The command's words, without its own name.
    pub words: Vec<OsString>,
    /// The name of the machine that the keeper runs on, which with a shared home need not be this one. `None` if its
    /// folder is not this one.
    pub machine: Option<String>,
    /// The host as `--detach` named it.
    pub host: Option<String>,
    pub access: Access,
}

pub(crate) fn this_machine() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub(crate) fn all_jobs() -> Result<PathBuf> {
    Ok(tierlink_files::state_folder().map_err(Error::system("keep jobs"))?.join("jobs"))
}

impl Folder {
    /// With a shared home, another host may have made it already.
    pub fn create(name: &str) -> Result<Self> {
        let path = all_jobs()?.join(name);
        DirBuilder::new().recursive(true).mode(0o700).create(&path).map_err(Error::file("make", &path))?;
        Ok(Self::open(name)?.unwrap_or(Self(path)))
    }

    /// `None` if there is no such job here.
    pub fn open(name: &str) -> Result<Option<Self>> {
        let path = all_jobs()?.join(name);
        let is_ours = match path.metadata() {
            Ok(found) => found.uid() == rustix::process::geteuid().as_raw(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => false,
            Err(error) => return Err(Error::file("open", &path)(error)),
        };
        if !is_ours {
            return Err(Error::Input(format!(
                "job {name} is not yours: {} belongs to another user",
                path.display()
            )));
        }
        Ok(Some(Self(path)))
    }

    pub fn path(&self, entry: impl AsRef<Path>) -> PathBuf {
        self.0.join(entry)
    }

    pub fn write(&self, entry: &str, value: &impl Serialize) -> Result<()> {
        let path = self.path(entry);
        tierlink_files::replace(&path, |out| Ok(serde_json::to_writer(out, value)?))
            .map_err(Error::file("write", &path))
    }

    /// `None` if it has not been written yet.
    pub fn read<T: DeserializeOwned>(&self, entry: &str) -> Result<Option<T>> {
        let path = self.path(entry);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => bytes
                .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
                .map_err(Error::file("read", &path)),
        }
    }

    pub fn record(&self) -> Result<Record> {
        #[derive(Deserialize)]
        struct Heading {
            version: u32,
        }
        if let Some(Heading { version }) = self.read(RECORD)?
            && version > VERSION
        {
            return Err(Error::Input(format!(
                "{} has format version {version}, and this tierlink reads only {VERSION}; use a later tierlink",
                self.path(RECORD).display()
            )));
        }
        Ok(self.read(RECORD)?.unwrap_or_default())
    }

    pub fn has_status(&self) -> bool {
        self.path(STATUS).exists()
    }

    /// The lock lasts as long as the file is open, in this process or in the keeper that inherits it.
    pub fn lock(&self) -> Result<File> {
        let path = self.path(LOCK);
        File::create(&path).and_then(|file| file.lock().map(|()| file)).map_err(Error::file("lock", &path))
    }

    pub fn has_keeper(&self) -> bool {
        File::open(self.path(LOCK))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn remove(&self) -> Result<()> {
        match fs::remove_dir_all(&self.0) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::file("remove", &self.0)(error))
            }
            _ => Ok(()),
        }
    }
}
