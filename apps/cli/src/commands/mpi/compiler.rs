//! `tierlink mpicc`, `mpicxx` and `mpifort`.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::json;

use super::prefix::{Flags, Prefix};
use crate::failure::{Failure, Result};
use crate::output::Output;

/// With any of these, a compiler does not link.
const STOPS_EARLY: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// For the compiler. With -show, the command is printed and not run; -showme:compile and -showme:link print its flags
    #[arg(value_name = "ARGUMENT", trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Language {
    C,
    Cxx,
    Fortran,
}

/// What build systems ask a wrapper, in MPICH's words or Open MPI's.
#[derive(Clone, Copy, PartialEq)]
enum Query {
    Command,
    CompileCommand,
    CompileFlags,
    LinkFlags,
    Version,
}

impl Language {
    /// Not `CC` and the like, since those are often set to the wrapper itself.
    fn variable_and_default(self) -> (&'static str, &'static str) {
        match self {
            Self::C => ("TIERLINK_CC", "cc"),
            Self::Cxx => ("TIERLINK_CXX", "c++"),
            Self::Fortran => ("TIERLINK_FC", "gfortran"),
        }
    }

    /// The options by which MPICH's wrappers are told another compiler.
    fn options(self) -> &'static [&'static str] {
        match self {
            Self::C => &["-cc="],
            Self::Cxx => &["-cxx="],
            Self::Fortran => &["-fc=", "-f90=", "-f77="],
        }
    }

    /// Takes the options that name a compiler out of `words`.
    pub(super) fn compiler(self, words: &mut Vec<OsString>) -> Compiler {
        let (variable, default) = self.variable_and_default();
        let mut named = env::var(variable).unwrap_or_default();
        words.retain(|word| {
            let value = self.options().iter().find_map(|option| word.to_str()?.strip_prefix(option));
            value.map(|value| named = value.to_owned()).is_none()
        });
        let mut words = shlex::split(&named).unwrap_or_else(|| vec![named]).into_iter();
        Compiler {
            language: self,
            program: words.next().unwrap_or_else(|| default.to_owned()),
            options: words.collect(),
        }
    }
}

pub(super) struct Compiler {
    pub language: Language,
    program: String,
    options: Vec<String>,
}

impl Compiler {
    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.options);
        command
    }

    pub(super) fn cannot_start(&self, error: &std::io::Error) -> Failure {
        let (program, (variable, _)) = (&self.program, self.language.variable_and_default());
        Failure::input(format_args!(
            "cannot start the compiler `{program}`: {error}; {variable} names another"
        ))
    }
}

impl Query {
    fn parse(word: &OsString) -> Option<Self> {
        match word.to_str()?.strip_prefix('-')?.trim_start_matches('-') {
            "show" | "showme" | "link-info" | "link_info" => Some(Self::Command),
            "compile-info" | "compile_info" => Some(Self::CompileCommand),
            "showme:compile" => Some(Self::CompileFlags),
            "showme:link" => Some(Self::LinkFlags),
            "showme:version" => Some(Self::Version),
            _ => None,
        }
    }
}

pub(crate) fn run(language: Language, Args { mut words }: Args, output: Output) -> Result {
    let query = words.iter().find_map(Query::parse);
    words.retain(|word| Query::parse(word).is_none());
    let compiler = language.compiler(&mut words);
    let Flags { compile: compile_flags, link: link_flags } = Prefix::install()?.flags(&compiler)?;
    // A library would make `cc -v` link, and fail for want of a `main`.
    let has_input = words.iter().any(|word| word == "-" || !word.as_encoded_bytes().starts_with(b"-"));
    let stops_early = words.iter().any(|word| STOPS_EARLY.iter().any(|option| word == option));
    let links = !stops_early && query.map_or(has_input, |query| query == Query::Command);

    let mut command = compiler.command();
    command.args(&compile_flags).args(words).args(if links { &link_flags[..] } else { &[] });
    let shown: Vec<String> = match query {
        None => return Err(compiler.cannot_start(&command.exec())),
        Some(Query::Command | Query::CompileCommand) => {
            let words = [command.get_program()].into_iter().chain(command.get_args());
            words.map(|word| word.to_string_lossy().into_owned()).collect()
        }
        Some(Query::CompileFlags) => compile_flags,
        Some(Query::LinkFlags) => link_flags,
        Some(Query::Version) => vec!["tierlink".to_owned(), env!("CARGO_PKG_VERSION").to_owned()],
    };
    // Not every build system reads quotes, so only words that need them get them.
    let is_plain = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "+,-./:=@_".contains(c));
    let quoted =
        shown.iter().map(|word| if is_plain(word) { word.clone() } else { super::prefix::quote(word) });
    output.report(&json!({ "words": shown }), quoted.collect::<Vec<_>>().join(" "))
}
