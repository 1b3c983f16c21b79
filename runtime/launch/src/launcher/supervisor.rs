//! The launcher's work while the ranks run.
//!
//! The coordinator decides when and how the job ends. This carries its traffic, acts on its decisions, and
//! then waits for each agent's last output and files.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tierlink_control::{self as control, Coordinator};
use tierlink_topology::Placement;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, interval, sleep, sleep_until};

use super::agents::{AgentEvent, Agents};
use super::interruptions::{Demand, Interruption, Interruptions};
use super::records::Records;
use super::remote_folders::RemoteFolders;
use super::returns::Returns;
use super::suspension::Suspension;
use crate::console::{Console, Feedback, FeedbackSender, Stdin};
use crate::protocol::{Order, Refusal, Report, Stream, Writer};
use crate::remote::Connection;
use crate::{Error, Event, Job, NodeFolder, Outcome, Result, status};

/// How long a silent agent is waited for once its ranks' results no longer count. It is longer than an agent
/// takes to stop them.
const LAST_CHANCE: Duration = Duration::from_secs(3);

/// The job outlasts the user's signal, so that the ranks' handlers can still communicate, but ends this long before
/// the grace period does. A rank that is left then has time to save its trace before its agent kills it.
const BEFORE_KILL: Duration = Duration::from_millis(500);
/// Signals this close together are one request: `timeout` signals its child, and then the child's group.
const SAME_SIGNAL: Duration = Duration::from_millis(100);

const TICK: Duration = Duration::from_millis(100);

const KILLED_BY_SIGPIPE: u8 = 128 + libc::SIGPIPE as u8;

pub(super) struct Supervisor<'a> {
    job: &'a Job,
    report: &'a dyn Fn(Event),
    coordinator: Coordinator,
    decisions: UnboundedReceiver<control::Event>,
    agents: Agents,
    console: Console,
    send_feedback: FeedbackSender,
    stdin: Option<Stdin>,
    returns: Returns,
    remote_folders: RemoteFolders<'a>,
    /// The nodes that have not yet started all their ranks.
    unstarted: HashSet<usize>,
    /// The streams that have come back to their end.
    ended: HashSet<Writer>,
    log_failed: bool,
    /// The first thing that went wrong after the job had failed, such as a full disk for its outputs.
    later_failure: Option<String>,
    lost: BTreeSet<usize>,
    /// Nodes that failed while the job ran, and why. Those whose ranks had exited may still have owed output.
    failed_nodes: Vec<(usize, String)>,
    /// Nodes whose agents were told to end in a job that goes on. They are lost, whatever status their ranks choose.
    terminated: HashSet<usize>,
    suspension: Suspension,
    interruption: Option<Interruption>,
    /// When the user's signal was passed on to a job that was still running.
    signalled_at: Option<Instant>,
    reader_left: bool,
    over_since: Option<Instant>,
    outcome: Outcome,
}

impl<'a> Supervisor<'a> {
    pub(super) async fn start(
        job: &'a Job,
        placement: Arc<Placement>,
        (mut agents, nodes): (Agents, Vec<Connection>),
        console: Console,
        returns: Returns,
        send_feedback: FeedbackSender,
        report: &'a dyn Fn(Event),
    ) -> Result<Self> {
        let stdin =
            job.stdin_rank.map(|_| Stdin::forward(job.stdin_pipe.clone(), Arc::clone(&send_feedback)));
        let stdin = stdin.transpose().map_err(Error::limited("start a thread"))?;
        let (coordinator, decisions) = Coordinator::start(placement, &job.settings);
        for connection in nodes {
            let node = connection.node;
            let outbox = agents.start(connection).await;
            coordinator.connect_node(node, move |packet| outbox.send(Order::Control(packet)));
        }
        Ok(Self {
            job,
            report,
            coordinator,
            decisions,
            agents,
            console,
            send_feedback,
            stdin,
            returns,
            remote_folders: RemoteFolders::new(job),
            unstarted: job.placement.nodes().iter().copied().collect(),
            ended: HashSet::new(),
            log_failed: false,
            later_failure: None,
            lost: BTreeSet::new(),
            failed_nodes: Vec::new(),
            terminated: HashSet::new(),
            suspension: Suspension::default(),
            interruption: None,
            signalled_at: None,
            reader_left: false,
            over_since: None,
            outcome: Outcome::default(),
        })
    }

