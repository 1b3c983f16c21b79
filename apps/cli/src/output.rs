//! Where results, warnings and progress go.
//!
//! Commands print through [`Output`] and never with `println!`, which panics on a closed pipe.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;
use serde_json::json;

use crate::failure::{Failure, Result};

/// Tells a rank of ours, whose own streams are pipes, that the launcher's standard error is a terminal.
pub(crate) const ON_TERMINAL: &str = "TIERLINK_ON_TERMINAL";

/// Whether standard output has been written to, after which a failure adds no second JSON object.
static HAS_PRINTED: AtomicBool = AtomicBool::new(false);

/// A command's standard output and error.
#[derive(Clone, Copy)]
pub(crate) struct Output {
    json: bool,
    muted: bool,
}

impl Output {
    pub(crate) fn new(json: bool) -> Self {
        Self { json, muted: false }
    }

    /// An output that prints only if `rank` is 0, so that all ranks can run the same code.
    pub(crate) fn for_rank(self, rank: usize) -> Self {
        Self { muted: rank != 0, ..self }
    }

    pub(crate) fn is_json(self) -> bool {
        self.json
    }

    /// Prints the command's result: `value` under `--json`, else `text`.
    pub(crate) fn report(self, value: &impl Serialize, text: impl Display) -> Result {
        if self.json { self.json(value) } else { self.text(text) }
    }

    /// Prints `value` as one line of JSON.
    pub(crate) fn json(self, value: &impl Serialize) -> Result {
        self.stream(|out| {
            serde_json::to_writer(&mut *out, value)?;
            writeln!(out)
        })
    }

    /// Prints `text`, and a newline unless it ends with one.
    pub(crate) fn text(self, text: impl Display) -> Result {
        let text = text.to_string();
        self.stream(|out| writeln!(out, "{}", text.strip_suffix('\n').unwrap_or(&text)))
    }

    /// Lets `write` fill standard output. A reader that has left, such as `head`, ends the command quietly.
    pub(crate) fn stream(self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result {
        if self.muted {
            return Ok(());
        }
        HAS_PRINTED.store(true, Ordering::Relaxed);
        let mut out = BufWriter::new(io::stdout().lock());
        write(&mut out).and_then(|()| out.flush()).map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Failure::silent(0),
            _ => Failure::failed(format_args!("cannot write to standard output: {error}")),
        })
    }

    /// Reports a failure on standard error, and as [`Self::failure_as_json`] does.
    pub(crate) fn failure(self, failure: &Failure) {
        if let Some(message) = failure.message() {
            self.failure_as_json(failure);
            // With standard error gone, the status is all that is left to report with.
            let _ = io::stderr().write_all(format!("error: {message}\n").as_bytes());
        }
    }

    /// Under `--json`, a command that fails before it has a result prints its status and message instead.
    pub(crate) fn failure_as_json(self, failure: &Failure) {
        if self.json && !HAS_PRINTED.load(Ordering::Relaxed) {
            // The failure matters more than whether this can be written.
            let _ = self.json(&json!({ "status": failure.status(), "message": failure.message() }));
        }
    }

    pub(crate) fn warn(self, warning: impl Display) {
        self.note(format_args!("warning: {warning}"));
    }

    /// A line of progress on standard error.
    pub(crate) fn note(self, line: impl Display) {
        if !self.muted {
            // A line that cannot be shown is no reason to stop.
            let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
        }
    }

    /// A bar of `steps` steps on standard error, drawn only on a terminal and erased when dropped.
    pub(crate) fn progress(self, label: &'static str, steps: u64) -> ProgressBar {
        self.bar(label, steps, "{prefix} {wide_bar} {percent:>3}% {eta} {msg}")
    }

    /// As [`Self::progress`], for a command that says itself how much time is left.
    pub(crate) fn progress_without_estimate(self, label: &'static str, steps: u64) -> ProgressBar {
        self.bar(label, steps, "{prefix} {wide_bar} {msg}")
    }

    fn bar(self, label: &'static str, steps: u64, template: &str) -> ProgressBar {
        if self.muted {
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let target = match std::env::var_os(ON_TERMINAL) {
            Some(_) => ProgressDrawTarget::term_like_with_hz(Box::new(Term::buffered_stderr()), 5),
            None => ProgressDrawTarget::stderr(),
        };
        ProgressBar::with_draw_target(Some(steps), target).with_style(style).with_prefix(label)
    }
}
