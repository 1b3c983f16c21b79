//! The calls that a rank makes to the coordinator.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use bytes::Bytes;
use tierlink_topology::Placement;
use tierlink_topology::measured::SiteTraffic;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Mutex, oneshot, watch};

use super::engine::RankEngine;
use super::state::{Hosting, SessionState};
use super::task::{Command, SessionTask};
use crate::auth::secret::Secret;
use crate::protocol::clock::{SlewedOffset, monotonic_nanos};
use crate::protocol::messages::{Allocation, Contribution, FromRank, JobConfig, ToRank};
use crate::settings::Settings;

/// A rank's connection to the coordinator. No method blocks, and any thread may call them.
#[derive(Clone)]
pub struct Session {
    state: Arc<SessionState>,
    commands: UnboundedSender<Command>,
    tunnelled: Arc<Mutex<UnboundedReceiver<(usize, Bytes)>>>,
    allocations: Arc<Mutex<UnboundedReceiver<(usize, Allocation)>>>,
}

/// A rank's addresses will never be known.
#[derive(Debug, thiserror::Error)]
#[error("the job has ended, or rank {0} has left it")]
pub struct NoAddresses(usize);

impl Session {
    /// Serves `inbox` on the current runtime, for as long as that lives.
    pub(crate) fn start(
        rank: usize,
        config: JobConfig,
        hosting: Hosting,
        inbox: UnboundedReceiver<ToRank>,
        send: impl Fn(FromRank) + Send + Sync + 'static,
    ) -> Self {
        let state = Arc::new(SessionState {
            rank,
            config,
            hosting,
            send: Box::new(send),
            traffic: Default::default(),
            progress: Default::default(),
            clock_offset: AtomicI64::new(0),
            clock: watch::Sender::new((hosting == Hosting::InProcess).then(|| SlewedOffset::new(0))),
            over: watch::Sender::new(false),
        });
        let (commands, command_queue) = unbounded_channel();
        let (tunnelled, tunnelled_queue) = unbounded_channel();
        let (allocations, allocation_queue) = unbounded_channel();
        tokio::spawn(SessionTask::new(state.clone(), tunnelled, allocations).run(inbox, command_queue));
        let (tunnelled, allocations) =
            (Arc::new(Mutex::new(tunnelled_queue)), Arc::new(Mutex::new(allocation_queue)));
        Self { state, commands, tunnelled, allocations }
    }

    /// Starts telling `engine` of notices, beginning with those that came earlier.
    pub fn attach(&self, engine: Arc<dyn RankEngine>) {
        let _ = self.commands.send(Command::Attach(engine));
    }

    /// This rank's number in the world.
    pub fn rank(&self) -> usize {
        self.state.rank
    }

    /// Where every rank is.
    pub fn placement(&self) -> &Arc<Placement> {
        &self.state.config.placement
    }

    /// The NUMA node that each rank of this node is bound to, by its local rank. It is the same for all of them, and
    /// empty unless an agent has bound them to several.
    pub fn numa_nodes(&self) -> &[u32] {
        &self.state.config.numa_nodes
    }

    /// What the user chose for the job.
    pub fn settings(&self) -> &Settings {
        &self.state.config.settings
    }

    /// The key that all ranks of the job hold.
    pub fn secret(&self) -> &Secret {
        &self.state.config.secret
    }

    /// Whether the job's ranks are threads of this process.
    pub fn in_process(&self) -> bool {
        self.state.hosting == Hosting::InProcess
    }

    /// Whether the launcher started this process. No other may be ended on the job's account.
    pub fn is_launched(&self) -> bool {
        self.state.hosting == Hosting::Launched
    }

    /// Waits until the coordinator's clock is known, or the job is over.
    pub async fn synchronise_clock(&self) {
        let (mut clock, mut over) = (self.state.clock.subscribe(), self.state.over.subscribe());
        tokio::select! {
            _ = clock.wait_for(Option::is_some) => {}
            _ = over.wait_for(|&over| over) => {}
        }
    }

