//! A job's series of checkpoints: which is restored, and which are kept.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tierlink::{Comm, Max};

use crate::copies::is_first_of_node;
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::folder::{Folder, name_of};
use crate::problems::on_every_node;
use crate::restore::find;
use crate::restored::Restored;
use crate::save::{self, Copied};
use crate::snapshot::Snapshot;

/// How long a rank that drops its checkpoints waits for the others to begin the last save. They may never do so, if this
/// rank is leaving with an error and they wait for it.
const PATIENCE_ON_DROP: Duration = Duration::from_secs(20);

/// The checkpoints in one folder. Every method is a collective.
///
/// Dropping this waits for the last save. Call [`wait`](Self::wait) first, to hear whether that succeeded.
pub struct Checkpoints {
    series: Series,
    /// The copy of the last snapshot. It is kept, since filling new memory takes several times as long.
    data: Vec<u8>,
    saving: Option<Saving>,
    deployment: Option<Deployment>,
}

#[derive(Clone)]
struct Series {
    comm: Comm,
    folder: Folder,
    /// The greatest generation that has been seen, complete or not.
    newest: u64,
    /// The last that was saved or restored. It is kept beside the next, in case that turns out damaged.
    last_complete: Option<u64>,
    /// Those up to this one are another run's, until this one takes them over by restoring.
    foreign_up_to: u64,
}

struct Saving {
    thread: JoinHandle<(Series, Vec<u8>, Result<()>)>,
    /// Disconnects once every rank has begun the save, or it has failed.
    all_have_begun: mpsc::Receiver<()>,
}

impl Checkpoints {
    /// Makes the folder on each node if it must. The ranks of one node give the same.
    ///
    /// # Errors
    /// If it cannot be made or read on some node.
    pub fn open(comm: &Comm, folder: impl AsRef<Path>) -> Result<Self> {
        let (comm, named, deployment) = (comm.duplicate()?, folder.as_ref(), Deployment::of_this_process());
        let (folder, mode) = match &deployment {
            // As private as the deployment's working folders.
            Some(deployment) => (deployment.folder(&comm, named)?, 0o700),
            // Absolute, since the program may change its working directory.
            None => (Folder(on_every_node(&comm, named, path::absolute(named))?), 0o777),
        };
        let made = DirBuilder::new().recursive(true).mode(mode).create(&folder.0);
        let listed = on_every_node(&comm, &folder.0, made.and_then(|()| folder.generations()))?;
        let newest = comm.allreduce_value(listed.into_iter().max().unwrap_or(0), Max)?;
        let series = Series { comm, folder, newest, last_complete: None, foreign_up_to: newest };
        Ok(Self { series, data: Vec::new(), saving: None, deployment })
    }

    /// Copies the snapshot and returns, while another thread stores it. It first waits for the save before.
    ///
    /// # Errors
    /// Those of the save before, as [`wait`](Self::wait) gives them. This snapshot is not saved then, and may be given again.
    pub fn save(&mut self, snapshot: Snapshot<'_>) -> Result<()> {
        self.wait()?;
        let (mut series, mut data) = (self.series.clone(), std::mem::take(&mut self.data));
        let (step, items) = (snapshot.step, snapshot.copy_to(series.comm.rank(), &mut data));
        let (begun, all_have_begun) = mpsc::channel();
        let thread = thread::Builder::new().name("checkpoint".to_owned()).spawn(move || {
            let result = series.save(Copied { step, items, data: &data }, begun);
            (series, data, result)
        });
        self.saving = Some(Saving { thread: thread.map_err(tierlink::Error::from)?, all_have_begun });
        Ok(())
    }

    /// Returns once the last snapshot and its copies are on the disks of all ranks.
    ///
    /// # Errors
    /// If it could not be stored, or a rank is lost. The checkpoint before it is then still there.
    pub fn wait(&mut self) -> Result<()> {
        let Some(saving) = self.saving.take() else { return Ok(()) };
        let result;
        (self.series, self.data, result) =
            saving.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        result
    }

