//! A job's output files as one tar stream, and back.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use tierlink_files::{Draft, DraftOptions};
use walkdir::WalkDir;

use crate::error::{Error, Result};
use crate::folder::{Folder, RECORD, WORK};
use crate::launcher;

/// The key under which tar archives usually carry a file's inode number.
const INODE: &str = "SCHILY.ino";

/// Whether a path leads only downwards.
pub(crate) fn is_below(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// Writes the files that the job has stored so far, and those that its nodes still hold.
pub(crate) fn pack(folder: &Folder, out: impl Write) -> Result<()> {
    let outputs = launcher::outputs_of(folder)?;
    let working_dir = Path::new(&outputs.working_dir);
    let name_of = |typed: &Path| {
        let relative = typed.strip_prefix(working_dir).unwrap_or(typed);
        if is_below(relative) { relative.to_owned() } else { typed.file_name().unwrap_or_default().into() }
    };
    let mut files = BTreeMap::new();
    // The files that came with a job keep their times, which are before its record's.
    if let Ok(began) = folder.path(RECORD).metadata().and_then(|record| record.modified()) {
        add_files(&mut files, &folder.path(WORK), "".as_ref(), began)?;
    }
    for typed in outputs.folders.iter().map(Path::new) {
        add_files(&mut files, &working_dir.join(typed), &name_of(typed), SystemTime::UNIX_EPOCH)?;
    }
    let snapshot = outputs.from_nodes.as_ref().map(|_| launcher::snapshot(folder)).transpose()?.flatten();
    if let (Some(snapshot), Some(typed)) = (&snapshot, &outputs.from_nodes) {
        add_files(&mut files, snapshot.path(), &name_of(typed.as_ref()), SystemTime::UNIX_EPOCH)?;
    }

    let mut archive = tar::Builder::new(out);
    for (name, path) in files {
        match append(&mut archive, &name, &path) {
            // A running job may have removed it since.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            appended => appended.map_err(Error::file("send", &path))?,
        }
    }
    archive.into_inner().and_then(|mut out| out.flush()).map_err(Error::system("send the job's files"))
}

/// Notes the files below `root` that are no older than `since`, by their names below `name`.
fn add_files(
    files: &mut BTreeMap<PathBuf, PathBuf>,
    root: &Path,
    name: &Path,
    since: SystemTime,
) -> Result<()> {
    for entry in WalkDir::new(root) {
        let path = match entry {
            Err(error) if error.io_error().is_some_and(|error| error.kind() == io::ErrorKind::NotFound) => {
                continue;
            }
            entry => entry.map_err(|error| Error::file("list", root)(error.into()))?.into_path(),
        };
        let is_wanted = path
            .metadata()
            .is_ok_and(|file| file.is_file() && file.modified().is_ok_and(|time| time >= since));
        if let (true, Ok(below)) = (is_wanted, path.strip_prefix(root)) {
            files.insert(
                name.join(below).components().filter(|part| *part != Component::CurDir).collect(),
                path.clone(),
            );
        }
    }
    Ok(())
}

/// A file that grows meanwhile is sent at the length that it had.
fn append(archive: &mut tar::Builder<impl Write>, name: &Path, path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    let (metadata, mut header) = (file.metadata()?, tar::Header::new_gnu());
    header.set_metadata(&metadata);
    archive.append_pax_extensions([(INODE, metadata.ino().to_string().as_bytes())])?;
    let mut data = file.take(metadata.len());
    archive.append_data(&mut header, name, &mut data)?;
    if data.limit() > 0 {
        return Err(io::Error::other("it became shorter while it was read; try again"));
    }
    Ok(())
}

/// Stores the files below `into`, and returns their paths. One that has been changed here since the job wrote it is not
/// replaced, and that is an error once the others are stored.
pub(crate) fn unpack(archive: impl Read, into: &Path) -> Result<Vec<PathBuf>> {
    let (mut archive, mut stored, mut spared) = (tar::Archive::new(archive), Vec::new(), Vec::new());
    for entry in archive.entries().map_err(Error::system("read the job's files"))? {
        let entry = entry.map_err(Error::system("read the job's files"))?;
        let name = entry.path().map_err(Error::system("read the job's files"))?.into_owned();
        if !is_below(&name) || !entry.header().entry_type().is_file() {
            return Err(Error::Failed {
                status: 1,
                message: Some(format!("the job's host sent {name:?}, which is no output")),
            });
        }
        let path = into.join(name);
        let list =
            if store(entry, &path).map_err(Error::file("write", &path))? { &mut stored } else { &mut spared };
        list.push(path);
    }
    match spared.first() {
        None => Ok(stored),
        Some(first) => Err(Error::Input(format!(
            "{} here, such as {}, would be replaced by older ones of the job's; fetch into another folder with -o",
            tierlink_topology::text::counted(spared.len(), "file"),
            first.display()
        ))),
    }
}

/// Returns false if a newer file is in the way.
fn store(mut entry: tar::Entry<'_, impl Read>, path: &Path) -> io::Result<bool> {
    let (seconds, mode) = (entry.header().mtime()?, entry.header().mode()? & 0o777);
    let mut extensions = entry.pax_extensions()?.into_iter().flatten().flatten();
    let inode = extensions
        .find(|extension| extension.key() == Ok(INODE))
        .and_then(|inode| inode.value().ok()?.parse().ok());
    match path.metadata() {
        // The job's own file, which it may still be writing: this is its folder.
        Ok(present)
            if Some(present.ino()) == inode
                && present.mtime() >= seconds as i64
                && present.len() >= entry.size() =>
        {
            return Ok(true);
        }
        Ok(present) if present.mtime() > seconds as i64 => return Ok(false),
        _ => {}
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let draft = Draft::with_options(path, DraftOptions { mode, replace: true })?;
    if io::copy(&mut entry, &mut draft.file())? < entry.size() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    draft.file().set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))?;
    draft.commit().map(|()| true)
}
