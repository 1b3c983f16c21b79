//! The standard streams of one node's shell, and later of the agent that replaces it.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::Serialize;
use tierlink_control::{framing, name_limit};
use tierlink_topology::Topology;
use tierlink_topology::text::printable;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr};
use tokio::sync::watch;
use tokio::time::error::Elapsed;
use tokio::time::timeout;

use super::advice::with_remedy;
use crate::encryption::stream::{Initiator, Reader, Writer};
use crate::os::{self, Role};
use crate::protocol::{Answer, CHUNK, MARK, Reattachment, Refusal, Request, Staged};
use crate::{Error, Result};

/// How much of a login's standard error is kept to explain its failure.
const LAST_WORDS: usize = 1024;

/// Each method fails, naming the node, if the other side dies or stalls.
pub(crate) struct Connection {
    pub(crate) node: usize,
    pub(super) name: String,
    /// The node's site, if it has other nodes.
    pub(super) shared_site: Option<usize>,
    /// The only network interface on which the node may listen.
    pub(super) interface: Option<String>,
    /// The way to the node crosses an uplink so slow that thorough compression is worth its time.
    pub(super) is_slow: bool,
    /// Its agent carries no MPI library.
    pub(crate) has_small_agent: bool,
    /// Where the node has the launcher's files that were staged so far.
    pub(super) staged: HashMap<PathBuf, Staged>,
    pub(super) silence_limit: Duration,
    /// How to come back to the agent once it runs its ranks, where that is possible.
    pub(crate) reattachment: Option<Reattachment>,
    pub(crate) process: Process,
    pub(crate) input: Writer,
    pub(crate) output: BufReader<Reader>,
}

impl Connection {
    pub(super) fn open(
        topology: &Topology,
        node: usize,
        mut command: Command,
        role: Role,
        label: &str,
        silence_limit: Duration,
    ) -> Result<Self> {
        let (name, site) = (topology.nodes()[node].name(), topology.nodes()[node].site());
        let shared_site = (topology.sites()[site].nodes().len() > 1).then_some(site);
        os::configure_child(&mut command, role);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child =
            tokio::process::Command::from(command).kill_on_drop(true).spawn().map_err(|error| {
                let cause = format!("cannot start {label}: {}", name_limit(error));
                Error::Node { node: name.to_owned(), cause }
            })?;
        let (Some(input), Some(output), Some(errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three streams are piped")
        };
        let (keep, last_words) = watch::channel(Vec::new());
        let shows_errors = Arc::new(AtomicBool::new(false));
        tokio::spawn(keep_last_words(errors, keep, Arc::clone(&shows_errors)));
        let process = Process { child, label: label.to_owned(), last_words, shows_errors };
        Ok(Self {
            node,
            name: name.to_owned(),
            shared_site,
            interface: None,
            is_slow: false,
            has_small_agent: false,
            staged: HashMap::new(),
            silence_limit,
            reattachment: None,
            process,
            input: Box::new(input),
            output: BufReader::new(Box::new(output)),
        })
    }

    /// Agrees on keys with the agent, and encrypts all that follows.
    pub(super) async fn encrypt(mut self) -> Result<Self> {
        let (initiator, offer) = Initiator::new().map_err(Error::system("draw a key"))?;
        let Answer::Encrypting(answer) = self.ask(&Request::Encrypt(offer), 0).await? else {
            return Err(self.fault("its agent answered out of turn"));
        };
        let keys = initiator.finish(&answer).map_err(|error| self.fault(error.to_string()))?;
        let (output, input) = keys.encrypt(Box::new(self.output), self.input);
        Ok(Self { input, output: BufReader::new(output), ..self })
    }

    pub(super) async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        // In chunks, so that a slow link is not taken for a silent one.
        for chunk in bytes.chunks(CHUNK) {
            let write = async {
                self.input.write_all(chunk).await?;
                self.input.flush().await
            };
            let written = timeout(self.silence_limit, write).await;
            self.settle(written, self.silence_limit).await?;
        }
        Ok(())
    }

