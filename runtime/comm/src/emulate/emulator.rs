//! What a rank's delayed links share: a timer, and the rate limiters of its site.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use tierlink_control::{Session, name_limit};
use tierlink_topology::Level;
use tokio::sync::OnceCell;

use super::limiters::{Limiter, Limiters};
use crate::connect::{Connector, LimitersRequest};
use crate::timer::Timer;

/// The pause before the limiters are asked for again.
const RETRY: Duration = Duration::from_millis(20);

/// Each direction of a wire has a limiter of its own.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    In = 0,
    Out = 1,
}

/// Nothing is made until a link needs it.
pub(crate) struct Emulator {
    pub(super) session: Session,
    pub(super) connector: Arc<Connector>,
    timer: OnceCell<Arc<Timer>>,
    limiters: OnceCell<Arc<Limiters>>,
}

impl Emulator {
    pub fn new(session: Session, connector: Arc<Connector>) -> Self {
        Self { session, connector, timer: OnceCell::new(), limiters: OnceCell::new() }
    }

    /// Gives the limiters to another rank of this site.
    pub async fn share_limiters(self: Arc<Self>, request: LimitersRequest) -> io::Result<()> {
        request.answer(self.limiters().await?.as_fd()).await
    }

    pub(super) async fn timer(&self) -> io::Result<&Arc<Timer>> {
        self.timer.get_or_try_init(async || Timer::start().map_err(name_limit)).await
    }

    /// The limiter of the wire that joins this rank's site, cluster or node to the peer's. `None` where the pair is
    /// not emulated.
    pub(super) async fn limiter(&self, peer: usize, direction: Direction) -> io::Result<Option<Limiter>> {
        let policy = self.connector.policy();
        if !policy.emulates(peer) {
            return Ok(None);
        }
        let placement = self.session.placement();
        let (topology, here) = (placement.topology(), placement.location(policy.rank()));
        let (site, cluster) = (here.index(Level::Site), here.index(Level::Cluster));
        // The wires are numbered: the site's uplink, then each cluster's, then each node's.
        let (wire, stated) = match policy.level(peer) {
            None => (0, topology.uplink(site)),
            Some(Level::Site) => (1 + cluster, topology.site_network(site)),
            Some(_) => {
                (1 + topology.clusters().len() + here.index(Level::Node), topology.cluster_network(cluster))
            }
        };
        let limiters = self.limiters().await?.clone();
        Ok(Some(Limiter { limiters, index: 2 * wire + direction as usize, bandwidth: stated.bandwidth }))
    }

    async fn limiters(&self) -> io::Result<&Arc<Limiters>> {
        self.limiters.get_or_try_init(async || self.fetch_or_create_limiters().await.map(Arc::new)).await
    }

    /// Gets the limiters from the site's first rank that is not lost, or makes them if that is this one.
    async fn fetch_or_create_limiters(&self) -> io::Result<Limiters> {
        let (topology, policy) = (self.session.placement().topology(), self.connector.policy());
        let count = 2 * (1 + topology.clusters().len() + topology.nodes().len());
        for owner in (0..policy.rank()).filter(|&rank| policy.level(rank).is_some()) {
            let fetch = async {
                loop {
                    if let Ok(memory) = self.connector.request_limiters(owner).await {
                        return memory;
                    }
                    tokio::time::sleep(RETRY).await;
                }
            };
            let pair = self.connector.pair(owner);
            tokio::select! {
                biased;
                () = pair.forgotten() => {}
                memory = fetch => return Limiters::map(memory, count),
            }
        }
        Limiters::create(count)
    }
}
