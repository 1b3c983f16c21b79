//! Finding the processes that a node's ranks started and that outlive them.

use std::collections::HashSet;
use std::fs;

use crate::os;

/// Recognises such a process by its process group or its environment.
pub(super) struct OrphanFinder {
    /// The ranks' process groups.
    pub(super) groups: HashSet<u32>,
    /// A `NAME=VALUE` that only our ranks were given. It marks a process that has left its group, as `timeout` does.
    pub(super) variable: Option<String>,
    /// Whether a process counts that has also left the session. That is how a daemon, such as ssh's shared
    /// connection, says that nobody should wait for it.
    pub(super) with_daemons: bool,
}

impl OrphanFinder {
    /// Names one that is running.
    pub(super) fn find(&self) -> Option<String> {
        let session = os::session_of(std::process::id());
        let is_ours = |&pid: &u32| {
            os::group_of(pid).is_some_and(|group| self.groups.contains(&group))
                || (self.with_daemons || os::session_of(pid) == session) && self.is_marked(pid)
        };
        os::processes().filter(|pid| !self.groups.contains(pid)).filter(is_ours).find_map(name_if_running)
    }

    fn is_marked(&self, pid: u32) -> bool {
        let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        variables
            .split(|&byte| byte == 0)
            .any(|variable| Some(variable) == self.variable.as_deref().map(str::as_bytes))
    }
}

fn name_if_running(pid: u32) -> Option<String> {
    // `PID (NAME) STATE ...`, with the number of threads as field 20; see proc_pid_stat(5).
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(") ")?;
    // A process whose first thread has ended shows as a zombie while its others run.
    let has_ended = fields.starts_with(['Z', 'X']) && matches!(fields.split(' ').nth(17), Some("0" | "1"));
    (!has_ended).then(|| format!("`{name}` (process {pid})"))
}
