//! What a rank runs.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// An executable with its arguments and variables. All reach the ranks byte for byte.
#[derive(Debug, Clone)]
pub struct Program {
    name: OsString,
    pub(crate) args: Vec<OsString>,
    pub(crate) variables: BTreeMap<OsString, OsString>,
    pub(crate) working_dir: Option<PathBuf>,
}

/// How a program's name leads to a file.
pub(crate) enum Lookup<'a> {
    Shipped(&'a Path),
    OnPath(&'a OsStr),
    Agent,
}

impl Program {
    /// A path is shipped, with its shared libraries, to the nodes that do not see it, a bare name is looked up on each node's `PATH`,
    /// and the word `tierlink` means the executable that serves as each node's agent.
    pub fn new(name: impl Into<OsString>) -> Self {
        Self { name: name.into(), args: Vec::new(), variables: BTreeMap::new(), working_dir: None }
    }

    /// Appends arguments.
    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable. Beyond these, a rank has the environment of a login on its node, which on this
    /// machine and under Slurm is the launcher's.
    #[must_use]
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// The value that [`env`](Self::env) has given a variable.
    pub fn variable(&self, name: &OsStr) -> Option<&OsString> {
        self.variables.get(name)
    }

    /// Runs in this folder, which every node must have. The default is the launcher's working directory on
    /// nodes that have it, and the login's on others.
    #[must_use]
    pub fn working_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.working_dir = Some(path.into());
        self
    }

    pub(crate) fn name(&self) -> &OsStr {
        &self.name
    }

    pub(crate) fn lookup(&self) -> Lookup<'_> {
        match self.name.as_bytes() {
            b"tierlink" => Lookup::Agent,
            name if name.contains(&b'/') => Lookup::Shipped(Path::new(&self.name)),
            _ => Lookup::OnPath(&self.name),
        }
    }
}
