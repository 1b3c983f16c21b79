//! What to do about the usual complaints of a login.

/// Part of a message from ssh, a shell or the loader, and the remedy. The first match counts.
const REMEDIES: &[(&str, &str)] = &[
    (
        "Permission denied (",
        "let it accept your key (ssh-copy-id), load the key into ssh-agent, or give its `user` in the topology; with no \
         terminal, a password or second factor needs a connection that is open already (ControlMaster in ssh_config(5))",
    ),
    ("administratively prohibited", "its gateway allows no jump; pass --nested-login"),
    (
        "exhausted, cannot establish",
        "each node's `srun` takes four ports of Slurm's SrunPortRange; use plain `srun`, or --rsh ssh",
    ),
    ("Host key verification failed", "log in to it once with ssh, and check its host key"),
    ("Could not resolve hostname", "check the name, add it to your ssh config, or give its site a `gateway`"),
    ("Connection refused", "start sshd on it, or give its port in your ssh config"),
    ("No route to host", UNREACHABLE),
    ("Network is unreachable", UNREACHABLE),
    ("timed out", UNREACHABLE),
    ("gave no answer", UNREACHABLE),
    ("GLIBC_", OTHER_BUILD),
    ("Exec format error", OTHER_BUILD),
    ("No space left", NO_ROOM),
    ("Disk quota exceeded", NO_ROOM),
];

const UNREACHABLE: &str = "check that it is up; if only its site can reach it, give the site a `gateway`";
const NO_ROOM: &str = "free some space, or name another folder with TIERLINK_CACHE";
const OTHER_BUILD: &str = "give its cluster a build that runs there, with the topology's `agent` key";

pub(super) fn with_remedy(complaint: String) -> String {
    match REMEDIES.iter().find(|(sign, _)| complaint.contains(sign)) {
        Some((_, remedy)) => format!("{complaint}\n  to fix: {remedy}"),
        None => complaint,
    }
}

/// Whether the login might succeed if ssh could ask the user.
pub(super) fn may_need_a_prompt(complaint: &str) -> bool {
    ["Permission denied (", "Host key verification failed"].iter().any(|sign| complaint.contains(sign))
}

/// Whether ssh failed as it does when a server has too many logins under way, or a shared connection too many sessions.
/// Behind a jump, other failures end in the same words, but name their cause before them.
pub(super) fn is_turned_away_by_load(complaint: &str, is_ssh: bool) -> bool {
    const FAILED: &str = "(exit status: 255)";
    let Some((_, said)) = complaint.split_once(FAILED) else { return false };
    let signs =
        ["_exchange_identification", "Connection closed by", "Connection reset by", "Session open refused"];
    let has_other_cause = said.contains("open failed") || said.contains("to fix:");
    // Under `LogLevel QUIET` it says nothing.
    (is_ssh && said.is_empty()) || (signs.iter().any(|sign| said.contains(sign)) && !has_other_cause)
}
