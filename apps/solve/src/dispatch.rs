//! Starting a task's ranks on some nodes, and talking to them.

use std::io::{self, Write};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tierlink_launch::{Event, Job, Login, Program, RankOutput, Running, Settings};
use tierlink_topology::{Placement, Topology};

use crate::protocol::{SURVIVE, Task, VERSION, WORD};
use crate::{Error, signals};

/// The grid, and the way to its nodes.
#[derive(Clone, Debug)]
pub(crate) struct Dispatch {
    pub topology: Topology,
    pub login: Login,
    pub settings: Settings,
    pub handle_signals: bool,
}

/// Why a job gave no result.
pub(crate) enum Failure {
    /// This node refused or could not be reached, for this reason.
    Node(usize, String),
    /// No node is known to be at fault.
    Job(String),
    /// Other nodes would not help.
    Fatal(Error),
}

/// A task under way.
pub(crate) struct RunningTask<'a> {
    dispatch: &'a Dispatch,
    lines: mpsc::Sender<Vec<u8>>,
    running: Running,
    is_interruptible: bool,
}

impl Dispatch {
    pub fn name(&self, node: usize) -> &str {
        self.topology.nodes()[node].name()
    }

    /// Starts `task` with a rank for each entry of `nodes`, in a job that `adapt` may change.
    pub fn start(
        &self,
        nodes: &[usize],
        task: &Task,
        adapt: impl FnOnce(Job) -> Job,
    ) -> Result<RunningTask<'_>, Failure> {
        let fatal =
            |error: io::Error| Failure::Fatal(Error::grid(format_args!("cannot start a job: {error}")));
        let is_interruptible = self.handle_signals && !matches!(task, Task::RemoveCheckpoints(_));
        if is_interruptible {
            signals::check().map_err(Failure::Fatal)?;
        }
        let computes = matches!(task, Task::Solve(_));
        let placement = Placement::new(self.topology.clone(), nodes.to_vec());
        let program = Program::new("tierlink").args([WORD, VERSION]).args(computes.then_some(SURVIVE));
        let (reader, mut writer) = io::pipe().map_err(fatal)?;
        let mut settings = self.settings.clone();
        // As `tierlink run` does: nodes may share a machine, and would then all take its first cores.
        settings.bind_to_cores &= computes && nodes.iter().all(|&node| node == nodes[0]);
        let job = Job::new(placement.map_err(|error| Failure::Fatal(Error::input(error)))?, program)
            .login(self.login.clone())
            .settings(settings)
            .output(RankOutput::Capture)
            .warn_of_losses(false)
            .pipe_to(0, reader);
        let job = if self.handle_signals { job.handle_signals() } else { job };

        // A thread writes, since nobody reads until every node is ready.
        let (lines, queue) = mpsc::channel::<Vec<u8>>();
        let write = move || queue.iter().try_for_each(|line| writer.write_all(&line));
        thread::Builder::new().name("orders".to_owned()).spawn(write).map_err(fatal)?;
        let job = RunningTask {
            dispatch: self,
            lines,
            is_interruptible,
            running: adapt(job).start().map_err(|error| self.classify(error))?,
        };
        job.tell(task);
        Ok(job)
    }

    /// Runs `task` to its end, with a rank for each entry of `nodes`.
    pub fn run<T: DeserializeOwned>(&self, nodes: &[usize], task: &Task) -> Result<T, Failure> {
        self.start(nodes, task, |job| job)?.finish()
    }

    fn classify(&self, error: tierlink_launch::Error) -> Failure {
        if let tierlink_launch::Error::Node { node, cause, .. } = &error
            && let Some(node) = self.topology.node_named(node)
        {
            return Failure::Node(node, cause.clone());
        }
        Failure::Fatal(Error::from_launch(error))
    }
}

impl RunningTask<'_> {
    /// Sends rank 0 a line. If the job is over, its end says why.
    pub fn tell(&self, message: &impl Serialize) {
        let mut line = serde_json::to_vec(message).expect("messages are plain data");
        line.push(b'\n');
        let _ = self.lines.send(line);
    }

    pub fn next_event(&self, timeout: Duration) -> Option<Event> {
        self.running.next_event(timeout)
    }

    pub fn stop(&self, message: &str) {
        self.running.stop(1, message);
    }

    /// Waits for the end. A result counts even if the job failed after printing it.
    pub fn finish<T: DeserializeOwned>(self) -> Result<T, Failure> {
        let outcome = self.running.wait().map_err(|error| self.dispatch.classify(error))?;
        let message = outcome.message().unwrap_or("a rank ended without a result").to_owned();
        if outcome.status() != 0 && self.is_interruptible {
            signals::check().map_err(Failure::Fatal)?;
        }
        match (outcome.status(), serde_json::from_slice(outcome.stdout())) {
            (_, Ok(result)) => Ok(result),
            (2, Err(_)) => Err(Failure::Fatal(Error::Input(message))),
            (_, Err(_)) => Err(Failure::Job(message)),
        }
    }
}
