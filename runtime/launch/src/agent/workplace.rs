//! What must be in place on a node before its ranks start: their executables and folders.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use super::cache::Cache;
use super::warden::Warden;
use crate::files::find_on_path;
use crate::os;
use crate::protocol::{Assignment, Executable, PrivateFolder, Refusal, Staged, Task};

/// Dropping it removes the job's files.
pub(super) struct Workplace {
    /// Made only if the job needs it.
    scratch: PathBuf,
    /// The executable and working directory of each task.
    tasks: Vec<(PathBuf, Option<PathBuf>)>,
    pub(super) warden: Warden,
}

impl Workplace {
    pub(super) fn prepare(assignment: &Assignment, cache: &Cache) -> Result<Self, Refusal> {
        let mut workplace =
            Self::empty().map_err(|error| Refusal::node(format!("cannot start /bin/sh: {error}")))?;
        workplace.make_folders(assignment, cache).map_err(|error| {
            Refusal::node(format!("cannot fill the job's folder {}: {error}", workplace.scratch.display()))
        })?;
        let default_dir = match assignment.private_folder {
            Some(_) => Some(workplace.private_folder()),
            None => assignment.launcher_dir.as_ref().map(PathBuf::from).filter(|dir| can_enter(dir)),
        };
        for task in &assignment.tasks {
            let dir = task.working_dir.as_ref().map(PathBuf::from);
            if let Some(dir) = dir.as_ref().filter(|dir| !can_enter(dir)) {
                return Err(Refusal::input(format!("cannot enter the working directory {}", dir.display())));
            }
            workplace.tasks.push((find_executable(task, cache)?, dir.or(default_dir.clone())));
        }
        cache.trim();
        Ok(workplace)
    }

    fn empty() -> io::Result<Self> {
        let scratch =
            std::path::absolute(env::temp_dir().join(format!("tierlink-job-{}", os::random_token()?)))?;
        Ok(Self { warden: Warden::start(&scratch)?, scratch, tasks: Vec::new() })
    }

    fn make_folders(&self, assignment: &Assignment, cache: &Cache) -> io::Result<()> {
        if assignment.return_traces || assignment.private_folder.is_some() {
            DirBuilder::new().mode(0o700).create(&self.scratch)?;
            fs::create_dir(self.trace_folder())?;
            fs::create_dir(self.private_folder())?;
        }
        let Some(PrivateFolder { inputs, .. }) = &assignment.private_folder else { return Ok(()) };
        for input in inputs {
            let copy = self.private_folder().join(&input.name);
            copy.parent().map(fs::create_dir_all).transpose()?;
            // A link would let the ranks alter the cache.
            fs::copy(path_of(&input.file, cache), &copy)?;
            fs::set_permissions(&copy, Permissions::from_mode(if input.executable { 0o700 } else { 0o600 }))?;
        }
        Ok(())
    }

    pub(super) fn trace_folder(&self) -> PathBuf {
        self.scratch.join("trace")
    }

    pub(super) fn private_folder(&self) -> PathBuf {
        self.scratch.join("work")
    }

    /// The command for a rank of the assignment's task number `index`.
    pub(super) fn command(&self, index: usize, task: &Task) -> Command {
        let (executable, dir) = &self.tasks[index];
        let mut command = Command::new(executable);
        if let Some(dir) = dir {
            command.current_dir(dir).env("PWD", dir);
        }
        command.args(&task.args).envs(task.variables.iter().map(|(name, value)| (name, value)));
        command
    }
}

impl Drop for Workplace {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.scratch);
    }
}

fn can_enter(dir: &Path) -> bool {
    dir.join(".").is_dir()
}

fn path_of(file: &Staged, cache: &Cache) -> PathBuf {
    match file {
        Staged::InPlace(path) => path.into(),
        Staged::Cached(key) => cache.path(key),
    }
}

fn find_executable(task: &Task, cache: &Cache) -> Result<PathBuf, Refusal> {
    match &task.executable {
        Executable::Staged(file) => Ok(path_of(file, cache)),
        Executable::Agent => {
            // Another login that fills the same cache may have replaced our file since we started.
            let named = env::current_exe().ok().filter(|path| path.is_file());
            Ok(named.unwrap_or_else(|| "/proc/self/exe".into()))
        }
        Executable::OnPath(name) => {
            let given = task.variables.iter().find(|(name, _)| name == "PATH");
            let search_path: Option<OsString> = given.map(|(_, path)| path.clone()).or(env::var_os("PATH"));
            find_on_path(name, search_path).ok_or_else(|| {
                let name = name.display();
                Refusal::input(format!("the program `{name}` is not on PATH; to ship a file, write ./{name}"))
            })
        }
    }
}
