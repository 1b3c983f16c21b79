//! What to do about the usual complaints of a login.

/// Part of a message from ssh, a shell or the loader, and the remedy. The first match counts.
const REMEDIES: [(&str, &str); 12] = [
    ("Permission denied (", "let it accept your key (ssh-copy-id), or give its `user` in the topology"),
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
