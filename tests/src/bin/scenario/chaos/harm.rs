//! Carries out a plan's events, inside the grid's own process and network namespaces.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use tierlink_tests::Run;

use super::plan::{Action, Event, RANKS, host_of, site_of};

/// A job's processes. Dropping it heals the network for the next job.
pub struct Processes {
    ranks: [u32; RANKS],
    /// Each rank's agent.
    agents: [u32; RANKS],
    cut_sites: Vec<&'static str>,
}

impl Processes {
    /// From the ranks' `up` lines.
    pub fn listed_in(output: &str) -> Self {
        let (mut ranks, mut agents) = ([0; RANKS], [0; RANKS]);
        for line in output.lines().take(RANKS) {
            let numbers: Vec<u32> = line.split(' ').filter_map(|word| word.parse().ok()).collect();
            let [rank, pid, parent] = numbers[..] else { panic!("not an `up` line: {line}") };
            (ranks[rank as usize], agents[rank as usize]) = (pid, parent);
        }
        Self { ranks, agents, cut_sites: Vec::new() }
    }

    pub fn all(&self) -> impl Iterator<Item = u32> {
        self.ranks.into_iter().chain(self.agents)
    }

    pub fn suffer(&mut self, Event { action, rank }: Event, stop_file: &str) {
        let (host, site) = (host_of(rank), site_of(host_of(rank)));
        match action {
            Action::Kill => signal(self.ranks[rank], Signal::KILL),
            Action::Freeze => signal(self.ranks[rank], Signal::STOP),
            Action::KillAgent => signal(self.agents[rank], Signal::KILL),
            Action::FreezeAgent => signal(self.agents[rank], Signal::STOP),
            Action::Cut => {
                self.cut_sites.push(site);
                set_forwarding(site, false);
            }
            Action::Heal => set_forwarding(site, true),
            Action::Reset => inside(host, &format!("ss -K -t 'sport != :22 and {}'", leaving(site))),
            Action::Stop => std::fs::write(stop_file, "").expect("the grid's folder is writable"),
        }
    }

    pub fn wake_agents(&self) {
        self.agents.iter().for_each(|&agent| signal(agent, Signal::CONT));
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        self.cut_sites.iter().for_each(|site| set_forwarding(site, true));
    }
}

fn signal(pid: u32, signal: Signal) {
    // The process may have ended already.
    let _ = kill_process(Pid::from_raw(pid as i32).expect("every rank gave its ids"), signal);
}

/// A router that does not forward drops packets in silence, which is the harder case.
fn set_forwarding(site: &str, on: bool) {
    inside(site, &format!("echo {} > /proc/sys/net/ipv4/ip_forward", u8::from(on)));
}

fn leaving(site: &str) -> String {
    format!("dst 10.77.0.0/16 and not dst 10.77.{}.0/24", &site[1..])
}

fn inside(namespace: &str, script: &str) {
    Command::new("nsenter")
        .args([&format!("--net=/run/netns/{namespace}"), "sh", "-c", script])
        .finish()
        .succeeds();
}
