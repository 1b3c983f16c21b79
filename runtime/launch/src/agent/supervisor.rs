//! An agent's work from the start of its ranks to its own end.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use tierlink_control::AgentServer;
use tierlink_topology::text::printable;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::job_folder::JobFolder;
use super::orphans::{self, Orphan};
use super::pipes::Pipes;
use super::ranks::{Handled, Ranks};
use super::reattach;
use super::returns::{CutOff, FileSender};
use super::setup::NodeSetup;
use crate::encryption::stream::{Reader, Writer};
use crate::os;
use crate::protocol::{Assignment, Executable, Order, Refusal, Report, Returned};
use crate::signals::{Listener, WARNINGS};
use crate::wire::{Outbox, Wire};

/// After a failure, ranks that have joined the job end themselves within this time, saving their traces.
const TO_END_THEMSELVES: Duration = Duration::from_millis(400);
const AFTER_OUR_SIGNAL: Duration = Duration::from_millis(200);
/// How long a process that a rank leaves running, such as a `tee`, may go on after a failure.
const LAST_WORDS: Duration = Duration::from_millis(200);
/// Only a parent is told of an exit, so other processes are looked for this often.
const ORPHAN_POLL: Duration = Duration::from_millis(20);

/// The fields drop in this order: no file is removed while a rank could still write it.
struct RankSupervisor<'a> {
    ranks: Ranks,
    pipes: Pipes,
    setup: NodeSetup,
    assignment: &'a Assignment,
    control: AgentServer,
    outbox: Outbox<Report>,
    /// Task and rank.
    unstarted: VecDeque<(usize, usize)>,
    /// Once the job is over: the signals still to send, and when.
    stopping: Option<VecDeque<(Instant, Signal)>>,
    /// Once the user's signal has been passed on.
    grace_period_ends: Option<Instant>,
    is_patient: bool,
    is_suspended: bool,
}

pub(super) async fn run(
    assignment: Assignment,
    setup: NodeSetup,
    login: (Reader, Writer),
    listener: Option<reattach::Listener>,
) -> io::Result<()> {
    let (wire, outbox) = Wire::new();
    let (inbox, mut orders) = mpsc::unbounded_channel();
    tokio::spawn(reattach::carry(wire, login, listener, move |order| drop(inbox.send(order))));
    let mut supervisor = RankSupervisor::new(&assignment, setup, outbox)?;
    // A batch system may signal the agent alone, since that is the process which it started.
    // One that shares the launcher's terminal was told to ignore the signals from there.
    let unless_ignored = [libc::SIGINT, libc::SIGHUP].into_iter().filter(|&signal| !os::ignores(signal));
    let mut signals =
        Listener::new([libc::SIGTERM, libc::SIGCHLD].into_iter().chain(WARNINGS).chain(unless_ignored))?;
    let control = supervisor.control.clone();
    let mut cut_off = std::pin::pin!(control.cut_off());

    while supervisor.stopping.is_none() || supervisor.ranks.any_running() {
        let next_signal = supervisor.stopping.as_ref().and_then(|signals| signals.front().copied());
        tokio::select! {
            order = orders.recv() => match order {
                Some(order) => supervisor.obey(order),
                None => return Ok(()),
            },
            cause = &mut cut_off, if supervisor.stopping.is_none() => return Err(io::Error::other(cause)),
            signal = signals.next() => supervisor.on_signal(signal),
            // One at a time, so that heartbeats flow while a thousand ranks start.
            () = tokio::task::yield_now(), if supervisor.may_start_next() => supervisor.start_next(),
            () = sleep_until(next_signal.map_or_else(Instant::now, |(at, _)| at)), if next_signal.is_some() => {
                supervisor.send_next_signal();
            }
        }
    }
    supervisor.linger(&mut orders).await;
    supervisor.finish(&mut orders).await?;
    // The launcher hangs up once it has read everything. Leaving sooner could lose the last reports.
    let hung_up = async { while orders.recv().await.is_some() {} };
    let _ = timeout(assignment.settings.failure_timeout, hung_up).await;
    Ok(())
}

impl<'a> RankSupervisor<'a> {
    fn new(assignment: &'a Assignment, setup: NodeSetup, outbox: Outbox<Report>) -> io::Result<Self> {
        let mut settings = assignment.settings.clone();
        if assignment.return_traces {
            settings.trace_dir = setup.folder.as_ref().map(JobFolder::traces);
        }
        outbox.send(Report::Opened(setup.folder.as_ref().map(|folder| folder.root().into())));
        setup.reaper.expect_ranks();
        let (placement, secret, to_launcher) =
            (Arc::clone(&assignment.placement), assignment.secret.clone(), outbox.clone());
        let numa_nodes = setup.cpus.numa_nodes.clone();
        let control =
            AgentServer::start(assignment.node, placement, settings, secret, numa_nodes, move |packet| {
                to_launcher.send(Report::Control(packet));
            })?;
        let tasks = assignment.tasks.iter().enumerate();
        Ok(Self {
            ranks: Ranks::new(),
            pipes: Pipes::new(outbox.clone()),
            setup,
            assignment,
            control,
            outbox,
            unstarted: tasks
                .flat_map(|(index, task)| task.ranks.iter().map(move |&rank| (index, rank)))
                .collect(),
            stopping: None,
            grace_period_ends: None,
            is_patient: false,
            is_suspended: false,
        })
    }

