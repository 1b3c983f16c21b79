//! Starting a job's keeper, and the keeper's work: to run the launcher, and to store its output and its status.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::thread;

use crate::error::{Error, Result};
use crate::folder::{Folder, PID, STARTED, STATUS};
use crate::follow::{POLL_INTERVAL, follow};
use crate::launcher::FOLDER_OPTION;
use crate::log::{self, Stream};

/// The first argument of each process that this crate starts, and the second of a keeper.
pub(crate) const ENTRY_WORD: &str = "--detached-job";
pub(crate) const KEEP: &str = "keep";

/// Starts the keeper of a folder that has its record, and waits until the ranks have been started. If they never are, it
/// shows why and removes the folder.
///
/// `keeper` is the `tierlink` command, with the working directory, variables and input that the launcher is to have.
pub(crate) fn start(folder: &Folder, mut keeper: Command) -> Result<()> {
    // The keeper holds the lock as its standard output, so no moment passes in which the job seems to have none.
    keeper.args([ENTRY_WORD, KEEP]).arg(&folder.0).stdout(folder.lock()?).stderr(Stdio::null());
    let spawned = keeper.spawn();
    drop(keeper);
    spawned.map_err(Error::system("start the job's keeper")).inspect_err(|_| drop(folder.remove()))?;
    while folder.has_keeper() && !folder.path(STARTED).exists() {
        thread::sleep(POLL_INTERVAL / 10);
    }
    if folder.path(STARTED).exists() {
        return Ok(());
    }
    let followed = follow(folder, &mut io::stderr());
    folder.remove()?;
    followed.and(Err(Error::Failed {
        status: 1,
        message: Some("the job ended before it had started".to_owned()),
    }))
}

/// The keeper's whole life.
pub(crate) fn keep(folder: &Folder) -> Result<()> {
    // A session of its own has no terminal to be hung up.
    rustix::process::setsid().map_err(|errno| Error::system("leave the terminal")(errno.into()))?;
    let log = Mutex::new(
        log::Writer::create(&folder.0, log::SEGMENT_BYTES).map_err(Error::file("write in", &folder.0))?,
    );
    let status = run_launcher(folder, &log).unwrap_or_else(|error| {
        let _ = append(&log, Stream::Stderr, format!("error: {error}\n").as_bytes());
        error.status()
    });
    folder.write(STATUS, &status)
}

fn run_launcher(folder: &Folder, log: &Mutex<log::Writer>) -> Result<u8> {
    let executable = std::env::current_exe().map_err(Error::system("find the tierlink command"))?;
    let mut command = Command::new(executable);
    command
        .args(with_folder(folder.record()?.words, &folder.0))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut launcher = command.spawn().map_err(Error::system("start the launcher"))?;
    let noted = folder.write(PID, &launcher.id());
    let pipes = [
        (Stream::Stdout, launcher.stdout.take().map(OwnedFd::from)),
        (Stream::Stderr, launcher.stderr.take().map(OwnedFd::from)),
    ];
    let (status, stored) = thread::scope(|threads| {
        let copiers = pipes.map(|(stream, pipe)| {
            threads.spawn(move || pipe.map_or(Ok(()), |pipe| store(File::from(pipe), stream, log)))
        });
        (
            launcher.wait(),
            copiers.into_iter().filter_map(|copier| copier.join().ok()).fold(Ok(()), io::Result::and),
        )
    });
    let status = status.map_err(Error::system("wait for the launcher"))?;
    match status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8 {
        0 => noted.and(stored.map_err(Error::file("keep all of the job's output in", &folder.0))).map(|()| 0),
        failed => Ok(failed),
    }
}

/// Goes on reading if the disk is full, since days of work are worth more than their log.
fn store(mut pipe: File, stream: Stream, log: &Mutex<log::Writer>) -> io::Result<()> {
    let (mut buffer, mut stored) = (vec![0; log::MOST_RECORD_BYTES], Ok(()));
    loop {
        match pipe.read(&mut buffer)? {
            0 => return stored,
            length => stored = stored.and(append(log, stream, &buffer[..length])),
        }
    }
}

fn append(log: &Mutex<log::Writer>, stream: Stream, bytes: &[u8]) -> io::Result<()> {
    log.lock().unwrap_or_else(PoisonError::into_inner).append(stream, bytes)
}

/// The words with the job's folder in place of `--detach`, which comes before any argument of the program's.
fn with_folder(mut words: Vec<OsString>, folder: &Path) -> Vec<OsString> {
    let is_detach = |word: &&mut OsString| word.to_string_lossy().split('=').next() == Some("--detach");
    if let Some(word) = words.iter_mut().find(is_detach) {
        *word = format!("--{FOLDER_OPTION}=").into();
        word.push(folder);
    }
    words
}
