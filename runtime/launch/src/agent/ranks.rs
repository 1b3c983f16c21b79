//! The processes of a node's ranks, each the leader of a process group.
//!
//! A rank that has exited is not reaped until the job ends. Its id thus stays reserved, so signalling its
//! group can never hit a stranger.

use std::collections::HashSet;
use std::process::{Child, Command};
use std::{fs, io};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};
use tierlink_control::Exit;

use crate::os::{self, Role};

struct Process {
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

/// Dropping it kills every group.
#[derive(Default)]
pub(super) struct Ranks(Vec<Process>);

impl Ranks {
    /// Returns the new process's id.
    pub(super) fn spawn(&mut self, rank: usize, mut command: Command) -> io::Result<u32> {
        os::configure_child(&mut command, Role::Background);
        let child = command.spawn()?;
        let pid = child.id();
        self.0.push(Process { rank, child, running: true });
        Ok(pid)
    }

    pub(super) fn any_running(&self) -> bool {
        self.0.iter().any(|process| process.running)
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|process| process.child.id())
    }

    /// The ranks that have exited since the last call.
    pub(super) fn exits(&mut self) -> impl Iterator<Item = (usize, Exit)> {
        self.0.iter_mut().filter(|process| process.running).filter_map(|process| {
            let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            let status = waitid(WaitId::Pid(Pid::from_child(&process.child)), peek).ok()??;
            process.running = false;
            let exit =
                status.terminating_signal().map(Exit::Signal).or(status.exit_status().map(Exit::Code))?;
            Some((process.rank, exit))
        })
    }

    /// Sends each process of the ranks' groups the signal, if any, that `choose` picks from those that it handles.
    pub(super) fn signal_each(&self, choose: impl Fn(Handled) -> Option<Signal>) {
        let groups: HashSet<u32> = self.groups().collect();
        let is_ours = |&pid: &u32| os::group_of(pid).is_some_and(|group| groups.contains(&group));
        // All are chosen first, so that what a handler starts gets nothing.
        let chosen: Vec<_> = os::processes()
            .filter(is_ours)
            .filter_map(|pid| Some((Pid::from_raw(pid.try_into().ok()?)?, choose(Handled::by(pid))?)))
            .collect();
        for (pid, signal) in chosen {
            let _ = kill_process(pid, signal);
        }
    }

    pub(super) fn signal(&self, signal: Signal, chosen: impl Fn(usize) -> bool) {
        for process in self.0.iter().filter(|process| chosen(process.rank)) {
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
        self.signal(Signal::KILL, |_| true);
        for process in &mut self.0 {
            let _ = process.child.wait();
        }
    }
}