    /// The coordinator's clock in nanoseconds. It never goes back.
    pub fn clock(&self) -> i64 {
        // The time is read under the lock, so that it is never from before the correction that applies to it.
        let offset = self.state.clock.borrow();
        let now = monotonic_nanos();
        now + offset.map_or(0, |offset| offset.at(now))
    }

    /// As [`Self::clock`], but takes no lock, and steps with each correction.
    pub fn stepping_clock(&self) -> i64 {
        monotonic_nanos() + self.clock_offset()
    }

    /// Nanoseconds to add to `CLOCK_MONOTONIC` to get the coordinator's, as well as is known so far.
    pub fn clock_offset(&self) -> i64 {
        self.state.clock_offset.load(Ordering::Relaxed)
    }

    /// Stores this rank's endpoint addresses for other ranks to look up, in place of any earlier ones.
    pub fn publish(&self, addresses: Bytes) {
        self.send(FromRank::Publish(addresses));
    }

    /// Waits until `rank` has published its addresses. Cancel safe.
    pub async fn lookup(&self, rank: usize) -> Result<Bytes, NoAddresses> {
        let (reply, addresses) = oneshot::channel();
        let _ = self.commands.send(Command::Lookup(rank, reply));
        addresses.await.map_err(|_| NoAddresses(rank))
    }

    /// Sends `body` by way of the coordinator, in order. The caller bounds how much is under way.
    pub fn tunnel(&self, to: usize, body: Bytes) {
        self.send(FromRank::Tunnelled { to, body });
    }

    /// The next data that a rank has sent by way of the coordinator, with that rank, or `None` once the session is over. Cancel safe.
    pub async fn next_tunnelled(&self) -> Option<(usize, Bytes)> {
        self.tunnelled.lock().await.recv().await
    }

    /// Says what part of the way to `site` this rank could use, from 1 down to 0 when it has nothing more to send.
    pub fn demand(&self, site: usize, demand: f64) {
        self.send(FromRank::Demand { site, demand });
    }

    /// Says what part of its share of the way to `site` has arrived while a link was full.
    pub fn report_bandwidth(&self, site: usize, part: f64) {
        self.send(FromRank::Measured { site, part });
    }

    /// The next site whose share or measured bandwidth has changed, with the change, or `None` once the session is over. Cancel safe.
    pub async fn next_allocation(&self) -> Option<(usize, Allocation)> {
        self.allocations.lock().await.recv().await
    }

    /// Sets how the job's status learns what this rank has sent to other sites. `read` must not block, nor hold the session.
    pub fn report_traffic_by(&self, read: impl Fn() -> Vec<SiteTraffic> + Send + Sync + 'static) {
        self.state.traffic.get_or_init(|| Box::new(read));
    }

    /// Shows `warning` to the user, once however many ranks give it.
    pub fn warn(&self, warning: String) {
        self.send(FromRank::Warn(warning));
    }

    /// Tells the user what is missing of the job's results. The job goes on, but ends with status 1.
    pub fn incomplete(&self, message: String) {
        self.send(FromRank::Incomplete(message));
    }

    /// Reports that no route leads to `peer`. The coordinator decides what follows.
    pub fn unreachable(&self, peer: usize, cause: String) {
        self.send(FromRank::Unreachable { peer, cause });
    }

    /// Takes back one call of [`Self::unreachable`], unless the coordinator has acted on it.
    pub fn reached(&self, peer: usize) {
        self.send(FromRank::Reached { peer });
    }

    /// Fails the job: at once, or if it survives losses, when the other ranks are done. Returns once the
    /// coordinator has the message, or is out of reach.
    pub async fn fail(&self, status: u8, message: String) {
        self.give_up(FromRank::Fail { status, message, abort: false }).await;
    }

