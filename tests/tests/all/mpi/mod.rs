//! MPI programs in C and Fortran, built with our wrappers from `tests/programs` and run with `--mpi`.

mod building;
mod collectives;
mod files;
mod interfaces;
mod loading;
mod reports;

use std::fs;
use std::process::{Command, Stdio};

use tempfile::TempDir;
use tierlink_tests::{Finished, Run, repository, tierlink_path};

/// What `ring` prints on three ranks.
const RING_OF_THREE: &str = "tierlink: 3 ranks, received 3, sum 6\n";

/// A working folder with a cache of its own.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Runs `script` up to its first failing line. It has the command `tierlink`, and the sources in `$PROGRAMS`.
    fn bash(&self, script: &str) -> Finished {
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", &format!("tierlink() {{ \"$TIERLINK\" \"$@\"; }}\n{script}")]);
        bash.env("TIERLINK", tierlink_path()).env("PROGRAMS", repository("tests/programs"));
        bash.env("TIERLINK_CACHE", self.0.path().join("cache"))
            .current_dir(&self.0)
            .stdin(Stdio::null())
            .finish()
    }
}

#[test]
fn the_manual_has_the_generated_table_of_functions() {
    let table = Folder::new().bash("tierlink mpi functions").succeeds().stdout;
    let manual = fs::read_to_string(repository("docs/mpi.md")).unwrap();
    let remedy = "sed -i '/^## Functions$/q' docs/mpi.md; (echo; tierlink mpi functions) >>docs/mpi.md";
    assert!(manual.ends_with(&format!("## Functions\n\n{table}")), "to bring it up to date: {remedy}");
}
