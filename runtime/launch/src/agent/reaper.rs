//! A shell that outlives the agent to clean up, should the agent be killed.

use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::job_folder::STAMP;

/// Its input ends when the agent dies. It is a shell because that is small, is on every node, and is missed
/// by a user who kills every process named tierlink. Once a rank has started, it removes the job's folder only if
/// nothing in it is newer than the stamp; if it cannot tell, the folder stays.
const SCRIPT: &str = r#"trap '' HUP INT TERM TSTP USR1 USR2 XCPU
groups=; started=
while read -r line; do
  case $line in done) exit;; starting) started=1;; *) groups="$groups -$line";; esac
done
[ -z "$groups" ] || kill -9 $groups
[ -e "$SCRATCH" ] || exit
[ -z "$started" ] || { changed=$(find "$SCRATCH" -newer "$SCRATCH/$STAMP") && [ -z "$changed" ]; } || exit
rm -rf -- "$SCRATCH""#;

/// Kills the ranks if the agent dies. Dropping it makes the shell exit without doing anything.
pub(super) struct Reaper(Child);

impl Reaper {
    pub(super) fn start(scratch: &Path) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).env("SCRATCH", scratch).env("STAMP", STAMP).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    /// From now on the folder may hold a rank's work.
    pub(super) fn expect_ranks(&self) {
        self.write_line("starting");
    }

    pub(super) fn watch(&self, process_group: u32) {
        self.write_line(process_group);
    }

    fn write_line(&self, line: impl Display) {
        if let Some(mut input) = self.0.stdin.as_ref() {
            // If someone has killed the reaper, the agent still cleans up in all other cases.
            let _ = input.write_all(format!("{line}\n").as_bytes());
        }
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        // The groups have been reaped by now, so their ids may be someone else's.
        self.write_line("done");
        let _ = self.0.wait();
    }
}
