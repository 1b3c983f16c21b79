//! Results as text, JSON and files.

mod json;
mod plots;
mod summary;
mod tables;
mod units;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::atomic_file;
use crate::flow::Flow;
use crate::study::Results;

const SUMMARY: &str = "summary.json";

/// A file that could not be written. What was there before is unchanged.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct OutputError {
    path: PathBuf,
    cause: io::Error,
}

/// A folder for the files of a run. Each file is replaced whole or not at all.
#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    /// Touches nothing yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// Creates the folder, and finds out before a long run whether it takes files.
    ///
    /// # Errors
    /// If it does not.
    pub fn check(&self) -> Result<(), OutputError> {
        atomic_file::check_writable(&self.0.join(SUMMARY))
            .map_err(|cause| OutputError { path: self.0.clone(), cause })
    }

    /// Writes `summary.json`, and for each case `field.csv`, `field.vtk`, `along.csv`, `across.csv` and
    /// `profiles.svg`. With several widths, the nth's are in `width-n/`, beside `sweep.csv` and `sweep.svg`.
    ///
    /// # Errors
    /// At the first file that cannot be written.
    pub fn write(&self, results: &Results) -> Result<(), OutputError> {
        self.file(SUMMARY, |out| {
            serde_json::to_writer_pretty(&mut *out, results)?;
            writeln!(out)
        })?;
        if let [flow] = results.flows() {
            return self.write_profiles(flow);
        }
        self.file("sweep.csv", |out| tables::sweep_csv(out, results.flows()))?;
        self.file("sweep.svg", |out| plots::sweep(out, results.flows()))?;
        let mut numbered = results.flows().iter().zip(1..);
        numbered
            .try_for_each(|(flow, number)| Self(self.0.join(format!("width-{number}"))).write_profiles(flow))
    }

    fn write_profiles(&self, flow: &Flow) -> Result<(), OutputError> {
        let units = units::Units::of(flow.case());
        let (field, along, across) = (flow.field(), flow.along(), flow.across());
        for (name, states) in [("field.csv", &field), ("along.csv", &along), ("across.csv", &across)] {
            self.file(name, |out| tables::states_csv(out, states, &units))?;
        }
        self.file("field.vtk", |out| tables::field_vtk(out, flow.case(), &field, &units))?;
        self.file("profiles.svg", |out| plots::profiles(out, flow.case(), &along, &across))
    }

    fn file(
        &self,
        name: impl AsRef<Path>,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), OutputError> {
        let path = self.0.join(name);
        atomic_file::replace(&path, write).map_err(|cause| OutputError { path, cause })
    }
}
