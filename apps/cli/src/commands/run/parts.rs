//! The programs of a job, as in `first ARG... : -n 2 second ARG...`.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::iter::repeat_n;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use clap::{Args, FromArgMatches};
use tierlink_launch::Program;

use super::mpirun::respell_options;
use crate::failure::{Failure, Result};

#[derive(Args, Clone)]
pub(super) struct Part {
    /// The number of ranks [default: one per slot]
    #[arg(short = 'n', long, alias = "np", value_name = "N")]
    ranks: Option<NonZeroUsize>,

    /// Pass a variable on to the ranks, or all that start alike, as 'OMP_*'; or set one
    #[arg(short = 'x', value_name = "NAME[=VALUE]")]
    variables: Vec<OsString>,

    /// MPICH's way to set a variable for all programs
    #[arg(long, hide = true, num_args = 2, allow_hyphen_values = true)]
    genv: Vec<OsString>,

    /// MPICH's way to set a variable for this program alone
    #[arg(long, hide = true, num_args = 2, allow_hyphen_values = true)]
    env: Vec<OsString>,

    /// MPICH's way to pass variables on
    #[arg(long, hide = true, alias = "envlist", value_delimiter = ',')]
    genvlist: Vec<OsString>,

    /// MPICH's way to pass all variables on
    #[arg(long, hide = true, alias = "envall")]
    genvall: bool,

    /// The ranks' working directory [default: this one, on nodes that have it]
    #[arg(long, alias = "wd", value_name = "DIR")]
    wdir: Option<PathBuf>,

    /// A path, which is shipped to the nodes; a name on their PATH; or `tierlink`. Then its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub(super) command: Vec<OsString>,
}

impl Part {
    /// This part and those that its command holds, which inherit its variables and working directory.
    pub(super) fn split(&self) -> Result<Vec<Self>> {
        let mut parts = vec![self.clone()];
        while let Some(rest) = parts.last_mut().and_then(Self::cut_off_rest) {
            let mut next = Self::parse(rest)?;
            next.variables.splice(..0, self.inherited_variables());
            next.wdir = next.wdir.or(self.wdir.clone());
            parts.push(next);
        }
        parts.iter().try_for_each(Self::check_colons)?;
        Ok(parts)
    }

    /// mpirun would start a program that follows a bare colon, so passing it on could run half a job.
    fn check_colons(&self) -> Result {
        let is_program = |word: &OsString| word == "tierlink" || is_executable_path(word);
        match self.command[1..].windows(2).find(|pair| pair[0] == ":" && is_program(&pair[1])) {
            Some(pair) => Err(Failure::input(format_args!(
                "`: {0}` may be two arguments or another program; to start it write `: -n 1 {0}`, and to pass it \
                 on put the command in `sh -c '...'`",
                pair[1].display()
            ))),
            None => Ok(()),
        }
    }

    fn cut_off_rest(&mut self) -> Option<Vec<OsString>> {
        let colon = (1..self.command.len())
            .find(|&at| self.command[at] == ":" && opens_part(&self.command[at + 1..]))?;
        Some(self.command.drain(colon..).skip(1).collect())
    }

    fn parse(mut words: Vec<OsString>) -> Result<Self> {
        let syntax = Self::augment_args(clap::Command::new(":").no_binary_name(true).disable_help_flag(true));
        respell_options(&mut words, &syntax);
        let part = syntax.try_get_matches_from(words).and_then(|matches| Self::from_arg_matches(&matches));
        part.map_err(|error| {
            let cause = error.kind();
            Failure::input(format_args!(
                "after `:`, {cause}; expected [-n RANKS] [-x NAME] [--wdir DIR] PROGRAM"
            ))
        })
    }

    pub(super) fn program(&self) -> Result<Program> {
        let program = Program::new(&self.command[0]).args(&self.command[1..]);
        let program = self.wdir.iter().fold(program, Program::working_dir);
        self.inherited_variables().chain(assignments(&self.env)).try_fold(program, |program, word| {
            let mut halves = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
            let name = halves.next().filter(|name| !name.is_empty());
            let name = name.ok_or_else(|| Failure::input("-x needs a variable's name"))?;
            if let Some(value) = halves.next() {
                return Ok(program.env(name, value));
            }
            let is_meant = |known: &OsStr| match name.as_bytes().strip_suffix(b"*") {
                Some(start) => known.as_bytes().starts_with(start),
                None => known == name,
            };
            let meant = env::vars_os().filter(|(known, _)| is_meant(known));
            Ok(meant.fold(program, |program, (name, value)| program.env(name, value)))
        })
    }

    /// What holds for later parts too, as values of `-x`. Of two for one name, the later wins.
    fn inherited_variables(&self) -> impl Iterator<Item = OsString> {
        let named = self.genvlist.iter().chain(&self.variables).cloned();
        self.genvall.then(|| "*".into()).into_iter().chain(named).chain(assignments(&self.genv))
    }

    /// The names that `-x` gives with no value, and that have none here either.
    pub(super) fn unset_variables(&self) -> impl Iterator<Item = &OsString> {
        let is_name =
            |word: &&OsString| !word.is_empty() && !word.as_bytes().iter().any(|byte| b"=*".contains(byte));
        self.variables.iter().filter(is_name).filter(|name| env::var_os(name).is_none())
    }
}

fn assignments(names_and_values: &[OsString]) -> impl Iterator<Item = OsString> {
    names_and_values.chunks(2).map(|pair| pair.join("=".as_ref()))
}

/// A colon starts another part only before one of a part's options, or before the hosts that mpirun would take
/// there. Anywhere else it is the program's argument, as in `sort -t : -n data`.
fn opens_part(words: &[OsString]) -> bool {
    const NAMES: [&str; 9] = ["n", "np", "ranks", "x", "env", "wd", "wdir", "H", "host"];
    let [word, value] = [0, 1].map(|at| words.get(at).map(|word| word.to_string_lossy()).unwrap_or_default());
    let Some(option) = word.strip_prefix('-') else { return false };
    let is_count = |count: &str| !count.is_empty() && count.bytes().all(|digit| digit.is_ascii_digit());
    if option == "n" {
        return is_count(&value);
    }
    let name = option.split('=').next().unwrap_or(option);
    NAMES.contains(&name.strip_prefix('-').unwrap_or(name))
        || option.strip_prefix('n').is_some_and(is_count)
        || option.strip_prefix('x').is_some_and(|rest| rest.starts_with(char::is_uppercase))
}

fn is_executable_path(word: &OsStr) -> bool {
    let is_executable = |file: Metadata| file.is_file() && file.mode() & 0o111 != 0;
    word.as_bytes().contains(&b'/') && fs::metadata(word).is_ok_and(is_executable)
}

/// Among several parts, one with no count has one rank. Alone, it has one per slot.
pub(super) fn total_ranks(parts: &[Part]) -> Option<usize> {
    match parts {
        [only] => only.ranks.map(usize::from),
        _ => Some(parts.iter().map(|part| part.ranks.map_or(1, usize::from)).fold(0, usize::saturating_add)),
    }
}

/// The index of each rank's part.
pub(super) fn deal(parts: &[Part], ranks: usize) -> Vec<usize> {
    let unstated = if parts.len() == 1 { ranks } else { 1 };
    let counts = parts.iter().map(|part| part.ranks.map_or(unstated, usize::from));
    counts.enumerate().flat_map(|(index, count)| repeat_n(index, count)).collect()
}
