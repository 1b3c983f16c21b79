//! Sending the ranks' traces and output files back.
//!
//! Files keep their mode. A link inside the job's folder comes back as a copy of what it points to, and one
//! that leads out of it, in a circle or nowhere fails the job. In a pattern, `*` and `?` also match names
//! that begin with a dot.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::job_folder::{Copied, Version};
use super::patterns;
use crate::protocol::{CHUNK, Entry, Refusal, Report, Returned};
use crate::wire::Outbox;

/// The launcher has taken nothing for too long, and so has been cut off.
pub(super) struct CutOff;

impl From<CutOff> for io::Error {
    fn from(_: CutOff) -> Self {
        Self::new(io::ErrorKind::TimedOut, "the launcher stopped answering")
    }
}

enum Fault {
    Launcher(CutOff),
    File(io::Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::File(error)
    }
}

pub(super) struct FileSender<'a> {
    outbox: &'a Outbox<Report>,
    silence_limit: Duration,
    sent: Copied,
    has_failed: bool,
}

impl<'a> FileSender<'a> {
    pub(super) fn new(outbox: &'a Outbox<Report>, silence_limit: Duration) -> Self {
        Self { outbox, silence_limit, sent: Copied::new(), has_failed: false }
    }

    /// Sends what `patterns` match in `root`, and returns the indices of those that match something. One that
    /// does not is no fault, since another node may have it.
    pub(super) async fn send_outputs(
        &mut self,
        root: &Path,
        patterns: &[OsString],
    ) -> Result<Vec<usize>, CutOff> {
        let (mut matched, mut names) = (Vec::new(), Vec::new());
        for (index, pattern) in patterns.iter().enumerate() {
            let (folder, wanted) = (root.to_owned(), PathBuf::from(pattern));
            let search = spawn_blocking(move || patterns::find(&folder, &wanted));
            match search.await.map_err(io::Error::from).flatten() {
                Ok(found) => {
                    matched.extend((!found.is_empty()).then_some(index));
                    names.extend(found);
                }
                Err(error) => self.fail(pattern.as_ref(), &error),
            }
        }
        self.send(Returned::Output, root, names).await?;
        Ok(matched)
    }

    /// Sends the files at and below `names` in `root`, each once. `root` has no link in it.
    pub(super) async fn send(
        &mut self,
        kind: Returned,
        root: &Path,
        mut names: Vec<PathBuf>,
    ) -> Result<(), CutOff> {
        let (mut visited, mut announced) = (HashSet::new(), HashSet::new());
        while let Some(name) = names.pop() {
            if visited.insert(name.clone()) {
                match self.send_one(kind, root, &name, &mut announced).await {
                    Ok(children) => names.extend(children),
                    Err(Fault::File(error)) => self.fail(&name, &error),
                    Err(Fault::Launcher(cut_off)) => return Err(cut_off),
                }
            }
        }
        Ok(())
    }

    /// What has been sent, unless something could not be.
    pub(super) fn take_sent(&mut self) -> Option<Copied> {
        (!self.has_failed).then(|| std::mem::take(&mut self.sent))
    }

    pub(super) async fn report(&self, report: Report) -> Result<(), CutOff> {
        timeout(self.silence_limit, self.outbox.send_bulk(report)).await.map_err(|_| CutOff)
    }

    fn fail(&mut self, name: &Path, error: &io::Error) {
        self.has_failed = true;
        let cause = format!("cannot bring back {}: {error}", name.display());
        self.outbox.send(Report::Refused(Refusal::node(cause)));
    }

    /// Sends a file, or lists a folder. A pipe or a socket holds nothing to send.
    async fn send_one(
        &mut self,
        kind: Returned,
        root: &Path,
        name: &Path,
        announced: &mut HashSet<PathBuf>,
    ) -> Result<Vec<PathBuf>, Fault> {
        let target = follow_links(root, name)?;
        let found = target.metadata()?;
        // Each folder goes before what it holds, or the launcher would make it with another mode.
        let folders: Vec<_> = name.ancestors().skip(usize::from(!found.is_dir())).collect();
        for folder in folders.into_iter().rev().filter(|folder| folder.file_name().is_some()) {
            if announced.insert(folder.to_owned()) {
                let entry =
                    Entry { kind, name: folder.into(), mode: root.join(folder).metadata()?.mode() & 0o777 };
                self.report(Report::Folder(entry)).await.map_err(Fault::Launcher)?;
            }
        }
        let mut children = Vec::new();
        if found.is_dir() {
            for child in fs::read_dir(&target)? {
                children.push(name.join(child?.file_name()));
            }
        } else if found.is_file() {
            let entry = Entry { kind, name: name.into(), mode: found.mode() & 0o777 };
            self.send_file(entry, &target, Version::of(&found)).await?;
            self.sent.insert(target, Version::of(&found));
        }
        let path = root.join(name);
        if let (true, Some(folder), Some(link)) = (path.is_symlink(), path.parent(), path.file_name()) {
            self.sent.insert(folder.canonicalize()?.join(link), Version::of(&path.symlink_metadata()?));
        }
        Ok(children)
    }

    async fn send_file(&self, entry: Entry, path: &Path, version: Version) -> Result<(), Fault> {
        let mut file = File::open(path)?;
        self.report(Report::File(entry)).await.map_err(Fault::Launcher)?;
        loop {
            let mut chunk = Vec::with_capacity(CHUNK);
            let length = (&mut file).take(CHUNK as u64).read_to_end(&mut chunk)?;
            if Version::of(&file.metadata()?) != version {
                return Err(io::Error::other("some process is still writing it").into());
            }
            self.report(Report::FileData(chunk.into())).await.map_err(Fault::Launcher)?;
            if length == 0 {
                return Ok(());
            }
        }
    }
}

/// Where `name` really is, which must be inside `root`.
fn follow_links(root: &Path, name: &Path) -> io::Result<PathBuf> {
    let path = root.join(name);
    let target = match path.canonicalize() {
        Err(_) if path.is_symlink() => return Err(io::Error::other("it is a link to nothing")),
        target => target?,
    };
    let is_target = |folder: &Path| root.join(folder).canonicalize().is_ok_and(|folder| folder == target);
    if !target.starts_with(root) {
        Err(io::Error::other(format!("it leads out of the job's folder, to {}", target.display())))
    } else if target.is_dir() && name.ancestors().skip(1).any(is_target) {
        Err(io::Error::other("it leads back to a folder that holds it"))
    } else {
        Ok(target)
    }
}