    fn may_start_next(&self) -> bool {
        !self.unstarted.is_empty() && !self.is_suspended
    }

    fn start_next(&mut self) {
        let Some((task, rank)) = self.unstarted.pop_front() else { return };
        let mut command = self.setup.command(task);
        command.envs(self.control.environment(rank));
        self.setup.cpus.bind(rank, &mut command);
        let program = PathBuf::from(command.get_program());
        let reads_stdin = self.assignment.stdin_rank == Some(rank);
        // tierlink's own commands write whole lines anyway, and are told in another way when to draw progress bars.
        let is_own = matches!(self.assignment.tasks[task].executable, Executable::Agent);
        let terminal = self.assignment.terminal.filter(|_| !is_own);
        let connected =
            self.pipes.connect(&mut command, rank, self.assignment.merge_streams, terminal, reads_stdin);
        match connected.and_then(|()| self.ranks.spawn(rank, command)) {
            Ok(pid) => {
                self.setup.reaper.watch(pid);
                self.control.watch(rank, pid);
                if self.unstarted.is_empty() {
                    self.outbox.send(Report::Started);
                }
            }
            Err(error) => {
                self.unstarted.clear();
                let cause = format!("cannot start {} as rank {rank}: {error}", program.display());
                self.outbox.send(Report::Refused(explain(cause, &error)));
            }
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Control(packet) => self.control.deliver(packet),
            Order::Stdin(chunk) => self.pipes.stdin(chunk),
            Order::StdinOffer(chunk) => self.pipes.offer_stdin(chunk),
            Order::Credit(writer, bytes) => self.pipes.credit(writer, bytes),
            Order::Close(stream) => self.pipes.close(stream),
            Order::Kill(ranks) => self.ranks.signal_groups(Signal::KILL, |rank| ranks.contains(&rank)),
            Order::Warn(signal) => self.warn(signal),
            Order::Suspend => {
                self.set_suspended(true);
                self.outbox.send(Report::Suspended);
            }
            Order::Resume => self.set_suspended(false),
            Order::Stored(_) => {}
            Order::Stop { signal, patiently } => {
                self.is_patient = patiently;
                self.stop(signal);
            }
        }
    }

    fn on_signal(&mut self, signal: i32) {
        match signal {
            libc::SIGCHLD => {
                self.ranks.exits().for_each(|(rank, exit)| self.outbox.send(Report::Exited(rank, exit)))
            }
            libc::SIGTERM | libc::SIGINT | libc::SIGHUP => {
                self.outbox.send(Report::Terminated(signal));
                self.stop(Some(signal));
            }
            _ => self.warn(signal),
        }
    }

    fn warn(&self, signal: i32) {
        if let Some(signal) = Signal::from_named_raw(signal) {
            self.ranks.signal_each(|handled| handled.includes(signal).then_some(signal));
        }
    }

    fn set_suspended(&mut self, is_suspended: bool) {
        self.is_suspended = is_suspended;
        self.control.set_suspended(is_suspended);
        self.ranks.signal_all(if is_suspended { Signal::STOP } else { Signal::CONT });
    }

    /// Begins to end the ranks, with the user's `signal` if there is one. A later cause does not hurry them.
    fn stop(&mut self, signal: Option<i32>) {
        if self.stopping.is_some() {
            return;
        }
        self.unstarted.clear();
        let now = Instant::now();
        let (signal, at, grace) = match signal.and_then(Signal::from_named_raw) {
            Some(signal) => {
                self.control.begin_grace_period();
                self.grace_period_ends = Some(now + self.assignment.grace_period);
                (signal, now, self.assignment.grace_period)
            }
            None => (Signal::TERM, now + TO_END_THEMSELVES, AFTER_OUR_SIGNAL),
        };
        self.stopping = Some([(at, signal), (at + grace, Signal::KILL)].into());
    }

    fn send_next_signal(&mut self) {
        if let Some((_, signal)) = self.stopping.as_mut().and_then(VecDeque::pop_front) {
            if signal == Signal::HUP {
                // SIGTERM is what programs save their work on, unless they have chosen otherwise.
                let prefers_hangup =
                    |handled: Handled| handled.includes(signal) && !handled.includes(Signal::TERM);
                self.ranks
                    .signal_each(|handled| Some(if prefers_hangup(handled) { signal } else { Signal::TERM }));
            } else {
                self.ranks.signal_all(signal);
            }
            // A stopped process takes no signal but SIGKILL until it runs again.
            self.ranks.signal_all(Signal::CONT);
        }
    }

