//! A shell that outlives the agent to clean up, should the agent be killed.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// Its input ends when the agent dies. It is a shell because that is small, is on every node, and is missed
/// by a user who kills every process named tierlink. Removing is tried twice, since dying ranks may write.
const SCRIPT: &str = r#"trap '' HUP INT TERM
groups=; while read -r group; do groups="$groups -$group"; done
[ -z "$groups" ] || kill -9 $groups
rm -rf -- "$SCRATCH" || { sleep 1; rm -rf -- "$SCRATCH"; }"#;

/// Dropping it dismisses the shell with its work undone.
pub(super) struct Warden(Child);

impl Warden {
    pub(super) fn start(scratch: &Path) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).env("SCRATCH", scratch).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    pub(super) fn watch(&self, process_group: u32) {
        if let Some(mut input) = self.0.stdin.as_ref() {
            // If someone has killed the warden, the agent still cleans up in all other cases.
            let _ = input.write_all(format!("{process_group}\n").as_bytes());
        }
    }
}

impl Drop for Warden {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
