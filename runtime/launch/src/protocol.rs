//! What launcher and agent say to each other.
//!
//! The agent greets with a line of text, so that it can be told from a login's chatter. Then it answers one
//! [`Request`] at a time until [`Request::Start`], after which [`Order`]s and [`Report`]s flow freely.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tierlink_control::{Domain, Exit, PROTOCOL_VERSION, Secret, Settings};
use tierlink_topology::Placement;

use crate::binding::Binding;
use crate::encryption::file::Passphrase;
use crate::files::{CacheKey, Fingerprint};
use crate::shipping::libraries::Library;

/// The first argument of an agent.
pub(crate) const AGENT_WORD: &str = "__agent";

/// Starts each line that the shell or the agent on a node addresses to the launcher.
pub(crate) const MARK: &str = "@tierlink ";

/// The second argument of an agent's executable that is to be a bridge to a running agent, whose socket is the third.
pub(crate) const BRIDGE_WORD: &str = "--bridge";

/// What that agent then says after the mark.
pub(crate) const ATTACHED: &str = "attached";

/// The most data in one message: little enough that a heartbeat never waits long behind it.
pub(crate) const CHUNK: usize = 64 << 10;

/// The bytes of one stream that may be on their way. The reader returns credit as it uses them up.
pub(crate) const WINDOW: usize = 4 * CHUNK;

/// Both sides must agree on this before they trust each other's frames.
pub(crate) fn version() -> String {
    const LAUNCH_PROTOCOL: u16 = 5;
    format!("{} (protocol {LAUNCH_PROTOCOL}.{PROTOCOL_VERSION})", env!("CARGO_PKG_VERSION"))
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// The first message of a handshake. All that follows its answer is encrypted.
    Encrypt(Bytes),
    /// Which of these files does the node see where they are?
    Look(Vec<Fingerprint>),
    /// Which of these does its cache hold?
    Check(Vec<CacheKey>),
    /// Which of these libraries does the executable find there, with this `LD_LIBRARY_PATH` if it is not the agent's?
    FindLibraries { executable: Staged, search_path: Option<OsString>, wanted: Vec<Library> },
    /// Cache the file whose [`Piece`](crate::compression::Piece)s follow.
    Store(CacheKey),
    /// Let the site's other nodes copy a file from the cache, until the job starts.
    Share { file: CacheKey, ports: Option<RangeInclusive<u16>>, interface: Option<String> },
    /// Cache a file from a node that shares it.
    Fetch(CacheKey, Source),
    /// How many of these may the node's ranks use?
    Count(Domain),
    /// Get everything ready for the ranks.
    Prepare(Box<Assignment>),
    /// Start the ranks. It has no answer.
    Start,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Answer {
    Done,
    Encrypting(Bytes),
    Has(Vec<bool>),
    Counted(usize),
    Sharing(Source),
    Prepared {
        /// The ranks' working directory, if the node lacks the launcher's.
        elsewhere: Option<OsString>,
        /// If it was asked for: the way back to the agent, or why there is none.
        reattachment: Option<Result<Reattachment, String>>,
    },
    Refused(Refusal),
}

/// How a new login finds a running agent.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Reattachment {
    /// Its executable, which also serves as the bridge.
    pub(crate) agent: OsString,
    pub(crate) socket: String,
    /// How long it waits for that.
    pub(crate) patience: Duration,
}

/// Why an agent cannot do as asked.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Refusal {
    pub(crate) cause: String,
    /// The job is at fault and not the node.
    pub(crate) bad_input: bool,
}

impl Refusal {
    pub(crate) fn input(cause: String) -> Self {
        Self { cause, bad_input: true }
    }

    pub(crate) fn node(cause: String) -> Self {
        Self { cause, bad_input: false }
    }
}

/// Where a node shares a file. It answers a line that holds the ticket with the file, encrypted under the passphrase.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Source {
    pub(crate) hosts: Vec<String>,
    pub(crate) port: u16,
    pub(crate) ticket: String,
    pub(crate) passphrase: Passphrase,
}

/// A node's part of the job.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub(crate) node: usize,
    pub(crate) placement: std::sync::Arc<Placement>,
    pub(crate) settings: Settings,
    pub(crate) secret: Secret,
    pub(crate) tasks: Vec<Task>,
    pub(crate) mpi: Option<MpiLibrary>,
    /// Variables that the ranks get unless the agent has them.
    pub(crate) inherited: Vec<(OsString, OsString)>,
    /// The ranks' working directory where the node has it, unless something else is asked for.
    pub(crate) launcher_dir: Option<OsString>,
    pub(crate) private_folder: Option<PrivateFolder>,
    /// The ranks cannot write their traces to `settings.trace_dir`, which is on another machine.
    pub(crate) return_traces: bool,
    /// Both streams of a rank go to one place, so one pipe keeps them in order.
    pub(crate) merge_streams: bool,
    /// The terminal that the ranks' standard output ends up on, if any.
    pub(crate) terminal: Option<TerminalSize>,
    pub(crate) stdin_rank: Option<usize>,
    pub(crate) grace_period: Duration,
    pub(crate) ignores_daemons: bool,
    pub(crate) binding: Option<Binding>,
    /// If the launcher will log in again after its login breaks, how long to wait for that. An agent cannot tell a reset
    /// from the launcher's death, so this is also how long its ranks outlive a launcher that is killed.
    pub(crate) reattach_time: Option<Duration>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct TerminalSize {
    pub(crate) rows: u16,
    pub(crate) columns: u16,
}

