//! Where one pair of ranks stands: unconnected, handed to the engine, or carried.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::channel::Channel;
use super::policy::Route;

/// A peer that asks for a carrier this soon after one was chosen has merely not heard of it yet.
const NEWS_TRAVELS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Pair {
    standing: watch::Sender<Standing>,
    dialling: AtomicBool,
}

#[derive(Default)]
enum Standing {
    #[default]
    Unconnected,
    HandedOver(Route),
    Carried(Carried),
    Forgotten,
}

struct Carried {
    channel: Arc<Channel>,
    route: Route,
    /// Counts the pair's carriers from 1. The lower rank assigns it.
    epoch: u64,
    since: Instant,
    healthy: bool,
}

impl Standing {
    /// Whether dialling `route` could not improve matters.
    fn as_good_as(&self, route: Route) -> bool {
        match self {
            Self::Unconnected => false,
            Self::Carried(carried) => carried.healthy && carried.route <= route,
            Self::HandedOver(_) | Self::Forgotten => true,
        }
    }
}

impl Pair {
    pub(super) fn route(&self) -> Option<Route> {
        match &*self.standing.borrow() {
            Standing::HandedOver(route) | Standing::Carried(Carried { route, .. }) => Some(*route),
            Standing::Unconnected | Standing::Forgotten => None,
        }
    }

    pub(super) fn needs_link(&self) -> bool {
        !self.standing.borrow().as_good_as(Route::Launcher)
    }

    /// Returns false if this rank is dialling the peer already.
    pub(super) fn begin_dialling(&self) -> bool {
        !self.dialling.swap(true, Ordering::AcqRel)
    }

    pub(super) fn end_dialling(&self) {
        self.dialling.store(false, Ordering::Release);
    }

    /// Takes the pair for a link that the engine will drive. Only the first such call succeeds.
    pub(super) fn hand_over(&self, route: Route) -> bool {
        self.standing.send_if_modified(|standing| {
            let free = matches!(standing, Standing::Unconnected);
            if free {
                *standing = Standing::HandedOver(route);
            }
            free
        })
    }

    /// The lower rank's decision on a new carrier: its epoch, or `None` to keep what there is.
    pub(super) fn judge(&self, route: Route, peer_needs_link: bool) -> Option<u64> {
        match &*self.standing.borrow() {
            Standing::Unconnected => Some(1),
            Standing::Carried(old) => {
                let broken = !old.healthy || (peer_needs_link && old.since.elapsed() > NEWS_TRAVELS);
                (broken || route < old.route).then_some(old.epoch + 1)
            }
            Standing::HandedOver(_) | Standing::Forgotten => None,
        }
    }

    /// Moves the channel to a new carrier, unless a later one came first. Also says whether `open` made it.
    pub(super) fn adopt(
        &self,
        route: Route,
        epoch: u64,
        open: impl FnOnce() -> Channel,
    ) -> Option<(Arc<Channel>, bool)> {
        let mut adopted = None;
        self.standing.send_if_modified(|standing| {
            let (channel, is_new) = match standing {
                Standing::Unconnected => (Arc::new(open()), true),
                Standing::Carried(old) if old.epoch < epoch => (old.channel.clone(), false),
                _ => return false,
            };
            adopted = Some((channel.clone(), is_new));
            *standing =
                Standing::Carried(Carried { channel, route, epoch, since: Instant::now(), healthy: true });
            true
        });
        adopted
    }

    pub(super) fn set_health(&self, epoch: u64, healthy: bool) {
        self.standing.send_if_modified(|standing| match standing {
            Standing::Carried(carried) if carried.epoch == epoch => {
                std::mem::replace(&mut carried.healthy, healthy) != healthy
            }
            _ => false,
        });
    }

    pub(super) fn forget(&self) {
        if let Standing::Carried(carried) = self.standing.send_replace(Standing::Forgotten) {
            carried.channel.close();
        }
    }

    /// Waits until dialling `route` is pointless.
    pub(super) async fn as_good_as(&self, route: Route) {
        self.until(|standing| standing.as_good_as(route)).await;
    }

    pub(super) async fn worse_than(&self, route: Route) {
        self.until(|standing| !standing.as_good_as(route)).await;
    }

    /// Waits until the carrier of `epoch` is no longer the pair's.
    pub(super) async fn superseded(&self, epoch: u64) {
        self.until(|standing| !matches!(standing, Standing::Carried(carried) if carried.epoch == epoch))
            .await;
    }

    pub(super) async fn forgotten(&self) {
        self.until(|standing| matches!(standing, Standing::Forgotten)).await;
    }

    async fn until(&self, condition: impl FnMut(&Standing) -> bool) {
        // It fails only once the sender is gone, and `self` holds that.
        let _ = self.standing.subscribe().wait_for(condition).await;
    }
}
