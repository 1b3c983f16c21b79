//! Recent measurements, kept between calls so that noise averages out and links need not be probed again.
//!
//! The file is JSON, with the `format` `tierlink-history`, a `version`, and `series`. That maps each key to
//! its samples, which have a `time` and `values`. Unknown keys are ignored. A link's key changes when a node
//! reboots, or when the topology's figures for it change.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs};

use serde::{Deserialize, Serialize};
use tierlink_files::{Draft, DraftOptions};

use super::median;

const FORMAT: &str = "tierlink-history";
const VERSION: u64 = 1;
const LARGEST_FILE: u64 = 16 << 20;
const SAMPLES_KEPT: usize = 9;
const LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
struct Contents<Series> {
    format: String,
    version: u64,
    series: Option<Series>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sample {
    /// Seconds since 1970.
    time: u64,
    values: Vec<f64>,
}

type Series = BTreeMap<String, Vec<Sample>>;

/// Series of measurements, by what was measured.
#[derive(Debug, Default)]
pub(crate) struct History {
    /// `None` if nothing is to be written.
    path: Option<PathBuf>,
    series: Series,
}

impl History {
    pub fn default_path() -> Option<PathBuf> {
        let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let state = absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")))?;
        Some(state.join("tierlink/history.json"))
    }

    /// A missing or empty file is an empty history. Any other that cannot be understood is an error, and is
    /// thus never overwritten.
    pub fn open(path: &Path) -> Result<Self, String> {
        let mut series = read(path).map_err(|cause| {
            format!("the history {} is not used, and is left as it is: {cause}", path.display())
        })?;
        let ages = now().saturating_sub(LIFETIME.as_secs())..=now();
        series.retain(|_, samples| {
            samples.retain(|sample| {
                ages.contains(&sample.time) && sample.values.iter().all(|value| (1e-15..1e15).contains(value))
            });
            !samples.is_empty()
        });
        Ok(Self { path: Some(path.to_owned()), series })
    }

    /// The median of each quantity over the recent samples.
    pub fn forecast<const N: usize>(&self, key: &str) -> Option<[f64; N]> {
        let samples = self.series.get(key)?.iter().filter(|sample| sample.values.len() == N);
        samples.clone().next()?;
        Some(std::array::from_fn(|at| median(samples.clone().map(|sample| sample.values[at]))))
    }

    /// Adds a sample, and returns the new forecast.
    pub fn record<const N: usize>(&mut self, key: &str, values: [f64; N]) -> [f64; N] {
        let samples = self.series.entry(key.to_owned()).or_default();
        samples.push(Sample { time: now(), values: values.to_vec() });
        samples.drain(..samples.len().saturating_sub(SAMPLES_KEPT));
        self.forecast(key).unwrap_or(values)
    }

    pub fn samples(&self, key: &str) -> usize {
        self.series.get(key).map_or(0, Vec::len)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.series.keys().map(String::as_str)
    }

    pub fn forget(&mut self, key: &str) {
        self.series.remove(key);
    }

    /// Replaces the file whole. Of two solvers that do so at once, the later wins. It fails only once.
    pub fn save(&mut self) -> Result<(), String> {
        let Some(path) = self.path.take() else { return Ok(()) };
        let contents = Contents { format: FORMAT.to_owned(), version: VERSION, series: Some(&self.series) };
        let write = || -> io::Result<()> {
            // It names the user's nodes, so a new one is private.
            path.parent()
                .map(|folder| fs::DirBuilder::new().recursive(true).mode(0o700).create(folder))
                .transpose()?;
            let draft = Draft::with_options(&path, DraftOptions { mode: 0o600, replace: true })?;
            draft.fill(|out| Ok(serde_json::to_writer(out, &contents)?))?.commit()
        };
        write().map_err(|error| format!("cannot write the history {}: {error}", path.display()))?;
        self.path = Some(path);
        Ok(())
    }
}

fn read(path: &Path) -> Result<Series, Box<dyn std::error::Error>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Series::new()),
        Ok(file) if !file.is_file() => return Err("it is not a regular file".into()),
        Ok(file) if file.len() > LARGEST_FILE => return Err("it is over the limit of 16 MiB".into()),
        other => other?,
    };
    let text = tierlink_topology::text::read(path).map_err(|error| error.cause().to_owned())?;
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.is_empty() {
        return Ok(Series::new());
    }
    match serde_json::from_str::<Contents<serde::de::IgnoredAny>>(text)? {
        Contents { format, .. } if format != FORMAT => Err("it is another kind of file".into()),
        Contents { version: VERSION, .. } => {
            Ok(serde_json::from_str::<Contents<Series>>(text)?.series.unwrap_or_default())
        }
        Contents { version, .. } => {
            Err(format!("it has format version {version}, but this tierlink reads {VERSION}").into())
        }
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forecast_is_the_median_of_the_last_nine_and_outlives_the_process() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/history.json");
        let mut history = History::open(&path).unwrap();
        for value in [90.0, 80.0, 70.0, 1.0, 1.0, 2.0, 2.0, 3.0, 60.0, 50.0, 40.0] {
            history.record("speed", [value, 0.5]);
        }
        history.save().unwrap();
        let history = History::open(&path).unwrap();
        assert_eq!(history.forecast("speed"), Some([3.0, 0.5]));
        assert_eq!((history.forecast::<1>("speed"), history.forecast::<2>("other")), (None, None));
    }

    fn open(text: &str) -> Result<History, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        History::open(file.path())
    }

    #[test]
    fn old_future_and_impossible_samples_are_dropped() {
        let sample = |time: u64, value: f64| format!(r#"{{"time":{time},"values":[{value:e}]}}"#);
        let samples = [
            sample(1, 5.0),
            sample(u64::MAX, 5.0),
            sample(now(), 0.0),
            sample(now(), 1e300),
            sample(now(), 7.0),
        ];
        let text = format!(r#"{{"format":"{FORMAT}","version":1,"series":{{"a":[{}]}}}}"#, samples.join(","));
        assert_eq!(open(&text).unwrap().forecast("a"), Some([7.0]));
    }

    #[test]
    fn a_foreign_or_newer_file_is_refused_with_the_cause() {
        let newer = format!(r#"{{"format":"{FORMAT}","version":2,"series":[1]}}"#);
        assert!(open(&newer).unwrap_err().contains("format version 2"));
        assert!(open(r#"{"format":"mine","version":1}"#).unwrap_err().contains("another kind"));
        assert!(open("{\"format\":").unwrap_err().contains("left as it is"));
        assert!(History::open(Path::new("/dev/null")).unwrap_err().contains("not a regular file"));
    }
}
