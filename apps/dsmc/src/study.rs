//! A run of the simulation: one farm for each width.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tierlink::Comm;

use crate::autosave::Autosave;
use crate::case::{Case, CaseError, Settings};
use crate::cost::{Cost, Outlook, ProgressMeter};
use crate::flow::Flow;
use crate::physics::Tally;
use crate::realization::realize;
use crate::sweep_files;
use tierlink_farm::{Balance, Event, Farm, FarmError, Goal, Progress, Save, until_all_succeed};

/// Interim results are at least this many times their own duration apart, since all ranks wait for them.
const INTERIM_SPACING: u32 = 20;

/// Cases to simulate, and how to run them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Study {
    cases: Vec<Case>,
    goal: Goal,
    balance: Balance,
    checkpoint: Option<PathBuf>,
    save_interval: Duration,
    autosave_parents: Vec<PathBuf>,
    interrupt: Arc<AtomicBool>,
    output: Option<PathBuf>,
    meter: Arc<ProgressMeter>,
}

impl Study {
    /// A study with hybrid balancing and no checkpoint.
    ///
    /// # Errors
    /// As [`Settings::cases`].
    pub fn new(settings: &Settings) -> Result<Self, CaseError> {
        Ok(Self {
            cases: settings.cases()?,
            goal: settings.goal()?,
            balance: Balance::default(),
            checkpoint: None,
            save_interval: Farm::SAVE_INTERVAL,
            autosave_parents: Vec::new(),
            interrupt: Arc::default(),
            output: settings.output.clone(),
            meter: Arc::default(),
        })
    }

    /// A study of the settings that `read` returns on the lowest surviving rank, so that only its host needs
    /// the case file. All ranks call this, and all get the same inner result.
    ///
    /// # Errors
    /// The outer error is this rank's failure to communicate.
    pub fn from_first_rank(
        world: &Comm,
        read: impl Fn() -> Result<Settings, CaseError>,
    ) -> tierlink::Result<Result<Self, CaseError>> {
        let share = |comm: &Comm| comm.broadcast_object(0, (comm.rank() == 0).then(&read).as_ref());
        let (settings, _) = until_all_succeed(world, share)?;
        Ok(settings.and_then(|settings| Self::new(&settings)))
    }

    /// Chooses how realizations are spread over ranks.
    pub fn balance(self, balance: Balance) -> Self {
        Self { balance, ..self }
    }

    /// Saves finished realizations in `path`, and resumes from it. With several widths, each has a
    /// file `path.n`, and finds it again if widths are added, dropped or reordered.
    pub fn checkpoint(self, path: impl AsRef<Path>) -> Self {
        Self { checkpoint: Some(path.as_ref().to_owned()), ..self }
    }

    /// Where a run that has no checkpoint, or cannot write it, saves finished realizations: in a new folder
    /// `dsmc-autosave-N` inside the first of `parents` that takes it. See [`Results::remove_autosave`].
    pub fn autosave_in(self, parents: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { autosave_parents: parents.into_iter().collect(), ..self }
    }

    /// See [`Farm::interrupt_on`]. The observer gets [`Event::Kept`] if there is finished work.
    pub fn interrupt_on(self, flag: Arc<AtomicBool>) -> Self {
        Self { interrupt: flag, ..self }
    }

    /// The checkpoint's files on this host, one for each width.
    pub fn checkpoint_files(&self) -> Vec<PathBuf> {
        self.checkpoint.iter().flat_map(|path| sweep_files::assign(path, &self.cases)).collect()
    }

    /// The folder that the settings name for the results.
    pub fn output(&self) -> Option<&Path> {
        self.output.as_deref()
    }

    /// Finds out what the run will take. That takes a second or two.
    pub fn cost(&self) -> Cost {
        Cost::of(&self.cases, self.goal)
    }

    /// For an observer of [`Study::run`]: how far the run has come at this `progress`, once a step is done.
    pub fn outlook(&self, progress: &Progress) -> Option<Outlook> {
        self.meter.outlook(&self.cases, progress)
    }

    /// See [`Farm::save_every`].
    pub fn save_every(self, save_interval: Duration) -> Self {
        Self { save_interval, ..self }
    }

    /// One for each width.
    pub fn cases(&self) -> &[Case] {
        &self.cases
    }

