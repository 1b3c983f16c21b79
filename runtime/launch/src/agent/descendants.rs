//! The processes that a node's ranks have started.
//!
//! The agent is their subreaper: one whose parent ends becomes its child, and not init's. So they stay its descendants,
//! whatever they do to their group, session or environment.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::{fmt, fs};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, waitpid};

pub(super) struct Process {
    pub(super) pid: u32,
    parent: u32,
    pub(super) group: u32,
    pub(super) session: u32,
    name: String,
    has_ended: bool,
}

impl Process {
    fn read(pid: u32) -> Option<Self> {
        // `PID (NAME) STATE PARENT GROUP SESSION ...`, with the number of threads as field 20; see proc_pid_stat(5).
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let number = |index| fields.split(' ').nth(index)?.parse::<u32>().ok();
        // A process whose first thread has ended shows as a zombie while its others run.
        let has_ended = fields.starts_with(['Z', 'X']) && number(17)? <= 1;
        let (parent, group, session) = (number(1)?, number(2)?, number(3)?);
        Some(Self { pid, parent, group, session, name: name.to_owned(), has_ended })
    }

    /// There are none if /proc belongs to another namespace, whose ids would mean other processes here.
    fn all() -> impl Iterator<Item = Self> {
        let is_ours =
            fs::read_link("/proc/self").is_ok_and(|id| id == Path::new(&std::process::id().to_string()));
        let entries = fs::read_dir("/proc").ok().filter(|_| is_ours).into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::read(entry.file_name().to_str()?.parse().ok()?))
    }

    pub(super) fn signal(&self, signal: Signal) {
        if let Some(pid) = as_pid(self.pid) {
            let _ = kill_process(pid, signal);
        }
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` (process {})", self.name, self.pid)
    }
}

pub(super) struct Descendants {
    /// An emulator may not offer that. Then only the ranks' process groups lead to their orphans.
    is_subreaper: bool,
    /// The children from before the first rank, such as those of the login's profile.
    earlier: Vec<u32>,
    session: Option<u32>,
}

impl Descendants {
    /// Call it before the first rank starts.
    pub(super) fn adopt() -> Self {
        let session = Process::read(std::process::id()).map(|own| own.session);
        Self { is_subreaper: set_child_subreaper(Some(getpid())).is_ok(), earlier: children(), session }
    }

    /// Whether it has a session of its own, which says that it is meant to outlive the job.
    pub(super) fn is_daemon(&self, process: &Process) -> bool {
        Some(process.session) != self.session
    }

    /// Reaps the orphans that have ended, and returns the others.
    pub(super) fn reap_orphans(&self, ranks: &HashSet<u32>) -> Vec<u32> {
        let reap = |&pid: &u32| {
            matches!(as_pid(pid).map(|pid| waitpid(Some(pid), WaitOptions::NOHANG)), Some(Ok(Some(_))))
        };
        loop {
            let mut orphans = children();
            orphans.retain(|pid| !ranks.contains(pid) && !self.earlier.contains(pid));
            // One that has ended may have left us more.
            if orphans.iter().filter(|pid| reap(pid)).count() == 0 {
                return orphans;
            }
        }
    }

    /// The `ranks` that are running, if `any_is_running`, and all that they have started.
    pub(super) fn list(&self, ranks: &HashSet<u32>, any_is_running: bool) -> Vec<Process> {
        let orphans = self.reap_orphans(ranks);
        if self.is_subreaper && orphans.is_empty() && !any_is_running {
            return Vec::new();
        }
        let (mut found, mut by_parent) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for process in Process::all() {
            if ranks.contains(&process.pid)
                || ranks.contains(&process.group)
                || orphans.contains(&process.pid)
            {
                found.push(process);
            } else {
                by_parent.entry(process.parent).or_default().push(process);
            }
        }
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            found.extend(by_parent.remove(&parent.pid).unwrap_or_default());
            next += 1;
        }
        // An orphan that has ended just now stands for the children that it may have started after the scan had passed.
        found.retain(|process| !process.has_ended || orphans.contains(&process.pid));
        found
    }
}

/// This process's. Its first thread starts the ranks, and is the one that the kernel gives orphans to.
fn children() -> Vec<u32> {
    let own = std::process::id();
    match fs::read_to_string(format!("/proc/self/task/{own}/children")) {
        Ok(list) => list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect(),
        // That file is an option of the kernel.
        Err(_) => Process::all().filter(|process| process.parent == own).map(|process| process.pid).collect(),
    }
}

fn as_pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}
