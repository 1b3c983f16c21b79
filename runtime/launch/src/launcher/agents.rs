//! The launcher's view of its agents while the ranks run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use super::listener;
use crate::protocol::{Order, Report};
use crate::remote::{Connection, Connector};
use crate::wire::{Outbox, Wire};

pub(super) enum AgentEvent {
    Report(Report),
    /// The connection has ended, for this reason, before the agent was done.
    Gone(String),
}

struct Agent {
    outbox: Outbox<Order>,
    listener: AbortHandle,
    last_heard: Instant,
}

/// The agents that are not done yet, by node. Dropping it kills every connection.
pub(super) struct Agents {
    connector: Arc<Connector>,
    active: BTreeMap<usize, Agent>,
    listeners: JoinSet<()>,
    sender: UnboundedSender<(usize, AgentEvent)>,
    events: UnboundedReceiver<(usize, AgentEvent)>,
}

impl Agents {
    pub(super) fn new(connector: Arc<Connector>) -> Self {
        let (sender, events) = mpsc::unbounded_channel();
        Self { connector, active: BTreeMap::new(), listeners: JoinSet::new(), sender, events }
    }

    /// Tells a prepared agent to start its ranks.
    pub(super) async fn start(&mut self, mut connection: Connection) -> Outbox<Order> {
        // If the agent has died meanwhile, its listener says so.
        let _ = connection.start_ranks().await;
        let (node, connector, sender) = (connection.node, Arc::clone(&self.connector), self.sender.clone());
        let (wire, outbox) = Wire::new();
        let listener = self.listeners.spawn(async move {
            let tell = |event| drop(sender.send((node, event)));
            let listening =
                listener::listen(connector, connection, wire, |report| tell(AgentEvent::Report(report)));
            listening.await.unwrap_or_else(|cause| tell(AgentEvent::Gone(cause)));
        });
        self.active.insert(node, Agent { outbox: outbox.clone(), listener, last_heard: Instant::now() });
        outbox
    }

    /// Cancel safe.
    pub(super) async fn next(&mut self) -> (usize, AgentEvent) {
        loop {
            let (node, event) = self.events.recv().await.expect("we hold a sender");
            if let Some(agent) = self.active.get_mut(&node) {
                agent.last_heard = Instant::now();
                return (node, event);
            }
        }
    }

    pub(super) fn send(&self, node: usize, order: Order) {
        if let Some(agent) = self.active.get(&node) {
            agent.outbox.send(order);
        }
    }

    pub(super) fn send_to_all(&self, order: impl Fn() -> Order) {
        self.active.values().for_each(|agent| agent.outbox.send(order()));
    }

    pub(super) fn all_done(&self) -> bool {
        self.active.is_empty()
    }

    /// When each active agent was last heard from.
    pub(super) fn last_heard(&self) -> impl Iterator<Item = (usize, Instant)> {
        self.active.iter().map(|(&node, agent)| (node, agent.last_heard))
    }

    /// The launcher could not listen for this long, which is no silence of the agents.
    pub(super) fn overlook(&mut self, pause: Duration) {
        self.active.values_mut().for_each(|agent| agent.last_heard += pause);
    }

    /// Hangs up on an agent, which then kills its ranks and leaves.
    pub(super) fn dismiss(&mut self, node: usize) {
        if let Some(agent) = self.active.remove(&node) {
            agent.outbox.hang_up();
        }
    }

    pub(super) fn dismiss_all(&mut self) {
        std::mem::take(&mut self.active).values().for_each(|agent| agent.outbox.hang_up());
    }

    /// Kills the connection to an agent that does not answer.
    pub(super) fn abandon(&mut self, node: usize) {
        if let Some(agent) = self.active.remove(&node) {
            agent.listener.abort();
        }
    }

    /// Gives the dismissed agents a moment to leave, so that none outlives the launcher.
    pub(super) async fn wait_for_exits(mut self) {
        let all_left = async { while self.listeners.join_next().await.is_some() {} };
        let _ = tokio::time::timeout(Duration::from_secs(1), all_left).await;
    }
}