/// The MPI library that the ranks load.
#[derive(Serialize, Deserialize)]
pub(crate) enum MpiLibrary {
    /// The one in the agent's executable.
    Carried,
    Given(Staged),
}

/// The ranks of a node that run one program.
#[derive(Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) ranks: Vec<usize>,
    pub(crate) executable: Executable,
    pub(crate) args: Vec<OsString>,
    pub(crate) moved: Vec<MovedArgument>,
    /// The shared libraries that the node lacks.
    pub(crate) libraries: Links,
    pub(crate) variables: Vec<(OsString, OsString)>,
    pub(crate) working_dir: Option<OsString>,
}

/// The content of a folder that the agent makes of links: each name, and its file.
pub(crate) type Links = Vec<(OsString, Staged)>;

/// The argument at `index` becomes `prefix` and the path of `name` in the folder of `links`.
#[derive(Serialize, Deserialize)]
pub(crate) struct MovedArgument {
    pub(crate) index: usize,
    pub(crate) prefix: OsString,
    pub(crate) name: OsString,
    pub(crate) links: Links,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Executable {
    Staged(Staged),
    /// In the private folder, as a copy of this file.
    Input(OsString, Staged),
    OnPath(OsString),
    Agent,
}

/// Where a node has one of the launcher's files.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Staged {
    InPlace(OsString),
    Cached(CacheKey),
}

impl Staged {
    pub(crate) fn is_in_place(&self) -> bool {
        matches!(self, Self::InPlace(_))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PrivateFolder {
    pub(crate) inputs: Vec<Input>,
    /// To be made even if no input is in them.
    pub(crate) folders: Vec<OsString>,
    pub(crate) outputs: Vec<OsString>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Input {
    pub(crate) file: Staged,
    pub(crate) name: OsString,
    pub(crate) executable: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

/// One output stream of one rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Writer {
    pub(crate) rank: usize,
    pub(crate) stream: Stream,
}

/// From the launcher, while the ranks run.
#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    Control(Bytes),
    /// Standard input; empty at its end.
    Stdin(Bytes),
    /// Standard input that the launcher has only looked at. The answer is [`Report::StdinRead`].
    StdinOffer(Bytes),
    Credit(Writer, usize),
    /// Nobody reads this stream any more, which the ranks should notice as any process would.
    Close(Stream),
    Kill(Vec<usize>),
    /// Pass this signal on to the processes that handle it.
    Warn(i32),
    /// Stop the ranks, and expect silence until [`Self::Resume`]. The answer is [`Report::Suspended`].
    Suspend,
    Resume,
    /// The job is over: end the ranks, with this signal if the user sent one, and return their files.
    Stop {
        signal: Option<i32>,
        /// It succeeded, so what the ranks left running may finish writing.
        patiently: bool,
    },
    /// The answer to [`Report::AllSent`]: whether all is on the launcher's disk, so that the node may remove it.
    Stored(bool),
}

/// From the agent, while the ranks run.
#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    /// Where the job has its folder on the node, if it has one. It comes before any rank starts.
    Opened(Option<OsString>),
    /// Each rank of the node has a process.
    Started,
    Control(Bytes),
    /// Empty at the stream's end.
    Output(Writer, Bytes),
    /// One [`Order::Stdin`] has been passed on, or one offer read to its end.
    StdinTaken,
    /// The rank has read so many bytes of an [`Order::StdinOffer`]: all of them, unless the job is over.
    StdinRead(usize),
    Suspended,
    Warning(String),
    /// The agent has got this signal, and is ending its ranks.
    Terminated(i32),
    Exited(usize, Exit),
    Refused(Refusal),
    /// A folder that comes back, before what it holds.
    Folder(Entry),
    /// The start of a file that comes back.
    File(Entry),
    /// The next part of that file; empty at its end.
    FileData(Bytes),
    /// No more files follow. The outputs with these indices matched something.
    AllSent(Vec<usize>),
    /// The node has removed what the launcher has a copy of.
    Cleared {
        remainder: Option<Remainder>,
        /// Every trace and output was sent and stored.
        has_returned: bool,
    },
    /// No process of the job is left on the node.
    Done,
}

/// A file or folder that comes back.
#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) kind: Returned,
    pub(crate) name: OsString,
    /// Its permission bits.
    pub(crate) mode: u32,
}

/// The files that stay in a job's folder on a node.
#[derive(Serialize, Deserialize)]
pub(crate) struct Remainder {
    pub(crate) files: usize,
    /// Relative to the folder.
    pub(crate) first: OsString,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Returned {
    Trace,
    Output,
}
