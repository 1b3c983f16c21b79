//! Sending a command, with the files that it needs, to the host on which it is to run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};
use tierlink_launch::Program;
use walkdir::WalkDir;

use crate::archive::is_below;
use crate::error::{Error, Result};
use crate::folder::{Folder, LIBRARIES, PACKAGE, Record, WORK};
use crate::remote;

pub(crate) const ADOPT: &str = "adopt";
pub(crate) const HANDOVER: &str = "handover.json";
pub(crate) const EXECUTABLE: &str = "tierlink";

/// A command to detach. Only another host needs more than its words.
#[derive(Debug, Default)]
pub struct Command {
    /// Its words without the command's own name. `--detach` is among them.
    pub words: Vec<OsString>,
    /// The files and folders that it reads besides its programs, as its words name them.
    pub inputs: Vec<PathBuf>,
    /// What its ranks run.
    pub programs: Vec<Program>,
    /// Whether they run on the MPI library.
    pub mpi: bool,
    /// A deployment's files, as one package.
    pub package: Option<PathBuf>,
    /// The variables of this process that it reads.
    pub variables: Vec<(OsString, OsString)>,
}

/// What the other host is told. Both ends are one executable, so this has no version.
#[derive(Serialize, Deserialize)]
pub(crate) struct Handover {
    pub record: Record,
    pub variables: Vec<(OsString, OsString)>,
    pub inputs: Vec<Input>,
    pub working_dir: OsString,
    /// The working directory, and a file that lies there during the handover. A host that sees either shares that folder.
    /// The folder alone would not do, since its time changes whenever another job makes a file in it.
    pub signs: Vec<Original>,
}

/// A file or folder that the command reads.
#[derive(Serialize, Deserialize)]
pub(crate) struct Input {
    /// As the words name it.
    pub named: OsString,
    pub original: Original,
    /// Where its copy lies in the job's folder.
    pub place: OsString,
    /// The folders of that copy, since an empty one is not sent.
    pub folders: Vec<OsString>,
}

/// A file or folder of the starting host.
#[derive(Serialize, Deserialize)]
pub(crate) struct Original {
    pub path: OsString,
    /// The same on every host that mounts it, and on no other.
    identity: Option<(u64, i64, i64)>,
}

impl Original {
    fn at(path: &Path) -> Self {
        let identity = path.metadata().ok().map(|found| (found.ino(), found.ctime(), found.ctime_nsec()));
        Self { path: path.into(), identity }
    }

    /// Whether this host sees it, at the same path.
    pub fn is_here(&self) -> bool {
        self.identity.is_some() && Self::at(self.path.as_ref()).identity == self.identity
    }
}

/// The local files to send, by their places in the job's folder.
type Files = BTreeMap<PathBuf, PathBuf>;

/// Returns once the job has started on `host`.
pub(crate) fn hand_over(name: &str, host: &str, record: Record, command: Command) -> Result<()> {
    // The keeper is the daemon that this job leaves behind.
    let mut job = record.access.job(host, ADOPT, name)?.ignore_daemons();
    let working_dir = env::current_dir().map_err(Error::system("find the working directory"))?;
    let (mut files, mut inputs) = (Files::new(), Vec::new());
    for named in command.programs.iter().flat_map(Program::files).chain(command.inputs) {
        let input = describe(&named, inputs.len(), &working_dir, &mut files);
        inputs.push(
            input.map_err(|error| {
                Error::Input(format!("cannot send {} to {host}: {error}", named.display()))
            })?,
        );
    }
    files.append(&mut libraries(&command.programs, command.mpi, &files)?);
    files.extend(command.package.map(|package| (PACKAGE.into(), package)));
    // The agent's copy of the command lacks parts that a launcher needs.
    files.insert(EXECUTABLE.into(), env::current_exe().map_err(Error::system("find the tierlink command"))?);

    let marker =
        tempfile::Builder::new().prefix(tierlink_files::HIDDEN_PREFIX).tempfile_in(&working_dir).ok();
    let signs = marker.iter().map(|marker| marker.path()).chain([&*working_dir]).map(Original::at).collect();
    let handover =
        Handover { record, variables: command.variables, inputs, working_dir: working_dir.into(), signs };
    // Variables may hold secrets.
    let scratch =
        tierlink_files::scratch_folder(&env::temp_dir()).map_err(Error::system("make a temporary folder"))?;
    Folder(scratch.path().to_owned()).write(HANDOVER, &handover)?;
    files.insert(HANDOVER.into(), scratch.path().join(HANDOVER));

    match rustix::fs::fstat(io::stdin()).map(|found| FileType::from_raw_mode(found.st_mode)) {
        Ok(FileType::RegularFile) => job = job.stdin_to(0),
        Ok(FileType::Fifo) => {
            eprintln!("warning: a pipe on standard input does not reach a job on {host}, though a file would")
        }
        _ => {}
    }
    remote::run(files.into_iter().fold(job, |job, (place, file)| job.input(file, place)))
}

/// Adds the input's files to `files`. Its `number` keeps it apart from others of the same name.
fn describe(named: &Path, number: usize, working_dir: &Path, files: &mut Files) -> io::Result<Input> {
    let place = match named.strip_prefix(working_dir).unwrap_or(named) {
        below if is_below(below) => Path::new(WORK).join(below),
        _ => Path::new("given").join(number.to_string()).join(named.file_name().unwrap_or("root".as_ref())),
    };
    let mut folders = Vec::new();
    for entry in WalkDir::new(named).follow_links(true) {
        let entry = match entry {
            // A link to nothing, such as an editor's lock, holds no data.
            Err(error)
                if error.depth() > 0
                    && error.io_error().is_some_and(|error| error.kind() == io::ErrorKind::NotFound) =>
            {
                continue;
            }
            entry => entry?,
        };
        let below = entry.path().strip_prefix(named).map_err(io::Error::other)?;
        let copy: PathBuf = place.components().chain(below.components()).collect();
        if entry.file_type().is_dir() {
            folders.push(copy.into());
        } else if entry.file_type().is_file() {
            files.insert(copy, entry.into_path());
        } else if entry.depth() == 0 {
            return Err(io::Error::other("it is no file or folder"));
        }
    }
    let place = place.components().collect::<PathBuf>().into();
    Ok(Input { named: named.into(), original: Original::at(&working_dir.join(named)), place, folders })
}

/// The shared libraries of the executables among `files`, other than those that are installed.
fn libraries(programs: &[Program], mpi: bool, files: &Files) -> Result<Files> {
    let is_executable = |file: &&PathBuf| file.metadata().is_ok_and(|found| found.mode() & 0o111 != 0);
    let mut libraries = Files::new();
    for executable in files.values().filter(is_executable) {
        for (name, file) in programs.iter().flat_map(|program| program.own_libraries(executable, mpi)) {
            if let Some(other) = libraries.insert(Path::new(LIBRARIES).join(name), file.clone())
                && other != file
            {
                return Err(Error::Input(format!(
                    "the libraries {} and {} cannot both go to another host, since the programs ask for them by one name",
                    other.display(),
                    file.display()
                )));
            }
        }
    }
    Ok(libraries)
}
