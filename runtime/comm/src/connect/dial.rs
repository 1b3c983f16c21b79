//! Gets a pair connected by the best route that works.
//!
//! A firewall that drops packets gives no answer to wait for, so the routes are raced: each has a head
//! start on the next, and the peer is asked to dial too. A worse route that wins is used until
//! a better one comes through.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::attempt::Client;
use super::error::name_limit;
use super::pair::{Pair, Pairs};
use super::route::Route;

const HEAD_START: Duration = Duration::from_millis(400);
/// A polled connection cannot replace one that a worse route has made, so it gets longer to succeed.
const HEAD_START_IF_POLLED: Duration = Duration::from_secs(3);
/// How long better routes are tried at a time, once a worse one works.
const UPGRADE_TIME: Duration = Duration::from_secs(5);
/// The longest pause between two such spells. A route that is blocked for good then costs next to nothing.
const SLOWEST_UPGRADE: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const SLOWEST_RETRY: Duration = Duration::from_millis(500);

pub(super) struct Dialer {
    client: Arc<Client>,
    pairs: Arc<Pairs>,
    runtime: Handle,
    /// For each other site, the fallback on which the last pair ended up: the next need not wait to try it.
    fallbacks: Mutex<FxHashMap<usize, Route>>,
}

impl Dialer {
    /// Its tasks run on the current runtime.
    pub fn new(client: Arc<Client>, pairs: Arc<Pairs>) -> Self {
        Self { client, pairs, runtime: Handle::current(), fallbacks: Mutex::default() }
    }

    /// Dials `peer` in the background, unless the pair has a healthy connection or is being dialled.
    pub fn dial(self: &Arc<Self>, peer: usize) {
        let pair = self.pairs.get_or_insert(peer);
        if self.client.policy.is_peer(peer) && pair.needs_connection() && pair.begin_dialling() {
            let dial = Dial { dialer: self.clone(), peer, pair, failures: Mutex::default() };
            self.runtime.spawn(Arc::new(dial).run());
        }
    }
}

/// The race of the routes to one peer.
struct Dial {
    dialer: Arc<Dialer>,
    peer: usize,
    pair: Arc<Pair>,
    /// Each route's latest.
    failures: Mutex<BTreeMap<Route, io::Error>>,
}

impl Dial {
    async fn run(self: Arc<Self>) {
        let Client { session, policy, .. } = &*self.dialer.client;
        let best = policy.best_route(self.peer);
        let is_reconnection = self.pair.route().is_some();
        let mut attempts = JoinSet::new();
        attempts.spawn(self.clone().keep_trying(best));
        let is_connected = tokio::select! {
            () = self.pair.as_good_as(Route::WORST) => true,
            () = self.start_fallbacks(&mut attempts) => false,
        };
        if !is_connected {
            session.unreachable(self.peer, self.explain_failure());
            // The coordinator waits for a login that is recovering from an outage, so the attempts go on.
            self.pair.as_good_as(Route::WORST).await;
            session.reached(self.peer);
        }
        // After an outage any route may be the first to come back, which deserves no warning.
        if !is_reconnection {
            self.report_fallback();
        }
        let _ = timeout(UPGRADE_TIME, self.pair.as_good_as(best)).await;
        self.report_fallback();
        self.pair.end_dialling();
        // A break while this dial was waiting for an upgrade could not start another.
        self.dialer.dial(self.peer);
        drop(attempts);
        self.seek_better_route(best).await;
    }

    /// Tries the routes that are better than the pair's from time to time, since what blocked them may pass. It ends when
    /// the connection breaks, for the next dial then takes over.
    async fn seek_better_route(self: Arc<Self>, best: Route) {
        let seek = async {
            let mut pause = UPGRADE_TIME;
            loop {
                sleep(pause).await;
                let routes = self.dialer.client.policy.routes(self.peer).iter();
                let better =
                    routes.filter(|&&route| Some(route) < self.pair.route() && !self.is_polled(route));
                let _attempts: JoinSet<()> = better.map(|&route| self.clone().keep_trying(route)).collect();
                sleep(UPGRADE_TIME).await;
                pause = (2 * pause).min(SLOWEST_UPGRADE);
            }
        };
        tokio::select! {
            () = self.pair.as_good_as(best) => self.report_fallback(),
            () = self.pair.worse_than(Route::WORST) => {}
            () = seek => {}
        }
    }

    /// Such a connection cannot replace a stream's.
    fn is_polled(&self, route: Route) -> bool {
        self.dialer.client.policy.is_polled(self.peer, route)
    }

