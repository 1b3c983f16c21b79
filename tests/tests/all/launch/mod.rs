//! `tierlink run` and the commands around it.

mod batch;
mod cleanup;
mod debugging;
mod grid;
mod library;
mod options;
mod records;
mod remote;
mod returns;
mod shipping;
mod signals;
mod slurm;
mod ssh;
mod streams;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tierlink_tests::tierlink;

/// `tierlink run OPTIONS sh -c SCRIPT`.
fn shell(options: &str, script: &str) -> Command {
    let mut command = tierlink(&format!("run {options} sh -c"));
    command.arg(script);
    command
}

/// Writes an executable shell script. A child does it, since a file that any thread's child holds open for
/// writing cannot be executed.
fn script(folder: &Path, name: &str, body: &str) -> PathBuf {
    let path = folder.join(name);
    let write = ["-c", r#"printf '#!/bin/sh\n%s\n' "$1" >"$0""#];
    assert!(Command::new("sh").args(write).arg(&path).arg(body).status().unwrap().success());
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

/// Options for hosts that are this machine behind a stand-in for ssh, which runs `prelude` with the host in
/// `$1` and then gives a login's bare environment.
fn pretend_hosts(folder: &Path, hosts: &str, prelude: &str) -> String {
    let login = r#"cd /; exec env -i PATH="$PATH" TMPDIR="${TMPDIR:-/tmp}" HOST="$1" sh -c "$2""#;
    format!("-H {hosts} --rsh {}", script(folder, "rsh", &format!("{prelude}\n{login}")).display())
}

/// What a folder holds, in alphabetical order.
fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
