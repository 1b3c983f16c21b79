//! What the end-to-end tests share: the programs under test, processes with deadlines, and the test grid.
//!
//! The tests themselves are the modules of `tests/all`. Everything here panics on failure.

mod browser;
mod grid;
mod process;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use browser::Browser;
pub use grid::Grid;
pub use process::{DEADLINE, Finished, Run, Running, eventually, is_alive};
pub use rustix::process::Signal;

/// Makes the README's program a test.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

/// The `tierlink` binary: the one built with the tests, unless `TIERLINK_BINARY` names another.
pub fn tierlink_path() -> PathBuf {
    env::var_os("TIERLINK_BINARY").map_or_else(|| built("tierlink-under-test"), PathBuf::from)
}

/// The rank program in `src/bin/scenario`.
pub fn scenario_path() -> PathBuf {
    built("scenario")
}

/// A program of `runtime/comm/examples`.
pub fn example_path(name: &str) -> PathBuf {
    built(&format!("example-{name}"))
}

/// `tierlink` with `words`, split at blanks, as its first arguments.
pub fn tierlink(words: &str) -> Command {
    let mut command = Command::new(tierlink_path());
    command.args(words.split_whitespace()).stdin(Stdio::null()).env("TIERLINK_CACHE", cache());
    command
}

/// `tierlink run OPTIONS scenario WORDS`, as in `scenario("-n 4", "faults panic 2")`.
pub fn scenario(options: &str, words: &str) -> Command {
    let mut command = tierlink("run");
    command.args(options.split_whitespace()).arg(scenario_path()).args(words.split_whitespace());
    command
}

/// A path below the root of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Keeps what the tests stage out of the user's own cache.
fn cache() -> PathBuf {
    built("staging-cache")
}

/// Test executables are in `target/PROFILE/deps`, and binaries one folder up.
fn built(name: &str) -> PathBuf {
    let test = env::current_exe().expect("the test knows its own path");
    test.ancestors().nth(2).expect("the test is in a target folder").join(name)
}
