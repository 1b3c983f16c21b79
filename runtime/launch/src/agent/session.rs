//! An agent's work from the start of its ranks to its own end.

use std::collections::VecDeque;
use std::future::ready;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use tierlink::internal::control::Relay;
use tokio::net::unix::pipe;
use tokio::signal::unix::{self as signals, SignalKind};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::FromLauncher;
use super::pipes::Pipes;
use super::ranks::Ranks;
use super::returns::Courier;
use super::workplace::Workplace;
use crate::protocol::{Assignment, Order, Refusal, Report, Returned};
use crate::wire::{self, Outbox};

/// After a failure, ranks that have joined the job end themselves within this time, saving their traces.
const TO_END_THEMSELVES: Duration = Duration::from_millis(400);
const AFTER_OUR_SIGNAL: Duration = Duration::from_millis(200);
/// For a program's own handler, after the user's Ctrl-C.
const AFTER_USERS_SIGNAL: Duration = Duration::from_secs(2);
/// What a rank leaves running, such as a `tee`, may be silent for this long after a success.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);
/// All the time that it has after a failure.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// The fields drop in this order: no file is removed while a rank could still write it.
struct Session<'a> {
    ranks: Ranks,
    pipes: Pipes,
    workplace: Workplace,
    assignment: &'a Assignment,
    relay: Relay,
    outbox: Outbox<Report>,
    /// Task and rank.
    unstarted: VecDeque<(usize, usize)>,
    /// Once the job is over: the signals still to send, and when.
    stopping: Option<VecDeque<(Instant, Signal)>>,
    is_patient: bool,
}

pub(super) async fn run(
    assignment: Assignment,
    workplace: Workplace,
    input: FromLauncher,
    output: pipe::Sender,
) -> io::Result<()> {
    let outbox = Outbox::start(output);
    let (inbox, mut orders) = mpsc::unbounded_channel();
    tokio::spawn(wire::receive(input, move |order| drop(inbox.send(order))));
    let mut session = Session::new(&assignment, workplace, outbox)?;
    let mut child_exits = signals::signal(SignalKind::child())?;
    let relay = session.relay.clone();
    let mut cut_off = std::pin::pin!(relay.cut_off());

    while session.stopping.is_none() || session.ranks.any_running() {
        let next_signal = session.stopping.as_ref().and_then(|signals| signals.front().copied());
        tokio::select! {
            order = orders.recv() => match order {
                Some(order) => session.obey(order),
                None => return Ok(()),
            },
            cause = &mut cut_off, if session.stopping.is_none() => return Err(io::Error::other(cause)),
            _ = child_exits.recv() => {
                session.ranks.exits().for_each(|(rank, exit)| session.outbox.send(Report::Exited(rank, exit)));
            }
            // One at a time, so that heartbeats flow while a thousand ranks start.
            () = tokio::task::yield_now(), if !session.unstarted.is_empty() => session.start_next(),
            () = sleep_until(next_signal.map_or_else(Instant::now, |(at, _)| at)), if next_signal.is_some() => {
                session.send_next_signal();
            }
        }
    }
    session.linger(&mut orders).await;
    session.finish().await?;
    // The launcher hangs up once it has read everything. Leaving sooner could lose the last reports.
    let hung_up = async { while orders.recv().await.is_some() {} };
    let _ = timeout(assignment.settings.failure_timeout, hung_up).await;
    Ok(())
}

impl<'a> Session<'a> {
    fn new(assignment: &'a Assignment, workplace: Workplace, outbox: Outbox<Report>) -> io::Result<Self> {
        let mut settings = assignment.settings.clone();
        if assignment.return_traces {
            settings.trace_dir = Some(workplace.trace_folder());
        }
        let (placement, secret, to_launcher) =
            (Arc::clone(&assignment.placement), assignment.secret.clone(), outbox.clone());
        let relay = Relay::start(assignment.node, placement, settings, secret, move |packet| {
            to_launcher.send(Report::Control(packet));
        })?;
        let tasks = assignment.tasks.iter().enumerate();
        Ok(Self {
            ranks: Ranks::default(),
            pipes: Pipes::new(outbox.clone()),
            workplace,
            assignment,
            relay,
            outbox,
            unstarted: tasks
                .flat_map(|(index, task)| task.ranks.iter().map(move |&rank| (index, rank)))
                .collect(),
            stopping: None,
            is_patient: false,
        })
    }

