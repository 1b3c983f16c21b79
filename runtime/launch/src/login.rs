//! How nodes are reached: the command that leads to a shell on each.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use tierlink_topology::{LaunchMethod, Topology};

use crate::files::{find_on_path, quote};
use crate::{Error, Result, namesake, os, slurm};

static OWN_EXECUTABLE_IS_AGENT: AtomicBool = AtomicBool::new(false);

pub(crate) fn use_own_executable_as_agent() {
    OWN_EXECUTABLE_IS_AGENT.store(true, Ordering::Relaxed);
}

/// How nodes are reached. The default is `srun` inside a Slurm allocation, and the system's ssh elsewhere.
/// Gateways, user names and per-cluster agents come from the topology.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Login {
    rsh: Option<String>,
    is_nested: bool,
    agent: Option<PathBuf>,
}

/// The way to one node.
#[derive(Debug, PartialEq)]
pub(crate) enum Route {
    /// It is this machine.
    Local,
    /// A shell command line, after which a POSIX shell on the node reads our standard input.
    Remote { command: String, method: LaunchMethod, gateway: Option<String> },
}

/// Whether ssh may ask for a password, a second factor or the approval of a host key.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Prompts {
    Allowed,
    Forbidden,
}

impl Route {
    /// Whether `srun` runs here, so that users expect this process's variables in the ranks.
    pub(crate) fn is_own_srun(&self) -> bool {
        matches!(self, Self::Remote { method: LaunchMethod::Slurm, gateway: None, .. })
    }
}

impl Login {
    /// Replaces ssh with `command`, which may hold options. It is called as `COMMAND HOST REMOTE-COMMAND`.
    /// A program named `ssh` also gets options of ours, and its own hold for gateways too.
    pub fn rsh(mut self, command: impl Into<String>) -> Self {
        self.rsh = Some(command.into());
        self
    }

    /// Logs in to a gateway and runs ssh again there, for gateways that allow no jump or that hold the nodes' keys.
    pub fn nested(mut self, is_nested: bool) -> Self {
        self.is_nested = is_nested;
        self
    }

    /// The `tierlink` executable to use as the agent. The default is this program if it has called
    /// [`run_agent_if_asked`](crate::run_agent_if_asked), else the `tierlink` on `PATH`.
    pub fn agent(mut self, path: impl Into<PathBuf>) -> Self {
        self.agent = Some(path.into());
        self
    }

    /// The shell command line that would reach a node, or `None` if it is this machine.
    pub fn command_for(&self, topology: &Topology, node: usize) -> Option<String> {
        match self.route(topology, node) {
            Route::Local => None,
            Route::Remote { command, .. } => Some(command),
        }
    }

    pub(crate) fn agent_path(&self) -> Result<PathBuf> {
        if let Some(path) = &self.agent {
            return Ok(path.clone());
        }
        if OWN_EXECUTABLE_IS_AGENT.load(Ordering::Relaxed) {
            return env::current_exe().map_err(Error::system("find this program's own file"));
        }
        find_on_path("tierlink".as_ref(), env::var_os("PATH")).ok_or_else(|| {
            let advice = "install it, or call tierlink_launch::run_agent_if_asked first in main";
            Error::Input(format!("there is no `tierlink` on PATH to serve as the agent; {advice}"))
        })
    }

    pub(crate) fn route(&self, topology: &Topology, node: usize) -> Route {
        self.route_with(topology, node, Prompts::Forbidden)
    }

    pub(crate) fn route_with(&self, topology: &Topology, node: usize, prompts: Prompts) -> Route {
        let host = &topology.nodes()[node];
        let access = topology.access(node);
        let allocated = slurm::has_allocated(host.name());
        let by_default =
            if allocated && self.rsh.is_none() { LaunchMethod::Slurm } else { LaunchMethod::Ssh };
        let method = access.launch.unwrap_or(by_default);
        let with_user = |host: &str| match &access.user {
            Some(user) if !host.contains('@') => format!("{user}@{host}"),
            _ => host.to_owned(),
        };
        let neighbours = &topology.nodes()[topology.sites()[host.site()].nodes()];
        let is_outside = |gateway: &&str| {
            let gateway = without_user(gateway);
            let is_us = |node| namesake::is_this_machine(node, gateway, topology);
            !allocated && !os::is_this_machine(gateway) && !neighbours.iter().any(is_us)
        };
        let gateway = access.gateway.as_deref().filter(is_outside).map(with_user);

        let command = if method == LaunchMethod::Slurm {
            let extra = access.slurm_args.as_deref().unwrap_or_default();
            let srun = slurm::shell_command(host, gateway.is_none(), extra);
            gateway
                .as_ref()
                .map_or(srun.clone(), |gateway| self.remote(gateway, &in_login_shell(&srun), prompts))
        } else if gateway.is_none() && access.user.is_none() && os::is_this_machine(host.name()) {
            return Route::Local;
        } else {
            self.shell_on(&with_user(host.name()), gateway.as_deref(), prompts)
        };
        Route::Remote { command, method, gateway }
    }

    /// Whether the way to a node is known to be encrypted. Slurm's streams are not, and nor are some remote shells.
    pub(crate) fn encrypts(&self, route: &Route) -> bool {
        matches!(route, Route::Remote { method: LaunchMethod::Ssh, .. }) && self.is_ssh()
    }

