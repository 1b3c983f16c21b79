//! The folder of a run's files, which always holds one run.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tierlink_files::{Draft, DraftOptions, FileSet, SetError};

use super::json::Extent;
use super::units::Units;
use super::{plots, tables};
use crate::flow::Flow;
use crate::study::Results;

const SUMMARY: &str = "summary.json";
const PICTURE: &str = "field.svg";
const PROFILES: [&str; 6] = ["field.csv", "along.csv", "across.csv", "field.vtk", "profiles.svg", PICTURE];
const SWEEP: [&str; 2] = ["sweep.csv", "sweep.svg"];

/// Why a run's files cannot be written. What was in the folder is unchanged.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct OutputError {
    path: PathBuf,
    cause: io::Error,
}

impl From<SetError> for OutputError {
    fn from(SetError { path, source }: SetError) -> Self {
        Self { path, cause: source }
    }
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> OutputError {
    |cause| OutputError { path: path.to_owned(), cause }
}

fn refusal(path: &Path, cause: impl Into<String>) -> OutputError {
    at(path)(io::Error::new(io::ErrorKind::AlreadyExists, cause.into()))
}

/// A folder for the files of a run. They replace an earlier run's all together or not at all.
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
            .map_err(at(&self.0))
    }

    /// As [`Folder::check`], and finds out whether [`Folder::write`] would refuse a run of this many `widths`.
    ///
    /// # Errors
    /// Also if one of the run's files would be one of `inputs`, which need not exist yet.
    pub fn check_run(&self, widths: usize, inputs: &[PathBuf]) -> Result<(), OutputError> {
        fs::create_dir_all(&self.0).map_err(at(&self.0))?;
        let resolved: Vec<PathBuf> = inputs.iter().map(|input| resolve(input)).collect();
        let extent = Extent::new(widths, 0);
        for path in self.files(extent) {
            if resolved.contains(&resolve(&path)) {
                return Err(refusal(&path, "it is also an input or the checkpoint; choose another folder"));
            }
            if path.parent().is_some_and(Path::exists) {
                tierlink_files::check_output(&path, inputs).map_err(at(&path))?;
            }
        }
        self.replaced_files(self.earlier_run(), extent).map(drop)
    }

    /// Writes `summary.json`, and for each case `field.csv`, `field.vtk`, `field.svg`, `along.csv`, `across.csv` and
    /// `profiles.svg`. With several widths, the nth's are in `width-n/`, beside `sweep.csv` and `sweep.svg`.
    ///
    /// Interim results never replace a run that is complete or has more cases. Then nothing is written.
    ///
    /// # Errors
    /// If a file cannot be stored, would replace one that no run wrote here, or an earlier run has files here that
    /// this one does not replace.
    pub fn write(&self, results: &Results) -> Result<(), OutputError> {
        fs::create_dir_all(&self.0).map_err(at(&self.0))?;
        // Runs that end together take turns, on file systems that can lock a folder.
        let _lock = File::open(&self.0).and_then(|folder| folder.lock().map(|()| folder));
        let (earlier, extent) =
            (self.earlier_run(), Extent::new(results.flows().len(), results.unfinished()));
        let is_further = |earlier: Extent| earlier.unfinished == 0 || earlier.finished > extent.finished;
        if extent.unfinished > 0 && earlier.is_some_and(is_further) {
            return Ok(());
        }
        let replaced = self.replaced_files(earlier, extent)?;
        let mut new_folders = self.profile_folders(extent);
        new_folders.retain(|folder| !folder.exists());
        let written = new_folders
            .iter()
            .try_for_each(|folder| fs::create_dir(folder).map_err(at(folder)))
            .and_then(|()| self.write_set(results, extent, replaced));
        if written.is_err() {
            new_folders.iter().for_each(|folder| _ = fs::remove_dir(folder));
        }
        written
    }

    fn write_set(
        &self,
        results: &Results,
        extent: Extent,
        replaced: Vec<PathBuf>,
    ) -> Result<(), OutputError> {
        let mut files = NewFiles { set: FileSet::default(), replaced };
        // All old names go before the first new one appears, so that not even a crash mixes two runs.
        for path in files.replaced.iter().filter(|path| path.is_file() && !path.is_symlink()) {
            files.set.remove(path)?;
        }
        files.add(&self.0.join(SUMMARY), |out| {
            serde_json::to_writer_pretty(&mut *out, results)?;
            writeln!(out)
        })?;
        let flows = results.flows();
        if extent.is_sweep() {
            let [table, plot] = SWEEP.map(|name| self.0.join(name));
            files.add(&table, |out| tables::sweep_csv(out, flows))?;
            files.add(&plot, |out| plots::sweep(out, flows))?;
        }
        for (folder, flow) in self.profile_folders(extent).iter().zip(flows) {
            files.add_profiles(folder, flow)?;
        }
        Ok(files.set.commit()?)
    }

    fn earlier_run(&self) -> Option<Extent> {
        Extent::read(&self.0.join(SUMMARY))
    }

    /// The files of `earlier_run`, if a run of this `extent` replaces exactly those.
    fn replaced_files(
        &self,
        earlier_run: Option<Extent>,
        extent: Extent,
    ) -> Result<Vec<PathBuf>, OutputError> {
        let mut earlier = earlier_run.map(|run| self.files(run)).unwrap_or_default();
        earlier.retain(|path| path.exists());
        let new = self.files(extent);
        if let Some(left) = earlier.iter().find(|path| !new.contains(path)) {
            let run = match earlier_run {
                Some(Extent { unfinished: 1.., .. }) => "an unfinished sweep".to_owned(),
                Some(Extent { finished: widths @ 2.., .. }) => format!("a sweep of {widths} widths"),
                _ => "a run of one width".to_owned(),
            };
            let cause = format!(
                "it holds {run}, and this run has nothing to replace {} with; choose another folder, or remove \
                 that run",
                left.display()
            );
            return Err(refusal(&self.0, cause));
        }
        match new.iter().find(|path| path.exists() && !earlier.contains(path)) {
            Some(path) => Err(refusal(
                path,
                "it exists, and is not known as an earlier run's; choose another folder, or move it away",
            )),
            None => Ok(earlier),
        }
    }

    fn files(&self, extent: Extent) -> Vec<PathBuf> {
        let mut files = vec![self.0.join(SUMMARY)];
        if extent.is_sweep() {
            files.extend(SWEEP.map(|name| self.0.join(name)));
        }
        for folder in self.profile_folders(extent) {
            files.extend(PROFILES.map(|name| folder.join(name)));
        }
        files.retain(|path| extent.has_picture || !path.ends_with(PICTURE));
        files
    }

    fn profile_folders(&self, extent: Extent) -> Vec<PathBuf> {
        if !extent.is_sweep() {
            return vec![self.0.clone()];
        }
        (1..=extent.finished).map(|number| self.0.join(format!("width-{number}"))).collect()
    }
}

