//! The sample on disk: a line `tierlink-checkpoint VERSION CRC32`, then the JSON that the sum covers.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tierlink_files::{Draft, DraftOptions};

use super::snapshot::Snapshot;

const MAGIC: &str = "tierlink-checkpoint ";
const VERSION: u32 = 1;
const MAX_HEADER_BYTES: u64 = 64;
const MAX_BYTES: u64 = 1 << 30;

#[derive(Serialize)]
struct Contents<'a, T> {
    identity: &'a Value,
    #[serde(flatten)]
    snapshot: &'a Snapshot<T>,
}

/// The part that can be read whatever program wrote the file.
#[derive(Deserialize)]
struct Heading {
    identity: Value,
}

#[doc(hidden)]
pub struct Checkpoint {
    pub(crate) path: PathBuf,
    /// Or why the caller's value has no JSON form.
    identity: Result<Value, String>,
    /// The first line that this rank last wrote. While the file has it, no one else has replaced the file.
    last_header: Option<String>,
}

impl Checkpoint {
    pub fn new(path: &Path, identity: &impl Serialize) -> Self {
        Self {
            path: path.to_owned(),
            identity: serde_json::to_value(identity).map_err(|error| error.to_string()),
            last_header: None,
        }
    }

    /// The checkpoint of one generation of tasks, which also depends on their `inputs`.
    pub(crate) fn of_generation(&self, generation: usize, inputs: &impl Serialize) -> Self {
        let identity = self.identity.clone().and_then(|run| {
            let inputs = serde_json::to_value(inputs).map_err(|error| error.to_string())?;
            Ok(serde_json::json!({ "run": run, "checksum of the inputs": crc32fast::hash(inputs.to_string().as_bytes()) }))
        });
        Self { path: self.path.with_added_extension(generation.to_string()), identity, last_header: None }
    }

    /// The identity that the file at `path` was saved with, if it is a whole checkpoint.
    pub fn identity_in(path: &Path) -> Option<Value> {
        let (header, file) = Self::new(path, &()).open().ok()??;
        Some(serde_json::from_slice::<Heading>(&checked_body(&header, file).ok()?).ok()?.identity)
    }

    /// Replaces only a file whose sample `snapshot` includes. Another run may use the same path, and a rank that
    /// has taken over may find anything there on its own host.
    pub fn save<T: Serialize>(&mut self, snapshot: &Snapshot<T>) -> io::Result<()> {
        let identity = self.identity.as_ref().map_err(|cause| io::Error::other(cause.clone()))?;
        let body = serde_json::to_vec(&Contents { identity, snapshot })?;
        if body.len() as u64 >= MAX_BYTES {
            return Err(io::Error::other("it would be over 1 GiB"));
        }
        let header = format!("{MAGIC}{VERSION} {:08x}\n", crc32fast::hash(&body));
        let existing = self.open()?;
        let options = DraftOptions { replace: existing.is_some(), ..DraftOptions::default() };
        if let Some((found, file)) = existing.filter(|(found, _)| Some(found) != self.last_header.as_ref()) {
            let saved = decode::<IgnoredAny>(&found, file, identity).map_err(io::Error::other)?;
            if !saved.scores.iter().all(|(&index, &score)| snapshot.score(index) == Some(score)) {
                return Err(io::Error::other("it holds results that this run does not have"));
            }
        }
        self.create_folder()?;
        Draft::unnamed(&self.path, options)?
            .fill(|out| out.write_all(header.as_bytes()).and_then(|()| out.write_all(&body)))?
            .commit()?;
        self.last_header = Some(header);
        Ok(())
    }

    /// What to go on from, which is empty if there is no file yet. An error names the file.
    pub(crate) fn load<T: DeserializeOwned>(&self, limit: usize) -> Result<Snapshot<T>, String> {
        self.read(limit).map_err(|cause| format!("checkpoint {}: {cause}", self.path.display()))
    }

    /// Also makes sure that the file could be replaced.
    fn read<T: DeserializeOwned>(&self, limit: usize) -> Result<Snapshot<T>, String> {
        let identity = self.identity.as_ref()?;
        let mut snapshot = match self.open().map_err(|error| error.to_string())? {
            Some((header, file)) => decode(&header, file, identity)?,
            None => Snapshot::default(),
        };
        if let Some(last) = snapshot.scores.keys().next_back().filter(|&&last| last >= limit) {
            return Err(format!(
                "already goes up to number {last} of the sample, so it cannot give one of only {limit}"
            ));
        }
        snapshot.ahead.retain(|&index, _| index < limit);
        self.create_folder()
            .and_then(|()| tierlink_files::check_writable(&self.path))
            .map_err(|error| format!("cannot be written: {error}"))?;
        Ok(snapshot)
    }

    /// The file's first line and the rest, if there is a file.
    fn open(&self) -> io::Result<Option<(String, BufReader<File>)>> {
        let mut file = match File::open(&self.path) {
            Ok(file) => BufReader::new(file),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(error),
        };
        let mut header = Vec::new();
        file.by_ref().take(MAX_HEADER_BYTES).read_until(b'\n', &mut header)?;
        Ok(Some((String::from_utf8_lossy(&header).into_owned(), file)))
    }

    fn create_folder(&self) -> io::Result<()> {
        self.path.parent().map_or(Ok(()), fs::create_dir_all)
    }
}

fn damaged(how: impl std::fmt::Display) -> String {
    format!("damaged ({how}); it is left as it is: restore it, or move it away to start again")
}

fn checked_body(header: &str, file: impl Read) -> Result<Vec<u8>, String> {
    let fields = header.strip_prefix(MAGIC).ok_or_else(|| damaged("or not a checkpoint at all"))?;
    let mut fields = fields.split_whitespace();
    match fields.next().map(str::parse::<u32>) {
        Some(Ok(VERSION)) => {}
        Some(Ok(newer)) if newer > VERSION => {
            return Err(format!("has version {newer}, and this tierlink reads {VERSION}; use a newer one"));
        }
        _ => return Err(damaged("no version")),
    }
    let mut body = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut body).map_err(|error| error.to_string())?;
    if fields.next().and_then(|sum| u32::from_str_radix(sum, 16).ok()) != Some(crc32fast::hash(&body)) {
        return Err(damaged("wrong checksum"));
    }
    Ok(body)
}

fn decode<T: DeserializeOwned>(
    header: &str,
    file: impl Read,
    identity: &Value,
) -> Result<Snapshot<T>, String> {
    let body = &checked_body(header, file)?;
    let saved = serde_json::from_slice::<Heading>(body).map_err(damaged)?.identity;
    if saved != *identity {
        let difference = difference(&saved, identity);
        return Err(format!("belongs to another run, with {difference}; use those settings or another file"));
    }
    let mut snapshot: Snapshot<T> = serde_json::from_slice(body).map_err(damaged)?;
    if snapshot.tally.is_none() && !snapshot.scores.is_empty() {
        // In JSON a tally such as `()` looks like none.
        snapshot.tally = Some(serde_json::from_value(Value::Null).map_err(damaged)?);
    }
    Ok(snapshot)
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
