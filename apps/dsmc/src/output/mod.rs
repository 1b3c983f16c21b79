//! Results as text, JSON and files.

mod json;
mod plots;
mod summary;
mod tables;
mod units;

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::Value;

use crate::flow::Flow;
use crate::study::Results;

const SUMMARY: &str = "summary.json";
const PROFILES: [&str; 5] = ["field.csv", "along.csv", "across.csv", "field.vtk", "profiles.svg"];
const SWEEP: [&str; 2] = ["sweep.csv", "sweep.svg"];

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
        fs::create_dir_all(&self.0)
            .and_then(|()| tierlink_files::check_writable(&self.0.join(SUMMARY)))
            .map_err(|cause| OutputError { path: self.0.clone(), cause })
    }

    /// Writes `summary.json`, and for each case `field.csv`, `field.vtk`, `along.csv`, `across.csv` and
    /// `profiles.svg`. With several widths, the nth's are in `width-n/`, beside `sweep.csv` and `sweep.svg`.
    /// The other files of the run that was here before are removed.
    ///
    /// # Errors
    /// At the first file that cannot be written.
    pub fn write(&self, results: &Results) -> Result<(), OutputError> {
        self.remove_stale_files(results.flows().len());
        self.file(SUMMARY, |out| {
            serde_json::to_writer_pretty(&mut *out, results)?;
            writeln!(out)
        })?;
        if let [flow] = results.flows() {
            return self.write_profiles(flow);
        }
        let [table, plot] = SWEEP;
        self.file(table, |out| tables::sweep_csv(out, results.flows()))?;
        self.file(plot, |out| plots::sweep(out, results.flows()))?;
        let mut numbered = results.flows().iter().zip(1..);
        numbered.try_for_each(|(flow, number)| self.of_width(number).write_profiles(flow))
    }

    fn of_width(&self, number: usize) -> Self {
        Self(self.0.join(format!("width-{number}")))
    }

    /// Removes what the earlier summary says that its run wrote, and a run of `widths` will not replace.
    fn remove_stale_files(&self, widths: usize) {
        match self.earlier_widths() {
            Some(1) if widths > 1 => self.remove(&PROFILES),
            Some(earlier @ 2..) => {
                let kept = if widths > 1 { widths } else { 0 };
                for folder in (kept + 1..=earlier).map(|number| self.of_width(number)) {
                    folder.remove(&PROFILES);
                    // It stays if the user has put files in it.
                    let _ = fs::remove_dir(folder.0);
                }
                if widths == 1 {
                    self.remove(&SWEEP);
                }
            }
            _ => {}
        }
    }

    fn earlier_widths(&self) -> Option<usize> {
        let summary: Value = serde_json::from_slice(&fs::read(self.0.join(SUMMARY)).ok()?).ok()?;
        summary.get("version")?;
        summary["sweep"].as_array().map(Vec::len).or(summary.get("case").map(|_| 1))
    }

    /// A file that will not go is no reason to withhold the new ones.
    fn remove(&self, names: &[&str]) {
        names.iter().for_each(|name| _ = fs::remove_file(self.0.join(name)));
    }

    fn write_profiles(&self, flow: &Flow) -> Result<(), OutputError> {
        let units = units::Units::of(flow.case());
        let (field, along, across) = (flow.field(), flow.along(), flow.across());
        let [tables @ .., vtk, plot] = PROFILES;
        for (name, states) in tables.into_iter().zip([&field, &along, &across]) {
            self.file(name, |out| tables::states_csv(out, states, &units))?;
        }
        self.file(vtk, |out| tables::field_vtk(out, flow.case(), &field, &units))?;
        self.file(plot, |out| plots::profiles(out, flow.case(), &along, &across))
    }

    fn file(
        &self,
        name: &str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), OutputError> {
        let path = self.0.join(name);
        fs::create_dir_all(&self.0)
            .and_then(|()| tierlink_files::replace(&path, write))
            .map_err(|cause| OutputError { path, cause })
    }
}