/// `path` without links, as far as it exists.
fn resolve(path: &Path) -> PathBuf {
    let path = Path::new(".").join(path);
    let resolved = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.clone())
}

struct NewFiles {
    set: FileSet,
    /// The only files that may be replaced.
    replaced: Vec<PathBuf>,
}

impl NewFiles {
    fn add_profiles(&mut self, folder: &Path, flow: &Flow) -> Result<(), OutputError> {
        let units = Units(flow.case());
        let (field, along, across) = (flow.field(), flow.along(), flow.across());
        let [tables @ .., vtk, plot, picture] = PROFILES.map(|name| folder.join(name));
        for (path, (states, is_profile)) in
            tables.iter().zip([(&field, false), (&along, true), (&across, true)])
        {
            self.add(path, |out| tables::states_csv(out, states, &units, is_profile))?;
        }
        self.add(&vtk, |out| tables::field_vtk(out, flow.case(), &field, &units))?;
        self.add(&plot, |out| plots::profiles(out, &units, &along, &across))?;
        self.add(&picture, |out| plots::field(out, flow, &units))
    }

    fn add(
        &mut self,
        path: &Path,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), OutputError> {
        let replace = self.replaced.iter().any(|earlier| earlier == path);
        let draft = Draft::unnamed(path, DraftOptions { replace, ..DraftOptions::default() });
        self.set.add(draft.and_then(|draft| draft.fill(write)?.sync()).map_err(at(path))?);
        Ok(())
    }
}
