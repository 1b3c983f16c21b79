//! Starting, following, fetching and stopping a job, wherever its keeper is.

use std::fs::{self, File};
use std::io::{self, BufReader, IsTerminal, Seek};
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};

use tierlink_launch::RankOutput;

use crate::error::{Error, Result};
use crate::folder::{Folder, RECORD, Record, STATUS, VERSION, all_jobs, this_machine};
use crate::handover::{Command, hand_over};
use crate::id::JobId;
use crate::remote::{self, Access};
use crate::{archive, follow, keeper};

/// The helpers that do on a job's host what the methods of these names ask.
pub(crate) const ATTACH: &str = "attach";
pub(crate) const FETCH: &str = "fetch";
pub(crate) const STOP: &str = "stop";
pub(crate) const REMOVE: &str = "remove";

/// Runs the command in the background, here or on `host`, and returns once its ranks have been started.
///
/// # Errors
/// Those of the command, if it fails before that. Nothing of the job is kept then.
pub fn start(command: Command, host: Option<String>, access: Access) -> Result<JobId> {
    let id = JobId::new(host)?;
    let folder = Folder::create(&id.name)?;
    let machine = id.host.is_none().then(this_machine);
    let record =
        Record { version: VERSION, words: command.words.clone(), machine, host: id.host.clone(), access };
    folder.write(RECORD, &record)?;
    if let Some(host) = &id.host {
        hand_over(&id.name, host, record, command).inspect_err(|_| {
            // With a shared home, the folder is the job's own, which may be running although the login has broken.
            if folder.record().is_ok_and(|record| record.machine.is_none()) {
                let _ = folder.remove();
            }
        })?;
        return Ok(id);
    }
    let mut keeper =
        process::Command::new(std::env::current_exe().map_err(Error::system("find the tierlink command"))?);
    keeper.stdin(if io::stdin().is_terminal() { Stdio::null() } else { Stdio::inherit() });
    keeper::start(&folder, keeper).map(|()| id)
}

/// One of this user's detached jobs.
#[derive(Debug)]
pub struct Summary {
    /// What names it.
    pub id: JobId,
    /// The command that started it, or why that cannot be read.
    pub command: Result<String>,
    /// Its exit status, if it has ended and that is known here.
    pub status: Option<u8>,
}

/// The jobs that were started from this home or handed over to it, oldest first.
///
/// # Errors
/// If there is no home.
pub fn list() -> Result<Vec<Summary>> {
    let mut folders: Vec<_> = fs::read_dir(all_jobs()?).into_iter().flatten().flatten().collect();
    folders
        .sort_by_key(|entry| entry.path().join(RECORD).metadata().and_then(|record| record.modified()).ok());
    let summarise = |entry: fs::DirEntry| {
        let (id, folder): (JobId, _) = (entry.file_name().to_str()?.parse().ok()?, Folder(entry.path()));
        let record = folder.record();
        let host = record.as_ref().ok().and_then(|record| record.host.clone());
        let command = record.map(|record| record.words.join(" ".as_ref()).to_string_lossy().into_owned());
        Some(Summary { id: JobId { host, ..id }, command, status: folder.read(STATUS).ok().flatten() })
    };
    Ok(folders.into_iter().filter_map(summarise).collect())
}

/// A job of this user's, which may have ended.
#[derive(Debug)]
pub struct DetachedJob {
    name: String,
    /// What this machine has of it.
    folder: Option<Folder>,
    /// Where its keeper is, if not on this machine.
    elsewhere: Option<(String, Access)>,
}

