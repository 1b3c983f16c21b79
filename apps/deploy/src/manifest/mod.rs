//! The description of an application.

mod kinds;

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use tierlink_files::without_password;
use tierlink_topology::ErrorKind;
use tierlink_topology::text::{self, Lines, quoted};
use tierlink_topology::units::parse_bytes;
use toml::{Spanned, Value};

use crate::limits::MAX_GROUPS;
use crate::package::{InnerPath, Sha256};
use crate::{Constraint, Error, Result, role};

const VERSION: u32 = 1;

/// An application: its builds, its files, and what its ranks need.
#[derive(Debug, Clone)]
pub struct Manifest {
    name: String,
    pub(crate) constraint: Constraint,
    pub(crate) memory: Option<u64>,
    mpi: bool,
    pub(crate) builds: Vec<Build>,
    arguments: Vec<String>,
    environment: BTreeMap<String, String>,
    pub(crate) inputs: Vec<Source>,
    pub(crate) outputs: Vec<InnerPath>,
}

/// The program, compiled for one kind of node.
#[derive(Debug, Clone)]
pub struct Build {
    pub(crate) os: Option<String>,
    pub(crate) arch: Option<String>,
    pub(crate) libraries: Vec<String>,
    pub(crate) program: Executable,
    pub(crate) agent: Option<Source>,
    group: Option<usize>,
    arguments: Option<Vec<String>>,
    environment: BTreeMap<String, String>,
}

#[derive(Debug, Clone)]
pub(crate) enum Executable {
    File(Source),
    /// On each node's `PATH`, or `tierlink`.
    Command(String),
}

/// A file or folder that the application brings along.
#[derive(Debug, Clone)]
pub(crate) struct Source {
    pub(crate) path: InnerPath,
    /// If set, the file is downloaded at deployment instead of being packed, and has a hash.
    pub(crate) url: Option<String>,
    pub(crate) sha256: Option<Sha256>,
    /// For people: the URL without its password, or else the path.
    pub(crate) shown: String,
}

/// A parser's message may quote any value.
fn hide_passwords(message: &str) -> String {
    message.split(' ').map(without_password).collect::<Vec<_>>().join(" ")
}

impl Manifest {
    /// Parses the text of a manifest. `origin` names it in error messages.
    ///
    /// # Errors
    /// With the line and cause.
    pub fn parse(text: &str, origin: &Path) -> Result<Self> {
        let located = |Fault { offset, cause }| {
            let cause = hide_passwords(&cause);
            Error::Invalid(format!("{}:{}: {cause}", origin.display(), Lines::new(text).at(offset)))
        };
        let file = text::from_toml::<ManifestTable>(text, VERSION);
        let is_too_large = file.as_ref().is_err_and(|error| error.kind() == ErrorKind::Limit);
        let is_newer = file.as_ref().is_err_and(|error| error.cause().contains("format version"));
        if !is_too_large
            && !is_newer
            && let Some(fault) = kinds::first_fault(text)
        {
            return Err(located(fault));
        }
        let hint = if is_newer { ", or remove `version` if it was meant as the application's" } else { "" };
        let file =
            file.map_err(|error| Error::Invalid(hide_passwords(&error.in_file(origin).to_string()) + hint))?;
        file.check(text).map_err(located)
    }

    /// The application's name, which is also safe as a file name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The condition on its ranks.
    pub fn constraint(&self) -> &Constraint {
        &self.constraint
    }

    /// The bytes that each rank needs.
    pub fn memory(&self) -> Option<u64> {
        self.memory
    }

    /// Whether its programs use MPI, and are to run on tierlink's MPI library.
    pub fn is_mpi(&self) -> bool {
        self.mpi
    }

    /// The arguments of `build`'s program: its own, or else the application's.
    pub fn arguments<'a>(&'a self, build: &'a Build) -> &'a [String] {
        build.arguments.as_ref().unwrap_or(&self.arguments)
    }

    /// The variables of `build`'s program: the application's, and over those its own.
    pub fn environment<'a>(&'a self, build: &'a Build) -> BTreeMap<&'a str, &'a str> {
        self.environment
            .iter()
            .chain(&build.environment)
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .collect()
    }

    /// In order of preference.
    pub fn builds(&self) -> &[Build] {
        &self.builds
    }

    /// The files and folders that come back from the nodes, as names or patterns.
    pub fn outputs(&self) -> impl Iterator<Item = &str> {
        self.outputs.iter().map(InnerPath::as_str)
    }

    /// Programs and agents.
    pub(crate) fn executables(&self) -> impl Iterator<Item = &Source> {
        self.builds
            .iter()
            .flat_map(|build| match &build.program {
                Executable::File(source) => [Some(source), build.agent.as_ref()],
                Executable::Command(_) => [None, build.agent.as_ref()],
            })
            .flatten()
    }

    pub(crate) fn packed_sources(&self) -> impl Iterator<Item = &Source> {
        self.executables().chain(&self.inputs).filter(|source| source.url.is_none())
    }
}