    /// As [`Self::fail`], but ends even a job that survives losses.
    pub async fn abort(&self, status: u8, message: String) {
        self.give_up(FromRank::Fail { status, message, abort: true }).await;
    }

    /// Revokes the communicator of `context` on every rank.
    pub fn revoke(&self, context: u64) {
        self.send(FromRank::Revoke { context });
    }

    /// Gives this rank's value to an agreement, which ends in `Notice::Agreed`. All `members` must name the same `call`.
    pub fn agree(
        &self,
        (call, location): (&str, String),
        context: u64,
        round: u32,
        members: &[usize],
        value: u64,
    ) {
        let contribution = Contribution { value, call: call.to_owned(), location };
        self.send(FromRank::Agree {
            context,
            round,
            members: members.iter().copied().collect(),
            contribution,
        });
    }

    /// Reports a measure of the program's progress. Of values that come in a flood, only the last is sent.
    pub fn report_progress(&self, name: &str, value: f64) {
        self.state.progress.lock().report(name, value, &self.state.send);
    }

    /// Says that the program is done, having sent these numbers of messages to its peers.
    pub fn close(&self, sent: Vec<(usize, u64)>) {
        self.flush_progress();
        self.state.send_traffic();
        self.send(FromRank::Close { sent });
    }

    /// Says that all of `Notice::Drain` has arrived.
    pub fn finish(&self) {
        self.send(FromRank::Finish);
    }

    /// Leaves a job that goes on. [`Notice::Release`](crate::Notice::Release) follows.
    pub fn leave(&self) {
        self.flush_progress();
        self.state.send_traffic();
        let hosts_coordinator = self.state.hosting == Hosting::Standalone && self.rank() == 0;
        self.send(FromRank::Leave { hosts_coordinator });
    }

    async fn give_up(&self, message: FromRank) {
        // What follows from the end of the job, or from being cut off, is no failure of this rank's own.
        if self.state.is_over() {
            return;
        }
        self.flush_progress();
        self.send(message);
        let mut over = self.state.over.subscribe();
        let _ = tokio::time::timeout(self.settings().failure_timeout, over.wait_for(|&over| over)).await;
    }

    fn flush_progress(&self) {
        self.state.progress.lock().flush(&self.state.send);
    }

    fn send(&self, message: FromRank) {
        self.state.send(message);
    }
}

#[cfg(test)]
mod tests {
    use tierlink_topology::Topology;

    use super::*;

    /// A session whose messages go to the receiver.
    fn start() -> (Session, UnboundedReceiver<FromRank>) {
        let placement = Arc::new(Placement::new(Topology::single_node("node", 1), vec![0]).unwrap());
        let config = JobConfig {
            placement,
            settings: Settings::default(),
            secret: Secret::random().unwrap(),
            numa_nodes: Vec::new(),
        };
        let (sender, sent) = unbounded_channel();
        let send = move |message| drop(sender.send(message));
        (Session::start(0, config, Hosting::InProcess, unbounded_channel().1, send), sent)
    }

    #[tokio::test]
    async fn the_last_of_a_flood_of_progress_reports_goes_with_a_heartbeat_and_before_closing() {
        let (session, mut sent) = start();
        let flood = |last: u32| (0..=last).for_each(|step| session.report_progress("step", step.into()));
        let progress = |value| FromRank::Progress { name: "step".to_owned(), value };

        flood(10_000);
        assert!(sent.len() < 100);
        let heard = async { while sent.recv().await.unwrap() != progress(10_000.0) {} };
        tokio::time::timeout(std::time::Duration::from_secs(60), heard).await.unwrap();

        flood(20_000);
        session.close(Vec::new());
        let rest: Vec<FromRank> = std::iter::from_fn(|| sent.try_recv().ok()).collect();
        assert!(rest.ends_with(&[progress(20_000.0), FromRank::Close { sent: Vec::new() }]), "{rest:?}");
    }
}
