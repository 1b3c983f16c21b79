//! Taking a command, with the files that it names, to the host on which it is to run.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};
use std::time::{Duration, SystemTime};
use std::{env, io};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::archive::is_below;
use crate::error::{Error, Result};
use crate::folder::{Folder, RECORD, Record, WORK, this_machine};
use crate::{keeper, remote};

pub(crate) const ADOPT: &str = "adopt";
const HANDOVER: &str = "handover.json";
const EXECUTABLE: &str = "tierlink";
const STDIN: &str = "stdin";

/// A command to detach.
#[derive(Debug, Default)]
pub struct Command {
    /// Its words without the command's own name. `--detach` is among them.
    pub words: Vec<OsString>,
    /// The files and folders that it reads, each as a word names it and as it is to be sent. Only another host needs these.
    pub inputs: Vec<(PathBuf, PathBuf)>,
    /// The variables of this process that it reads.
    pub variables: Vec<(OsString, OsString)>,
}

#[derive(Serialize, Deserialize)]
struct Handover {
    record: Record,
    /// The words for a host that does not see the working directory, and so runs the command on copies.
    words_for_copies: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    working_dir: OsString,
    working_dir_identity: Option<(u64, i64, i64)>,
}

/// The same on every host that mounts a folder, and on no other.
fn identity(folder: &Path) -> Option<(u64, i64, i64)> {
    folder.metadata().ok().map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
}

/// Returns once the job has started on `host`.
pub(crate) fn hand_over(name: &str, host: &str, record: Record, command: Command) -> Result<()> {
    let mut job = record.access.job(host, ADOPT, name)?;
    let mut words_for_copies = record.words.clone();
    for (number, (named, source)) in command.inputs.iter().enumerate() {
        let mut place = Path::new(WORK).join(named);
        if !is_below(named) || named != source {
            place = Path::new("given")
                .join(number.to_string())
                .join(source.file_name().unwrap_or("root".as_ref()));
            words_for_copies
                .iter_mut()
                .for_each(|word| *word = rename(word, named, &Path::new("..").join(&place)));
        }
        for entry in WalkDir::new(source).follow_links(true) {
            let entry = entry.map_err(|error| {
                Error::Input(format!("cannot send {} to {host}: {error}", named.display()))
            })?;
            if let (true, Ok(below)) = (entry.file_type().is_file(), entry.path().strip_prefix(source)) {
                job = job
                    .input(entry.path(), place.components().chain(below.components()).collect::<PathBuf>());
            }
        }
    }
    let working_dir = env::current_dir().map_err(Error::system("find the working directory"))?;
    let handover = Handover {
        record,
        words_for_copies,
        variables: command.variables,
        working_dir_identity: identity(&working_dir),
        working_dir: working_dir.into(),
    };
    let scratch = tempfile::tempdir().map_err(Error::system("make a temporary folder"))?;
    let scratch_folder = Folder(scratch.path().to_owned());
    scratch_folder.write(HANDOVER, &handover)?;
    match rustix::fs::fstat(io::stdin()).map(|found| FileType::from_raw_mode(found.st_mode)) {
        Ok(FileType::RegularFile) => job = job.stdin_to(0),
        Ok(FileType::Fifo) => {
            eprintln!("warning: a pipe on standard input does not reach a job on {host}, though a file would")
        }
        _ => {}
    }
    // The agent's copy of the command lacks parts that a launcher needs.
    let executable = env::current_exe().map_err(Error::system("find the tierlink command"))?;
    remote::run(job.input(executable, EXECUTABLE).input(scratch_folder.path(HANDOVER), HANDOVER))
}

/// The word with `new` for each path in it that begins with `old`: the whole word, or a part after `=` or `,`.
fn rename(word: &OsStr, old: &Path, new: &Path) -> OsString {
    let mut renamed = OsString::new();
    for piece in word.as_bytes().split_inclusive(|byte| b"=,".contains(byte)) {
        let (path, separator) =
            piece.split_at(piece.len() - usize::from(piece.ends_with(b"=") || piece.ends_with(b",")));
        match Path::new(OsStr::from_bytes(path)).strip_prefix(old) {
            Ok(below) => renamed.push(new.components().chain(below.components()).collect::<PathBuf>()),
            Err(_) => renamed.push(OsStr::from_bytes(path)),
        }
        renamed.push(OsStr::from_bytes(separator));
    }
    renamed
}

/// On the other host, in the folder that [`hand_over`] has filled: starts the job.
pub(crate) fn adopt(name: &str) -> Result<()> {
    let handover: Option<Handover> = Folder(".".into()).read(HANDOVER)?;
    let Handover { mut record, words_for_copies, variables, working_dir, working_dir_identity } =
        handover.ok_or_else(|| Error::Input("no job has been handed over".to_owned()))?;
    let is_shared = working_dir_identity.is_some() && identity(working_dir.as_ref()) == working_dir_identity;
    let folder = Folder::create(name)?;
    let stdin = copy_files(&folder, is_shared).map_err(Error::file("copy the job's files to", &folder.0));
    let stdin = stdin.inspect_err(|_| drop(folder.remove()))?;

    let mut keeper = process::Command::new(folder.path(EXECUTABLE));
    // Those are this helper's as a rank, and would make the launcher one too.
    for (variable, _) in env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"TIERLINK_")) {
        keeper.env_remove(variable);
    }
    keeper.envs(variables).stdin(stdin).current_dir(if is_shared {
        working_dir.into()
    } else {
        folder.path(WORK)
    });
    if !is_shared {
        record.words = words_for_copies;
    }
    folder.write(RECORD, &Record { machine: Some(this_machine()), ..record })?;
    keeper::start(&folder, keeper)
}

/// The folder that they came in is removed when this helper ends. Returns the job's standard input.
fn copy_files(folder: &Folder, only_command: bool) -> io::Result<Stdio> {
    // So that no file system's coarse times make an input look like something that the job wrote.
    let before_the_job = SystemTime::now() - Duration::from_secs(10);
    for entry in WalkDir::new(".") {
        let path = entry?.into_path();
        if path.is_file()
            && !path.ends_with(HANDOVER)
            && (!only_command || path == Path::new(".").join(EXECUTABLE))
        {
            let copy = folder.path(&path);
            copy.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::copy(&path, &copy)?;
            File::open(copy)?.set_modified(before_the_job)?;
        }
    }
    fs::create_dir_all(folder.path(WORK))?;
    io::copy(&mut io::stdin(), &mut File::create(folder.path(STDIN))?)?;
    Ok(File::open(folder.path(STDIN))?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_renamed_wherever_a_word_names_it() {
        let renamed = |word: &str| rename(word.as_ref(), "/data/in".as_ref(), "../given/0/in".as_ref());
        assert_eq!(renamed("/data/in"), "../given/0/in");
        assert_eq!(renamed("--ship=a,/data/in/mesh"), "--ship=a,../given/0/in/mesh");
        assert_eq!(renamed("/data/input,,x="), "/data/input,,x=");
    }
}
