//! The processes of a node's ranks, each the leader of a process group.
//!
//! A rank that has exited is not reaped until the job ends. Its id thus stays reserved, so signalling its
//! group can never hit a stranger.

use std::collections::HashSet;
use std::process::{Child, Command};
use std::{fs, io};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};
use tierlink_control::Exit;

use super::descendants::{Descendants, Process};
use crate::os::{self, Role};

struct Rank {
    rank: usize,
    child: Child,
    running: bool,
}

/// The signals for which a process has a handler, as the mask `SigCgt` of proc_pid_status(5).
#[derive(Clone, Copy)]
pub(super) struct Handled(u128);

impl Handled {
    fn by(pid: u32) -> Self {
        let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:"));
        Self(mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()).unwrap_or_default())
    }

    pub(super) fn includes(self, signal: Signal) -> bool {
        self.0 >> (signal.as_raw() - 1) & 1 == 1
    }
}

/// Dropping it kills the ranks and all that they have started, except for daemons.
pub(super) struct Ranks {
    started: Vec<Rank>,
    descendants: Descendants,
}

impl Ranks {
    pub(super) fn new() -> Self {
        Self { started: Vec::new(), descendants: Descendants::adopt() }
    }

    /// Returns the new process's id.
    pub(super) fn spawn(&mut self, rank: usize, mut command: Command) -> io::Result<u32> {
        os::configure_child(&mut command, Role::Background);
        let child = command.spawn()?;
        let pid = child.id();
        self.started.push(Rank { rank, child, running: true });
        Ok(pid)
    }

    pub(super) fn any_running(&self) -> bool {
        self.started.iter().any(|process| process.running)
    }

    fn groups(&self) -> HashSet<u32> {
        self.started.iter().map(|process| process.child.id()).collect()
    }

    /// The ranks that are running and all that they have started: those that belong to the job, and the daemons.
    pub(super) fn processes(&self) -> (Vec<Process>, Vec<Process>) {
        let all = self.descendants.list(&self.groups(), self.any_running());
        all.into_iter().partition(|process| !self.descendants.is_daemon(process))
    }

    /// The ranks that have exited since the last call.
    pub(super) fn exits(&mut self) -> impl Iterator<Item = (usize, Exit)> {
        self.descendants.reap_orphans(&self.groups());
        self.started.iter_mut().filter(|process| process.running).filter_map(|process| {
            let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            let status = waitid(WaitId::Pid(Pid::from_child(&process.child)), peek).ok()??;
            process.running = false;
            let exit =
                status.terminating_signal().map(Exit::Signal).or(status.exit_status().map(Exit::Code))?;
            Some((process.rank, exit))
        })
    }

    /// Sends each process of the job the signal, if any, that `choose` picks from those that it handles.
    pub(super) fn signal_each(&self, choose: impl Fn(Handled) -> Option<Signal>) {
        // All are chosen first, so that what a handler starts gets nothing.
        let (processes, _) = self.processes();
        let signals: Vec<_> = processes.iter().map(|process| choose(Handled::by(process.pid))).collect();
        for (process, signal) in processes.iter().zip(signals) {
            signal.into_iter().for_each(|signal| process.signal(signal));
        }
    }

    /// Sends the signal to every process of the job, and returns those that were in no rank's group.
    pub(super) fn signal_all(&self, signal: Signal) -> Vec<u32> {
        // `timeout`, a debugger and a shell with job control each put their command in a group of its own.
        let (groups, (mut strays, _)) = (self.groups(), self.processes());
        strays.retain(|process| !groups.contains(&process.group));
        self.signal_groups(signal, |_| true);
        strays.iter().for_each(|process| process.signal(signal));
        strays.iter().map(|process| process.pid).collect()
    }

    pub(super) fn signal_groups(&self, signal: Signal, chosen: impl Fn(usize) -> bool) {
        for process in self.started.iter().filter(|process| chosen(process.rank)) {
            let pid = Pid::from_child(&process.child);
            let _ = kill_process_group(pid, signal);
            if signal == Signal::KILL {
                // It may have moved to another group.
                let _ = kill_process(pid, signal);
            }
        }
    }
}

impl Drop for Ranks {
    fn drop(&mut self) {
        // A process outside the groups may start another before it is killed.
        let (mut killed, mut has_grown) = (HashSet::new(), true);
        while has_grown {
            let before = killed.len();
            killed.extend(self.signal_all(Signal::KILL));
            has_grown = killed.len() > before;
        }
        for process in &mut self.started {
            let _ = process.child.wait();
        }
    }
}
