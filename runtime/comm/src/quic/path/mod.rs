//! The rate at which a rank sends to one site, over all its connections there. No I/O and no clock.
//!
//! A collective is over in a few dozen round trips, so there is no time for slow start. The rate begins at the bandwidth
//! that the topology states, and changes only as follows:
//!
//! | signal | answer |
//! | --- | --- |
//! | A [probe](super::probe) gets more through | The rate rises to that |
//! | A standing queue after such a rise | The rise is taken back as far as it was too much |
//! | Loss that chance does not explain | Bursts shrink to fit the queue, and the job's ranks begin to [share](super::share) |
//! | More loss, behind a standing queue or heavy | The rate falls to just under what arrives |
//! | That again, behind a standing queue | Other flows want the link. The rate falls by a fifth each time and probes get small and rare, much as in TCP |
//! | The share falls just after a cut | The job's own ranks caused the loss, so the cut is undone |
//! | A [long queue](super::backlog) | The ranks share for a while. If much less than their shares arrives, that replaces the stated rate, and they go on sharing |
//!
//! The rate is that of the whole path. The rank sends at its share of it.

mod cuts;
mod probing;

use std::time::{Duration, Instant};

use self::probing::FAST_GAIN;
use super::probe::Probe;
use super::round::{self, Ack, RandomLoss, Round, Sent};
use super::share::{Coordination, Share};
use super::token_bucket::{Pace, TokenBucket};

/// At under 1 Mbit/s, packets would be too far apart to measure anything. A slower link gets there by its cuts.
const LEAST_STATED_RATE: f64 = 1.25e5;
/// A few packets a second.
const LEAST_RATE: f64 = 8e3;
/// A write is not cut finer than this, which is nearly a full packet.
const LEAST_PIECE_BYTES: usize = 1400;
/// A shorter round trip counts as this, so that one burst or one late wake-up does not make up a round.
const SHORTEST_ROUND: f64 = 0.01;
/// The longest burst covers a few time slices of a busy host, and the shortest a wake-up that is a little late.
pub(super) const MOST_BURST: f64 = 0.016;
const LEAST_BURST: f64 = 0.0015;
/// Bursts are cut to this part of a queue that has overflowed.
const BURST_PER_QUEUE: f64 = 0.7;
/// A shorter queueing delay is within what the hosts add.
const EMPTY_QUEUE: f64 = 0.0005;
/// More loss than this part of a round, at a queue that never runs empty, comes from the rate and not from bursts.
const MOST_LOSS_BY_BURSTS: f64 = 0.25;
/// A sender that uses less of its rate than this is short of data, and learns nothing of the path's limit.
const FULL_UTILISATION: f64 = 0.8;
/// The rate after loss as a part of what arrived, which lets the queue drain.
const HEADROOM: f64 = 0.97;
/// So many round trips without a cut show that the other flows have gone.
const CONTENTION_MEMORY: f64 = 256.0;

/// What a cut changes.
#[derive(Clone, Copy)]
struct Estimate {
    rate: f64,
    /// The stated rate, or that of the latest cut or measurement. A standing queue alone takes the rate no lower, since it
    /// may be another flow's.
    floor: f64,
    /// The latest cut, for as long as other flows may be there.
    contention: Option<Overflow>,
}

#[derive(Clone, Copy)]
struct Overflow {
    at: Instant,
    /// The rate that arrived, and the delay of the full queue.
    limit: f64,
    queue: f64,
    /// It came while the rank sent well under its rate, and has not recurred. So a host may only have stood still.
    is_doubtful: bool,
}

pub(super) struct Path {
    stated: f64,
    /// The rate that is taken to be there without proof: the stated one, unless the job has measured less.
    believed: f64,
    believed_since: Instant,
    /// The part of the stated rate that the rank has [measured](super::backlog), until the coordinator is told.
    pub measured: Option<f64>,
    /// When more than a small message was last acknowledged, and the latest queueing delay.
    last_bulk_ack: Option<Instant>,
    queue_delay: f64,
    estimate: Estimate,
    /// The estimate before the latest run of cuts, and when the last of them was.
    before_cuts: Option<(Estimate, Instant)>,
    /// The estimate from before the rank began to share. The next transfer may return to it.
    before_sharing: Option<Estimate>,
    pub share: Share,
    burst: f64,
    bucket: TokenBucket,
    sent_bytes: f64,
    pub min_rtt: f64,
    mtu: f64,
    /// `None` until a packet is acknowledged that was sent after `recovery_start`.
    round: Option<Round>,
    /// When the sender last slowed down. The fate of packets that were sent before is no news.
    recovery_start: Instant,
    random_loss: RandomLoss,
    quiet_rounds: u32,
    probe: Option<Probe>,
    next_gain: f64,
    next_probe: Instant,
    probe_pause: f64,
}

