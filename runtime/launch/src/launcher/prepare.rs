//! Making every node ready, all at once.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tierlink_control::{Secret, restrict_by_environment};
use tierlink_topology::Placement;
use tokio::task::JoinSet;

use crate::files::stays_inside;
use crate::login::Route;
use crate::program::Lookup;
use crate::protocol::{Assignment, Executable, Input, MpiLibrary, PrivateFolder, Request, Staged, Task};
use crate::remote::{Connection, Connector, StagedFile};
use crate::{Error, Job, Program, Result, mpi, slurm};

pub(super) struct Preparation {
    pub(super) job: Arc<Job>,
    pub(super) placement: Arc<Placement>,
    connector: Connector,
    secret: Secret,
    inputs: Vec<Arc<StagedFile>>,
}

impl Preparation {
    /// Finds what is wrong with a job before any node is disturbed.
    pub(super) fn check(mut job: Job) -> Result<Self> {
        let size = job.placement.size();
        if let Some(rank) = job.stdin_rank.filter(|&rank| rank >= size) {
            return Err(Error::Input(format!(
                "standard input cannot go to rank {rank}: the last is {}",
                size - 1
            )));
        }
        job.settings.trace_dir = job.settings.trace_dir.as_deref().map(absolute).transpose()?;
        restrict_by_environment(&mut job.settings).map_err(|error| Error::Input(error.to_string()))?;
        let folder = job.folder.clone().unwrap_or_default();
        let mut names = folder.inputs.iter().map(|(_, name)| name).chain(&folder.outputs);
        if let Some(name) = names.find(|name| !stays_inside(name)) {
            return Err(Error::Input(format!("the path {} leaves the job's folder", name.display())));
        }
        let connector = Connector::new(job.placement.topology().clone(), job.login.clone(), &job.settings);
        let preparation = Self {
            inputs: folder
                .inputs
                .iter()
                .map(|(file, _)| connector.staged_file(file, "input"))
                .collect::<Result<_>>()?,
            secret: Secret::random().map_err(Error::system("draw the job's secret"))?,
            placement: Arc::new(job.placement.clone()),
            job: Arc::new(job),
            connector,
        };
        for &index in &preparation.job.program_of {
            preparation.executable_of(&preparation.job.programs[index])?;
        }
        Ok(preparation)
    }

    /// Returns the agent of each node that has ranks. The first failure gives up all.
    pub(super) async fn ready_all_nodes(self, merge_streams: bool) -> Result<Vec<Connection>> {
        let this = Arc::new(self);
        let mut nodes: JoinSet<_> = (0..this.placement.topology().nodes().len())
            .filter(|&node| !this.placement.ranks_on(node).is_empty())
            .map(|node| Arc::clone(&this).ready(node, merge_streams))
            .collect();
        let mut ready = Vec::new();
        while let Some(node) = nodes.join_next().await {
            ready.push(node.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?);
        }
        Ok(ready)
    }

    async fn ready(self: Arc<Self>, node: usize, merge_streams: bool) -> Result<Connection> {
        let job = &self.job;
        let mut connection = self.connector.start_agent(node).await?;
        let mut ranks_of: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for &rank in self.placement.ranks_on(node) {
            ranks_of.entry(job.program_of[rank]).or_default().push(rank);
        }
        let mut tasks = Vec::new();
        for (index, ranks) in ranks_of {
            tasks.push(self.task(&mut connection, &job.programs[index], ranks).await?);
        }
        let inputs = self.connector.stage(&mut connection, &self.inputs).await?;
        let assignment = Assignment {
            node,
            placement: Arc::clone(&self.placement),
            settings: job.settings.clone(),
            secret: self.secret.clone(),
            tasks,
            mpi: self.mpi_library(&mut connection).await?,
            inherited: if self.connector.route(node).is_own_srun() {
                slurm::inherited_variables()
            } else {
                // A remote rank's panic asks the user to set the first.
                env::vars_os()
                    .filter(|(name, _)| name == "RUST_BACKTRACE" || name == "RUST_LIB_BACKTRACE")
                    .collect()
            },
            launcher_dir: env::current_dir().ok().map(Into::into),
            private_folder: self.private_folder(inputs),
            return_traces: job.settings.trace_dir.is_some() && self.connector.route(node) != Route::Local,
            merge_streams,
            stdin_rank: job.stdin_rank,
            grace_period: job.grace_period,
        };
        let bytes = self.inputs.iter().map(|input| input.size).sum();
        connection.demand(&Request::Prepare(Box::new(assignment)), bytes).await?;
        Ok(connection)
    }

    async fn task(&self, connection: &mut Connection, program: &Program, ranks: Vec<usize>) -> Result<Task> {
        let file = self.executable_of(program)?;
        let executable =
            match (self.connector.stage(connection, file.as_slice()).await?.pop(), program.lookup()) {
                (Some(staged), _) => Executable::Staged(staged),
                (None, Lookup::OnPath(name)) => Executable::OnPath(name.to_owned()),
                (None, _) => Executable::Agent,
            };
        Ok(Task {
            ranks,
            executable,
            args: program.args.clone(),
            variables: program.variables.clone().into_iter().collect(),
            working_dir: program.working_dir.as_deref().map(absolute).transpose()?.map(Into::into),
        })
    }

    async fn mpi_library(&self, connection: &mut Connection) -> Result<Option<MpiLibrary>> {
        if !self.job.mpi {
            return Ok(None);
        }
        let given = mpi::given_library().map(|path| self.connector.staged_file(&path, "MPI library"));
        let staged = self.connector.stage(connection, given.transpose()?.as_slice()).await?.pop();
        Ok(Some(staged.map_or(MpiLibrary::Carried, MpiLibrary::Given)))
    }

    /// The file to ship, if the program is one.
    fn executable_of(&self, program: &Program) -> Result<Option<Arc<StagedFile>>> {
        let Lookup::Shipped(path) = program.lookup() else { return Ok(None) };
        let staged_file = self.connector.staged_file(path, "program")?;
        if !staged_file.executable {
            return Err(Error::Input(format!("the program {} is not executable", path.display())));
        }
        Ok(Some(staged_file))
    }

    fn private_folder(&self, staged: Vec<Staged>) -> Option<PrivateFolder> {
        let folder = self.job.folder.as_ref()?;
        let inputs = folder.inputs.iter().zip(&self.inputs).zip(staged);
        Some(PrivateFolder {
            inputs: inputs
                .map(|(((_, name), staged_file), file)| Input {
                    file,
                    name: name.into(),
                    executable: staged_file.executable,
                })
                .collect(),
            outputs: folder.outputs.iter().map(Into::into).collect(),
        })
    }
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path)
        .map_err(|error| Error::Input(format!("cannot use `{}`: {error}", path.display())))
}
