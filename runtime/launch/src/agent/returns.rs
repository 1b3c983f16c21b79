//! Sending the ranks' traces and output files back.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::timeout;

use crate::protocol::{CHUNK, Refusal, Report, Returned};
use crate::wire::Outbox;

pub(super) struct Courier<'a> {
    pub(super) outbox: &'a Outbox<Report>,
    /// A launcher that takes nothing for this long has been cut off.
    pub(super) patience: Duration,
}

impl Courier<'_> {
    /// Sends the files at and below `names` in `root`. A name that this node lacks is no fault: another may
    /// have it. Fails only if the launcher is gone.
    pub(super) async fn send(&self, kind: Returned, root: &Path, mut names: Vec<PathBuf>) -> io::Result<()> {
        while let Some(name) = names.pop() {
            match self.send_one(kind, root, &name).await {
                Ok(children) => names.extend(children),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) if error.kind() == io::ErrorKind::TimedOut => return Err(error),
                Err(error) => {
                    let cause = format!("cannot bring back {}: {error}", name.display());
                    self.outbox.send(Report::Refused(Refusal::node(cause)));
                }
            }
        }
        Ok(())
    }

    /// Sends a file, or lists a folder.
    async fn send_one(&self, kind: Returned, root: &Path, name: &Path) -> io::Result<Vec<PathBuf>> {
        let path = root.join(name);
        if let Some(obstacle) = obstacle(root, name)? {
            self.outbox.send(Report::Warning(format!("{} was not brought back: {obstacle}", name.display())));
            return Ok(Vec::new());
        }
        let found = path.metadata()?;
        if found.is_dir() {
            return fs::read_dir(path)?.map(|child| Ok(name.join(child?.file_name()))).collect();
        }
        let mut file = File::open(path)?;
        let executable = found.permissions().mode() & 0o100 != 0;
        self.report(Report::File { kind, name: name.into(), executable }).await?;
        loop {
            let mut chunk = Vec::with_capacity(CHUNK);
            let length = (&mut file).take(CHUNK as u64).read_to_end(&mut chunk)?;
            self.report(Report::FileData(chunk.into())).await?;
            if length == 0 {
                return Ok(Vec::new());
            }
        }
    }

    pub(super) async fn report(&self, report: Report) -> io::Result<()> {
        Ok(timeout(self.patience, self.outbox.send_bulk(report)).await?)
    }
}

/// Why `name` cannot be sent. Links are followed as far as they stay inside `root`.
fn obstacle(root: &Path, name: &Path) -> io::Result<Option<String>> {
    let path = root.join(name);
    let target = match path.canonicalize() {
        Ok(target) => target,
        Err(_) if path.is_symlink() => return Ok(Some("it is a link to nothing".to_owned())),
        Err(error) => return Err(error),
    };
    let is_target = |folder: &Path| root.join(folder).canonicalize().is_ok_and(|folder| folder == target);
    Ok(if !target.starts_with(root.canonicalize()?) {
        Some(format!("it leads out of the job's folder, to {}", target.display()))
    } else if target.is_dir() {
        name.ancestors().skip(1).any(is_target).then(|| "it leads back to a folder that holds it".to_owned())
    } else {
        (!target.is_file()).then(|| "it is neither a file nor a folder".to_owned())
    })
}
