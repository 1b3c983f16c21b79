//! Making every node ready, all at once.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{env, io};

use tierlink_control::{LOG_VARIABLE, Secret, restrict_by_environment, start_logging};
use tierlink_topology::Placement;
use tierlink_topology::text::printable;
use tokio::task::JoinSet;

use super::shipment::{NamedFiles, Shipment, sort_shipped};
use crate::console::Console;
use crate::files::stays_inside;
use crate::login::Route;
use crate::mpi::Installation;
use crate::program::Lookup;
use crate::protocol::{Answer, Assignment, MpiLibrary, Request, Staged, TerminalSize};
use crate::remote::{Connection, Connector, Needs};
use crate::{Error, Job, RankOutput, Result, mpi, slurm};

pub(super) struct Preparation {
    pub(super) job: Arc<Job>,
    pub(super) placement: Arc<Placement>,
    pub(super) connector: Arc<Connector>,
    secret: Secret,
    /// The files of the ranks' working directory.
    inputs: NamedFiles,
    /// By the index of the program, for those that some rank runs.
    shipments: BTreeMap<usize, Shipment>,
    /// The carried MPI library as a file, once a node needs that.
    mpi_file: OnceLock<io::Result<PathBuf>>,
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
        job.settings.bind_to_cores &= job.binding.is_none();
        restrict_by_environment(&mut job.settings)
            .and_then(|()| start_logging())
            .map_err(|error| Error::Input(error.to_string()))?;
        let folder = job.folder.clone().unwrap_or_default();
        let mut names = folder.inputs.iter().map(|(_, name)| name).chain(&folder.outputs);
        if let Some(name) = names.find(|name| !stays_inside(name)) {
            return Err(Error::Input(format!("the path {} leaves the job's folder", name.display())));
        }
        let connector = Connector::new(job.placement.topology().clone(), job.login.clone(), &job.settings);
        let command = job.programs.iter().any(|program| matches!(program.lookup(), Lookup::Agent));
        let connector = connector.with_needs(Needs { command, mpi: job.mpi });
        let (mut tree, named) = sort_shipped(&job)?;
        tree.files.extend(folder.inputs);
        let inputs = NamedFiles::open(tree, &connector)?;
        let mut shipments = BTreeMap::new();
        for &index in &job.program_of {
            if let Entry::Vacant(entry) = shipments.entry(index) {
                entry.insert(Shipment::new(&job, &job.programs[index], &inputs, &named, &connector)?);
            }
        }
        Ok(Self {
            inputs,
            shipments,
            mpi_file: OnceLock::new(),
            secret: Secret::random().map_err(Error::system("draw the job's secret"))?,
            placement: Arc::new(job.placement.clone()),
            job: Arc::new(job),
            connector: Arc::new(connector),
        })
    }

    /// Returns the agent of each node that has ranks. The first failure gives up all.
    pub(super) async fn ready_all_nodes(self, console: &Console) -> Result<Vec<Connection>> {
        let (this, merge_streams) = (Arc::new(self), console.is_merged());
        let mut nodes: JoinSet<_> = (0..this.placement.topology().nodes().len())
            .filter(|&node| !this.placement.ranks_on(node).is_empty())
            .map(|node| Arc::clone(&this).ready(node, merge_streams))
            .collect();
        let (mut ready, mut elsewhere) = (Vec::new(), BTreeMap::new());
        while let Some(node) = nodes.join_next().await {
            let (connection, folder) =
                node.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
            elsewhere.extend(folder.map(|folder| (connection.node, folder)));
            ready.push(connection);
        }
        if let Some((&node, folder)) = elsewhere.first_key_value() {
            let others = match elsewhere.len() - 1 {
                0 => String::new(),
                others => format!(" (nor on {others} more)"),
            };
            console.note(printable(&format!(
                "warning: this folder is not on node {}{others}, so the ranks there start in {}; --ship sends them \
                 files, and --wdir names a folder",
                this.placement.topology().nodes()[node].name(),
                folder.display()
            )));
        }
        Ok(ready)
    }

    /// Also returns where the ranks start, if the user would expect another folder.
    async fn ready(
        self: Arc<Self>,
        node: usize,
        merge_streams: bool,
    ) -> Result<(Connection, Option<PathBuf>)> {
        let job = &self.job;
        let mut connection = self.connector.start_agent(node).await?;
        let mut ranks_of: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for &rank in self.placement.ranks_on(node) {
            ranks_of.entry(job.program_of[rank]).or_default().push(rank);
        }
        let inputs = self.connector.stage(&mut connection, self.inputs.files()).await?;
        let is_private = job.folder.is_some() || !inputs.iter().all(Staged::is_in_place);
        let copied = is_private.then_some(&self.inputs);
        let expects_launcher_dir = ranks_of.keys().any(|index| self.shipments[index].expects_launcher_dir());
        let mut tasks = Vec::new();
        for (index, ranks) in ranks_of {
            tasks.push(self.shipments[&index].task(&self.connector, &mut connection, copied, ranks).await?);
        }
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
                let names = ["RUST_BACKTRACE", "RUST_LIB_BACKTRACE", LOG_VARIABLE];
                env::vars_os().filter(|(name, _)| names.iter().any(|ours| name == ours)).collect()
            },
            launcher_dir: env::current_dir().ok().map(Into::into),
            private_folder: copied.map(|copied| copied.private_folder(inputs, job.output_patterns())),
            return_traces: job.settings.trace_dir.is_some() && self.connector.route(node) != Route::Local,
            merge_streams,
            terminal: terminal(&job.output),
            stdin_rank: job.stdin_rank,
            grace_period: job.grace_period,
            ignores_daemons: job.ignores_daemons,
            binding: job.binding,
            reattach_time: self
                .connector
                .reattach_time(node)
                .map(|time| time.min(job.settings.failure_timeout)),
        };
        let bytes = self.inputs.files().iter().map(|input| input.size).sum();
        match connection.ask(&Request::Prepare(Box::new(assignment)), bytes).await? {
            Answer::Prepared { elsewhere, reattachment } => {
                connection.reattachment = reattachment.transpose().unwrap_or_else(|cause| {
                    tracing::warn!(node, cause, "this node's login cannot be made again if it breaks");
                    None
                });
                Ok((connection, elsewhere.filter(|_| expects_launcher_dir).map(Into::into)))
            }
            answer => connection.expect_done(answer).map(|()| (connection, None)),
        }
    }

    async fn mpi_library(&self, connection: &mut Connection) -> Result<Option<MpiLibrary>> {
        if !self.job.mpi {
            return Ok(None);
        }
        let path = match mpi::given_library() {
            None if connection.has_small_agent => {
                let install =
                    || Installation::for_running(None, None).map(|installation| installation.library());
                let path = self.mpi_file.get_or_init(install).as_ref();
                Some(path.map_err(|error| Error::Input(error.to_string()))?.clone())
            }
            given => given,
        };
        let file = path.map(|path| self.connector.staged_file(&path, "MPI library")).transpose()?;
        let staged = self.connector.stage(connection, file.as_slice()).await?.pop();
        Ok(Some(staged.map_or(MpiLibrary::Carried, MpiLibrary::Given)))
    }
}

/// Where the ranks' standard output ends up, if that is a terminal.
fn terminal(output: &RankOutput) -> Option<TerminalSize> {
    let size =
        rustix::termios::tcgetwinsize(io::stdout()).ok().filter(|_| matches!(output, RankOutput::Forward))?;
    Some(TerminalSize { rows: size.ws_row, columns: size.ws_col })
}

pub(super) fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path)
        .map_err(|error| Error::Input(format!("cannot use `{}`: {error}", path.display())))
}