    pub(super) async fn run(
        mut self,
        records: Records,
        mut feedback: UnboundedReceiver<Feedback>,
        mut interruptions: Interruptions,
    ) -> Outcome {
        let _answers_inquiries = status::Server::start(self.coordinator.clone());
        let mut ticks = interval(TICK);
        while self.over_since.is_none() || !self.agents.all_done() {
            let job_ends_at = self.job_ends_at();
            tokio::select! {
                (node, event) = self.agents.next() => self.on_agent_event(node, event),
                Some((node, stored)) = self.returns.next_commit() => self.on_stored(node, stored),
                Some(decision) = self.decisions.recv() => self.on_decision(decision),
                Some(feedback) = feedback.recv() => self.on_feedback(feedback),
                demand = interruptions.next_demand() => self.on_demand(demand),
                () = self.suspension.due() => self.suspension.stop_launcher(&mut self.agents),
                _ = ticks.tick(), if self.over_since.is_some() => self.abandon_silent_agents(),
                () = sleep_until(job_ends_at), if self.is_answering_signal() => self.end_after_signal(),
            }
        }
        while let Some((node, stored)) = self.returns.next_commit().await {
            self.on_stored(node, stored);
        }
        let Self { agents, mut console, returns, remote_folders, mut outcome, interruption, .. } = self;
        agents.wait_for_exits().await;
        // If files stay on a node, the user should learn why.
        let cause = self.later_failure.filter(|_| remote_folders.is_anything_owed());
        let mut notes: Vec<_> = cause.into_iter().chain(remote_folders.close(&mut outcome).await).collect();
        let is_interrupted = interruption.is_some();
        let captured =
            finish_writing(console.close_output(), is_interrupted, &mut interruptions, &mut outcome).await;
        let mut logs_are_whole = captured.is_some() && self.unstarted.is_empty() && !self.log_failed;
        logs_are_whole &= note_failures(&mut feedback, &mut outcome);
        notes.extend(records.end(logs_are_whole, &mut outcome));
        let closing = console.close(notes, outcome.message.is_some());
        finish_writing(closing, is_interrupted || captured.is_none(), &mut interruptions, &mut outcome).await;
        note_failures(&mut feedback, &mut outcome);
        let (stdout, lost) = (captured.unwrap_or_default(), self.lost.into_iter().collect());
        Outcome { stdout, lost, returned: returns.into_outputs(), ..outcome }
    }