    pub(super) async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        self.write(&framing::encode(message).map_err(Error::system("describe the job to a node"))?).await
    }

    /// The next line that bears our mark, without it. All else is the chatter of a login.
    pub(super) async fn marked_line(&mut self, silence_limit: Duration) -> Result<String> {
        let search = async {
            loop {
                let mut line = Vec::new();
                if (&mut self.output).take(4096).read_until(b'\n', &mut line).await? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                if let Some(rest) = line.strip_prefix(MARK.as_bytes()) {
                    return Ok(printable(String::from_utf8_lossy(rest).trim_end()));
                }
            }
        };
        let found = timeout(silence_limit, search).await;
        self.settle(found, silence_limit).await
    }

    /// Sends a request whose work involves `bytes` of files, and waits for its answer.
    pub(crate) async fn ask(&mut self, request: &Request, bytes: u64) -> Result<Answer> {
        self.send(request).await?;
        self.answer(bytes).await
    }

    pub(crate) async fn start_ranks(&mut self) -> Result<()> {
        self.send(&Request::Start).await
    }

    pub(super) async fn answer(&mut self, bytes: u64) -> Result<Answer> {
        let silence_limit = self.patience_for(bytes);
        let read =
            async { framing::read(&mut self.output).await?.ok_or(io::ErrorKind::UnexpectedEof.into()) };
        let answer = timeout(silence_limit, read).await;
        self.settle(answer, silence_limit).await
    }

    pub(crate) fn expect_done(&self, answer: Answer) -> Result<()> {
        match answer {
            Answer::Done => Ok(()),
            Answer::Refused(Refusal { cause, bad_input: true }) => {
                Err(Error::Input(self.fault(cause).to_string()))
            }
            Answer::Refused(Refusal { cause, .. }) => Err(self.fault(cause)),
            _ => Err(self.fault("its agent answered out of turn")),
        }
    }

    /// Allows for files that move at no more than 100 kB/s.
    pub(super) fn patience_for(&self, bytes: u64) -> Duration {
        self.silence_limit.saturating_add(Duration::from_secs(bytes / 100_000))
    }

    pub(super) fn fault(&self, cause: impl Into<String>) -> Error {
        Error::Node { node: self.name.clone(), cause: cause.into() }
    }

    async fn settle<T>(
        &mut self,
        result: Result<io::Result<T>, Elapsed>,
        silence_limit: Duration,
    ) -> Result<T> {
        let cause = match result {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => self.process.explain_end(&error).await,
            Err(_) => self.process.describe(&format!("gave no answer within {} s", silence_limit.as_secs())),
        };
        Err(self.fault(with_remedy(cause)))
    }

    /// Hangs up, and gives the other side a moment to leave in good order.
    pub(crate) async fn close(self) {
        drop(self.input);
        self.process.reap().await;
    }
}

/// The local end of a connection: ssh, `srun`, or the agent itself. Dropping it kills it.
pub(crate) struct Process {
    child: Child,
    label: String,
    last_words: watch::Receiver<Vec<u8>>,
    /// Whether its standard error also goes to ours.
    pub(super) shows_errors: Arc<AtomicBool>,
}

impl Process {
    const TO_EXIT: Duration = Duration::from_secs(1);

    /// Why its streams failed with `error`.
    pub(crate) async fn explain_end(&mut self, error: &io::Error) -> String {
        let what = match timeout(Self::TO_EXIT, self.child.wait()).await {
            Ok(Ok(exit)) => format!("ended ({exit})"),
            _ => format!("broke off ({error})"),
        };
        let all_said = async { while self.last_words.changed().await.is_ok() {} };
        let _ = timeout(Duration::from_millis(100), all_said).await;
        self.describe(&what)
    }

    /// Whether it has exited as ssh does after an error of its own (ssh(1)), and not with the remote command's status.
    pub(crate) fn has_lost_connection(&mut self) -> bool {
        self.child.try_wait().is_ok_and(|exit| exit.and_then(|exit| exit.code()) == Some(255))
    }

    pub(crate) async fn reap(mut self) {
        let _ = timeout(Self::TO_EXIT, self.child.wait()).await;
    }

    pub(super) fn id(&self) -> Option<u32> {
        self.child.id()
    }

    pub(super) fn last_words(&self) -> LastWords {
        LastWords(self.last_words.clone())
    }

    fn describe(&self, what: &str) -> String {
        self.last_words().after(format!("{} {what}", self.label))
    }
}

/// The end of a process's standard error so far.
pub(super) struct LastWords(watch::Receiver<Vec<u8>>);

impl LastWords {
    /// Indented below `heading`.
    pub(super) fn after(&self, heading: String) -> String {
        let last_words = String::from_utf8_lossy(&self.0.borrow()).into_owned();
        let lines = last_words.lines().map(str::trim).filter(|line| !line.is_empty());
        lines.fold(heading, |text, line| format!("{text}\n  {}", printable(line)))
    }
}

async fn keep_last_words(mut errors: ChildStderr, keep: watch::Sender<Vec<u8>>, is_shown: Arc<AtomicBool>) {
    let mut chunk = [0; LAST_WORDS];
    while let Ok(length @ 1..) = errors.read(&mut chunk).await {
        if is_shown.load(Ordering::Relaxed) {
            let _ = io::Write::write_all(&mut io::stderr(), &chunk[..length]);
        }
        keep.send_modify(|kept| {
            kept.extend_from_slice(&chunk[..length]);
            kept.drain(..kept.len().saturating_sub(LAST_WORDS));
        });
    }
}
