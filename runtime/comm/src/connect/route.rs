//! Which routes a pair of ranks may take, and how each is used. Both ranks work it out alike, so no peer can
//! negotiate weaker protection.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tierlink_control::{Encrypt, Session, Settings, Transport};
use tierlink_topology::{Figures, Level, Placement};

use super::error::StartError;

const HAS_CRYPTOGRAPHY: bool = cfg!(feature = "quic");
/// A short `--failure-timeout` must still leave a busy machine time for a handshake.
const LEAST_FAILURE_TIMEOUT: Duration = Duration::from_secs(5);

/// A way to reach a peer, best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Route {
    Unix,
    Quic,
    Tcp,
    Gateway,
    Launcher,
}

impl Route {
    pub(super) const WORST: Self = Self::Launcher;
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unix => "Unix socket",
            Self::Quic => "QUIC",
            Self::Tcp => "TCP",
            Self::Gateway => "gateway",
            Self::Launcher => "relay through the launcher",
        })
    }
}

pub(crate) struct RoutePolicy {
    rank: usize,
    placement: Arc<Placement>,
    settings: Settings,
    one_machine: bool,
}

impl RoutePolicy {
    pub(super) fn new(session: &Session) -> Result<Self, StartError> {
        let (rank, placement, settings) =
            (session.rank(), session.placement().clone(), session.settings().clone());
        let one_node =
            (0..placement.size()).all(|peer| placement.shared_level(rank, peer) == Some(Level::Node));
        let one_machine = one_node || session.in_process() || settings.emulate;
        let policy = Self { rank, placement, settings, one_machine };
        if !HAS_CRYPTOGRAPHY {
            if policy.settings.transport == Transport::Quic {
                return Err(StartError::NoCryptography("use --transport quic"));
            }
            if !one_machine && policy.peers().any(|peer| policy.wants_encryption(peer)) {
                return Err(StartError::NoCryptography(
                    "encrypt its traffic; enable the feature, or send plain text with --encrypt none \
                     (within one site, --encrypt wan)",
                ));
            }
        }
        Ok(policy)
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    /// Whether every rank runs on this machine, whatever the placement says.
    pub fn one_machine(&self) -> bool {
        self.one_machine
    }

    pub(super) fn is_peer(&self, rank: usize) -> bool {
        rank != self.rank && rank < self.placement.size()
    }

    /// Whether `route` is the first choice for any peer.
    pub(super) fn prefers_for_any(&self, route: Route) -> bool {
        self.peers().any(|peer| self.best_route(peer) == route)
    }

    /// The routes to try, in order. Never empty.
    pub fn routes(&self, peer: usize) -> &'static [Route] {
        use Route::{Gateway, Launcher, Quic, Tcp, Unix};
        let level = self.level(peer);
        match self.settings.transport {
            Transport::Quic => &[Quic],
            Transport::Tcp => &[Tcp, Gateway, Launcher],
            _ if self.one_machine && self.delays(peer) => &[Unix],
            // Containers on one node may not share abstract sockets.
            _ if level == Some(Level::Node) => &[Unix, Tcp, Launcher],
            _ if level.is_none() && self.encrypts(peer, Tcp) => &[Quic, Tcp, Gateway, Launcher],
            _ => &[Tcp, Gateway, Launcher],
        }
    }

    pub(super) fn best_route(&self, peer: usize) -> Route {
        self.routes(peer)[0]
    }

    /// Whether a connection over `route` is one that the engine polls, and not a stream connection.
    pub(super) fn is_polled(&self, peer: usize, route: Route) -> bool {
        matches!(route, Route::Unix | Route::Tcp) && self.level(peer).is_some() && !self.delays(peer)
    }

    pub fn encrypts(&self, peer: usize, route: Route) -> bool {
        HAS_CRYPTOGRAPHY
            && match route {
                Route::Unix => false,
                Route::Quic => true,
                Route::Tcp => self.wants_encryption(peer),
                // A relay may lie in another site even where the two ranks do not.
                Route::Gateway | Route::Launcher => self.settings.encrypt != Encrypt::None,
            }
    }

    /// Whether frames from `peer` are held back on purpose, by emulation or by seeded delays.
    pub fn delays(&self, peer: usize) -> bool {
        self.settings.delay_seed.is_some() || self.emulates(peer)
    }

    pub fn emulates(&self, peer: usize) -> bool {
        self.settings.emulate && self.level(peer) != Some(Level::Node)
    }

    /// The latency and bandwidth that the topology states for the way to `peer`.
    pub fn path(&self, peer: usize) -> Figures {
        self.placement.figures(self.rank, peer)
    }

    /// From this rank's site to any other, or zero if there is none.
    #[cfg(feature = "quic")]
    pub(super) fn least_latency_between_sites(&self) -> Duration {
        let (topology, own) = (self.placement.topology(), self.site(self.rank));
        let others = (0..topology.sites().len()).filter(|&site| site != own);
        others.map(|site| topology.between_sites(own, site).latency).min().unwrap_or_default()
    }

    pub(super) fn site(&self, rank: usize) -> usize {
        self.placement.location(rank).index(Level::Site)
    }

    /// How long a peer may take over a handshake, or stay out of reach.
    pub(super) fn failure_timeout(&self) -> Duration {
        self.settings.failure_timeout.max(LEAST_FAILURE_TIMEOUT)
    }

    /// The lowest level that this rank shares with `peer`, or `None` if they are in different sites.
    pub fn level(&self, peer: usize) -> Option<Level> {
        self.placement.shared_level(self.rank, peer)
    }

    fn wants_encryption(&self, peer: usize) -> bool {
        match self.settings.encrypt {
            // Two ranks of one node use loopback only if the whole job does. Otherwise a wrong address may lead anywhere.
            Encrypt::Auto => !(self.one_machine && self.level(peer) == Some(Level::Node)),
            Encrypt::Wan => self.level(peer).is_none(),
            Encrypt::None => false,
            _ => true,
        }
    }

    fn peers(&self) -> impl Iterator<Item = usize> {
        (0..self.placement.size()).filter(|&peer| peer != self.rank)
    }
}
