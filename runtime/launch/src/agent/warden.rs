//! A shell that outlives the agent to clean up, should the agent be killed.

use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// Its input ends when the agent dies. It is a shell because that is small, is on every node, and is missed
/// by a user who kills every process named tierlink. Removing is tried twice, since ranks
/// may write as they die, or have made a folder read-only.
const SCRIPT: &str = r#"trap '' HUP INT TERM
groups=; while read -r group; do [ "$group" = forget ] && groups= || groups="$groups -$group"; done
[ -z "$groups" ] || kill -9 $groups
[ -e "$SCRATCH" ] || exit
rm -rf -- "$SCRATCH" || { sleep 0.2; chmod -R u+rwX "$SCRATCH"; rm -rf -- "$SCRATCH"; }"#;

/// Dropping it removes the scratch folder, and waits until that is done.
pub(super) struct Warden(Child);

impl Warden {
    pub(super) fn start(scratch: &Path) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).env("SCRATCH", scratch).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    pub(super) fn watch(&self, process_group: u32) {
        self.tell(process_group);
    }

    fn tell(&self, line: impl Display) {
        if let Some(mut input) = self.0.stdin.as_ref() {
            // If someone has killed the warden, the agent still cleans up in all other cases.
            let _ = input.write_all(format!("{line}\n").as_bytes());
        }
    }
}

impl Drop for Warden {
    fn drop(&mut self) {
        // The groups have been reaped by now, so their ids may be someone else's.
        self.tell("forget");
        let _ = self.0.wait();
    }
}
