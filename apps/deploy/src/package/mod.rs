//! An application with its files: a folder with a manifest, or the ZIP made from one.

mod archive;
mod download;
mod folder;
mod names;

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tierlink_files::{Draft, DraftOptions};
use tierlink_topology::text;

use self::archive::Archive;
pub(crate) use self::download::download;
pub(crate) use self::names::{InnerPath, Sha256};
use crate::limits::{MAX_FILES, MAX_PACKAGE_BYTES};
use crate::{Error, Manifest, Result};

/// The manifest's name in a folder and in a ZIP.
const MANIFEST: &str = "tierlink.toml";

/// An application whose manifest and files have been checked.
#[derive(Debug)]
pub struct Package {
    manifest: Manifest,
    manifest_text: String,
    /// Sorted by path.
    entries: Vec<Entry>,
    /// The ZIP or the manifest.
    origin: PathBuf,
    /// `None` for a ZIP.
    folder: Option<PathBuf>,
}

/// A file of a [`Package`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub(crate) path: InnerPath,
    size: u64,
    sha256: Sha256,
    executable: bool,
}

impl Entry {
    /// Relative to the manifest.
    pub fn path(&self) -> &str {
        self.path.as_str()
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// In hexadecimal.
    pub fn sha256(&self) -> String {
        self.sha256.to_string()
    }

    /// Copies the file from `from`, reading at most one byte more than it should have.
    fn copy(&self, from: impl Read, to: impl Write) -> Result<(), String> {
        let Self { path, size, sha256, .. } = self;
        match Sha256::of_copy(from.take(size.saturating_add(1)), to) {
            Err(error) => Err(format!("cannot copy {path}: {error}")),
            Ok((_, length)) if length > *size => {
                Err(format!("{path} inflates past its declared size of {size} bytes"))
            }
            Ok((_, length)) if length < *size => {
                Err(format!("{path} has {length} bytes, but {size} are declared"))
            }
            Ok((hash, _)) => hash.check(*sha256, path),
        }
    }
}

impl Package {
    /// Opens a ZIP made by [`Package::write`], a manifest, or a folder with a `tierlink.toml`.
    /// Every file is read and checked, and nothing is written.
    ///
    /// # Errors
    /// If the manifest is faulty, a file is missing or has a wrong hash or size, a path or link leaves the
    /// folder, or a [limit](crate::limits) is passed.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let origin = if path.is_dir() { path.join(MANIFEST) } else { path.to_owned() };
        let package =
            if archive::is_zip(&origin)? { Self::from_zip(origin) } else { Self::from_folder(origin) }?;
        package.check_against_manifest().map_err(|cause| package.fault(cause))?;
        Ok(package)
    }

    fn from_zip(origin: PathBuf) -> Result<Self> {
        let (manifest_text, entries) = Archive::open(&origin)?.verify()?;
        Ok(Self {
            manifest: Manifest::parse(&manifest_text, &origin.join(MANIFEST))?,
            manifest_text,
            entries,
            origin,
            folder: None,
        })
    }

    fn from_folder(origin: PathBuf) -> Result<Self> {
        let manifest_text = text::read(&origin)?;
        let manifest = Manifest::parse(&manifest_text, &origin)?;
        let folder = Path::new(".")
            .join(&origin)
            .with_file_name("")
            .canonicalize()
            .map_err(Error::file("open", &origin))?;
        let entries = folder::gather(&folder, &manifest).map_err(|cause| Error::in_file(&origin, cause))?;
        Ok(Self { manifest, manifest_text, entries, origin, folder: Some(folder) })
    }

    fn check_against_manifest(&self) -> Result<(), String> {
        let executables: Vec<_> = self.manifest.executables().filter(|source| source.url.is_none()).collect();
        if let Some(source) = executables.iter().find(|source| self.entry(&source.path).is_none()) {
            return Err(format!("the executable {} is not a file of the package", source.path));
        }
        for source in self.manifest.packed_sources() {
            match (self.entry(&source.path), source.sha256) {
                (Some(entry), Some(declared)) => entry.sha256.check(declared, &source.path)?,
                (None, Some(_)) => return Err(format!("{} has a `sha256`, but is not a file", source.path)),
                (None, None) if self.entries_within(&source.path).next().is_none() => {
                    return Err(format!("the input {} has no file", source.path));
                }
                _ => {}
            }
        }
        let downloaded =
            self.manifest.inputs.iter().filter(|input| input.url.is_some()).map(|input| &input.path);
        check_distinct(self.entries.iter().map(|entry| &entry.path).chain(downloaded))
    }

