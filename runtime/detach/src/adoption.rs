//! Starting a command that another host has [handed over](crate::handover).

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};
use std::{env, io};

use walkdir::WalkDir;

use crate::archive::is_below;
use crate::error::{Error, Result};
use crate::folder::{Folder, LIBRARIES, PACKAGE, RECORD, Record, WORK, this_machine};
use crate::handover::{EXECUTABLE, HANDOVER, Handover, Input, Original};
use crate::keeper;

const STDIN: &str = "stdin";

/// How far inputs are dated back, so that no file system's coarse times make one look like something that the job wrote.
const INPUT_AGE: Duration = Duration::from_secs(10);

/// Starts the job whose files are in the working directory.
pub(crate) fn adopt(name: &str) -> Result<()> {
    let handover: Option<Handover> = Folder(".".into()).read(HANDOVER)?;
    let Handover { record, variables, mut inputs, working_dir, signs } =
        handover.ok_or_else(|| Error::Input("no job has been handed over".to_owned()))?;
    let is_shared = signs.iter().any(Original::is_here);
    inputs.retain(|input| !is_usable_in_place(input, is_shared));

    let folder = Folder::create(name)?;
    // In a working directory of copies, a relative path still leads to its file.
    let moved: Vec<(&OsStr, PathBuf)> = (inputs.iter())
        .filter(|input| is_shared || !is_below(input.named.as_ref()))
        .map(|input| (&*input.named, folder.path(&input.place)))
        .collect();
    let words = record.words.iter().map(|word| rename(word, &moved)).collect();
    let stdin = keep_files(&folder, &inputs)
        .map_err(Error::file("copy the job's files to", &folder.0))
        .and_then(|stdin| {
            folder.write(RECORD, &Record { words, machine: Some(this_machine()), ..record }).map(|()| stdin)
        })
        .inspect_err(|_| drop(folder.remove()))?;

    let mut keeper = Command::new(folder.path(EXECUTABLE));
    // Those are this helper's as a rank, and would make the launcher one too.
    for (variable, _) in env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"TIERLINK_")) {
        keeper.env_remove(variable);
    }
    let working_dir = if is_shared { working_dir.into() } else { folder.path(WORK) };
    keeper.envs(variables).stdin(stdin).current_dir(working_dir);
    keeper::start(&folder, keeper)
}

/// Whether the input's name leads to its original here too. `is_shared` says whether the working directory is the same.
fn is_usable_in_place(input: &Input, is_shared: bool) -> bool {
    if Path::new(&input.place).starts_with(WORK) {
        // It may be a link to a disk that is not shared.
        is_shared && Path::new(&input.original.path).exists()
    } else {
        (is_shared || Path::new(&input.named).is_absolute()) && input.original.is_here()
    }
}

/// Copies what the job needs out of this helper's folder, which is removed when it ends. Returns the job's standard input.
fn keep_files(folder: &Folder, inputs: &[Input]) -> io::Result<File> {
    fs::create_dir_all(folder.path(WORK))?;
    for name in inputs.iter().flat_map(|input| &input.folders) {
        fs::create_dir_all(folder.path(name))?;
    }
    let places = inputs.iter().map(|input| Path::new(&input.place));
    let places = places.chain([EXECUTABLE, LIBRARIES, PACKAGE].map(Path::new)).filter(|place| place.exists());
    for entry in places.flat_map(WalkDir::new) {
        let path = entry?.into_path();
        if path.is_file() {
            let copy = folder.path(&path);
            copy.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::copy(&path, &copy)?;
            File::open(copy)?.set_modified(SystemTime::now() - INPUT_AGE)?;
        }
    }
    io::copy(&mut io::stdin(), &mut File::create(folder.path(STDIN))?)?;
    File::open(folder.path(STDIN))
}

/// The word with each path in it that has `moved` replaced. A path begins the word, or follows `=` or `,`.
fn rename(word: &OsStr, moved: &[(&OsStr, PathBuf)]) -> OsString {
    let (mut renamed, mut rest) = (Vec::new(), word.as_bytes());
    while !rest.is_empty() {
        let found = moved.iter().find_map(|(old, new)| {
            let old = old.as_bytes();
            let after = rest.strip_prefix(old.strip_suffix(b"/").unwrap_or(old))?;
            matches!(after, [] | [b'/' | b',', ..]).then_some((new, after))
        });
        if let Some((new, after)) = found {
            renamed.extend(new.as_os_str().as_bytes());
            rest = after;
        }
        let length = rest.iter().position(|byte| b"=,".contains(byte)).map_or(rest.len(), |at| at + 1);
        renamed.extend(&rest[..length]);
        rest = &rest[length..];
    }
    OsString::from_vec(renamed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_renamed_once_wherever_a_word_names_it() {
        let moved = [("/data/in/", "/job/0"), ("/job", "/job/1"), ("../n=1,m=2/mesh", "/job/2")];
        let moved = moved.map(|(old, new)| (OsStr::new(old), PathBuf::from(new)));
        for (word, expected) in [
            ("/data/in", "/job/0"),
            ("--ship=a,/data/in/mesh,/job", "--ship=a,/job/0/mesh,/job/1"),
            ("--mesh=../n=1,m=2/mesh", "--mesh=/job/2"),
            ("/data/input,,x=", "/data/input,,x="),
            ("/other/data/in", "/other/data/in"),
        ] {
            assert_eq!(rename(word.as_ref(), &moved), expected);
        }
    }
}
