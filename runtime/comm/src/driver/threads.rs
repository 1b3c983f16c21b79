//! Counts the program's threads. A deadlock is certain only when all of them are in blocking calls.

use std::fs;

/// Starts the name of every thread that tierlink makes for itself.
pub(crate) const THREAD_PREFIX: &str = "tierlink:";

/// Which threads of this process belong to a rank's program.
#[derive(Debug, Clone)]
pub(crate) enum ProgramThreads {
    /// All but tierlink's own.
    All,
    /// Where ranks are threads: those of this name, which a new thread inherits unless it is given one.
    Named(String),
}

impl ProgramThreads {
    /// `None` where `/proc` does not tell.
    pub(super) fn count(&self) -> Option<usize> {
        let mut count = 0;
        for task in fs::read_dir("/proc/self/task").ok()? {
            // A thread that has just ended has no name to read.
            let Ok(name) = fs::read(task.ok()?.path().join("comm")) else { continue };
            count += usize::from(match self {
                Self::All => !name.starts_with(THREAD_PREFIX.as_bytes()),
                Self::Named(ours) => name.trim_ascii_end() == ours.as_bytes(),
            });
        }
        Some(count)
    }
}