    /// Simulates each case in turn on all ranks of `world`. `observer` gets the news of [`Farm::observe`].
    ///
    /// # Errors
    /// As [`Farm::run`]. All checkpoints are checked before the first case runs.
    pub fn run(
        &self,
        world: &Comm,
        observer: impl Fn(&Case, Event<'_>) + Sync,
    ) -> Result<Results, FarmError> {
        self.run_with_interim(world, observer, |_| {})
    }

    /// As [`Study::run`]. Between the cases of a sweep, the lowest surviving rank gives `interim` the results so far, as
    /// for [`Folder::write`](crate::Folder::write). It skips calls that would take over a twentieth of the run's time.
    ///
    /// # Errors
    /// As there.
    pub fn run_with_interim(
        &self,
        world: &Comm,
        observer: impl Fn(&Case, Event<'_>) + Sync,
        mut interim: impl FnMut(&Results),
    ) -> Result<Results, FarmError> {
        let observer = &observer;
        // Paths need not be UTF-8, which their serde form must be.
        let list = || Vec::from_iter(self.checkpoint_files().into_iter().map(PathBuf::into_os_string));
        let share = |comm: &Comm| comm.broadcast_object(0, (comm.rank() == 0).then(list).as_ref());
        let (mut farms, mut files) = (Vec::new(), until_all_succeed(world, share)?.0.into_iter());
        for case in &self.cases {
            let mut farm = Farm::new(self.goal)
                .balance(self.balance)
                // Realizations are all alike, so a loss is never the fault of one of them.
                .retries(usize::MAX)
                .group_size(case.parts)
                .save_every(self.save_interval)
                .interrupt_on(Arc::clone(&self.interrupt))
                .observe(move |event| observer(case, event));
            if let Some(file) = files.next() {
                farm = farm.checkpoint(file, case);
                if self.cases.len() > 1 {
                    farm.check_checkpoint(world)?;
                }
            }
            farms.push(farm);
        }
        let autosave = Arc::new(Mutex::new(Autosave::new(self.autosave_parents.clone(), self.cases.len())));
        let mut results = Results {
            flows: Vec::new(),
            planned: self.cases.len(),
            survivors: world.clone(),
            is_saved: true,
            autosave,
        };
        let mut interim_due = Instant::now();
        for (index, (case, farm)) in self.cases.iter().zip(farms).enumerate() {
            self.meter.begin_case(index, results.survivors.size() / case.parts);
            let after_save =
                |save: Save<'_, Tally>| self.keep(&results, case, save, |event| observer(case, event));
            let outcome = farm.run_and_save(
                &results.survivors,
                |task| realize(case, world, task, &self.meter),
                &after_save,
            )?;
            results.survivors = outcome.survivors.clone();
            results.is_saved &= outcome.is_saved;
            results.flows.push(Flow::new(case.clone(), self.goal, outcome));
            let now = Instant::now();
            if results.unfinished() > 0 && results.survivors.rank() == 0 && now >= interim_due {
                interim(&results);
                interim_due = now + INTERIM_SPACING * now.elapsed();
            }
        }
        Ok(results)
    }

    /// Autosaves what the checkpoint does not cover, and says where the work is if the run is stopping.
    fn keep(&self, earlier: &Results, case: &Case, save: Save<'_, Tally>, tell: impl Fn(Event<'_>)) {
        let mut autosave = earlier.autosave.lock();
        let usable = self.checkpoint.as_deref().filter(|_| earlier.is_saved && !save.has_failed);
        let is_due = usable.is_none() && (save.has_failed || autosave.is_due(self.save_interval));
        if !save.is_stopping && !is_due {
            return;
        }
        let snapshot = (save.snapshot)();
        let unfinished = (!snapshot.is_empty()).then_some((case, &snapshot));
        if unfinished.is_none() && earlier.flows.is_empty() {
            return;
        }
        if let Some(path) = usable {
            tell(Event::Kept { path });
        } else if let Some(path) = self.autosave_parents.first() {
            match autosave.save(&earlier.flows, unfinished) {
                Ok(path) if save.is_stopping => tell(Event::Kept { path: &path }),
                Ok(_) => {}
                Err(error) => tell(Event::NotSaved { path, error: &error }),
            }
        }
    }
}

/// What a [`Study`] found, the same on every surviving rank. It prints as a summary, and serializes as the
/// object of `tierlink dsmc --json`.
#[derive(Clone, Debug)]
pub struct Results {
    flows: Vec<Flow>,
    /// The study's cases, finished or not.
    planned: usize,
    survivors: Comm,
    is_saved: bool,
    autosave: Arc<Mutex<Autosave>>,
}

impl Results {
    /// One for each width.
    pub fn flows(&self) -> &[Flow] {
        &self.flows
    }

    /// The cases that are yet to run. There are none, except in [interim results](Study::run_with_interim).
    pub fn unfinished(&self) -> usize {
        self.planned - self.flows.len()
    }

    /// The ranks that are left. Its rank 0 should write the results.
    pub fn survivors(&self) -> &Comm {
        &self.survivors
    }

    /// False if the study has a checkpoint, and not all of it could be written.
    pub fn is_saved(&self) -> bool {
        self.is_saved
    }

    /// Saves all realizations as [`Study::autosave_in`] says, for a caller that cannot store the results. Returns
    /// the checkpoint's name.
    ///
    /// # Errors
    /// If no folder takes it.
    pub fn autosave(&self) -> io::Result<PathBuf> {
        self.autosave.lock().save(&self.flows, None)
    }

    /// Removes what this rank has saved on the way under [`Study::autosave_in`]. Store the results first.
    pub fn remove_autosave(&self) {
        self.autosave.lock().remove();
    }
}
