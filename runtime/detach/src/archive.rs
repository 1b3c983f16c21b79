//! A job's output files as one tar stream, and back.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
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
    if let Ok(record) = folder.path(RECORD).metadata() {
        add_files(&mut files, &folder.path(WORK), "".as_ref(), |file| is_written_since(file, &record))?;
    }
    for typed in outputs.folders.iter().map(Path::new) {
        add_files(&mut files, &working_dir.join(typed), &name_of(typed), |_| true)?;
    }
    let snapshot = outputs.from_nodes.as_ref().map(|_| launcher::snapshot(folder)).transpose()?.flatten();
    if let (Some(snapshot), Some(typed)) = (&snapshot, &outputs.from_nodes) {
        // The launcher removes its list of the nodes' folders at the end, but a copy would stay and mislead.
        let is_list = |name: &OsStr| name.as_encoded_bytes().starts_with(b"not-returned-");
        files.retain(|name, _| !name.file_name().is_some_and(is_list));
        add_files(&mut files, snapshot.path(), &name_of(typed.as_ref()), |_| true)?;
    }

    let mut archive = tar::Builder::new(out);
    for (name, Source { path, allowed }) in files {
        match append(&mut archive, &name, &path, allowed) {
            // A running job may have removed it since.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            appended => appended.map_err(Error::file("send", &path))?,
        }
    }
    archive.into_inner().and_then(|mut out| out.flush()).map_err(Error::system("send the job's files"))
}

/// The files that came with a job are dated before its record. One that the job has moved there, or copied with its time,
/// may be too, but its inode has changed since.
fn is_written_since(file: &Metadata, record: &Metadata) -> bool {
    (file.mtime(), file.mtime_nsec()) >= (record.mtime(), record.mtime_nsec())
        || (file.ctime(), file.ctime_nsec()) > (record.mtime(), record.mtime_nsec())
}

/// A file to send.
struct Source {
    path: PathBuf,
    /// The bits of its mode that its folders let anyone use. Those are not sent, so its own mode must keep it private.
    allowed: u32,
}

/// Notes the wanted files below `root`, by their names below `name`.
fn add_files(
    files: &mut BTreeMap<PathBuf, Source>,
    root: &Path,
    name: &Path,
    is_wanted: impl Fn(&Metadata) -> bool,
) -> Result<()> {
    // For each folder above the entry.
    let mut allowed_in = Vec::new();
    for entry in WalkDir::new(root) {
        let entry = match entry {
            Err(error) if error.io_error().is_some_and(|error| error.kind() == io::ErrorKind::NotFound) => {
                continue;
            }
            entry => entry.map_err(|error| Error::file("list", root)(error.into()))?,
        };
        allowed_in.truncate(entry.depth());
        let allowed = allowed_in.last().copied().unwrap_or(0o777);
        let (Ok(found), Ok(below)) = (entry.path().metadata(), entry.path().strip_prefix(root)) else {
            continue;
        };
        if found.is_dir() {
            // Each class that may enter gets all three of its bits.
            allowed_in.push(allowed & (0o700 | ((found.mode() & 0o011) * 0o7)));
        } else if found.is_file() && is_wanted(&found) {
            let name = name.join(below).components().filter(|part| *part != Component::CurDir).collect();
            files.insert(name, Source { path: entry.into_path(), allowed });
        }
    }
    Ok(())
}

/// A file that grows meanwhile is sent at the length that it had.
fn append(archive: &mut tar::Builder<impl Write>, name: &Path, path: &Path, allowed: u32) -> io::Result<()> {
    let file = File::open(path)?;
    let (metadata, mut header) = (file.metadata()?, tar::Header::new_gnu());
    header.set_metadata(&metadata);
    header.set_mode(metadata.mode() & allowed);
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
