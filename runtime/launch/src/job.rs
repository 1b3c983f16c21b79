//! The description of a job.

use std::io::PipeReader;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tierlink_control::Settings;
use tierlink_topology::Placement;

use crate::{Binding, Deadline, Event, Login, Program};

/// Ranks to start: where, what and how. [`run`](Self::run) and [`start`](Self::start) carry it out.
#[derive(Debug, Clone)]
#[must_use]
pub struct Job {
    pub(crate) placement: Placement,
    pub(crate) programs: Vec<Program>,
    /// An index into `programs` for each rank.
    pub(crate) program_of: Vec<usize>,
    pub(crate) settings: Settings,
    pub(crate) login: Login,
    pub(crate) timeout: Option<Duration>,
    pub(crate) deadline: Deadline,
    pub(crate) grace_period: Duration,
    pub(crate) ignores_daemons: bool,
    pub(crate) binding: Option<Binding>,
    pub(crate) output: RankOutput,
    pub(crate) tag_output: bool,
    pub(crate) stdin_rank: Option<usize>,
    /// What that rank reads, if not this process's standard input.
    pub(crate) stdin_pipe: Option<Arc<PipeReader>>,
    pub(crate) handle_signals: bool,
    pub(crate) warn_of_losses: bool,
    pub(crate) folder: Option<Folder>,
    pub(crate) spared: Vec<PathBuf>,
    pub(crate) shipped: Vec<PathBuf>,
    pub(crate) library_folder: Option<PathBuf>,
    pub(crate) observer: Option<Observer>,
    pub(crate) mpi: bool,
}

#[derive(Clone)]
pub(crate) struct Observer(pub Arc<dyn Fn(&Event) + Send + Sync>);

impl std::fmt::Debug for Observer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Observer")
    }
}

/// Where the ranks' standard output and error go.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub enum RankOutput {
    /// To this process's own, in whole lines.
    #[default]
    Forward,
    /// Standard output into [`Outcome::stdout`](crate::Outcome::stdout); standard error is forwarded.
    Capture,
    /// Into `rank.N/stdout` and `rank.N/stderr` below this folder. An earlier job's files are replaced only if all ranks
    /// start and all their output can be written.
    Files(PathBuf),
}

/// The contents of a job's private working directory.
#[derive(Debug, Clone, Default)]
pub(crate) struct Folder {
    /// A local file, and its name in the folder.
    pub(crate) inputs: Vec<(PathBuf, PathBuf)>,
    pub(crate) outputs: Vec<PathBuf>,
    pub(crate) outputs_into: PathBuf,
}

impl Job {
    /// Every rank of `placement` runs `program`.
    pub fn new(placement: Placement, program: Program) -> Self {
        Self {
            program_of: vec![0; placement.size()],
            placement,
            programs: vec![program],
            settings: Settings::default(),
            login: Login::default(),
            timeout: None,
            deadline: Deadline::default(),
            grace_period: Duration::from_secs(2),
            ignores_daemons: false,
            binding: None,
            output: RankOutput::default(),
            tag_output: false,
            stdin_rank: None,
            stdin_pipe: None,
            handle_signals: false,
            warn_of_losses: true,
            folder: None,
            spared: Vec::new(),
            shipped: Vec::new(),
            library_folder: None,
            observer: None,
            mpi: false,
        }
    }

    /// The ranks that `chosen` picks run `program` instead: another build, or another part of the application.
    pub fn program_for(mut self, chosen: impl Fn(usize) -> bool, program: Program) -> Self {
        for (_, index) in self.program_of.iter_mut().enumerate().filter(|(rank, _)| chosen(*rank)) {
            *index = self.programs.len();
        }
        self.programs.push(program);
        self
    }

