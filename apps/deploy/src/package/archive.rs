//! The ZIP: the manifest, `contents.toml` with every size and hash, and the files below `files/`.
//!
//! One version of tierlink makes the same bytes from the same manifest, contents and executable bits. A
//! package is refused for a wrong hash, a path or link that leaves its folder, a member that is not listed,
//! or contents that inflate past their declared size.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tierlink_files::{Draft, DraftOptions};
use tierlink_topology::limits::MAX_FILE_BYTES;
use tierlink_topology::text::{self, quoted};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

use super::{Entry, InnerPath, MANIFEST, Package, Sha256, check_totals};
use crate::{Error, Result};

const CONTENTS: &str = "contents.toml";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    version: u32,
    manifest_sha256: Sha256,
    #[serde(default, rename = "file")]
    entries: Vec<Entry>,
}

fn member_name(entry: &Entry) -> String {
    format!("files/{}", entry.path)
}

pub(super) fn is_zip(path: &Path) -> Result<bool> {
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zip")) {
        return Ok(true);
    }
    let mut start = Vec::new();
    File::open(path)
        .and_then(|file| file.take(4).read_to_end(&mut start))
        .map_err(Error::file("read", path))?;
    Ok(start == b"PK\x03\x04")
}

pub(super) struct Archive<'a> {
    path: &'a Path,
    zip: ZipArchive<BufReader<File>>,
}

impl<'a> Archive<'a> {
    pub(super) fn open(path: &'a Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::file("read", path))?;
        Ok(Self { path, zip: ZipArchive::new(BufReader::new(file)).map_err(|error| damaged(path, error))? })
    }

    /// Reads everything and writes nothing. Returns the manifest's text and the sorted entries.
    pub(super) fn verify(mut self) -> Result<(String, Vec<Entry>)> {
        let path = self.path;
        let fault = |cause| Error::in_file(path, cause);
        let members = self.members()?;
        let contents = self.text(CONTENTS)?;
        let Contents { manifest_sha256, mut entries, .. } =
            text::from_toml(&contents, VERSION).map_err(|error| error.in_file(&path.join(CONTENTS)))?;
        check_totals(entries.len(), entries.iter().map(Entry::size).fold(0, u64::saturating_add))
            .map_err(fault)?;
        let listed: HashSet<String> =
            entries.iter().map(member_name).chain([MANIFEST, CONTENTS].map(String::from)).collect();
        if let Some(stray) = members.iter().find(|name| !listed.contains(*name)) {
            return Err(fault(format!("{} is not listed in {CONTENTS}", quoted(stray))));
        }
        let manifest = self.text(MANIFEST)?;
        Sha256::of(&manifest).check(manifest_sha256, MANIFEST).map_err(fault)?;
        entries.iter().try_for_each(|entry| self.copy(entry, io::sink()))?;
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok((manifest, entries))
    }

    /// The names of the files, none of them a link or outside the folder.
    fn members(&mut self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for index in 0..self.zip.len() {
            let member = self.zip.by_index_raw(index).map_err(|error| damaged(self.path, error))?;
            InnerPath::try_from(member.name().to_owned())
                .map_err(|cause| Error::in_file(self.path, cause))?;
            if member.is_symlink() {
                return Err(Error::in_file(
                    self.path,
                    format_args!("{} is a link, which a package may not hold", member.name()),
                ));
            }
            names.extend((!member.is_dir()).then(|| member.name().to_owned()));
        }
        Ok(names)
    }

    fn text(&mut self, name: &str) -> Result<String> {
        let fault =
            |cause: &dyn Display| Error::in_file(self.path, format_args!("cannot read {name}: {cause}"));
        let member = (self.zip.by_name(name))
            .map_err(|error| fault(&format_args!("{error}; packages are made by `tierlink pack`")))?;
        let most = member.size().min(MAX_FILE_BYTES);
        let mut text = String::new();
        match member.take(most + 1).read_to_string(&mut text) {
            Ok(length) if length as u64 > most => Err(fault(&format_args!("it inflates past {most} bytes"))),
            Ok(_) => Ok(text),
            Err(error) => Err(fault(&error)),
        }
    }

    pub(super) fn copy(&mut self, entry: &Entry, to: impl Write) -> Result<()> {
        let copied = self
            .zip
            .by_name(&member_name(entry))
            .map_err(|error| format!("cannot read {}: {error}", entry.path));
        let copied = copied.and_then(|member| match member.size() {
            declared if declared < entry.size => Entry { size: declared, ..entry.clone() }.copy(member, to),
            _ => entry.copy(member, to),
        });
        copied.map_err(|cause| Error::in_file(self.path, cause))
    }
}

/// Returns the ZIP as a draft of `path`, which the caller commits.
pub(super) fn write(package: &Package, path: &Path, options: DraftOptions) -> Result<Draft> {
    let draft = Draft::unnamed(path, options).map_err(Error::file("write", path))?;
    let mut out = Output { file: draft.file(), failure: None };
    let written = write_members(package, path, &mut out);
    match out.failure {
        Some(error) => Err(Error::unstored(path)(error)),
        None => written.map(|()| draft),
    }
}

fn write_members(package: &Package, path: &Path, out: &mut Output) -> Result<()> {
    let unwritable = |error| Error::unstored(path)(error);
    let mut zip = ZipWriter::new(BufWriter::new(out));
    let contents = Contents {
        version: VERSION,
        manifest_sha256: Sha256::of(&package.manifest_text),
        entries: package.entries.clone(),
    };
    let contents = toml::to_string(&contents).map_err(|error| unwritable(io::Error::other(error)))?;
    for (name, text) in [(MANIFEST, &package.manifest_text), (CONTENTS, &contents)] {
        zip.start_file(name, member_options(false, 0))
            .map_err(io::Error::from)
            .and_then(|()| zip.write_all(text.as_bytes()))
            .map_err(unwritable)?;
    }
    let mut reader = package.reader()?;
    for entry in &package.entries {
        zip.start_file(member_name(entry), member_options(entry.executable, entry.size))
            .map_err(|error| unwritable(error.into()))?;
        reader.copy(entry, &mut zip)?;
    }
    zip.finish().map_err(io::Error::from).and_then(|mut file| file.flush()).map_err(unwritable)
}

/// A file that keeps its first failure to itself, and from then on only moves its position. The zip crate would
/// otherwise try to finish the archive when it is dropped, and print the error.
struct Output<'a> {
    file: &'a File,
    failure: Option<io::Error>,
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.failure.is_none() {
            match self.file.write(bytes) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => self.failure = Some(error),
                written => return written,
            }
        }
        self.file.seek_relative(bytes.len() as i64).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Output<'_> {
    fn seek(&mut self, position: io::SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}

/// Nothing here depends on the clock or on the packing machine.
fn member_options(executable: bool, size: u64) -> SimpleFileOptions {
    SimpleFileOptions::default()
        .compression_method(CompressionMethod::Deflated)
        .last_modified_time(DateTime::default())
        .unix_permissions(if executable { 0o755 } else { 0o644 })
        .large_file(size >= 1 << 31)
}

fn damaged(path: &Path, error: zip::result::ZipError) -> Error {
    Error::in_file(path, format_args!("this is not a readable ZIP: {error}"))
}
