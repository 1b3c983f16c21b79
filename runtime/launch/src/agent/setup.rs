//! What must be in place on a node before its ranks start: their executables and folders.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use tierlink_control::name_limit;

use super::cache::Cache;
use super::cpus::RankCpus;
use super::job_folder::JobFolder;
use super::preload;
use super::reaper::Reaper;
use crate::files::{find_on_path, is_executable, is_path};
use crate::mpi::{Installation, guard};
use crate::os;
use crate::protocol::{Assignment, Executable, Links, MpiLibrary, Refusal, Task};

pub(super) struct NodeSetup {
    /// Made only if the job needs it.
    pub(super) folder: Option<JobFolder>,
    /// Where ranks start by default, if that should be the launcher's working directory but the node lacks it.
    pub(super) elsewhere: Option<PathBuf>,
    tasks: Vec<ReadyTask>,
    pub(super) reaper: Reaper,
    pub(super) cpus: RankCpus,
}

/// How a task's ranks start on this node.
struct ReadyTask {
    executable: PathBuf,
    dir: Option<PathBuf>,
    args: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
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
        let default_dir = match assignment.private_folder {
            Some(_) => folder.as_ref().map(JobFolder::work),
            None => assignment.launcher_dir.as_ref().map(PathBuf::from).filter(|dir| can_enter(dir)),
        };
        let mut tasks = Vec::new();
        for task in &assignment.tasks {
            let dir = task.working_dir.as_ref().map(PathBuf::from);
            if let Some(dir) = dir.as_ref().filter(|dir| !can_enter(dir)) {
                return Err(Refusal::input(format!("cannot enter the working directory {}", dir.display())));
            }
            let dir = dir.or(default_dir.clone());
            tasks.push(ReadyTask::new(task, dir, cache, mpi.as_ref(), assignment.placement.size())?);
        }
        cache.trim();
        Ok(Self {
            folder,
            elsewhere: env::current_dir().ok().filter(|_| default_dir.is_none()),
            tasks,
            reaper,
            cpus: RankCpus::assign(assignment)?,
        })
    }

    /// The command for a rank of the assignment's task number `index`.
    pub(super) fn command(&self, index: usize) -> Command {
        let ReadyTask { executable, dir, args, variables } = &self.tasks[index];
        let mut command = Command::new(executable);
        if let Some(dir) = dir {
            command.current_dir(dir).env("PWD", dir);
        }
        command.args(args).envs(variables.iter().map(|(name, value)| (name, value)));
        command
    }
}

impl ReadyTask {
    fn new(
        task: &Task,
        dir: Option<PathBuf>,
        cache: &Cache,
        mpi: Option<&Installation>,
        job_size: usize,
    ) -> Result<Self, Refusal> {
        let executable = find_executable(task, dir.as_deref(), cache)?;
        if let Some(objection) = guard::objection(&executable, mpi.is_some(), job_size) {
            return Err(Refusal::input(objection));
        }
        let unusable = |error: io::Error| Refusal::node(error.to_string());
        let mut args = task.args.clone();
        for moved in &task.moved {
            args[moved.index].clone_from(&moved.prefix);
            args[moved.index].push(cache.folder_of(&moved.links).map_err(unusable)?.join(&moved.name));
        }

        let guards = guard::variables(mpi.is_some(), job_size).into_iter();
        let mut variables: Vec<_> = guards.map(|(name, value)| (name.into(), value.into())).collect();
        variables.extend_from_slice(&task.variables);
        let mut this = Self { executable, dir, args, variables };
        if mpi.is_some() || !task.libraries.is_empty() {
            this.lead_loader(task, cache, mpi).map_err(unusable)?;
        }
        Ok(this)
    }

    /// Sets the variables that make the loader take the MPI library and the shipped ones.
    fn lead_loader(&mut self, task: &Task, cache: &Cache, mpi: Option<&Installation>) -> io::Result<()> {
        // An argument may be the program that a wrapper runs.
        let here = self.dir.clone().unwrap_or_default();
        let programs = self.args.iter().map(|word| here.join(word)).filter(|path| is_executable(path));
        let programs: Vec<_> = programs.chain([self.executable.clone()]).collect();

        let by_name: Links = task.libraries.iter().filter(|(name, _)| !is_path(name)).cloned().collect();
        let shipped = (!by_name.is_empty()).then(|| cache.folder_of(&by_name)).transpose()?;
        let (ours, users) = (mpi.map(|mpi| mpi.folder().into()), value_for(task, "LD_LIBRARY_PATH"));
        let stubs = mpi.map(|mpi| mpi.lacking_bindings(programs.iter().cloned(), users.as_deref()));
        let search_path = list([ours, shipped.map(Into::into), users, stubs]);

        // What the user preloads may be a profiler, which must come first to see the MPI calls.
        let first = [value_for(task, "LD_PRELOAD"), mpi.map(Installation::preloads)];
        let last = preload::needed(&task.libraries, &programs, &here, &search_path, cache)?;
        let preloads = list(first.into_iter().chain(last.into_iter().map(Some)));
        let variables = [("LD_LIBRARY_PATH".into(), search_path), ("LD_PRELOAD".into(), preloads)];
        self.variables.extend(variables.into_iter().filter(|(_, value)| !value.is_empty()));
        Ok(())
    }
}

fn install_mpi(library: &MpiLibrary, cache: &Cache) -> Result<Installation, Refusal> {
    let given = match library {
        MpiLibrary::Carried => None,
        MpiLibrary::Given(file) => Some(cache.path_of(file)),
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
        folder.add_input(&cache.path_of(&input.file), input.name.as_ref(), input.executable)?;
    }
    for name in assignment.private_folder.iter().flat_map(|private| &private.folders) {
        fs::create_dir_all(folder.work().join(name))?;
    }
    folder.stamp()?;
    Ok(Some(folder))
}

fn can_enter(dir: &Path) -> bool {
    dir.join(".").is_dir()
}

fn find_executable(task: &Task, dir: Option<&Path>, cache: &Cache) -> Result<PathBuf, Refusal> {
    match &task.executable {
        Executable::Staged(file) => Ok(cache.path_of(file)),
        Executable::Input(name, file) => {
            // The temporary folder may be mounted noexec, which the cache never is.
            let copy = dir.map(|dir| dir.join(name)).filter(|copy| is_executable(copy));
            Ok(copy.unwrap_or_else(|| cache.path_of(file)))
        }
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
