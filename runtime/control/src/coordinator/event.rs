//! What the coordinator and the process that runs it tell each other about processes.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};

/// Something that the launcher, or rank 0 in its place, must show or do.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// For the user. Each text comes once.
    Warning(String),
    /// The job goes on without these ranks. Kill them if possible, and do not wait for them.
    Lost {
        /// The ranks.
        ranks: Vec<usize>,
        /// Who was lost, and how.
        cause: String,
        /// The same for the user, with how many ranks are left.
        message: String,
    },
    /// A rank has reported its progress.
    Sensor {
        /// The rank.
        rank: usize,
        /// What it measures.
        name: String,
        /// The reading.
        value: f64,
    },
    /// Every rank has exited or is lost, or the job has failed. The last event.
    Over {
        /// The job's exit status.
        status: u8,
        /// The first cause of a failure, unless the program has explained itself.
        message: Option<String>,
    },
}

/// How a process ended. `Display` continues a sentence about it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    /// With this status.
    Code(i32),
    /// By this signal.
    Signal(i32),
}

impl Exit {
    /// The status that a shell would give.
    pub(super) fn status(self) -> u8 {
        let status = match self {
            Self::Code(code) => code,
            Self::Signal(signal) => signal.saturating_add(128),
        };
        u8::try_from(status).unwrap_or(u8::MAX)
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        status.signal().map_or_else(|| Self::Code(status.code().unwrap_or(1)), Self::Signal)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(signal) => {
                write!(f, "was killed by signal {signal}")?;
                signal_name(signal).map_or(Ok(()), |name| write!(f, " ({name})"))
            }
        }
    }
}

fn signal_name(signal: i32) -> Option<&'static str> {
    Some(match signal {
        libc::SIGHUP => "SIGHUP",
        libc::SIGINT => "SIGINT",
        libc::SIGQUIT => "SIGQUIT",
        libc::SIGILL => "SIGILL",
        libc::SIGABRT => "SIGABRT",
        libc::SIGBUS => "SIGBUS",
        libc::SIGFPE => "SIGFPE",
        libc::SIGKILL => "SIGKILL",
        libc::SIGSEGV => "SIGSEGV",
        libc::SIGPIPE => "SIGPIPE",
        libc::SIGTERM => "SIGTERM",
        libc::SIGXCPU => "SIGXCPU",
        _ => return None,
    })
}
