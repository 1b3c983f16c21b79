//! How a command fails: a message and an exit status.

use std::fmt::Display;

use tierlink_launch::Outcome;

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

/// Why a command stopped early.
#[derive(Debug)]
pub(crate) struct Failure {
    status: u8,
    message: Option<String>,
    on_every_rank: bool,
}

impl Failure {
    /// The user's arguments or files are at fault: status 2.
    pub(crate) fn input(cause: impl Display) -> Self {
        Self::new(2, cause)
    }

    /// The arguments cannot be parsed: the cause, without clap's advice on usage.
    pub(crate) fn usage(error: &clap::Error) -> Self {
        let text = error.to_string();
        Self::input(text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default())
    }

    /// The input was fine, but the work could not be done: status 1.
    pub(crate) fn failed(cause: impl Display) -> Self {
        Self::new(1, cause)
    }

    pub(crate) fn new(status: u8, cause: impl Display) -> Self {
        Self { status, message: Some(cause.to_string()), on_every_rank: false }
    }

    /// How a command ends that has run a job.
    pub(crate) fn of_job(outcome: &Outcome) -> Result {
        match (outcome.status(), outcome.message()) {
            (0, _) => Ok(()),
            (status, Some(message)) => Err(Self::new(status, message)),
            (status, None) => Err(Self::silent(status)),
        }
    }

    /// There is nothing to say, or it has been said.
    pub(crate) fn silent(status: u8) -> Self {
        Self { status, message: None, on_every_rank: false }
    }

    /// Promises that all ranks of a rank program fail in this way, so that only one reports it.
    pub(crate) fn on_every_rank(self) -> Self {
        Self { on_every_rank: true, ..self }
    }

    pub(crate) fn is_on_every_rank(&self) -> bool {
        self.on_every_rank
    }

    pub(crate) fn status(&self) -> u8 {
        self.status
    }

    pub(crate) fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }
}
