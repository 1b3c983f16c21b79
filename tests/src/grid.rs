//! Scripts on the throw-away multi-site network of `benches/testbed/grid`, which needs root.

use std::fmt::Display;
use std::process::{Command, Stdio};

use crate::{repository, scenario_path, tierlink_path};

/// `run` is `tierlink run` on the whole grid.
const PRELUDE: &str = r#"
set -euo pipefail
tierlink() { "$TIERLINK" "$@"; }
run() { "$TIERLINK" run --topology "$GRID_DIR/topology.toml" --rsh "$GRID_RSH" "$@"; }
"#;

/// The shape of a test grid.
pub struct Grid {
    options: Vec<String>,
}

impl Grid {
    /// One site per entry of `nodes`: `"2,1"` has the hosts `s0n0`, `s0n1` and `s1n0`.
    ///
    /// Uplinks carry 2 Gbit/s unless changed, since unoptimised programs are large to ship.
    pub fn new(nodes: &str) -> Self {
        Self { options: Vec::new() }.with("--nodes", nodes).with("--mbit", 2000)
    }

    /// Sets `--slots`, `--delay-ms`, `--mbit`, `--queue-ms` or `--loss`.
    pub fn with(mut self, option: &str, value: impl Display) -> Self {
        self.options.extend([option.to_owned(), value.to_string()]);
        self
    }

    /// Real ssh, and hosts that share neither files nor a clock.
    pub fn isolate(mut self) -> Self {
        self.options.push("--isolate".to_owned());
        self
    }

    /// A command that runs `script` in bash on `s0n0` and stops at its first failing line.
    ///
    /// The script has the paths `$TIERLINK` and `$SCENARIO`, and the functions `tierlink` and `run`.
    pub fn script(&self, script: &str) -> Command {
        let mut command = Command::new(repository("benches/testbed/grid"));
        command
            .args(&self.options)
            .args(["--", "bash", "-c", &format!("{PRELUDE}{script}")])
            .env("TIERLINK", tierlink_path())
            .env("SCENARIO", scenario_path())
            .env("TIERLINK_CACHE", "/dev/shm/cache")
            .stdin(Stdio::null());
        command
    }
}
