//! Which of the processes that outlive a node's ranks may still be writing their results.
//!
//! After a success such a process is waited for, up to the failure timeout, and then fails the job and is
//! killed. One with a session of its own, as after `setsid`, is waited for too, but is then left running with
//! a warning. A server that listens on a socket is not waited for. Both count as any other process if they
//! hold the rank's output, or run in a folder of the job's own.

use std::collections::HashSet;
use std::fs;

use super::descendants::Process;
use super::ranks::Ranks;

pub(super) enum Orphan {
    /// The job fails if it does not end.
    Attached(Process),
    /// It is left running if it does not end.
    Daemon(Process),
}

/// One that is worth waiting for, and an attached one first. `with_daemons` counts every process as attached.
pub(super) fn at_work(ranks: &Ranks, with_daemons: bool) -> Option<Orphan> {
    let (attached, daemons) = ranks.processes();
    let mut daemons = daemons.into_iter();
    if let Some(process) = attached.into_iter().next().or_else(|| with_daemons.then(|| daemons.next())?) {
        return Some(Orphan::Attached(process));
    }
    // A server, such as ssh's shared connection, only waits for callers.
    let servers = daemons.as_slice().iter().filter(|daemon| is_listening(daemon.pid));
    let servers: HashSet<u32> = servers.map(|server| server.session).collect();
    daemons.find(|daemon| !servers.contains(&daemon.session)).map(Orphan::Daemon)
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
