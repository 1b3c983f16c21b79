//! What a rank's connections to other sites have in common: a path for each site, the order in which they write, and the
//! exchange with the coordinator that gives each path its [share](super::share).

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tierlink_control::Session;
use tierlink_topology::Figures;
use tokio::sync::Notify;

use super::uplink::{PathHandle, Uplink};
use crate::timer::{self, Timer};

/// A path asks for this multiple of what it has just sent, so that its share can grow as fast as in slow start.
const DEMAND_GAIN: f64 = 2.0;
/// A demand is told again when it has changed by this factor.
const NOTABLE_CHANGE: f64 = 1.4;
/// It is measured over a round trip, but no less than this, so that the coordinator hears little on short paths too.
const LEAST_PERIOD: f64 = 0.02;
/// A long wait is cut into such parts, since the rate may rise meanwhile.
const LONGEST_SLEEP: f64 = 0.01;

/// One rank's paths, by site.
pub(crate) struct Paths {
    session: Session,
    uplink: Arc<Mutex<Uplink>>,
    uplink_turn: Arc<tokio::sync::Mutex<()>>,
    by_site: Mutex<FxHashMap<usize, Arc<Pacer>>>,
    timer: tokio::sync::OnceCell<Arc<Timer>>,
}

impl Paths {
    /// Its tasks run on the current runtime.
    pub fn new(session: Session) -> Arc<Self> {
        let (uplink, uplink_turn, by_site, timer) = Default::default();
        Arc::new(Self { session, uplink, uplink_turn, by_site, timer })
    }

    /// The pacer for `site`. The way there has these stated `figures`, and begins with an uplink of that bandwidth.
    pub async fn to(self: &Arc<Self>, site: usize, figures: Figures, uplink: f64) -> io::Result<Arc<Pacer>> {
        let start = async || {
            Timer::start().inspect(|_| {
                tokio::spawn(self.clone().take_allocations());
                tokio::spawn(self.clone().report_measurements());
            })
        };
        let timer = self.timer.get_or_try_init(start).await?.clone();
        let open = || {
            let rtt = 2.0 * figures.latency.as_secs_f64();
            let path = PathHandle::add(&self.uplink, Instant::now(), figures.bandwidth, uplink, rtt);
            let (turn, has_sent) = Default::default();
            let pacer =
                Arc::new(Pacer { path, turn, uplink_turn: self.uplink_turn.clone(), timer, has_sent });
            tokio::spawn(pacer.clone().report_demand(self.session.clone(), site));
            pacer
        };
        Ok(self.by_site.lock().entry(site).or_insert_with(open).clone())
    }

    async fn take_allocations(self: Arc<Self>) {
        while let Some((site, allocation)) = self.session.next_allocation().await {
            if let Some(pacer) = self.by_site.lock().get(&site) {
                pacer.path.with(|path| path.on_allocation(Instant::now(), allocation));
            }
        }
    }

    async fn report_measurements(self: Arc<Self>) {
        let has_measured = self.uplink.lock().has_measured.clone();
        loop {
            has_measured.notified().await;
            for (&site, pacer) in &*self.by_site.lock() {
                if let Some(part) = pacer.path.with(|path| path.measured.take()) {
                    self.session.report_bandwidth(site, part);
                }
            }
        }
    }
}

/// Lets the connections to one site write in turn, at the path's rate.
pub(crate) struct Pacer {
    pub(super) path: PathHandle,
    /// Both locks are fair.
    turn: tokio::sync::Mutex<()>,
    uplink_turn: Arc<tokio::sync::Mutex<()>>,
    timer: Arc<Timer>,
    has_sent: Notify,
}

impl Pacer {
    /// Waits until so many bytes may be sent, and counts them as sent.
    pub(super) async fn admit(&self, bytes: f64) {
        self.has_sent.notify_one();
        let _turn = self.turn.lock().await;
        self.sleep_while(|now| self.path.with(|path| path.wait(now))).await;
        let _uplink_turn = self.uplink_turn.lock().await;
        self.sleep_while(|now| self.path.uplink_wait(now)).await;
        self.path.on_send(Instant::now(), bytes);
    }

    async fn sleep_while(&self, wait: impl Fn(Instant) -> f64) {
        while let nanoseconds @ 1.. = (wait(Instant::now()).min(LONGEST_SLEEP) * 1e9) as u64 {
            self.timer.sleep_until(timer::now() + nanoseconds).await;
        }
    }

    /// Tells the coordinator when each transfer begins, how much of the path it could use, and when it ends.
    async fn report_demand(self: Arc<Self>, session: Session, site: usize) {
        loop {
            self.has_sent.notified().await;
            if !self.path.with(|path| path.share.is_coordinated(Instant::now())) {
                continue;
            }
            self.path.with(|path| path.begin_transfer(Instant::now()));
            let mut told = 1.0;
            session.demand(site, told);
            while let Some(demand) = self.measure_demand().await {
                if !(told / NOTABLE_CHANGE..told * NOTABLE_CHANGE).contains(&demand) {
                    told = demand;
                    session.demand(site, demand);
                }
            }
            session.demand(site, 0.0);
            self.path.with(|path| path.share.end_transfer());
        }
    }

    /// The part of the path that the rank wants, after watching it for a period. `None` if it had no bulk to send.
    async fn measure_demand(&self) -> Option<f64> {
        let (before, period) = self.path.with(|path| (path.sent_bytes(), path.min_rtt.max(LEAST_PERIOD)));
        std::pin::pin!(self.has_sent.notified()).enable();
        tokio::time::sleep(Duration::from_secs_f64(period)).await;
        // A writer that waits out a debt wants all that it can get.
        let is_waiting = self.turn.try_lock().is_err();
        let has_sent = std::pin::pin!(self.has_sent.notified()).enable();
        let now = Instant::now();
        let used = self.path.with(|path| {
            let used = (path.sent_bytes() - before) / (period * path.rate(now));
            if is_waiting { used.max(path.share.at(now)) } else { used }
        });
        (has_sent || is_waiting).then(|| (DEMAND_GAIN * used).min(1.0))
    }
}