    fn on_agent_event(&mut self, node: usize, event: AgentEvent) {
        let name = self.name_of(node);
        let report = match event {
            AgentEvent::Report(report) => report,
            AgentEvent::Gone(cause) => {
                self.agents.dismiss(node);
                return self.node_failed(node, cause);
            }
        };
        match report {
            Report::Opened(folder) => {
                if let Some(path) = &folder {
                    (self.report)(Event::Opened(NodeFolder { node: name.to_owned(), path: path.into() }));
                }
                self.remote_folders.opened(node, folder.map(Into::into));
            }
            Report::Started => drop(self.unstarted.remove(&node)),
            Report::Control(packet) => self.coordinator.deliver(node, packet),
            Report::Exited(..) if self.terminated.contains(&node) => {}
            Report::Exited(rank, exit) if self.is_on(node, rank) => self.coordinator.exited(rank, exit),
            Report::Output(writer, bytes) if self.is_on(node, writer.rank) => {
                self.ended.extend(bytes.is_empty().then_some(writer));
                self.console.write(writer, bytes)
            }
            Report::Exited(..) | Report::Output(..) => {}
            Report::StdinTaken => self.stdin.iter().for_each(Stdin::chunk_taken),
            Report::StdinRead(length) => self.stdin.iter().for_each(|stdin| stdin.offer_read(length)),
            Report::Suspended => self.suspension.confirmed_by(node),
            Report::Warning(warning) => self.console.note(format!("warning: node {name}: {warning}")),
            Report::Terminated(signal) => self.on_terminated(node, signal),
            Report::Refused(Refusal { cause, bad_input }) => {
                self.fail(if bad_input { 2 } else { 1 }, format!("node {name}: {cause}"));
            }
            Report::Folder(entry) => self.store(|returns| returns.make_folder(node, name, &entry)),
            Report::File(entry) => self.store(|returns| returns.begin_file(node, name, &entry)),
            Report::FileData(bytes) => self.store(|returns| returns.data(node, &bytes)),
            Report::AllSent(matched) => {
                self.remote_folders.matched(&matched);
                self.returns.all_sent(node);
                self.on_stored(node, Ok(()));
            }
            Report::Cleared { remainder, has_returned } => {
                self.remote_folders.cleared(node, remainder, has_returned)
            }
            Report::Done => {
                self.agents.dismiss(node);
                if self.terminated.contains(&node) {
                    self.node_failed(node, "its agent was terminated".to_owned());
                }
            }
        }
    }

    /// Unless the job can do without the node, all ranks get the signal, and the time to save their work.
    fn on_terminated(&mut self, node: usize, signal: i32) {
        if self.interruption.is_some() || self.over_since.is_some() {
            return;
        }
        if self.coordinator.survives_losses() {
            self.terminated.insert(node);
        } else {
            let message = format!("the agent on node {} was terminated", self.name_of(node));
            self.on_interruption(Interruption {
                status: 1,
                message,
                signal: Some(signal),
                may_insist: false,
            });
        }
    }

    /// Takes a step that may wait for the disk.
    fn store(&mut self, step: impl FnOnce(&mut Returns) -> Result<(), String>) {
        let began = Instant::now();
        step(&mut self.returns).unwrap_or_else(|message| self.fail(1, message));
        if began.elapsed() > TICK {
            self.agents.overlook(began.elapsed());
        }
    }

    fn on_stored(&mut self, node: usize, stored: Result<(), String>) {
        stored.unwrap_or_else(|message| self.fail(1, message));
        if let Some(is_stored) = self.returns.verdict(node) {
            self.agents.send(node, Order::Stored(is_stored));
        }
    }

    fn on_decision(&mut self, decision: control::Event) {
        match decision {
            control::Event::Warning(warning) => self.console.note(format!("warning: {warning}")),
            control::Event::Sensor { rank, name, value } => {
                (self.report)(Event::Sensor { rank, name, value })
            }
            // However the ranks end after the user's signal, that is the cause. The agents have their orders.
            control::Event::Lost { .. } if self.signalled_at.is_some() => {}
            control::Event::Over { .. } if self.signalled_at.is_some() => self.end_after_signal(),
            control::Event::Lost { ranks, cause, message } => self.go_on_without(ranks, cause, message),
            control::Event::Over { status, message } => {
                // As in a shell, a writer that loses its reader is ended with no message.
                let message = message.filter(|_| !(self.reader_left && status == KILLED_BY_SIGPIPE));
                (self.outcome.status, self.outcome.message) = (status, message);
                self.over_since = Some(Instant::now());
                for (node, cause) in std::mem::take(&mut self.failed_nodes) {
                    self.output_lost(node, &cause);
                }
                self.agents.send_to_all(|| Order::Stop { signal: None, patiently: status == 0 });
            }
        }
    }

