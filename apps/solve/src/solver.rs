//! The caller's choices, and the two things to do with them.

use std::path::PathBuf;
use std::time::Duration;

use tierlink_launch::{Login, Settings};
use tierlink_lu::Pivoting;
use tierlink_matrix::Shape;
use tierlink_topology::Topology;

use crate::dispatch::Dispatch;
use crate::run::Run;
use crate::survey::History;
use crate::{Event, Problem, Report, Result, Selection};

/// When the job's state is saved, in case a node is lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Checkpoints {
    /// After twenty times as much computing as a checkpoint costs.
    #[default]
    ByCost,
    /// After this much computing.
    Every(Duration),
    /// Only to migrate. A loss then means starting again from the input.
    Never,
}

/// A grid, and how to use it.
///
/// The nodes run this program if it has called [`serve_if_asked`](crate::serve_if_asked), and otherwise the
/// `tierlink` of the same version on this machine's `PATH`. Either is shipped to them. The calling process
/// must not itself be a rank of a job.
#[derive(Clone, Debug)]
#[must_use]
pub struct Solver {
    pub(crate) dispatch: Dispatch,
    pub(crate) block: Option<usize>,
    pub(crate) pivoting: Option<Pivoting>,
    pub(crate) grid: Option<Shape>,
    pub(crate) min_efficiency: f64,
    pub(crate) always_refine: bool,
    pub(crate) migrate: bool,
    pub(crate) checkpoints: Checkpoints,
    pub(crate) checkpoint_dir: Option<PathBuf>,
    pub(crate) checkpoint_file: Option<PathBuf>,
    pub(crate) history: Option<PathBuf>,
    pub(crate) output: Option<PathBuf>,
}

impl Solver {
    /// Any nodes of `topology` may be used.
    pub fn new(topology: Topology) -> Self {
        Self {
            dispatch: Dispatch {
                topology,
                login: Login::default(),
                settings: Settings::default(),
                handle_signals: false,
            },
            block: None,
            pivoting: None,
            grid: None,
            min_efficiency: 0.0,
            always_refine: false,
            migrate: true,
            checkpoints: Checkpoints::default(),
            checkpoint_dir: None,
            checkpoint_file: None,
            history: History::default_path(),
            output: None,
        }
    }

    /// How the nodes are reached.
    pub fn login(mut self, login: Login) -> Self {
        self.dispatch.login = login;
        self
    }

    /// The runtime's settings for every job, such as emulation and the failure timeout.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.dispatch.settings = settings;
        self
    }

    /// Takes over SIGINT and SIGTERM for the rest of this process's life, so that they leave no checkpoints
    /// on the nodes.
    pub fn handle_signals(mut self) -> Self {
        crate::signals::listen();
        self.dispatch.handle_signals = true;
        self
    }

    /// Fixes the side of a block.
    pub fn block(self, block: impl Into<Option<usize>>) -> Self {
        Self { block: block.into(), ..self }
    }

    /// Fixes the process grid, and with it the number of ranks, until the job has to move.
    pub fn grid(self, grid: impl Into<Option<Shape>>) -> Self {
        Self { grid: grid.into(), ..self }
    }

    /// Takes the fastest set of nodes whose predicted [efficiency](crate::Candidate::efficiency) is at least this, from 0
    /// to 1. If there is none, it warns and takes the most efficient. The default is 0.
    pub fn min_efficiency(self, min_efficiency: f64) -> Self {
        Self { min_efficiency, ..self }
    }

    /// Fixes how pivots are chosen.
    pub fn pivoting(self, pivoting: impl Into<Option<Pivoting>>) -> Self {
        Self { pivoting: pivoting.into(), ..self }
    }

    /// Whether to refine the solution to the last bit, and not only until twelve digits are right.
    pub fn always_refine(self, always_refine: bool) -> Self {
        Self { always_refine, ..self }
    }

    /// Whether a job that falls behind may move. By default it may.
    pub fn migrate(self, migrate: bool) -> Self {
        Self { migrate, ..self }
    }

    /// When the job's state is saved.
    pub fn checkpoints(self, checkpoints: Checkpoints) -> Self {
        Self { checkpoints, ..self }
    }

    /// The folder on each node below which checkpoints are kept. The default is the node's temporary folder.
    pub fn checkpoint_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { checkpoint_dir: Some(folder.into()), ..self }
    }

    /// Lets checkpoints outlive a call that fails or is interrupted. This small file notes where the nodes have them,
    /// and a later call with the same matrix goes on from there. Both are removed once the system is solved.
    pub fn checkpoint_file(self, file: impl Into<PathBuf>) -> Self {
        Self { checkpoint_file: Some(file.into()), ..self }
    }

    /// Measures everything every time, and keeps nothing.
    pub fn no_history(self) -> Self {
        Self { history: None, ..self }
    }

    /// The file that keeps measurements for later calls. The default is `tierlink/history.json` in
    /// `$XDG_STATE_HOME` or `~/.local/state`.
    pub fn history(self, file: impl Into<PathBuf>) -> Self {
        Self { history: Some(file.into()), ..self }
    }

    /// Also writes the solution to this file: in the format that its name suggests, and else as a Matrix Market array.
    /// A name that promises another format, such as `x.xlsx`, is refused before the work starts.
    pub fn output(self, file: impl Into<PathBuf>) -> Self {
        Self { output: Some(file.into()), ..self }
    }

    /// Solves `problem`.
    ///
    /// # Errors
    /// If the input is at fault, the matrix is singular, the system fits no set of the nodes that are left, or
    /// jobs keep failing. The output file is then untouched.
    pub fn solve(&self, problem: &Problem) -> Result<Report> {
        self.solve_observed(problem, |_| {})
    }

    /// As [`solve`](Self::solve), and tells `observe` of each event as it happens.
    ///
    /// # Errors
    /// As there.
    pub fn solve_observed(&self, problem: &Problem, mut observe: impl FnMut(&Event)) -> Result<Report> {
        crate::rank::serve_task_if_asked();
        Run::solve(self, problem, &mut observe)
    }

    /// Measures the whole grid and makes the choice, but solves nothing. If no node answers, it warns and
    /// does as [`select_as_stated`](Self::select_as_stated).
    ///
    /// # Errors
    /// If the options are at fault, or the system fits no set of the nodes.
    pub fn select(&self, problem: &Problem, mut observe: impl FnMut(&Event)) -> Result<Selection> {
        crate::rank::serve_task_if_asked();
        crate::run::dry_run(self, problem, &mut observe)
    }

    /// Makes the choice from the topology's figures alone, without reaching any node.
    ///
    /// # Errors
    /// As [`select`](Self::select).
    pub fn select_as_stated(&self, problem: &Problem) -> Result<Selection> {
        crate::run::dry_run_as_stated(self, problem)
    }
}
