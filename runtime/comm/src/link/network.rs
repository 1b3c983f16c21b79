//! Makes links of the connections that [`connect`](crate::connect) yields, and tells the engine of them.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use bytes::Bytes;
use tierlink_control::Session;
use tierlink_topology::Placement;
use tierlink_topology::measured::SiteTraffic;

use super::kind::LinkKind;
use super::shared;
use super::stream::{self, StreamEvent, Streams};
use crate::connect::{Connector, Incoming, PolledConnection, StartError};
use crate::emulate::Emulator;

/// What tokio's thread tells the engine. A peer's `Connected` comes once, and before its `Frame`s.
pub(crate) enum LinkEvent {
    Connected {
        peer: usize,
        link: NewLink,
    },
    /// A frame has arrived on a stream.
    Frame {
        peer: usize,
        frame: Bytes,
    },
    /// A stream that had no room has some.
    Room,
}

/// A link that the engine has yet to attach.
pub(crate) enum NewLink {
    Polled(PolledConnection),
    Stream(stream::Sender),
}

impl From<StreamEvent> for LinkEvent {
    fn from(event: StreamEvent) -> Self {
        match event {
            StreamEvent::Opened { peer, sender } => Self::Connected { peer, link: NewLink::Stream(sender) },
            StreamEvent::Frame { peer, frame } => Self::Frame { peer, frame },
            StreamEvent::Room => Self::Room,
        }
    }
}

/// One rank's end of the job's network. Its tasks end with the runtime that started it.
pub(crate) struct Network {
    connector: Arc<Connector>,
    streams: Arc<Streams>,
}

impl Network {
    /// Starts to listen, on the current runtime, and connects to nobody. `bell` is the eventfd by which peers on
    /// this node wake this rank.
    pub fn start(
        session: &Session,
        bell: OwnedFd,
        notify: impl Fn(LinkEvent) + Clone + Send + Sync + 'static,
    ) -> Result<Self, StartError> {
        let sizes = shared::sizes(ranks_on_node(session.placement(), session.rank()));
        let (connector, mut incoming) = Connector::start(session, bell, sizes)?;
        let connector = Arc::new(connector);
        let emulator = Arc::new(Emulator::new(session.clone(), connector.clone()));
        let streams = Streams::new(connector.clone(), emulator.clone(), {
            let notify = notify.clone();
            move |event| notify(event.into())
        });
        let network = Self { connector, streams: streams.clone() };
        tokio::spawn(async move {
            while let Some(next) = incoming.recv().await {
                match next {
                    Incoming::Polled { peer, connection } => {
                        notify(LinkEvent::Connected { peer, link: NewLink::Polled(connection) });
                    }
                    Incoming::Stream { peer, connection } => streams.attach(peer, connection),
                    Incoming::LimitersRequest(request) => {
                        tokio::spawn(emulator.clone().share_limiters(request));
                    }
                }
            }
        });
        Ok(network)
    }

    /// Starts connecting to `peer`, from any thread. Both ranks get one [`LinkEvent::Connected`], whoever asks.
    pub fn connect(&self, peer: usize) {
        self.connector.dial(peer);
    }

    /// Drops everything held for a lost peer, and neither dials nor answers it again.
    pub fn forget(&self, peer: usize) {
        self.streams.forget(peer);
    }

    /// The link that is in use to `peer`, or that would be tried first.
    pub fn link_kind(&self, peer: usize) -> LinkKind {
        LinkKind::of(self.connector.policy(), peer, self.connector.route(peer))
    }

    /// What this rank has sent to each other site, by route.
    pub fn site_traffic(&self) -> Vec<SiteTraffic> {
        let policy = self.connector.policy();
        let site = |rank| policy.placement().location(rank).site().to_owned();
        let to_other_sites =
            self.streams.traffic().into_iter().filter(|&(peer, _)| policy.level(peer).is_none());
        SiteTraffic::merged(to_other_sites.map(|(peer, traffic)| SiteTraffic {
            from: site(policy.rank()),
            to: site(peer),
            route: self.link_kind(peer).to_string(),
            ..traffic
        }))
    }
}

pub(super) fn ranks_on_node(placement: &Placement, rank: usize) -> usize {
    placement.ranks_on(placement.nodes()[rank]).len()
}

#[cfg(test)]
mod tests;