impl Path {
    pub fn new(now: Instant, stated: f64, rtt: f64) -> Self {
        let stated = stated.max(LEAST_STATED_RATE);
        Self {
            stated,
            believed: stated,
            believed_since: now,
            measured: None,
            last_bulk_ack: None,
            queue_delay: 0.0,
            estimate: Estimate { rate: stated, floor: stated, contention: None },
            before_cuts: None,
            before_sharing: None,
            share: Share::default(),
            burst: MOST_BURST,
            bucket: TokenBucket::default(),
            sent_bytes: 0.0,
            min_rtt: rtt.max(SHORTEST_ROUND),
            mtu: 0.0,
            round: None,
            recovery_start: now,
            random_loss: RandomLoss::default(),
            quiet_rounds: 0,
            probe: None,
            next_gain: FAST_GAIN,
            next_probe: now,
            probe_pause: 0.0,
        }
    }

    /// The whole path's rate at this moment.
    pub fn rate(&self, now: Instant) -> f64 {
        let probe = self.probe.as_ref().filter(|probe| now < probe.ends);
        self.estimate.rate * probe.map_or(1.0, |probe| probe.gain)
    }

    /// That rate as a multiple of the stated one, but at least 1.
    pub fn scale(&self, now: Instant) -> f64 {
        (self.rate(now) / self.stated).max(1.0)
    }

    pub fn pace(&self, now: Instant) -> Pace {
        Pace { rate: (self.rate(now) * self.share.at(now)).max(LEAST_RATE), burst: self.burst }
    }

    /// The most bytes to hand to quinn at once. The pieces of n ranks seldom coincide, and queue up about as √n would.
    pub fn piece_bytes(&self, now: Instant) -> usize {
        let seconds = self.pace(now).piece() * self.share.at(now).sqrt();
        ((self.rate(now) * seconds) as usize).max(LEAST_PIECE_BYTES)
    }

    /// The rate that the windows must allow for. A cut leaves it alone, so that a queue which other flows keep long does
    /// not slow the rank a second time.
    pub fn window_rate(&self, now: Instant) -> f64 {
        self.stated * self.scale(now) * self.share.at(now)
    }

    /// The rank's share of the stated rate, once the coordinator has answered for this transfer.
    pub fn granted_rate(&self, now: Instant) -> Option<f64> {
        (self.share.is_coordinated(now) && self.share.has_been_granted())
            .then(|| self.stated * self.share.at(now))
    }

    /// The queueing delay, if more than small messages have arrived within the last round trip.
    pub fn bulk_queue_delay(&self, now: Instant) -> Option<f64> {
        let is_recent = |at: Instant| (now - at).as_secs_f64() <= self.min_rtt + self.queue_delay;
        self.last_bulk_ack.is_some_and(is_recent).then_some(self.queue_delay)
    }

    pub fn sent_bytes(&self) -> f64 {
        self.sent_bytes
    }

    /// The time until more may be sent.
    pub fn wait(&self, now: Instant) -> f64 {
        self.bucket.wait(now, self.pace(now))
    }

    pub fn on_send(&mut self, now: Instant, bytes: f64, uplink: &TokenBucket) {
        let sent = self.sent(uplink);
        self.probe.iter_mut().for_each(|probe| probe.note_sent(now, sent));
        self.bucket.take(now, bytes, self.pace(now));
        self.sent_bytes += bytes;
    }

    fn sent(&self, uplink: &TokenBucket) -> Sent {
        Sent { bytes: self.sent_bytes, used_times: [self.bucket.used_time, uplink.used_time] }
    }

    pub fn after_rounds(&self, now: Instant, rounds: f64) -> Instant {
        now + Duration::from_secs_f64(rounds * self.min_rtt)
    }

    pub fn on_ack(&mut self, now: Instant, ack: &Ack, uplink: &TokenBucket) {
        (self.min_rtt, self.mtu, self.queue_delay) =
            (ack.min_rtt.max(SHORTEST_ROUND), ack.mtu, ack.queue_delay);
        if ack.bytes >= 2.0 * ack.mtu {
            self.last_bulk_ack = Some(now);
        }
        let sent = self.sent(uplink);
        if let Some(probe) = &mut self.probe {
            probe.note_sent(now, sent);
            probe.on_ack(now, ack);
        }
        if let Some(probe) = self.probe.take_if(|probe| ack.sent >= probe.ends) {
            probe.finding().iter().for_each(|finding| self.on_finding(now, probe.gain, finding, sent));
        }
        // A pause would hide how fast the round's packets were sent. Only loss is worth keeping across it.
        self.round.take_if(|round| round.is_pause_before(ack) && round.lost == 0.0);
        let Some(round) = &mut self.round else {
            self.round = (ack.sent >= self.recovery_start).then(|| Round::new(now, sent));
            return;
        };
        round.on_ack(now, ack);
        // Heavy loss ends a round early, once half of it has given a delivery rate.
        let least_length = if self.random_loss.is_heavy(round) { self.min_rtt / 2.0 } else { self.min_rtt };
        if (now - round.began).as_secs_f64() >= least_length && round.packets() >= round::LEAST_PACKETS {
            let round = std::mem::replace(round, Round::new(now, sent));
            self.on_round_end(now, &round, sent);
        }
    }

