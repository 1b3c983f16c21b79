//! Ctrl-Z: the launcher stops itself once the agents have stopped their ranks.

use std::collections::HashSet;
use std::future::pending;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::agents::Agents;
use crate::os;
use crate::protocol::Order;

/// The user gets the shell back after this long, even if an agent has not answered.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Suspension {
    /// While one is under way: the nodes that have not confirmed it, and until when they are waited for.
    awaited: Option<(HashSet<usize>, Instant)>,
}

impl Suspension {
    pub(super) fn begin(&mut self, agents: &Agents) {
        agents.send_to_all(|| Order::Suspend);
        let nodes = agents.last_heard().map(|(node, _)| node).collect();
        self.awaited = Some((nodes, Instant::now() + LONGEST_WAIT));
    }

    pub(super) fn confirmed_by(&mut self, node: usize) {
        if let Some((nodes, _)) = &mut self.awaited {
            nodes.remove(&node);
        }
    }

    /// Waits until it is time for [`Self::stop_launcher`]. Cancel safe.
    pub(super) async fn due(&self) {
        match &self.awaited {
            None => pending().await,
            Some((nodes, _)) if nodes.is_empty() => {}
            Some((_, deadline)) => sleep_until(*deadline).await,
        }
    }

    /// Returns when the job has been told to go on.
    pub(super) fn stop_launcher(&mut self, agents: &mut Agents) {
        let began = Instant::now();
        os::stop_self();
        agents.overlook(began.elapsed());
        self.end(agents);
    }

    pub(super) fn end(&mut self, agents: &Agents) {
        if self.awaited.take().is_some() {
            agents.send_to_all(|| Order::Resume);
        }
    }
}
