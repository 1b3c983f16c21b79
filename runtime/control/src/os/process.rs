//! The state of a local process, from `/proc`.

use std::fs;
use std::path::Path;

/// What the kernel says a local process is doing.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum ProcessState {
    /// Some thread runs, or waits only for a core.
    Runnable,
    Asleep,
    /// By a signal such as SIGSTOP.
    Stopped,
    /// A debugger holds it.
    Traced,
    /// It has exited, or is not visible from here.
    Absent,
}

impl ProcessState {
    pub fn of(pid: u32) -> Self {
        let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        let states: Vec<char> = threads.filter_map(|thread| thread_state(&thread.path())).collect();
        if states.contains(&'t') {
            Self::Traced
        } else if states.contains(&'R') {
            Self::Runnable
        } else if states.contains(&'T') {
            Self::Stopped
        } else if states.iter().all(|state| matches!(state, 'Z' | 'X')) {
            Self::Absent
        } else {
            Self::Asleep
        }
    }
}

fn thread_state(thread: &Path) -> Option<char> {
    // The state follows the thread's name, which is in parentheses and may hold any byte.
    let stat = fs::read(thread.join("stat")).ok()?;
    let name_end = stat.iter().rposition(|&byte| byte == b')')?;
    stat.get(name_end + 2).map(|&state| char::from(state))
}