    /// Waits for what the ranks left running, which may still be writing their results. If that takes too long, a job
    /// that had succeeded fails.
    async fn linger(&mut self, orders: &mut mpsc::UnboundedReceiver<Order>) {
        let (began, silence_limit) = (Instant::now(), self.assignment.settings.failure_timeout);
        self.pipes.extend_credit();
        loop {
            let have_ended = self.pipes.have_ended();
            // A wrapper script dies of the user's signal at once, while the program in it is still saving its work.
            let is_in_grace_period = self.grace_period_ends.is_some_and(|at| Instant::now() < at);
            if have_ended && !((self.is_patient || is_in_grace_period) && self.orphan().is_some()) {
                return;
            }
            if !is_in_grace_period
                && began.elapsed() >= if self.is_patient { silence_limit } else { LAST_WORDS }
            {
                break;
            }
            tokio::select! {
                () = self.pipes.ended(), if !have_ended => {}
                order = orders.recv() => match order {
                    Some(order) => self.obey(order),
                    None => return,
                },
                () = sleep(ORPHAN_POLL) => {}
            }
        }
        if !self.is_patient {
            return;
        }
        let process = match (self.orphan(), self.pipes.have_ended()) {
            (Some(Orphan::Attached(process)), _) => process.to_string(),
            (_, false) => "a process that holds its output".to_owned(),
            (Some(Orphan::Daemon(process)), true) => {
                let warning =
                    format!("{process} has a session of its own, and is left running; it may still write");
                return self.outbox.send(Report::Warning(printable(&warning)));
            }
            (None, true) => return,
        };
        let cause = format!(
            "a rank left behind {process}, which had not ended {} s later (--failure-timeout), so its output may \
             be incomplete; let the rank wait for it or kill it",
            silence_limit.as_secs_f64()
        );
        self.outbox.send(Report::Refused(Refusal::node(printable(&cause))));
    }

    fn orphan(&self) -> Option<Orphan> {
        if self.assignment.ignores_daemons {
            return orphans::at_work(&self.ranks, false)
                .filter(|orphan| matches!(orphan, Orphan::Attached(_)));
        }
        // Whatever may still write in the private folder must end before the folder is read.
        orphans::at_work(&self.ranks, self.assignment.private_folder.is_some())
    }

    /// Kills what the ranks left running, returns their last output and their files, and cleans up.
    async fn finish(self, orders: &mut mpsc::UnboundedReceiver<Order>) -> io::Result<()> {
        let Self { ranks, pipes, mut setup, assignment, outbox, .. } = self;
        drop(ranks);
        let (silence_limit, folder) = (assignment.settings.failure_timeout, setup.folder.take());
        // The ranks' ids are free again, so the reaper must not use them.
        drop(setup);
        pipes.drain(silence_limit).await?;
        let mut sender = FileSender::new(&outbox, silence_limit);
        if let Some(mut folder) = folder {
            if assignment.return_traces {
                sender.send(Returned::Trace, &folder.traces(), vec![PathBuf::new()]).await?;
            }
            let outputs = assignment.private_folder.as_ref().map_or(&[][..], |private| &private.outputs);
            let matched = sender.send_outputs(&folder.work(), outputs).await?;
            sender.report(Report::AllSent(matched)).await?;
            let is_stored = verdict(orders, silence_limit).await?;
            let stored = sender.take_sent().filter(|_| is_stored);
            let has_returned = stored.is_some();
            folder.note_copied(stored.unwrap_or_default());
            let remainder = spawn_blocking(move || folder.clear()).await?;
            sender.report(Report::Cleared { remainder, has_returned }).await?;
        }
        Ok(sender.report(Report::Done).await?)
    }
}

/// Waits for [`Order::Stored`]. The launcher's disk may take any time, as long as its heartbeats come.
async fn verdict(orders: &mut mpsc::UnboundedReceiver<Order>, silence_limit: Duration) -> io::Result<bool> {
    loop {
        match timeout(silence_limit, orders.recv()).await.map_err(|_| CutOff)? {
            Some(Order::Stored(is_stored)) => return Ok(is_stored),
            Some(_) => {}
            None => return Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}

fn explain(cause: String, error: &io::Error) -> Refusal {
    match error.raw_os_error() {
        // The file itself was there a moment ago.
        Some(libc::ENOENT) => Refusal::input(format!("{cause}; the node lacks its interpreter or loader")),
        Some(libc::ENOEXEC | libc::EACCES | libc::E2BIG) | None => Refusal::input(cause),
        Some(libc::EMFILE) => Refusal::node(format!("{cause}; each rank takes three of `ulimit -Hn`")),
        Some(libc::EAGAIN) => {
            Refusal::node(format!("{cause}; each rank and its threads count towards `ulimit -u`"))
        }
        Some(_) => Refusal::node(cause),
    }
}
