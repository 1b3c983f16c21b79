//! Following and stopping a job whose keeper is on this machine.

use std::io::{self, Write};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::error::{Error, Result};
use crate::folder::{Folder, PID, STATUS};
use crate::log;

/// Quick enough to read as live.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Shows all output so far and then each new piece, and ends as the job does.
pub(crate) fn follow(folder: &Folder, stdout: &mut impl Write) -> Result<()> {
    let mut reader = log::Reader::new(&folder.0);
    loop {
        let is_running = folder.has_keeper();
        match reader.copy_to(stdout, &mut io::stderr()) {
            // The reader has seen enough, which is a failure only if the job has failed.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                return Error::check(folder.read(STATUS)?.unwrap_or(0));
            }
            shown => shown.map_err(Error::system("show the job's output"))?,
        }
        if !is_running {
            let message = "the job has ended with no status: its keeper was killed, its disk was full, or its machine restarted";
            return Error::check(
                folder.read(STATUS)?.ok_or(Error::Failed { status: 1, message: Some(message.to_owned()) })?,
            );
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// Ends the job as SIGTERM to its launcher does, and waits until it has stored its files.
pub(crate) fn stop(folder: &Folder) -> Result<()> {
    let mut is_signalled = false;
    while folder.has_keeper() {
        if !is_signalled && let Some(launcher) = folder.read(PID)?.and_then(Pid::from_raw) {
            // It fails only if the launcher has just ended.
            let _ = kill_process(launcher, Signal::TERM);
            is_signalled = true;
        }
        thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}
