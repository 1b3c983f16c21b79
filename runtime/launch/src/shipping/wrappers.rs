//! Finding the program behind a wrapper, as in `env A=1 ./program` or `python script.py`.
//!
//! Only wrappers that are known are looked through. To any other command an executable may be mere data, as it is to
//! `rm` or `sha256sum`, and must then be the node's own file.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{env, iter};

use super::libraries::is_installed;
use crate::files::{find_on_path, is_executable};

/// Commands that run the command among their arguments.
const WRAPPERS: [&str; 24] = [
    "chrt",
    "env",
    "gdb",
    "gdbserver",
    "heaptrack",
    "hwloc-bind",
    "ionice",
    "likwid-pin",
    "lldb",
    "ltrace",
    "ncu",
    "nice",
    "nohup",
    "nsys",
    "numactl",
    "perf",
    "prlimit",
    "setarch",
    "stdbuf",
    "strace",
    "taskset",
    "time",
    "timeout",
    "valgrind",
];

/// Commands that run the script among their arguments. A version may follow the name.
const INTERPRETERS: [&str; 9] = ["Rscript", "bash", "dash", "julia", "perl", "python", "ruby", "sh", "zsh"];

#[derive(Clone, Copy, PartialEq)]
enum Runs {
    Command,
    Script,
    Nothing,
}

/// The indices of the `args` that name files which `program` will run. They are relative to `folder`.
pub(crate) fn programs_among(program: &OsStr, args: &[OsString], folder: &Path) -> Vec<usize> {
    let mut runs = what_runs(program, Path::new(program));
    let mut found = Vec::new();
    let previous = iter::once(program).chain(args.iter().map(|word| &**word));
    for (index, (word, previous)) in args.iter().zip(previous).enumerate() {
        let (path, is_path) = (folder.join(word), word.as_bytes().contains(&b'/'));
        let is_program = match runs {
            Runs::Nothing => break,
            Runs::Command => is_path && is_executable(&path),
            Runs::Script => path.is_file(),
        };
        // The value of an option, and `perf stat`, may look like commands.
        let may_be_command = !previous.as_bytes().starts_with(b"-") && previous != "perf";
        if is_program {
            found.extend((!is_installed(&path)).then_some(index));
            runs = if runs == Runs::Script { Runs::Nothing } else { what_runs(word, &path) };
        } else if runs == Runs::Script {
            // The code is on the command line, or in a module.
            runs = if word == "-c" || word == "-m" { Runs::Nothing } else { runs };
        } else if known(word) != Runs::Nothing {
            runs = known(word);
        } else if may_be_command && !is_path && find_on_path(word, env::var_os("PATH")).is_some() {
            break;
        }
    }
    found
}

fn known(word: &OsStr) -> Runs {
    let name = Path::new(word).file_name().unwrap_or_default().to_string_lossy();
    if WRAPPERS.contains(&&*name) {
        Runs::Command
    } else if INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')) {
        Runs::Script
    } else {
        Runs::Nothing
    }
}

/// A script of the user's that is given an executable is taken for its wrapper.
fn what_runs(word: &OsStr, path: &Path) -> Runs {
    let mut start = [0; 2];
    let mut is_script =
        || File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!";
    match known(word) {
        Runs::Nothing if word.as_bytes().contains(&b'/') && is_script() => Runs::Command,
        runs => runs,
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn only_what_a_wrapper_runs_is_found() {
        let folder = tempfile::tempdir().unwrap();
        for (name, content, mode) in
            [("prog", "ELF", 0o755), ("wrap", "#!/bin/sh", 0o755), ("a.py", "", 0o644)]
        {
            fs::write(folder.path().join(name), content).unwrap();
            fs::set_permissions(folder.path().join(name), Permissions::from_mode(mode)).unwrap();
        }
        for (command, expected) in [
            ("env A=1 ./prog ./prog", &[1][..]),
            ("gdb -batch -ex run --args ./prog", &[4]),
            ("perf stat ./prog", &[1]),
            ("timeout 5 ./wrap ./a.py ./prog", &[1, 3]),
            ("/usr/bin/env nice python3.12 -u a.py ./prog", &[3]),
            ("python -m tool a.py", &[]),
            ("env /bin/sh a.py", &[1]),
            ("env rm ./prog", &[]),
            ("sha256sum ./prog", &[]),
        ] {
            let words: Vec<OsString> = command.split(' ').map(Into::into).collect();
            assert_eq!(programs_among(&words[0], &words[1..], folder.path()), expected, "{command}");
        }
    }
}
