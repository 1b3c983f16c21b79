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
use crate::files::{find_on_path, is_executable, is_path};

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

/// Commands that run the script among their arguments, and the letters of their options that take code or a module in its
/// place. A version may follow the name.
const INTERPRETERS: [(&str, &str); 9] = [
    ("Rscript", "e"),
    ("bash", "c"),
    ("dash", "c"),
    ("julia", "eE"),
    ("perl", "eE"),
    ("python", "cm"),
    ("ruby", "e"),
    ("sh", "c"),
    ("zsh", "c"),
];

/// A longer word, such as perl's `-Mfeature`, is one option with its value.
const MOST_JOINED_OPTIONS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Runs {
    Command,
    Script { unless: &'static str },
    Nothing,
}

/// The indices of the `args` that name files which `program` will run. They are relative to `folder`.
pub(crate) fn programs_among(program: &OsStr, args: &[OsString], folder: &Path) -> Vec<usize> {
    let mut runs = what_runs(program, Path::new(program));
    let mut found = Vec::new();
    let previous = iter::once(program).chain(args.iter().map(|word| &**word));
    for (index, (word, previous)) in args.iter().zip(previous).enumerate() {
        let path = folder.join(word);
        // It may be that option's value.
        let follows_option = previous.as_bytes().starts_with(b"-");
        runs = match runs {
            Runs::Nothing => break,
            Runs::Script { .. } if path.is_file() => {
                found.extend((!is_installed(&path)).then_some(index));
                break;
            }
            Runs::Script { unless } if gives_code(word, unless) => break,
            Runs::Script { .. } if follows_option || word.as_bytes().starts_with(b"-") => runs,
            // Only the nodes have the script.
            Runs::Script { .. } => break,
            Runs::Command if is_path(word) && is_executable(&path) => {
                found.extend((!is_installed(&path)).then_some(index));
                what_runs(word, &path)
            }
            Runs::Command if known(word) != Runs::Nothing => known(word),
            // `perf stat` only looks like the command `stat`.
            Runs::Command if follows_option || previous == "perf" || is_path(word) => runs,
            Runs::Command if find_on_path(word, env::var_os("PATH")).is_some() => break,
            Runs::Command => runs,
        };
    }
    found
}

/// Those of `program` and the files that it will run that are not machine code.
pub(crate) fn scripts<'a>(program: &'a OsStr, args: &'a [OsString]) -> impl Iterator<Item = &'a Path> {
    let wrapped = programs_among(program, args, "".as_ref()).into_iter().map(|index| &*args[index]);
    let all = is_path(program).then_some(program).into_iter().chain(wrapped).map(Path::new);
    all.filter(|path| path.is_file() && !starts_with(path, elf::abi::ELFMAGIC))
}

/// Whether `word` is an option such as `-c` or `-ec`, with one of these `letters`.
fn gives_code(word: &OsStr, letters: &str) -> bool {
    let options = word.to_str().and_then(|word| word.strip_prefix('-')).unwrap_or_default();
    let is_short = !options.starts_with('-') && options.len() <= MOST_JOINED_OPTIONS;
    word == "--eval" || is_short && options.contains(|option| letters.contains(option))
}

fn known(word: &OsStr) -> Runs {
    let name = Path::new(word).file_name().unwrap_or_default().to_string_lossy();
    if WRAPPERS.contains(&&*name) {
        return Runs::Command;
    }
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let interpreter = INTERPRETERS.iter().find(|(interpreter, _)| *interpreter == name);
    interpreter.map_or(Runs::Nothing, |&(_, unless)| Runs::Script { unless })
}

/// A script of the user's that is given an executable is taken for its wrapper.
fn what_runs(word: &OsStr, path: &Path) -> Runs {
    match known(word) {
        Runs::Nothing if is_path(word) && starts_with(path, *b"#!") => Runs::Command,
        runs => runs,
    }
}

fn starts_with<const N: usize>(file: &Path, magic: [u8; N]) -> bool {
    let mut start = [0; N];
    file.is_file()
        && File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == magic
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
            ("sh -ec code a.py", &[]),
            ("perl -ne code a.py", &[]),
            ("bash -e -o pipefail a.py", &[3]),
            ("python only-on-nodes.py a.py", &[]),
            ("env /bin/sh a.py", &[1]),
            ("env rm ./prog", &[]),
            ("sha256sum ./prog", &[]),
        ] {
            let words: Vec<OsString> = command.split(' ').map(Into::into).collect();
            assert_eq!(programs_among(&words[0], &words[1..], folder.path()), expected, "{command}");
        }
    }
}
