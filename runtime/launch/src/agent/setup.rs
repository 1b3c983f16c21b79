//! What must be in place on a node before its ranks start: their executables and folders.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use tierlink_control::name_limit;

use super::cache::Cache;
use super::job_folder::JobFolder;
use super::reaper::Reaper;
use crate::files::find_on_path;
use crate::mpi::{Installation, guard};
use crate::os;
use crate::protocol::{Assignment, Executable, MpiLibrary, Refusal, Staged, Task};

pub(super) struct NodeSetup {
    /// Made only if the job needs it.
    pub(super) folder: Option<JobFolder>,
    /// The executable and working directory of each task.
    tasks: Vec<(PathBuf, Option<PathBuf>)>,
    mpi: Option<Installation>,
    job_size: usize,
    pub(super) reaper: Reaper,
}

impl NodeSetup {
    pub(super) fn prepare(assignment: &Assignment, cache: &Cache) -> Result<Self, Refusal> {
        let root = os::random_token()
            .and_then(|token| std::path::absolute(env::temp_dir().join(format!("tierlink-job-{token}"))))
            .map_err(|error| Refusal::node(format!("cannot name the job's folder: {error}")))?;
        let reaper = Reaper::start(&root)
            .map_err(|error| Refusal::node(format!("cannot start /bin/sh: {}", name_limit(error))))?;
        let folder = make_folder(&root, assignment, cache).map_err(|error| {
            Refusal::node(format!("cannot fill the job's folder {}: {error}", root.display()))
        })?;
        let mpi = assignment.mpi.as_ref().map(|library| install_mpi(library, cache)).transpose()?;
        let mut setup =
            Self { folder, tasks: Vec::new(), mpi, job_size: assignment.placement.size(), reaper };
        let default_dir = match assignment.private_folder {
            Some(_) => setup.folder.as_ref().map(JobFolder::work),
            None => assignment.launcher_dir.as_ref().map(PathBuf::from).filter(|dir| can_enter(dir)),
        };
        for task in &assignment.tasks {
            let dir = task.working_dir.as_ref().map(PathBuf::from);
            if let Some(dir) = dir.as_ref().filter(|dir| !can_enter(dir)) {
                return Err(Refusal::input(format!("cannot enter the working directory {}", dir.display())));
            }
            let executable = find_executable(task, cache)?;
            if let Some(objection) = guard::objection(&executable, setup.mpi.is_some(), setup.job_size) {
                return Err(Refusal::input(objection));
            }
            setup.tasks.push((executable, dir.or(default_dir.clone())));
        }
        cache.trim();
        Ok(setup)
    }

    /// The command for a rank of the assignment's task number `index`.
    pub(super) fn command(&self, index: usize, task: &Task) -> Command {
        let (executable, dir) = &self.tasks[index];
        let mut command = Command::new(executable);
        if let Some(dir) = dir {
            command.current_dir(dir).env("PWD", dir);
        }
        command.envs(guard::variables(self.mpi.is_some(), self.job_size));
        command.args(&task.args).envs(task.variables.iter().map(|(name, value)| (name, value)));
        if let Some(mpi) = &self.mpi {
            // What the user preloads may be a profiler, which must come first to see the MPI calls.
            let preloads = [value_for(task, "LD_PRELOAD"), Some(mpi.preloads())];
            let folders = [Some(mpi.folder().into()), value_for(task, "LD_LIBRARY_PATH")];
            command.env("LD_PRELOAD", list(preloads)).env("LD_LIBRARY_PATH", list(folders));
        }
        command
    }
}

fn install_mpi(library: &MpiLibrary, cache: &Cache) -> Result<Installation, Refusal> {
    let given = match library {
        MpiLibrary::Carried => None,
        MpiLibrary::Given(file) => Some(path_of(file, cache)),
    };
    Installation::for_running(cache.root(), given.as_deref())
        .map_err(|error| Refusal::node(error.to_string()))
}

/// What the variable `name` is for the task's ranks.
fn value_for(task: &Task, name: &str) -> Option<OsString> {
    let given = task.variables.iter().rfind(|(given, _)| given == name);
    given.map(|(_, value)| value.clone()).or(env::var_os(name))
}

/// Joins lists of paths. An empty item would mean the working directory to the loader.
fn list(parts: impl IntoIterator<Item = Option<OsString>>) -> OsString {
    parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(":".as_ref())
}

fn make_folder(root: &Path, assignment: &Assignment, cache: &Cache) -> io::Result<Option<JobFolder>> {
    if !assignment.return_traces && assignment.private_folder.is_none() {
        return Ok(None);
    }
    let mut folder = JobFolder::create(root)?;
    for input in assignment.private_folder.iter().flat_map(|private| &private.inputs) {
        folder.add_input(&path_of(&input.file, cache), input.name.as_ref(), input.executable)?;
    }
    folder.stamp()?;
    Ok(Some(folder))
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
        Executable::OnPath(name) => find_on_path(name, value_for(task, "PATH")).ok_or_else(|| {
            let name = name.display();
            Refusal::input(format!("the program `{name}` is not on PATH; to ship a file, write ./{name}"))
        }),
    }
}