    /// The command for a shell where `srun` would run: on `gateway`, or else here.
    pub(crate) fn shell_beside_srun(&self, gateway: Option<&str>, prompts: Prompts) -> String {
        gateway.map_or("sh".to_owned(), |gateway| self.remote(gateway, &in_login_shell("sh"), prompts))
    }

    fn shell_on(&self, host: &str, gateway: Option<&str>, prompts: Prompts) -> String {
        match gateway {
            None => self.remote(host, "sh", prompts),
            Some(gateway) if without_user(gateway) == without_user(host) => {
                self.remote(gateway, "sh", prompts)
            }
            Some(gateway) if !self.is_ssh() => {
                self.remote(gateway, &self.remote(host, "sh", prompts), prompts)
            }
            // Our options name files of this machine, and the second ssh has no terminal.
            Some(gateway) if self.is_nested => {
                self.remote(gateway, &Self::default().remote(host, "sh", Prompts::Forbidden), prompts)
            }
            // A jump needs no credentials on the gateway, but only ssh is known to offer one.
            Some(gateway) => {
                let proxy = quote(&format!("ProxyCommand={}", self.jump_through(gateway, prompts)));
                format!("{} -o {proxy} {} 'exec sh'", self.rsh_words(prompts), quote(host))
            }
        }
    }

    /// What `ssh -J gateway` would run, but with all options, of which `-J` passes on only `-F` and `-v`.
    fn jump_through(&self, gateway: &str, prompts: Prompts) -> String {
        let (earlier, last) = match gateway.rsplit_once(',') {
            Some((earlier, last)) => (format!("-J {} ", quote(earlier)), last),
            None => (String::new(), gateway),
        };
        // Only in a URI does ssh take a port after the host.
        let has_port = without_user(last).matches(':').count() == 1 || last.contains("]:");
        let scheme = if has_port && !last.starts_with("ssh://") { "ssh://" } else { "" };
        let escape = |words: String| words.replace('%', "%%");
        let destination = escape(earlier + &quote(&format!("{scheme}{last}")));
        format!("{} -W '[%h]:%p' {destination}", escape(self.rsh_words(prompts)))
    }

    fn remote(&self, host: &str, command: &str, prompts: Prompts) -> String {
        format!("{} {} {}", self.rsh_words(prompts), quote(host), quote(&format!("exec {command}")))
    }

    /// ssh takes the first value of an option, so the user's own win over those that are added here.
    fn rsh_words(&self, prompts: Prompts) -> String {
        let mut words = self.users_words();
        if self.is_ssh() {
            // The user's ssh config may ask for a terminal, which would alter the bytes, and for a command of its own.
            words += " -T -o RemoteCommand=none";
            if prompts == Prompts::Forbidden {
                words += " -o BatchMode=yes";
            }
        }
        words
    }

    fn users_words(&self) -> String {
        match &self.rsh {
            None => "ssh".to_owned(),
            Some(path) if Path::new(path).is_file() => quote(path),
            Some(words) => words.clone(),
        }
    }

    pub(crate) fn is_ssh(&self) -> bool {
        self.users_words().split_whitespace().next().is_some_and(|word| Path::new(word).ends_with("ssh"))
    }
}

/// Many sites put Slurm on `PATH` in a profile, which a remote command does not read.
fn in_login_shell(command: &str) -> String {
    let choose = quote(r#"exec "$(command -v bash || echo sh)" -lc "$0""#);
    format!("sh -c {choose} {}", quote(&format!("exec {command}")))
}

fn without_user(host: &str) -> &str {
    host.rsplit('@').next().unwrap_or(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(login: &Login, site_keys: &str, node: usize) -> String {
        let file = format!("[[site]]\nname='s'\n{site_keys}\n[[site.cluster]]\nname='c'\nnodes='far-[0-1]'");
        login.command_for(&Topology::parse(&file).unwrap(), node).unwrap()
    }

    const OURS: &str = "-T -o RemoteCommand=none -o BatchMode=yes";

    #[test]
    fn ssh_jumps_through_a_gateway_with_its_options_unless_that_is_the_node() {
        let (login, keys) = (Login::default().rsh("ssh -i 5%"), "gateway='far-0'\nuser='me'");
        assert_eq!(command(&login, keys, 0), format!("ssh -i 5% {OURS} me@far-0 'exec sh'"));
        let proxy = format!(r"ProxyCommand=ssh -i 5%% {OURS} -W '\''[%h]:%p'\'' me@far-0");
        assert_eq!(command(&login, keys, 1), format!("ssh -i 5% {OURS} -o '{proxy}' me@far-1 'exec sh'"));
        assert!(login.jump_through("a,me@b:22", Prompts::Allowed).ends_with("' -J a ssh://me@b:22"));
    }

    #[test]
    fn another_remote_shell_is_run_again_on_the_gateway() {
        let command = command(&Login::default().rsh("oarsh"), "gateway='door'", 1);
        assert_eq!(command, r"oarsh door 'exec oarsh far-1 '\''exec sh'\'''");
    }

    #[test]
    fn srun_runs_on_the_gateway() {
        let command = command(&Login::default(), "gateway='door'\nlaunch='slurm'\nslurm_args=['-pdebug']", 1);
        assert!(command.starts_with(&format!("ssh {OURS} door 'exec sh -c ")), "{command}");
        assert!(["-lc", "exec srun ", "-pdebug sh'"].iter().all(|part| command.contains(part)), "{command}");
    }
}