impl DetachedJob {
    /// `rsh` replaces the login command that the job was started with.
    ///
    /// # Errors
    /// If the job is another user's, or there is no such job here and its id names no host.
    pub fn find(id: &JobId, rsh: Option<String>) -> Result<Self> {
        let folder = Folder::open(&id.name)?;
        let Record { machine, host, mut access, .. } =
            folder.as_ref().map(Folder::record).transpose()?.unwrap_or_default();
        access.rsh = rsh.or(access.rsh);
        let host = match id.host.clone().or(host).or(machine.clone()) {
            _ if machine == Some(this_machine()) => None,
            None => return Err(Error::Input(format!("you have no job {id} on {}", this_machine()))),
            host => host,
        };
        Ok(Self { name: id.name.clone(), folder, elsewhere: host.map(|host| (host, access)) })
    }

    /// The job whose folder is here, whatever the machine is called now.
    pub(crate) fn here(name: &str) -> Result<Self> {
        let folder = Folder::open(name)?
            .ok_or_else(|| Error::Input(format!("you have no job {name} on {}", this_machine())))?;
        folder.record()?;
        Ok(Self { name: name.to_owned(), folder: Some(folder), elsewhere: None })
    }

    /// Shows the job's output from its start, until it ends.
    ///
    /// # Errors
    /// With the job's status, unless that is 0.
    pub fn attach(&self) -> Result<()> {
        self.act(ATTACH, |folder| follow::follow(folder, &mut io::stdout()))
    }

    /// Ends the job if it is running, and waits until it has stored its files.
    ///
    /// # Errors
    /// If its host cannot be reached.
    pub fn stop(&self) -> Result<()> {
        self.act(STOP, follow::stop)
    }

    /// Stops the job, and deletes all that is kept of it.
    ///
    /// # Errors
    /// If its host cannot be reached.
    pub fn remove(&self) -> Result<()> {
        let stopped = self.act(REMOVE, follow::stop);
        let Some(folder) = &self.folder else { return stopped };
        // Its host has answered that it has no such job, so the note of where it is would only keep it on the list.
        let is_gone = matches!(stopped, Err(Error::Failed { status: 2, message: None }));
        if stopped.is_ok() || is_gone && folder.record()?.machine.is_none() {
            folder.remove()?;
        }
        stopped
    }

    /// Copies the job's output files, as they are now, into a folder. Returns their paths.
    ///
    /// # Errors
    /// If its host cannot be reached, or a file cannot be stored or would replace a newer one.
    pub fn fetch(&self, into: &Path) -> Result<Vec<PathBuf>> {
        let scratch = fs::create_dir_all(into).and_then(|()| tierlink_files::scratch_folder(into));
        let scratch = scratch.map_err(Error::file("write in", into))?;
        let archive = match (&self.elsewhere, &self.folder) {
            (None, Some(folder)) => {
                let mut file = tempfile::tempfile_in(&scratch).map_err(Error::file("write in", into))?;
                archive::pack(folder, &mut file)?;
                file.rewind().map(|()| file)
            }
            _ => {
                let fetched = self.on_host(FETCH, RankOutput::Files(scratch.path().to_owned()));
                eprint!("{}", fs::read_to_string(scratch.path().join("rank.0/stderr")).unwrap_or_default());
                fetched?;
                File::open(scratch.path().join("rank.0/stdout"))
            }
        };
        archive::unpack(BufReader::new(archive.map_err(Error::system("read the job's files"))?), into)
    }

    /// On the job's host: writes its files to standard output.
    pub(crate) fn send_files(&self) -> Result<()> {
        self.act(FETCH, |folder| archive::pack(folder, io::BufWriter::new(io::stdout())))
    }

    fn act(&self, verb: &str, here: impl FnOnce(&Folder) -> Result<()>) -> Result<()> {
        match (&self.elsewhere, &self.folder) {
            (None, Some(folder)) => here(folder),
            // With a shared home, an ended job needs its host no more.
            (Some(_), Some(folder)) if folder.has_status() => here(folder),
            _ => self.on_host(verb, RankOutput::Forward),
        }
    }

    fn on_host(&self, verb: &str, output: RankOutput) -> Result<()> {
        let (host, access) = self.elsewhere.as_ref().expect("a job that is not here is elsewhere");
        remote::run(access.job(host, verb, &self.name)?.output(output))
    }
}