    /// This rank's share of the newest checkpoint of which every part is sound on some node. `None` if these nodes know
    /// of none that was ever completed. It [warns](Comm::warn) of newer ones that are [skipped](Restored::skipped).
    ///
    /// # Errors
    /// If there were complete checkpoints but none is now, so that a run never starts afresh by mistake.
    pub fn restore(&mut self) -> Result<Option<Restored>> {
        self.wait()?;
        let Series { comm, folder, .. } = &self.series;
        let listed = if is_first_of_node(comm) { folder.generations() } else { Ok(Vec::new()) };
        let listed = on_every_node(comm, &folder.0, listed)?;
        let generations: BTreeSet<u64> = comm.allgather_varied(&listed)?.into_iter().flatten().collect();
        let mut skipped = Vec::new();
        for generation in generations.into_iter().rev() {
            match find(comm, folder, generation)? {
                Ok(found) => {
                    let mut restored = Restored::deal(comm, &found)?;
                    let step = restored.step();
                    for cause in skipped.iter().filter(|_| comm.rank() == 0) {
                        comm.warn(format_args!("going back to the checkpoint of step {step}, since {cause}"));
                    }
                    restored.skipped = skipped;
                    (self.series.last_complete, self.series.foreign_up_to) = (Some(generation), 0);
                    return Ok(Some(restored));
                }
                // One that was never complete is only a save that was cut short.
                Err(lack)
                    if comm.allreduce_value(u8::from(folder.is_marked_complete(generation)), Max)? == 1 =>
                {
                    skipped.push(format!("{} {lack}", name_of(generation)));
                }
                Err(_) => {}
            }
        }
        if skipped.is_empty() && self.deployment.as_ref().is_some_and(Deployment::must_resume) {
            skipped.push("none has been saved on this job's nodes".to_owned());
        }
        if !skipped.is_empty() {
            return Err(Error::NoneComplete { folder: folder.0.clone(), causes: skipped });
        }
        // All that is here are the remains of saves that were cut short.
        self.series.foreign_up_to = 0;
        Ok(None)
    }

    /// Removes this run's checkpoints from the present nodes, once its results are safe.
    ///
    /// # Errors
    /// If a rank is lost.
    pub fn discard(mut self) -> Result<()> {
        if let Err(lost @ Error::Communication(_)) = self.wait() {
            return Err(lost);
        }
        self.series.comm.barrier()?;
        self.series.remove_all_but(&[]);
        self.series.comm.barrier()?;
        if self.deployment.is_some() {
            // It is this run's own, and stays unless it is empty.
            let _ = fs::remove_dir(&self.series.folder.0);
        }
        Ok(())
    }
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        let Some(saving) = &self.saving else { return };
        if saving.all_have_begun.recv_timeout(PATIENCE_ON_DROP) == Err(mpsc::RecvTimeoutError::Timeout) {
            self.series.comm.revoke();
        }
        if let (Err(error @ Error::NotSaved { .. }), 0) = (self.wait(), self.series.comm.rank()) {
            self.series.comm.warn(error);
        }
    }
}

impl Series {
    fn save(&mut self, copied: Copied<'_>, begun: mpsc::Sender<()>) -> Result<()> {
        let generation = save::next_generation(&self.comm, self.newest);
        drop(begun);
        let stored = generation.and_then(|generation| {
            self.newest = generation;
            save::store(&self.comm, &self.folder, generation, copied)
        });
        let is_keeper = is_first_of_node(&self.comm);
        match &stored {
            Ok(()) => {
                if is_keeper {
                    // The mark only tells a checkpoint that has lost parts from one that never had them.
                    let _ = self.folder.mark_complete(self.newest);
                }
                let before = self.last_complete.replace(self.newest);
                self.remove_all_but(&[self.newest, before.unwrap_or(self.newest)]);
            }
            // Other ranks may be waiting for this one. Some may also have seen success, so the files stay.
            Err(Error::Communication(_)) => self.comm.revoke(),
            Err(_) if is_keeper => self.folder.remove(self.newest),
            Err(_) => {}
        }
        stored
    }

    fn remove_all_but(&self, kept: &[u64]) {
        let generations =
            if is_first_of_node(&self.comm) { self.folder.generations() } else { Ok(Vec::new()) };
        // A later one is another node's next save, on a shared disk.
        let is_ours = |&generation: &u64| self.foreign_up_to < generation && generation <= self.newest;
        for generation in
            generations.into_iter().flatten().filter(is_ours).filter(|generation| !kept.contains(generation))
        {
            self.folder.remove(generation);
        }
    }
}