    fn go_on_without(&mut self, ranks: Vec<usize>, cause: String, message: String) {
        if self.job.warn_of_losses {
            self.console.note(format!("warning: {message}"));
        }
        self.lost.extend(&ranks);
        self.agents.send_to_all(|| Order::Kill(ranks.clone()));
        (self.report)(Event::Lost { ranks, cause, message });
    }

    fn on_feedback(&mut self, feedback: Feedback) {
        let nodes = self.job.placement.nodes();
        match feedback {
            Feedback::Credit(writer, bytes) => {
                self.agents.send(nodes[writer.rank], Order::Credit(writer, bytes))
            }
            Feedback::Closed(stream) => {
                self.reader_left = true;
                self.agents.send_to_all(|| Order::Close(stream));
            }
            Feedback::Failed(message) => self.fail(1, message),
            Feedback::LogFailed(message) => {
                self.log_failed = true;
                self.fail(1, message);
            }
            Feedback::Note(text) => self.console.note(text),
            Feedback::Stdin(order) => {
                if let Some(rank) = self.job.stdin_rank {
                    self.agents.send(nodes[rank], order);
                }
            }
        }
    }

    fn on_demand(&mut self, demand: Demand) {
        match demand {
            Demand::End(interruption) => {
                self.suspension.end(&self.agents);
                self.on_interruption(interruption);
            }
            Demand::Warn(signal) => {
                self.agents.send_to_all(|| Order::Warn(signal));
                if signal == libc::SIGUSR1 {
                    self.print_status();
                }
            }
            Demand::Suspend => self.suspension.begin(&self.agents),
            Demand::Resume => self.suspension.end(&self.agents),
        }
    }

    fn on_interruption(&mut self, interruption: Interruption) {
        if interruption.signal.is_some() && self.interruption.is_none() && self.over_since.is_none() {
            self.agents.send_to_all(|| Order::Stop { signal: interruption.signal, patiently: false });
            self.signalled_at = Some(Instant::now());
            self.interruption = Some(interruption);
            return;
        }
        let is_repeated = interruption.signal.is_some() && !interruption.may_insist;
        if self.signalled_at.is_some_and(|at| is_repeated || at.elapsed() < SAME_SIGNAL) {
            return;
        }
        self.fail(interruption.status, interruption.message.clone());
        if self.over_since.is_some() && self.interruption.is_none() {
            self.agents.send_to_all(|| Order::Stop { signal: interruption.signal, patiently: false });
        }
        // A second Ctrl-C waits for nothing.
        if self.interruption.is_some() && interruption.may_insist {
            self.agents.dismiss_all();
        }
        self.interruption.get_or_insert(interruption);
    }

    fn is_answering_signal(&self) -> bool {
        self.signalled_at.is_some() && self.over_since.is_none()
    }

    fn job_ends_at(&self) -> Instant {
        let grace = self.job.grace_period;
        let lasts = grace - BEFORE_KILL.min(grace / 4);
        self.signalled_at.filter(|_| !self.agents.all_done()).map_or_else(Instant::now, |at| at + lasts)
    }

    fn end_after_signal(&mut self) {
        if let Some(Interruption { status, message, .. }) = &self.interruption {
            self.coordinator.abort(*status, message.clone());
            self.outcome.fail(*status, message.clone());
        }
        self.over_since.get_or_insert_with(Instant::now);
    }

    fn print_status(&self) {
        let (coordinator, send_feedback) = (self.coordinator.clone(), Arc::clone(&self.send_feedback));
        tokio::spawn(async move {
            send_feedback(Feedback::Note(coordinator.status().await.to_string().trim_end().to_owned()));
        });
    }