    fn start_next(&mut self) {
        let Some((task, rank)) = self.unstarted.pop_front() else { return };
        let mut command = self.workplace.command(task, &self.assignment.tasks[task]);
        command.envs(self.relay.environment(rank));
        let program = PathBuf::from(command.get_program());
        let reads_stdin = self.assignment.stdin_rank == Some(rank);
        let connected = self.pipes.connect(&mut command, rank, self.assignment.merge_streams, reads_stdin);
        match connected.and_then(|()| self.ranks.spawn(rank, command)) {
            Ok(pid) => {
                self.workplace.warden.watch(pid);
                self.relay.watch(rank, pid);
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
            Order::Control(packet) => self.relay.deliver(packet),
            Order::Stdin(chunk) => self.pipes.stdin(chunk),
            Order::Credit(writer, bytes) => self.pipes.credit(writer, bytes),
            Order::Close(stream) => self.pipes.close(stream),
            Order::Kill(ranks) => self.ranks.signal(Signal::KILL, |rank| ranks.contains(&rank)),
            Order::Stop { signal, patiently } => {
                self.is_patient = patiently;
                self.unstarted.clear();
                let now = Instant::now();
                let (signal, at, grace) = match signal.and_then(Signal::from_named_raw) {
                    Some(signal) => (signal, now, AFTER_USERS_SIGNAL),
                    None => (Signal::TERM, now + TO_END_THEMSELVES, AFTER_OUR_SIGNAL),
                };
                self.stopping = Some([(at, signal), (at + grace, Signal::KILL)].into());
            }
        }
    }

    fn send_next_signal(&mut self) {
        if let Some((_, signal)) = self.stopping.as_mut().and_then(VecDeque::pop_front) {
            self.ranks.signal(signal, |_| true);
            // A stopped process takes no signal but SIGKILL until it runs again.
            self.ranks.signal(Signal::CONT, |_| true);
        }
    }

    /// Waits for the output of what the ranks left running, but not for so long that we are taken for lost.
    async fn linger(&mut self, orders: &mut mpsc::UnboundedReceiver<Order>) {
        let began = Instant::now();
        loop {
            let most =
                if self.is_patient { self.assignment.settings.failure_timeout / 2 } else { LAST_WORDS };
            let left = (self.pipes.last_output().max(began) + LONGEST_SILENCE - began)
                .min(most)
                .saturating_sub(began.elapsed());
            tokio::select! {
                biased;
                () = self.pipes.ended() => return,
                () = ready(()), if left.is_zero() => break,
                order = orders.recv() => match order {
                    Some(order) => self.obey(order),
                    None => return,
                },
                () = sleep(left) => {}
            }
        }
        if self.is_patient {
            let warning = "a process that a rank left behind still held its output, and was killed";
            self.outbox.send(Report::Warning(warning.to_owned()));
        }
    }

    /// Kills what the ranks left running, returns their last output and their files, and cleans up.
    async fn finish(self) -> io::Result<()> {
        let Self { ranks, pipes, workplace, assignment, outbox, .. } = self;
        drop(ranks);
        let courier = Courier { outbox: &outbox, patience: assignment.settings.failure_timeout };
        pipes.drain(courier.patience).await?;
        if assignment.return_traces {
            courier.send(Returned::Trace, &workplace.trace_folder(), vec![PathBuf::new()]).await?;
        }
        if let Some(folder) = &assignment.private_folder {
            let names = folder.outputs.iter().map(PathBuf::from).collect();
            courier.send(Returned::Output, &workplace.private_folder(), names).await?;
        }
        drop(workplace);
        courier.report(Report::Done).await
    }
}

fn explain(cause: String, error: &io::Error) -> Refusal {
    match error.raw_os_error() {
        // The file itself was there a moment ago.
        Some(libc::ENOENT) => Refusal::input(format!("{cause}; the node lacks its interpreter or loader")),
        Some(libc::ENOEXEC | libc::EACCES | libc::E2BIG) | None => Refusal::input(cause),
        Some(libc::EMFILE) => Refusal::node(format!("{cause}; each rank takes three of `ulimit -Hn`")),
        Some(_) => Refusal::node(cause),
    }
}
