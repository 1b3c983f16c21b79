//! The user's say in one deployment, apart from both the application and the machines.

use std::path::Path;
use std::str::FromStr;

use serde::Deserialize;
use serde::de::value::{Error as WordError, StrDeserializer};
use tierlink_topology::text;

use crate::{Error, Locality, Planner, Random, Result, RoundRobin};

const VERSION: u32 = 1;

/// Control parameters. The default sets no bound.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Control {
    #[serde(rename = "version")]
    _version: Option<u32>,
    /// The rank count, which the application must admit.
    pub ranks: Option<usize>,
    /// The fewest ranks in a cluster that has any.
    pub min_per_cluster: Option<usize>,
    /// The most ranks in a cluster.
    pub max_per_cluster: Option<usize>,
    /// Sites that must hold a rank.
    pub require_sites: Vec<String>,
    /// Sites that must hold none.
    pub exclude_sites: Vec<String>,
    /// What decides the rank count.
    pub objective: Objective,
    /// What places the ranks.
    pub planner: PlannerName,
    /// For the random planner.
    pub seed: u64,
}

/// What decides between the rank counts that are possible.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Objective {
    /// The greatest product of the rank count and the slowest rank's speed.
    #[default]
    Speed,
    /// The most ranks.
    MostRanks,
    /// The fewest ranks.
    FewestRanks,
    /// The most ranks in one cluster, else in one site, else the fewest ranks.
    Network,
}

/// A built-in [`Planner`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum PlannerName {
    /// [`Locality`].
    #[default]
    Locality,
    /// [`RoundRobin`].
    RoundRobin,
    /// [`Random`].
    Random,
}

impl Control {
    /// Reads a TOML file whose keys are the fields.
    ///
    /// # Errors
    /// With the file, line and cause.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(text::from_toml(&text::read(path)?, VERSION).map_err(|error| error.in_file(path))?)
    }

    /// The planner that these parameters name.
    pub fn planner(&self) -> Box<dyn Planner> {
        match self.planner {
            PlannerName::Locality => Box::new(Locality),
            PlannerName::RoundRobin => Box::new(RoundRobin),
            PlannerName::Random => Box::new(Random::new(self.seed)),
        }
    }
}

impl FromStr for Objective {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        variant(word)
    }
}

impl FromStr for PlannerName {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        variant(word)
    }
}

fn variant<'a, T: Deserialize<'a>>(word: &'a str) -> Result<T> {
    T::deserialize(StrDeserializer::<WordError>::new(word))
        .map_err(|error| Error::Invalid(text::reword(&error.to_string())))
}
