//! What a job reports while it runs and when it ends.

use std::path::PathBuf;
use std::time::Duration;

/// Something that happened in a [`Running`](crate::Running) job.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// Every node has its files, and the ranks are being started.
    Started,
    /// A node has made the job's folder.
    Opened(NodeFolder),
    /// A rank reported its progress.
    #[non_exhaustive]
    Sensor {
        /// The reporting rank.
        rank: usize,
        /// What it measures.
        name: String,
        /// The reading.
        value: f64,
    },
    /// Ranks were lost, and the job goes on without them.
    #[non_exhaustive]
    Lost {
        /// The lost ranks.
        ranks: Vec<usize>,
        /// Who was lost, and how.
        cause: String,
        /// The warning for the user, which may also say how many ranks are left.
        message: String,
    },
    /// The job is over; [`Running::wait`](crate::Running::wait) tells how.
    Ended,
}

/// A folder that stays on a node, because what the ranks wrote there has not all come back.
pub type KeptFolder = NodeFolder;

/// The folder that a job has on a node.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct NodeFolder {
    /// The node's name in the topology.
    pub node: String,
    /// The folder on that node. It holds the ranks' working directory as `work`, and their traces in `trace`.
    pub path: PathBuf,
}

/// How a job ended.
#[derive(Debug, Clone, Default)]
pub struct Outcome {
    pub(crate) status: u8,
    pub(crate) message: Option<String>,
    pub(crate) stdout: Vec<u8>,
    pub(crate) returned: Vec<PathBuf>,
    pub(crate) kept: Vec<KeptFolder>,
    pub(crate) lost: Vec<usize>,
    pub(crate) startup: Duration,
    pub(crate) elapsed: Duration,
}

impl Outcome {
    /// 0, or the status of the first failure.
    pub fn status(&self) -> u8 {
        self.status
    }

    /// The first cause of a failure, unless the ranks have reported it themselves. It has not been printed.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }

    /// The ranks' standard output, if it was [captured](crate::RankOutput::Capture).
    pub fn stdout(&self) -> &[u8] {
        &self.stdout
    }

    /// The [output files](crate::Job::outputs) that came back, in alphabetical order.
    pub fn returned_files(&self) -> &[PathBuf] {
        &self.returned
    }

    /// The folders that stay on the nodes. A node that was lost has removed its folder if the ranks wrote nothing.
    pub fn kept_folders(&self) -> &[KeptFolder] {
        &self.kept
    }

    /// The ranks that the job went on without, in ascending order.
    pub fn lost_ranks(&self) -> &[usize] {
        &self.lost
    }

    /// The time spent on logging in and shipping files.
    pub fn startup(&self) -> Duration {
        self.startup
    }

    /// The time from start to end, start-up included.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// Records a failure, unless there has been one.
    pub(crate) fn fail(&mut self, status: u8, message: String) {
        if self.status == 0 {
            (self.status, self.message) = (status, Some(message));
        }
    }
}
