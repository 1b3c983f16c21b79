//! Lending the terminal to a login that asks the user for something.

use std::fs::{self, File};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Pid, Signal, getpgrp, kill_process};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr};

use super::connection::Process;

/// Whether ssh could ask anybody.
pub(super) fn is_possible() -> bool {
    terminal().is_some() || std::env::var_os("SSH_ASKPASS").is_some()
}

/// This process's, unless it is in the background, where a prompt would stop it.
fn terminal() -> Option<File> {
    File::open("/dev/tty").ok().filter(|terminal| tcgetpgrp(terminal) == Ok(getpgrp()))
}

/// A terminal's settings, which dropping this restores.
pub(super) struct SavedTerminal(File, Termios);

impl SavedTerminal {
    pub(super) fn save() -> Option<Self> {
        let terminal = terminal()?;
        let settings = tcgetattr(&terminal).ok()?;
        Some(Self(terminal, settings))
    }
}

impl Drop for SavedTerminal {
    fn drop(&mut self) {
        let _ = tcsetattr(&self.0, OptionalActions::Now, &self.1);
    }
}

/// While it lives, the login's standard error is shown, since a second factor's instructions come there. Dropping it
/// ends a login that is still asking, and turns the terminal's echo back on.
pub(super) struct Prompting {
    unfinished: Option<u32>,
    shows_errors: Arc<AtomicBool>,
    _terminal: Option<SavedTerminal>,
}

impl Prompting {
    pub(super) fn begin(login: &Process, terminal: Option<SavedTerminal>) -> Self {
        login.shows_errors.store(true, Ordering::Relaxed);
        Self { unfinished: login.id(), shows_errors: Arc::clone(&login.shows_errors), _terminal: terminal }
    }

    /// The login has succeeded or has exited, so nothing is left to end.
    pub(super) fn finish(mut self) {
        self.unfinished = None;
    }
}

impl Drop for Prompting {
    fn drop(&mut self) {
        self.shows_errors.store(false, Ordering::Relaxed);
        self.unfinished.into_iter().for_each(kill_with_children);
    }
}

/// The ssh that asks may be a child, which jumps through a gateway.
fn kill_with_children(pid: u32) {
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    children.split_whitespace().filter_map(|child| child.parse().ok()).for_each(kill_with_children);
    if let Some(pid) = pid.try_into().ok().and_then(Pid::from_raw) {
        let _ = kill_process(pid, Signal::KILL);
    }
}
