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
    /// Whether a daemon, which has also left the session, counts as any other process does.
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

    /// Names one in any session that may be at work. A server, such as ssh's shared connection, only waits for callers.
    pub(super) fn find_detached(&self) -> Option<String> {
        let marked: Vec<u32> =
            os::processes().filter(|&pid| !self.groups.contains(&pid) && self.is_marked(pid)).collect();
        let servers: HashSet<_> =
            marked.iter().filter(|&&pid| is_listening(pid)).map(|&pid| os::session_of(pid)).collect();
        marked.into_iter().filter(|&pid| !servers.contains(&os::session_of(pid))).find_map(name_if_running)
    }

    fn is_marked(&self, pid: u32) -> bool {
        let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        variables
            .split(|&byte| byte == 0)
            .any(|variable| Some(variable) == self.variable.as_deref().map(str::as_bytes))
    }
}

/// Whether the process has a socket on which it accepts connections; see proc_net(5) for the columns.
fn is_listening(pid: u32) -> bool {
    let files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let files: Vec<_> = files.filter_map(|file| fs::read_link(file.path()).ok()).collect();
    let is_in = |(table, listening, inode_column): (&str, &str, usize)| {
        let table = fs::read(format!("/proc/{pid}/net/{table}")).unwrap_or_default();
        String::from_utf8_lossy(&table).lines().any(|row| {
            let cells: Vec<&str> = row.split_whitespace().collect();
            let is_own = |inode| files.contains(&format!("socket:[{inode}]").into());
            cells.get(3) == Some(&listening) && cells.get(inode_column).is_some_and(is_own)
        })
    };
    [("unix", "00010000", 6), ("tcp", "0A", 9), ("tcp6", "0A", 9)].into_iter().any(is_in)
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