    /// Asks the peer to dial back, and starts the other routes one by one. Returns when the last has had the
    /// failure timeout.
    async fn start_fallbacks(self: &Arc<Self>, attempts: &mut JoinSet<()>) {
        let Client { policy, directory, tunnels, .. } = &*self.dialer.client;
        let peer = self.peer;
        let routes = policy.routes(peer);
        let head_start = HEAD_START + 10 * policy.path(peer).latency;
        let known = self.dialer.fallbacks.lock().get(&self.site()).copied();

        // A Unix socket is found without the coordinator, which is not asked unless that takes long.
        if routes[0] == Route::Unix {
            sleep(head_start).await;
        }
        // The clock starts once the peer listens. If it never does, the coordinator says so.
        let _ = directory.lookup(peer).await;
        if known.is_none() {
            sleep(head_start / 4).await;
        }
        tunnels.ask_to_dial_back(peer);

        for (&before, &route) in routes.iter().zip(&routes[1..]) {
            if policy.one_machine() {
                // No firewall stands in the way here: a peer that has not refused is merely slow.
                while !self.failures.lock().contains_key(&before) {
                    sleep(head_start).await;
                }
            }
            if policy.is_polled(peer, before) {
                sleep(HEAD_START_IF_POLLED).await;
            } else if known.is_none_or(|known| known < route) {
                sleep(head_start).await;
            }
            attempts.spawn(self.clone().keep_trying(route));
        }
        sleep(policy.failure_timeout()).await;
    }

    /// Tries `route`, with exponential back-off, whenever the pair has nothing as good.
    async fn keep_trying(self: Arc<Self>, route: Route) {
        let mut pause = FIRST_RETRY;
        loop {
            self.pair.worse_than(route).await;
            tokio::select! {
                biased;
                () = self.pair.as_good_as(route) => continue,
                outcome = self.dialer.client.attempt(self.peer, route) => {
                    if let Err(error) = outcome {
                        let error = name_limit(error);
                        tracing::info!(self.peer, %route, %error, "an attempt to connect has failed");
                        self.pair.note_if_limit(route, &error);
                        self.failures.lock().insert(route, error);
                    }
                }
            }
            sleep(pause).await;
            pause = (2 * pause).min(SLOWEST_RETRY);
        }
    }

    /// Tells the user, and later dials to the same site, if the pair is not on its best route.
    fn report_fallback(&self) {
        let Client { session, policy, .. } = &*self.dialer.client;
        let Some(route) = self.pair.route() else { return };
        let is_best = route == policy.best_route(self.peer);
        let crosses_sites = policy.level(self.peer).is_none();
        if crosses_sites {
            let mut fallbacks = self.dialer.fallbacks.lock();
            if is_best {
                fallbacks.remove(&self.site());
            } else {
                fallbacks.insert(self.site(), route);
            }
        }
        if is_best {
            return;
        }
        // The same words from every rank, so that the launcher prints them once.
        let mut sites = [policy.rank(), self.peer].map(|rank| session.placement().location(rank).site());
        sites.sort_unstable();
        let place = if crosses_sites {
            format!("between sites {} and {}", sites[0], sites[1])
        } else {
            format!("within site {}", sites[0])
        };
        session.warn(match route {
            Route::Gateway => format!("some ranks cannot connect directly {place}; relaying through a gateway"),
            Route::Launcher => {
                format!("some ranks cannot connect directly {place}; relaying through the launcher, which is slower")
            }
            _ if crosses_sites => {
                format!("UDP seems to be blocked {place}; falling back from QUIC to TLS over TCP")
            }
            _ => format!("some ranks of one node cannot share memory {place}; falling back to TCP"),
        });
        if let Some(limit) = self.pair.limit() {
            session.warn(format!("some ranks have run into a limit {place}; {limit}"));
        }
    }

    fn explain_failure(&self) -> String {
        let failures = self.failures.lock();
        let explain = |route: &Route| match failures.get(route) {
            Some(error) => format!("{route}: {error}"),
            None => format!("{route}: no answer"),
        };
        let mut causes: Vec<_> = self.dialer.client.policy.routes(self.peer).iter().map(explain).collect();
        if let Some(limit) = self.pair.limit().filter(|limit| !causes.contains(limit)) {
            causes.insert(0, limit);
        }
        causes.join("; ")
    }

    fn site(&self) -> usize {
        self.dialer.client.policy.site(self.peer)
    }
}