    /// `sent` is when the newest of the lost packets was.
    pub fn on_loss(&mut self, sent: Instant, bytes: f64) {
        // Loss behind a long queue is an overflow. No round will report it, since the rank ignores loss just after a grant.
        if self.queue_delay > MOST_BURST && self.share.is_coordinated(sent) {
            self.share.coordination = Coordination::Always;
        }
        match (&mut self.probe, &mut self.round) {
            (Some(probe), _) if sent >= probe.began => probe.on_loss(bytes),
            (_, Some(round)) if sent >= self.recovery_start => round.lost += bytes / self.mtu,
            _ => {}
        }
    }

    /// Passes over the fate of all packets that are sent before `time`.
    pub fn recover_from(&mut self, time: Instant) {
        (self.recovery_start, self.round, self.probe) = (time, None, None);
    }

    /// Pauses for as long as a queue delays packets. That empties it, and leaves the link no less busy.
    fn drain(&mut self, now: Instant, delay: f64) {
        let pace = self.pace(now);
        self.bucket.take(now, delay.min(self.min_rtt) * pace.rate, pace);
    }

    /// Passes over the aftermath of a flood, whose lost packets are resent in bursts, also by other ranks.
    fn recover_after_resending(&mut self, now: Instant) {
        self.recover_from(self.after_rounds(now, 1.0) + Duration::from_secs_f64(self.wait(now)));
    }

    fn on_round_end(&mut self, now: Instant, round: &Round, sent: Sent) {
        let (length, used_time) =
            ((now - round.began).as_secs_f64(), sent.used_time_since(&round.sent_before));
        let is_full = used_time >= FULL_UTILISATION * length;
        // The rank's own burst stays in the queue too, for as long as the link is full.
        let has_standing_queue = round.least_delay > self.burst;
        // Behind such a queue the bottleneck spaces the acknowledgements, so they give its rate if data was never short.
        let had_data = is_full || round.is_window_limited || round.lost_fraction() > MOST_LOSS_BY_BURSTS;
        let delivery_rate = (has_standing_queue && had_data && !round.has_paused).then(|| {
            // The path's part of the whole is its share, or less if the uplink was divided among several.
            let part = (sent.bytes - round.sent_before.bytes) / (used_time * self.estimate.rate);
            round.delivered * self.mtu / length / part.min(self.share.at(now))
        });
        tracing::trace!(
            rate = self.estimate.rate as u64,
            share = self.share.at(now),
            utilisation = used_time / length,
            packets = round.packets() as u64,
            lost = round.lost as u64,
            least_delay = round.least_delay,
            most_delay = round.most_delay,
            round.is_window_limited,
            "round"
        );
        // A flow that is known to share a queue answers each loss there, as the others do.
        let is_contended = has_standing_queue && self.estimate.contention.is_some();
        if !self.random_loss.explains(round) || (is_contended && round.lost > 0.0) {
            return self.on_overflow(now, round, is_full, delivery_rate);
        }
        if !has_standing_queue {
            self.random_loss.learn(round);
        }
        // A queue of over a round trip does not run empty when TCP cuts its window, but only when it has gone.
        let has_drained =
            |overflow: &Overflow| overflow.queue > self.min_rtt && is_full && !has_standing_queue;
        let is_old = |overflow: &Overflow| now > self.after_rounds(overflow.at, CONTENTION_MEMORY);
        if self.estimate.contention.is_some_and(|overflow| has_drained(&overflow) || is_old(&overflow)) {
            (self.estimate.contention, self.next_probe) = (None, now);
        }
        let Estimate { rate, floor, contention } = self.estimate;
        if let Some(delivery_rate) = delivery_rate.filter(|_| contention.is_none() && rate > floor) {
            self.estimate.rate = delivery_rate.clamp(floor, rate);
            // The queue may have been that of other ranks, which will leave room again.
            self.next_probe = now;
        }
        self.count_quiet_round(round, is_full);
        if is_full && (is_contended || round.last_delay <= self.burst / 2.0) && self.probe.is_none() {
            self.start_probe_if_due(now, sent);
        }
    }
}
