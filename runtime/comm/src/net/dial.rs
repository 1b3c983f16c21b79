//! Gets a pair connected by the best route that works.
//!
//! A firewall that drops packets gives no answer to wait for, so the routes are raced: each has a head
//! start on the next, and the peer is asked to dial too. A worse route that wins carries the frames until
//! a better one comes through.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tierlink_topology::Level;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::hub::Hub;
use super::pair::Pair;
use super::policy::Route;
use super::reach;

const HEAD_START: Duration = Duration::from_millis(400);
/// A link that the engine drives cannot replace one that is carried, so it gets longer to succeed.
const HEAD_START_OF_HANDOVER: Duration = Duration::from_secs(3);
/// How long better routes are still tried once a worse one works.
const UPGRADE_TIME: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const SLOWEST_RETRY: Duration = Duration::from_millis(500);

/// Dials `peer` in the background, unless the pair has a working link or is being dialled.
pub(super) fn start(hub: &Arc<Hub>, peer: usize) {
    let pair = hub.pair(peer);
    if hub.policy.is_peer(peer) && pair.needs_link() && pair.begin_dialling() {
        let dial = Dial { hub: hub.clone(), peer, pair, failures: Mutex::default() };
        hub.runtime.spawn(Arc::new(dial).run());
    }
}

struct Dial {
    hub: Arc<Hub>,
    peer: usize,
    pair: Arc<Pair>,
    failures: Mutex<BTreeMap<Route, String>>,
}

impl Dial {
    async fn run(self: Arc<Self>) {
        let best = self.hub.policy.best_route(self.peer);
        let is_repair = self.pair.route().is_some();
        let mut attempts = JoinSet::new();
        attempts.spawn(self.clone().keep_trying(best));
        let linked = tokio::select! {
            () = self.pair.as_good_as(Route::Launcher) => true,
            () = self.escalate(&mut attempts) => false,
        };
        if !linked {
            self.hub.session.unreachable(self.peer, self.explain_failure());
            // The coordinator waits for a login that is recovering from an outage, so the attempts go on.
            self.pair.as_good_as(Route::Launcher).await;
            self.hub.session.reached(self.peer);
        }
        // After an outage any route may be the first to come back, which is no news.
        if !is_repair {
            self.report_detour();
        }
        let _ = timeout(UPGRADE_TIME, self.pair.as_good_as(best)).await;
        self.report_detour();
        self.pair.end_dialling();
        // A break while this dial was waiting for an upgrade could not start another.
        start(&self.hub, self.peer);
    }

    /// Brings in the call-back and the other routes one by one. Returns when it is time to complain.
    async fn escalate(self: &Arc<Self>, attempts: &mut JoinSet<()>) {
        let (hub, policy, peer) = (&self.hub, &self.hub.policy, self.peer);
        let routes = policy.routes(peer);
        let head_start = HEAD_START + 10 * policy.figures(peer).latency;
        let known = hub.last_routes.lock().get(&self.site()).copied();

        // The clock starts once the peer is there. If it never comes, the coordinator says so.
        if routes[0] == Route::Unix {
            sleep(head_start).await;
        }
        let _ = hub.card_of(peer).await;
        if known.is_none() {
            sleep(head_start / 4).await;
        }
        hub.relay.ask_to_call_back(peer);

        for (&before, &route) in routes.iter().zip(&routes[1..]) {
            if policy.one_machine() {
                // No firewall stands in the way here: a peer that has not refused is merely slow.
                while !self.failures.lock().contains_key(&before) {
                    sleep(head_start).await;
                }
            }
            if policy.hands_over(peer, before) {
                sleep(HEAD_START_OF_HANDOVER).await;
            } else if known.is_none_or(|known| known < route) {
                sleep(head_start).await;
            }
            attempts.spawn(self.clone().keep_trying(route));
        }
        sleep(policy.patience()).await;
    }

    async fn keep_trying(self: Arc<Self>, route: Route) {
        let mut pause = FIRST_RETRY;
        loop {
            self.pair.worse_than(route).await;
            tokio::select! {
                biased;
                () = self.pair.as_good_as(route) => continue,
                outcome = reach::link(&self.hub, self.peer, route) => {
                    self.failures.lock().extend(outcome.err().map(|error| (route, error.to_string())));
                }
            }
            sleep(pause).await;
            pause = (2 * pause).min(SLOWEST_RETRY);
        }
    }

    /// Tells the user, and later dials to the same site, if the pair is not on its best route.
    fn report_detour(&self) {
        let (hub, peer) = (&self.hub, self.peer);
        let Some(route) = self.pair.route() else { return };
        let is_best = route == hub.policy.best_route(peer);
        if hub.policy.level(peer).is_none() {
            let mut last_routes = hub.last_routes.lock();
            if is_best {
                last_routes.remove(&self.site())
            } else {
                last_routes.insert(self.site(), route)
            };
        }
        if is_best {
            return;
        }
        // The same words from every rank, so that the launcher prints them once.
        let mut sites = [hub.rank(), peer].map(|rank| hub.session.placement().location(rank).site());
        sites.sort_unstable();
        let place = match hub.policy.level(peer) {
            None => format!("between sites {} and {}", sites[0], sites[1]),
            Some(_) => format!("within site {}", sites[0]),
        };
        hub.session.warn(match route {
            Route::Gateway => format!("some ranks cannot connect directly {place}; relaying through a gateway"),
            Route::Launcher => {
                format!("some ranks cannot connect directly {place}; relaying through the launcher, which is slower")
            }
            _ if hub.policy.level(peer).is_none() => {
                format!("UDP seems to be blocked {place}; falling back from QUIC to TLS over TCP")
            }
            _ => format!("some ranks of one node cannot share memory {place}; falling back to TCP"),
        });
    }

    fn explain_failure(&self) -> String {
        let failures = self.failures.lock();
        let explain = |route: &Route| {
            let name = match route {
                Route::Unix => "Unix socket",
                Route::Quic => "QUIC",
                Route::Tcp => "TCP",
                Route::Gateway => "gateway",
                Route::Launcher => "relay through the launcher",
            };
            format!("{name}: {}", failures.get(route).map_or("no answer", String::as_str))
        };
        self.hub.policy.routes(self.peer).iter().map(explain).collect::<Vec<_>>().join("; ")
    }

    fn site(&self) -> usize {
        self.hub.session.placement().location(self.peer).index(Level::Site)
    }
}