    /// The application's description.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Its files, sorted by path. Those with a URL are not among them.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Writes the package as a ZIP, whose bytes depend only on the manifest and on the files' paths,
    /// contents and executable bits. The file appears whole or not at all.
    ///
    /// # Errors
    /// If a file has changed since [`Package::open`], `path` is one of them or cannot be written, or a URL in the
    /// manifest has a password.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.draft(path, true)?.commit().map_err(Error::unstored(path))
    }

    /// As [`Package::write`], for a `path` that the user has not named. An earlier package of this application
    /// there is kept under a new name such as `heat-1.zip`, which is returned, unless its contents are the same.
    ///
    /// # Errors
    /// Also if any other file is at `path`.
    pub fn write_keeping_earlier(&self, path: impl AsRef<Path>) -> Result<Option<PathBuf>> {
        let path = path.as_ref();
        let taken = |cause: &str| Error::in_file(path, format_args!("{cause}; name the package with -o"));
        if path.symlink_metadata().is_err() {
            return self.draft(path, false)?.commit().map_err(Error::unstored(path)).map(|()| None);
        }
        self.check_output(path)?;
        let earlier =
            Self::from_zip(path.to_owned()).ok().filter(|it| it.manifest.name() == self.manifest.name());
        let earlier =
            earlier.ok_or_else(|| taken("this file exists, and is no package of this application"))?;
        let draft = self.draft(path, true)?;
        let mut kept = None;
        if (&earlier.manifest_text, &earlier.entries) != (&self.manifest_text, &self.entries) {
            let linked = link_to_unused_name(path);
            kept = Some(
                linked.map_err(|error| taken(&format!("this earlier package cannot be kept: {error}")))?,
            );
        }
        draft.commit().map_err(Error::unstored(path))?;
        Ok(kept)
    }

    fn draft(&self, path: &Path, replace: bool) -> Result<Draft> {
        let mut sources = self.manifest.executables().chain(&self.manifest.inputs);
        if let Some(source) =
            sources.find(|source| source.url.as_ref().is_some_and(|url| *url != source.shown))
        {
            return Err(self.fault(format!(
                "a package would show the password of {} to all who get it; pack that file by its `path`, or \
                 deploy the manifest without packing it",
                source.shown
            )));
        }
        self.check_output(path)?;
        archive::write(self, path, DraftOptions { replace, ..DraftOptions::default() })
    }

    /// Checks that a file can be written at `path`, and would not change the package.
    ///
    /// # Errors
    /// If it cannot, or `path` is the ZIP, the manifest or one of its files, or is in a folder that it packs.
    pub fn check_output(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let below_root = |name: &str| Some(self.folder.as_ref()?.join(name));
        let target = Path::new(".").join(path).with_file_name("").canonicalize();
        let target = target.map_err(Error::file("write", path))?.join(path.file_name().unwrap_or_default());
        let mut sources =
            self.manifest.packed_sources().filter_map(|source| below_root(source.path.as_str()));
        if sources.any(|source| target.starts_with(source)) {
            return Err(Error::in_file(path, "this is among the package's own files; write it elsewhere"));
        }
        tierlink_files::check_output(path, self.own_files()).map_err(Error::file("write", path))
    }

    /// The ZIP, or the manifest and the files that it names.
    pub(crate) fn own_files(&self) -> impl Iterator<Item = PathBuf> {
        let files = self.entries.iter().filter_map(|entry| Some(self.folder.as_ref()?.join(entry.path())));
        files.chain([self.origin.clone()])
    }

    pub(crate) fn entry(&self, path: &InnerPath) -> Option<&Entry> {
        self.entries.binary_search_by_key(&path, |entry| &entry.path).ok().map(|index| &self.entries[index])
    }

    pub(crate) fn entries_within(&self, path: &InnerPath) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.path.is_within(path))
    }

    /// Copies the files that `wanted` accepts to their paths below `folder`.
    pub(crate) fn unpack(&self, folder: &Path, wanted: impl Fn(&Entry) -> bool) -> Result<()> {
        let mut reader = self.reader()?;
        self.entries.iter().filter(|entry| wanted(entry)).try_for_each(|entry| {
            let path = folder.join(entry.path());
            reader.copy(entry, create(&path, entry.executable).map_err(Error::file("write", &path))?)
        })
    }

    fn reader(&self) -> Result<Reader<'_>> {
        Ok(match &self.folder {
            Some(folder) => Reader::Folder(folder),
            None => Reader::Zip(Archive::open(&self.origin)?),
        })
    }

    fn fault(&self, cause: String) -> Error {
        Error::in_file(&self.origin, cause)
    }
}

/// Reads files again, and checks them again: they may have changed since the package was opened.
enum Reader<'a> {
    Folder(&'a Path),
    Zip(Archive<'a>),
}

impl Reader<'_> {
    fn copy(&mut self, entry: &Entry, to: impl Write) -> Result<()> {
        match self {
            Self::Zip(archive) => archive.copy(entry, to),
            Self::Folder(folder) => {
                let path = folder.join(entry.path());
                let file = File::open(&path).map_err(Error::file("read", &path))?;
                entry.copy(file, to).map_err(|cause| Error::in_file(folder, cause))
            }
        }
    }
}

/// Gives the file `NAME.zip` the first unused name of `NAME-1.zip`, `NAME-2.zip` and so on as well.
fn link_to_unused_name(path: &Path) -> io::Result<PathBuf> {
    let (file, stem) = (path.canonicalize()?, path.file_stem().unwrap_or_default().to_string_lossy());
    let mut number = 1;
    loop {
        let name = path.with_file_name(format!("{stem}-{number}.zip"));
        match fs::hard_link(&file, &name) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            linked => return linked.map(|()| name),
        }
    }
}

fn create(path: &Path, executable: bool) -> io::Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(if executable { 0o700 } else { 0o600 })
        .open(path)
}

fn check_totals(files: usize, bytes: u64) -> Result<(), String> {
    if files > MAX_FILES || bytes > MAX_PACKAGE_BYTES {
        return Err(format!(
            "the package is over the limit of {MAX_FILES} files or {} GiB",
            MAX_PACKAGE_BYTES >> 30
        ));
    }
    Ok(())
}

/// Refuses a path that is given twice, or as both a file and a folder.
fn check_distinct<'a>(paths: impl Iterator<Item = &'a InnerPath>) -> Result<(), String> {
    let mut files = HashSet::new();
    for path in paths.map(InnerPath::as_str) {
        if !files.insert(path) {
            return Err(format!("two files have the path {path}"));
        }
    }
    let mut folders = files.iter().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
    folders
        .find(|folder| files.contains(folder))
        .map_or(Ok(()), |path| Err(format!("{path} is both a file and a folder")))
}