    fn abandon_silent_agents(&mut self) {
        let Some(over_since) = self.over_since else { return };
        let timeout = self.job.settings.failure_timeout;
        let is_overdue = |&(node, last_heard): &(usize, Instant)| {
            let silence = last_heard.max(over_since).elapsed();
            let long = timeout.mul_f64(if self.counts(node) { 0.9 } else { 0.5 });
            let was_dead_already = over_since.saturating_duration_since(last_heard) >= long;
            was_dead_already
                || silence >= if self.counts(node) { timeout.max(LAST_CHANCE) } else { LAST_CHANCE }
        };
        for (node, _) in self.agents.last_heard().filter(is_overdue).collect::<Vec<_>>() {
            self.agents.abandon(node);
            self.node_failed(node, "it stopped answering".to_owned());
        }
    }

    fn node_failed(&mut self, node: usize, cause: String) {
        if self.over_since.is_some() {
            return self.output_lost(node, &cause);
        }
        self.coordinator.node_lost(node, cause.clone());
        self.failed_nodes.push((node, cause));
    }

    /// Decides whether a lost node fails the job. The coordinator ignores the loss, because it came
    /// after the node's ranks had exited.
    fn output_lost(&mut self, node: usize, cause: &str) {
        if !self.counts(node) {
            return;
        }
        let name = self.name_of(node);
        let mut ranks = self.job.placement.ranks_on(node).to_vec();
        ranks.retain(|rank| !self.lost.contains(rank));
        // The other ranks cannot make up for output that a rank had already written.
        let is_all_here =
            ranks.iter().all(|&rank| self.has_all_output(rank)) && !self.remote_folders.owes_files(node);
        if is_all_here
            && self.coordinator.survives_losses()
            && self.lost.len() + ranks.len() < self.job.placement.size()
        {
            let cause = format!("node {name} was lost after its ranks had exited: {cause}");
            self.go_on_without(ranks, cause.clone(), cause);
        } else {
            self.fail(1, format!("node {name} was lost before all its output had come back: {cause}"));
        }
    }

    fn has_all_output(&self, rank: usize) -> bool {
        let has_ended = |stream| self.ended.contains(&Writer { rank, stream });
        has_ended(Stream::Stdout) && (self.console.is_merged() || has_ended(Stream::Stderr))
    }

    /// Whether the job would succeed but for this node.
    fn counts(&self, node: usize) -> bool {
        self.outcome.status == 0
            && !self.job.placement.ranks_on(node).iter().all(|rank| self.lost.contains(rank))
    }

    /// Ends the job, or if it has ended with status 0, makes it a failure. The first cause wins.
    fn fail(&mut self, status: u8, message: String) {
        if self.outcome.status != 0 || self.signalled_at.is_some() {
            self.later_failure.get_or_insert_with(|| message.clone());
        }
        match self.over_since {
            None => self.coordinator.abort(status, message),
            Some(_) => self.outcome.fail(status, message),
        }
    }

    fn is_on(&self, node: usize, rank: usize) -> bool {
        self.job.placement.nodes().get(rank) == Some(&node)
    }

    fn name_of(&self, node: usize) -> &'a str {
        self.job.placement.topology().nodes()[node].name()
    }
}

/// A reader such as `less` may take its time, unless the user wants the job gone.
async fn finish_writing<T>(
    writing: impl Future<Output = T>,
    is_interrupted: bool,
    interruptions: &mut Interruptions,
    outcome: &mut Outcome,
) -> Option<T> {
    tokio::select! {
        written = writing => return Some(written),
        Interruption { status, message, .. } = interruptions.next() => outcome.fail(status, message),
        () = sleep(LAST_CHANCE), if is_interrupted => {}
    }
    None
}

/// Takes the console's last feedback, and returns whether the log files could be written.
fn note_failures(feedback: &mut UnboundedReceiver<Feedback>, outcome: &mut Outcome) -> bool {
    let mut are_logs_written = true;
    while let Ok(feedback) = feedback.try_recv() {
        are_logs_written &= !matches!(feedback, Feedback::LogFailed(_));
        if let Feedback::Failed(message) | Feedback::LogFailed(message) = feedback {
            outcome.fail(1, message);
        }
    }
    are_logs_written
}