impl Build {
    /// Its system as `os/arch`, with `any` for what it leaves open.
    pub fn system(&self) -> String {
        text::printable(&[&self.os, &self.arch].map(|part| part.as_deref().unwrap_or("any")).join("/"))
    }

    /// The only group that it is for, numbered from 1 as in the constraint.
    pub fn group(&self) -> Option<usize> {
        self.group
    }

    /// The program's path, command, or URL without its password.
    pub fn program(&self) -> &str {
        match &self.program {
            Executable::File(source) => &source.shown,
            Executable::Command(name) => name,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ManifestTable {
    #[serde(rename = "version")]
    _version: Option<u32>,
    name: Spanned<String>,
    ranks: Option<Spanned<Value>>,
    memory: Option<Spanned<String>>,
    #[serde(default)]
    mpi: bool,
    #[serde(default)]
    libraries: Vec<String>,
    #[serde(default)]
    arguments: Vec<Spanned<Value>>,
    #[serde(default)]
    environment: Variables,
    #[serde(default)]
    inputs: Vec<Spanned<toml::Value>>,
    #[serde(default)]
    outputs: Vec<InnerPath>,
    build: Spanned<Vec<Spanned<BuildTable>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[build]] table")]
struct BuildTable {
    os: Option<String>,
    arch: Option<String>,
    path: Option<InnerPath>,
    url: Option<String>,
    sha256: Option<Sha256>,
    command: Option<String>,
    #[serde(default)]
    libraries: Vec<String>,
    agent: Option<Spanned<toml::Value>>,
    group: Option<usize>,
    arguments: Option<Vec<Spanned<Value>>>,
    #[serde(default)]
    environment: Variables,
}

type Variables = BTreeMap<Spanned<String>, Spanned<Value>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a path, or a table with `path` or `url`")]
struct SourceTable {
    path: Option<InnerPath>,
    url: Option<String>,
    sha256: Option<Sha256>,
}

struct Fault {
    offset: usize,
    cause: String,
}

fn fault<T>(at: &Spanned<T>, cause: impl ToString) -> Fault {
    Fault { offset: at.span().start, cause: cause.to_string() }
}

impl ManifestTable {
    fn check(self, text: &str) -> Result<Manifest, Fault> {
        let name = self.name.get_ref();
        if !name.starts_with(char::is_alphanumeric) || name.contains(|c: char| c == '/' || c.is_control()) {
            return Err(fault(&self.name, "a name starts with a letter or digit, and holds no `/`"));
        }
        if self.build.get_ref().is_empty() {
            return Err(fault(&self.build, "there is no [[build]]"));
        }
        let constraint = self.ranks.map(|ranks| {
            let parsed = match ranks.get_ref() {
                Value::Integer(..=0) => return Err(fault(&ranks, "an application has at least one rank")),
                Value::Integer(count) => format!("size = {count}").parse(),
                _ => match word(&ranks, text) {
                    count if count.trim().parse::<u32>().is_ok() => {
                        format!("size = {}", count.trim()).parse()
                    }
                    constraint => constraint.parse(),
                },
            };
            parsed.map_err(|error| fault(&ranks, error))
        });
        let memory = self.memory.map(|text| parse_bytes(text.get_ref()).map_err(|error| fault(&text, error)));
        let builds = builds(self.build.get_ref(), &self.libraries, text)?;
        Ok(Manifest {
            constraint: constraint.transpose()?.unwrap_or_default(),
            memory: memory.transpose()?.filter(|&bytes| bytes > 0),
            builds,
            inputs: self.inputs.iter().map(source).collect::<Result<_, _>>()?,
            name: self.name.into_inner(),
            mpi: self.mpi,
            arguments: words(&self.arguments, text),
            environment: variables(&self.environment, text)?,
            outputs: self.outputs,
        })
    }
}

/// A number or the like stays as it was written, so that `1.10` keeps its zero.
fn word(value: &Spanned<Value>, text: &str) -> String {
    match value.get_ref() {
        Value::String(word) => word.clone(),
        // Only TOML allows `_` between digits.
        _ => text[value.span()].replace('_', ""),
    }
}

fn words(values: &[Spanned<Value>], text: &str) -> Vec<String> {
    values.iter().map(|value| word(value, text)).collect()
}

fn variables(table: &Variables, text: &str) -> Result<BTreeMap<String, String>, Fault> {
    let variable = |(name, value): (&Spanned<String>, _)| {
        role::check_variable(name.get_ref()).map_err(|cause| fault(name, cause))?;
        Ok((name.get_ref().clone(), word(value, text)))
    };
    table.iter().map(variable).collect()
}

fn builds(
    tables: &[Spanned<BuildTable>],
    shared_libraries: &[String],
    text: &str,
) -> Result<Vec<Build>, Fault> {
    let mut builds: Vec<Build> = Vec::new();
    for table in tables {
        let next = build(table, shared_libraries, text)?;
        if let Some(earlier) = builds.iter().position(|earlier| earlier.suits_wherever(&next)) {
            let cause = format!(
                "this build would never be used, since build {} suits every cluster that it does; put the \
                 more specific one first",
                earlier + 1
            );
            return Err(fault(table, cause));
        }
        builds.push(next);
    }
    Ok(builds)
}

fn build(table: &Spanned<BuildTable>, shared_libraries: &[String], text: &str) -> Result<Build, Fault> {
    let BuildTable { os, arch, path, url, sha256, command, libraries, agent, group, arguments, environment } =
        table.get_ref();
    if group.is_some_and(|group| !(1..=MAX_GROUPS).contains(&group)) {
        return Err(fault(table, format_args!("groups are numbered from 1 to {MAX_GROUPS}")));
    }
    let is_bare = |name: &str| !name.is_empty() && !name.contains(|c: char| c == '/' || c.is_control());
    let program = match (command, path.is_some() || url.is_some()) {
        (None, true) => SourceTable { path: path.clone(), url: url.clone(), sha256: *sha256 }
            .check()
            .map(Executable::File),
        (Some(line), false) if line.trim().contains(char::is_whitespace) => {
            let mut words = line.split_whitespace();
            Err(format!(
                "`command` is only the program's name; write command = {:?} and arguments = {:?}, and list the files \
                 that it needs in `inputs`",
                words.next().unwrap_or_default(),
                words.collect::<Vec<_>>()
            ))
        }
        (Some(name), false) if sha256.is_none() && is_bare(name) => Ok(Executable::Command(name.clone())),
        (Some(_), false) => Err("`command` is a bare name with no hash; a file goes in `path`".to_owned()),
        _ => Err("a build needs either `path` or `url`, or else `command`".to_owned()),
    };
    Ok(Build {
        os: os.clone(),
        arch: arch.clone(),
        libraries: [shared_libraries, libraries].concat(),
        program: program.map_err(|cause| fault(table, cause))?,
        agent: agent.as_ref().map(source).transpose()?,
        group: *group,
        arguments: arguments.as_ref().map(|arguments| words(arguments, text)),
        environment: variables(environment, text)?,
    })
}

fn source(value: &Spanned<toml::Value>) -> Result<Source, Fault> {
    let table = match value.get_ref().clone() {
        toml::Value::String(path) => {
            InnerPath::try_from(path).map(|path| SourceTable { path: Some(path), url: None, sha256: None })
        }
        table => table.try_into().map_err(|error: toml::de::Error| text::reword(error.message())),
    };
    table.and_then(SourceTable::check).map_err(|cause| fault(value, cause))
}

impl SourceTable {
    fn check(self) -> Result<Source, String> {
        let Some(url) = &self.url else {
            let path = self.path.ok_or("a file needs `path` or `url`")?;
            return Ok(Source { shown: path.to_string(), path, url: None, sha256: self.sha256 });
        };
        let shown = without_password(url);
        let address = shown
            .strip_prefix("https://")
            .or(url.strip_prefix("http://"))
            .filter(|_| !url.contains(char::is_control));
        let address = address.ok_or_else(|| format!("{} is not an http or https URL", quoted(&shown)))?;
        if self.sha256.is_none() {
            return Err("a `url` needs its `sha256`".to_owned());
        }
        let last_segment = address.split(['?', '#']).next().and_then(|address| address.rsplit('/').next());
        let path = self.path.or_else(|| InnerPath::try_from(last_segment?.to_owned()).ok());
        Ok(Source {
            path: path.ok_or("the `url` does not end in a file name, so add a `path`")?,
            url: self.url,
            sha256: self.sha256,
            shown,
        })
    }
}
