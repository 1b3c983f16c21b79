//! A run of the simulation: one farm for each width.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tierlink::Comm;

use crate::case::{Case, CaseError, Settings};
use crate::farm::{Balance, Event, Farm, FarmError, Goal, until_all_succeed};
use crate::flow::Flow;
use crate::realization::realize;

/// Cases to simulate, and how to run them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Study {
    cases: Vec<Case>,
    goal: Goal,
    balance: Balance,
    checkpoint: Option<PathBuf>,
    save_interval: Duration,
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

    /// Saves finished realizations in `path`, and resumes from it. With several widths, the nth has the
    /// file `path.n`.
    pub fn checkpoint(self, path: impl AsRef<Path>) -> Self {
        Self { checkpoint: Some(path.as_ref().to_owned()), ..self }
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
        let observer = &observer;
        let mut farms = Vec::new();
        for (case, number) in self.cases.iter().zip(1..) {
            let mut farm = Farm::new(self.goal)
                .balance(self.balance)
                .group_size(case.parts)
                .save_every(self.save_interval)
                .observe(move |event| observer(case, event));
            match &self.checkpoint {
                Some(path) if self.cases.len() > 1 => {
                    farm = farm.checkpoint(path.with_added_extension(number.to_string()), case);
                    farm.check_checkpoint(world)?;
                }
                Some(path) => farm = farm.checkpoint(path, case),
                None => {}
            }
            farms.push(farm);
        }
        let mut results = Results { flows: Vec::new(), survivors: world.clone() };
        for (case, farm) in self.cases.iter().zip(farms) {
            let outcome = farm.run(&results.survivors, |task| realize(case, world, task))?;
            results.survivors = outcome.survivors.clone();
            results.flows.push(Flow::new(case.clone(), self.goal, outcome));
        }
        Ok(results)
    }
}

/// What a [`Study`] found, the same on every surviving rank. It prints as a summary, and serializes as the
/// object of `tierlink dsmc --json`.
#[derive(Clone, Debug)]
pub struct Results {
    flows: Vec<Flow>,
    survivors: Comm,
}

impl Results {
    /// One for each width.
    pub fn flows(&self) -> &[Flow] {
        &self.flows
    }

    /// The ranks that are left. Its rank 0 should write the results.
    pub fn survivors(&self) -> &Comm {
        &self.survivors
    }
}
