//! The sample on disk: a line `tierlink-checkpoint VERSION CRC32`, then the JSON that the sum covers.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::sample::{Record, Sample};

const MAGIC: &str = "tierlink-checkpoint ";
const VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Contents<T> {
    identity: Value,
    scores: BTreeMap<usize, f64>,
    tally: T,
}

/// The part that can be read whatever program wrote the file.
#[derive(Deserialize)]
struct Heading {
    identity: Value,
}

pub(super) struct Checkpoint {
    pub(super) path: PathBuf,
    /// Or why the caller's value has no JSON form.
    identity: Result<Value, String>,
    /// This rank has loaded or written the file on its host, so it is this run's to replace.
    is_ours: bool,
}

impl Checkpoint {
    pub(super) fn new(path: &Path, identity: &impl Serialize) -> Self {
        Self {
            path: path.to_owned(),
            identity: serde_json::to_value(identity).map_err(|error| error.to_string()),
            is_ours: false,
        }
    }

    pub(super) fn save<T: Serialize>(&mut self, sample: &Sample<T>) -> io::Result<()> {
        // A rank that has taken over may find anything at this path on its own host.
        if !self.is_ours
            && self.read::<IgnoredAny>(usize::MAX).map_err(io::Error::other)?.records.len()
                > sample.records.len()
        {
            return Err(io::Error::other("it holds a larger sample than this run has yet"));
        }
        let body = serde_json::to_vec(&Contents {
            identity: self.identity.clone().map_err(io::Error::other)?,
            scores: sample.records.iter().map(|(&index, record)| (index, record.score)).collect(),
            tally: &sample.tally,
        })?;
        if body.len() as u64 >= MAX_BYTES {
            return Err(io::Error::other("it would be over 1 GiB"));
        }
        tierlink_files::replace(&self.path, |out| {
            writeln!(out, "{MAGIC}{VERSION} {:08x}", crc32fast::hash(&body))?;
            out.write_all(&body)
        })?;
        self.is_ours = true;
        Ok(())
    }

    /// The sample to go on from, which is empty if there is no file yet. An error names the file.
    pub(super) fn load<T: DeserializeOwned>(&mut self, limit: usize) -> Result<Sample<T>, String> {
        let sample =
            self.read(limit).map_err(|cause| format!("checkpoint {}: {cause}", self.path.display()))?;
        self.is_ours = true;
        Ok(sample)
    }

    /// Also makes sure that the file could be replaced.
    fn read<T: DeserializeOwned>(&self, limit: usize) -> Result<Sample<T>, String> {
        let identity = self.identity.as_ref()?;
        let sample = match File::open(&self.path) {
            Ok(file) => decode(&checked_body(file)?, identity, limit)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Sample::default(),
            Err(error) => return Err(error.to_string()),
        };
        (self.path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| tierlink_files::check_writable(&self.path))
            .map_err(|error| format!("cannot be written: {error}"))?;
        Ok(sample)
    }
}

fn damaged(how: impl std::fmt::Display) -> String {
    format!("damaged ({how}); it is left as it is: restore it, or move it away to start again")
}

fn checked_body(file: File) -> Result<Vec<u8>, String> {
    let (mut file, mut header, mut body) = (io::BufReader::new(file), Vec::new(), Vec::new());
    io::BufRead::read_until(&mut file.by_ref().take(64), b'\n', &mut header)
        .map_err(|error| error.to_string())?;
    let header = String::from_utf8_lossy(&header);
    let fields = header.strip_prefix(MAGIC).ok_or_else(|| damaged("or not a checkpoint at all"))?;
    let mut fields = fields.split_whitespace();
    match fields.next().map(str::parse::<u32>) {
        Some(Ok(VERSION)) => {}
        Some(Ok(newer)) if newer > VERSION => {
            return Err(format!("has version {newer}, and this tierlink reads {VERSION}; use a newer one"));
        }
        _ => return Err(damaged("no version")),
    }
    file.take(MAX_BYTES).read_to_end(&mut body).map_err(|error| error.to_string())?;
    if fields.next().and_then(|sum| u32::from_str_radix(sum, 16).ok()) != Some(crc32fast::hash(&body)) {
        return Err(damaged("wrong checksum"));
    }
    Ok(body)
}

fn decode<T: DeserializeOwned>(body: &[u8], identity: &Value, limit: usize) -> Result<Sample<T>, String> {
    let saved = serde_json::from_slice::<Heading>(body).map_err(damaged)?.identity;
    if saved != *identity {
        let difference = difference(&saved, identity);
        return Err(format!("belongs to another run, with {difference}; use those settings or another file"));
    }
    let Contents { scores, tally, .. } = serde_json::from_slice::<Contents<T>>(body).map_err(damaged)?;
    match scores.last_key_value() {
        None => Ok(Sample::default()),
        Some((&last, _)) if last >= limit => Err(format!(
            "already goes up to number {last} of the sample, so it cannot give one of only {limit}"
        )),
        Some(_) => {
            let records = scores.into_iter().map(|(index, score)| (index, Record { score, effort: None }));
            Ok(Sample { records: records.collect(), tally: Some(tally) })
        }
    }
}

/// The fields in which two unequal values differ, as in `width 2.0 instead of 1.0`.
fn difference(saved: &Value, wanted: &Value) -> String {
    match (saved, wanted) {
        (Value::Object(saved), Value::Object(wanted)) if saved.keys().eq(wanted.keys()) => {
            let changed = saved.iter().zip(wanted.values()).filter(|((_, saved), wanted)| saved != wanted);
            let described =
                changed.map(|((key, saved), wanted)| format!("{key} {}", difference(saved, wanted)));
            described.collect::<Vec<_>>().join(", ")
        }
        _ => format!("{saved} instead of {wanted}"),
    }
}