    /// The runtime's settings. `trace_dir` is a folder on this machine, to which the ranks' files come back.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.settings = settings;
        self
    }

    /// Runs programs that were built for MPICH on the [MPI library](crate::mpi) that the `tierlink` command carries.
    pub fn mpi(mut self, mpi: bool) -> Self {
        self.mpi = mpi;
        self
    }

    /// How the nodes are reached.
    pub fn login(mut self, login: Login) -> Self {
        self.login = login;
        self
    }

    /// Ends the job with status 1 after this long, start-up included.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Ends the job with status 1 at this deadline, or at its [timeout](Self::timeout) if that comes first.
    pub fn deadline(mut self, deadline: Deadline) -> Self {
        self.deadline = deadline;
        self
    }

    /// Where the ranks' output goes.
    pub fn output(mut self, output: RankOutput) -> Self {
        self.output = output;
        self
    }

    /// Starts each line of output with `[RANK] `.
    pub fn tag_output(mut self, tag: bool) -> Self {
        self.tag_output = tag;
        self
    }

    /// Whether to print a warning with each [`Event::Lost`], as by default. A caller that reports losses itself turns it off.
    pub fn warn_of_losses(mut self, warn: bool) -> Self {
        self.warn_of_losses = warn;
        self
    }

    /// Gives this process's standard input to one rank. By default all read an empty one.
    pub fn stdin_to(mut self, rank: usize) -> Self {
        (self.stdin_rank, self.stdin_pipe) = (Some(rank), None);
        self
    }

    /// Gives one rank what is written to `pipe` as its standard input, so that the caller can steer the job.
    pub fn pipe_to(mut self, rank: usize, pipe: PipeReader) -> Self {
        (self.stdin_rank, self.stdin_pipe) = (Some(rank), Some(Arc::new(pipe)));
        self
    }

    /// Binds the ranks in this way, in place of [`Settings::bind_to_cores`].
    pub fn binding(mut self, binding: Binding) -> Self {
        self.binding = Some(binding);
        self
    }

    /// How long ranks have to save their work between a signal that ends the job and SIGKILL. The default is 2 s.
    pub fn grace_period(mut self, period: Duration) -> Self {
        // No clock can add the longest durations.
        self.grace_period = period.min(Settings::NO_FAILURE_TIMEOUT);
        self
    }

    /// Does not wait for the processes to which the ranks have given sessions of their own, since those are to outlive the job.
    pub fn ignore_daemons(mut self) -> Self {
        self.ignores_daemons = true;
        self
    }

    /// Takes over signals for the rest of this process's life. SIGINT, SIGTERM and SIGHUP end the job, and SIGTSTP
    /// suspends it. SIGUSR1, SIGUSR2, SIGURG and SIGXCPU go to the ranks that handle them, and SIGUSR1 also prints
    /// what the ranks are waiting for. SIGHUP and SIGTSTP stay ignored if they are.
    pub fn handle_signals(mut self) -> Self {
        self.handle_signals = true;
        self
    }

    /// Sends these files and folders to the nodes that do not see them. There, the ranks run in a
    /// [private folder](Self::in_private_folder) with copies of those that are below this process's working directory. Any
    /// other path must be named by an argument, which is then changed to name the copy.
    pub fn ship(mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.shipped.extend(paths.into_iter().map(Into::into));
        self
    }

    /// Looks for the programs' shared libraries in this folder first. Those found there are shipped like any others.
    pub fn library_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.library_folder = Some(folder.into());
        self
    }

    /// Runs the ranks in a fresh folder on each node, which is removed however the job ends, unless they wrote files
    /// there that have not come back. [`Outcome::kept_folders`](crate::Outcome::kept_folders) lists those.
    pub fn in_private_folder(mut self) -> Self {
        self.folder.get_or_insert_default();
        self
    }

    /// Copies the local `file` into the [private folder](Self::in_private_folder), at the relative path `name`.
    /// Like a program, it enters each site once and is cached there.
    pub fn input(mut self, file: impl Into<PathBuf>, name: impl Into<PathBuf>) -> Self {
        self.folder.get_or_insert_default().inputs.push((file.into(), name.into()));
        self
    }

    /// When the job ends, also by failure, brings these files and folders back from each node's
    /// [private folder](Self::in_private_folder) to `into/NODE/`. A name may be a pattern with `*`, `?`, `[a-z]` and
    /// `**`. A link inside that folder comes back as a copy of what it points to.
    ///
    /// The job fails if a name matches nothing on any node, or if something cannot come back, as any other link cannot.
    pub fn outputs(
        mut self,
        names: impl IntoIterator<Item = impl Into<PathBuf>>,
        into: impl Into<PathBuf>,
    ) -> Self {
        let folder = self.folder.get_or_insert_default();
        folder.outputs = names.into_iter().map(Into::into).collect();
        folder.outputs_into = into.into();
        self
    }

    /// No trace, log or output may replace these files, just as none replaces the job's programs and inputs.
    pub fn spare(mut self, files: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.spared.extend(files.into_iter().map(Into::into));
        self
    }

    /// Sets a variable for every rank, whichever program it runs.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.programs = self.programs.into_iter().map(|program| program.env(name, value)).collect();
        self
    }

    /// Shows each event to `observer` as it happens, on the launcher's thread. It must return at once.
    pub fn observe(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.observer = Some(Observer(Arc::new(observer)));
        self
    }

    pub(crate) fn output_patterns(&self) -> &[PathBuf] {
        self.folder.as_ref().map_or(&[], |folder| &folder.outputs)
    }

    /// The folder that [outputs](Self::outputs) come back to. `None` if the job has none.
    pub fn output_dir(&self) -> Option<&Path> {
        self.folder.as_ref().filter(|folder| !folder.outputs.is_empty()).map(|folder| &*folder.outputs_into)
    }

    /// The folders on this machine that get the job's outputs, trace and log files.
    pub fn stored_folders(&self) -> impl Iterator<Item = &Path> {
        let logs = if let RankOutput::Files(folder) = &self.output { Some(folder.as_path()) } else { None };
        [self.output_dir(), self.settings.trace_dir.as_deref(), logs].into_iter().flatten()
    }
}
