//! How a path answers loss that chance does not explain, and when it takes that back.

use std::time::{Duration, Instant};

use tierlink_control::Allocation;

use super::probing::SLOW_GAIN;
use super::{
    BURST_PER_QUEUE, EMPTY_QUEUE, Estimate, HEADROOM, LEAST_BURST, LEAST_RATE, MOST_LOSS_BY_BURSTS, Overflow,
    Path,
};
use crate::quic::round::Round;
use crate::quic::share::Coordination;
use crate::quic::token_bucket::Pace;

/// The cut for each repeated loss. It is gentler than CUBIC's 0.7, since a shallow queue cannot keep the link busy through it.
const REDUCTION: f64 = 0.8;
/// A cut takes two round trips to show, and a flood's aftermath a few more.
const RECURRENCE_ROUNDS: f64 = 8.0;
/// Loss with no standing queue may be a short outage, so it takes the rate no further than this at a time.
const DEEPEST_CUT: f64 = 0.125;
/// A grant answers a cut within so many round trips, and the round trip to a coordinator on another continent.
const UNDO_ROUNDS: f64 = 4.0;
const COORDINATOR_RTT: Duration = Duration::from_millis(300);
/// A measurement replaces the stated rate if it is under this part of that.
const NOTABLE_SHORTFALL: f64 = 0.7;
/// A measurement may be off by this factor either way. The rate errs upwards, which only lengthens a queue that is known to be deep.
const MEASURING_ERROR: f64 = 1.1;
/// A grant and a measurement take under so many round trips, counted with the queue as it is at their start.
const MEASURING_ROUNDS: f64 = 10.0;
/// Sharing slows uneven transfers, so after a measurement that changed nothing, so many round trips pass before the next.
const MEASURING_PAUSE: f64 = 1024.0;

impl Path {
    pub(super) fn on_overflow(
        &mut self,
        now: Instant,
        round: &Round,
        is_full: bool,
        delivery_rate: Option<f64>,
    ) {
        self.begin_sharing(now, Coordination::Always);
        self.quiet_rounds = 0;
        if self.shorten_bursts(now, round) {
            return self.recover_after_resending(now);
        }
        // A shallow queue is full at a delay that a burst would explain, so here half of the longest is enough.
        let has_full_queue =
            round.least_delay > self.burst.min(round.most_delay / 2.0).max(2.0 * EMPTY_QUEUE);
        if !has_full_queue && !self.random_loss.is_heavy(round) && self.estimate.contention.is_none() {
            return self.random_loss.learn(round);
        }
        self.cut(now, round, is_full, has_full_queue, delivery_rate);
        self.drain(now, round.least_delay);
        self.recover_after_resending(now);
    }

    /// Fits bursts to a queue that has overflowed with none standing. Returns whether they explain the round's loss.
    fn shorten_bursts(&mut self, now: Instant, round: &Round) -> bool {
        if round.least_delay > self.burst || self.burst <= LEAST_BURST {
            return false;
        }
        let before = Pace { burst: self.bucket.longest_burst.min(self.burst), ..self.pace(now) };
        self.fit_bursts(round.most_delay);
        let is_light = round.lost_fraction() <= MOST_LOSS_BY_BURSTS;
        let fits_a_burst = round.lost * self.mtu <= before.burst * before.rate;
        let explains = is_light || (fits_a_burst && round.least_delay < 2.0 * EMPTY_QUEUE);
        if explains {
            self.drain(now, round.most_delay.min(before.burst));
        }
        explains
    }

    fn cut(
        &mut self,
        now: Instant,
        round: &Round,
        is_full: bool,
        has_full_queue: bool,
        delivery_rate: Option<f64>,
    ) {
        let Estimate { rate, contention, .. } = self.estimate;
        // A few lost packets give the fraction only roughly, so one standard deviation is taken off.
        let not_lost = rate * (1.0 - (round.lost - round.lost.sqrt()).max(0.0) / round.packets());
        let least = if has_full_queue { 0.0 } else { DEEPEST_CUT * rate };
        let arrived = delivery_rate.map_or(not_lost, |it| it.min(not_lost)).max(least);
        // Loss so soon after a cut shows only that the cut was too small.
        let has_recurred =
            contention.is_some_and(|overflow| now > self.after_rounds(overflow.at, RECURRENCE_ROUNDS));
        let most = if has_recurred && has_full_queue { REDUCTION * rate } else { rate };
        let rate = (HEADROOM * arrived).min(most).max(LEAST_RATE);
        self.before_cuts = Some((self.recent_estimate(now).unwrap_or(self.estimate), now));
        let is_doubtful = !is_full && !has_recurred && contention.is_none_or(|overflow| overflow.is_doubtful);
        let overflow = Overflow { at: now, limit: arrived, queue: round.least_delay, is_doubtful };
        // Flows that compete fill a queue. Without one, this is a policer.
        let contention = (round.most_delay > LEAST_BURST || contention.is_some()).then_some(overflow);
        self.estimate = Estimate { rate, floor: rate, contention };
        if contention.is_some() {
            (self.next_gain, self.probe_pause) = (SLOW_GAIN, 0.0);
            self.next_probe = self.after_contended_pause(now);
        } else {
            self.put_off_probes(now, true);
        }
        tracing::debug!(rate = rate as u64, lost = round.lost_fraction(), has_full_queue, "congestion");
    }

    pub fn has_cut_at(&self, now: Instant) -> bool {
        self.before_cuts.is_some_and(|(_, cut_at)| cut_at == now)
    }

    /// The job's ranks have measured this `part` of the stated rate.
    fn on_measurement(&mut self, now: Instant, part: f64) {
        let measured = part * self.stated;
        let (rate, floor) = if part < NOTABLE_SHORTFALL {
            (measured * MEASURING_ERROR, measured / MEASURING_ERROR)
        } else {
            (self.stated, self.stated)
        };
        // A mean that has barely moved must not undo what probes and cuts have found since.
        if (rate / self.believed).max(self.believed / rate) > MEASURING_ERROR {
            (self.believed, self.believed_since) = (rate, now);
            self.share.coordination = Coordination::Always;
            self.estimate = Estimate { rate, floor, ..self.estimate };
            (self.before_cuts, self.before_sharing) = (None, None);
            // What was sent at the old rate may still overflow the queue.
            self.recover_after_resending(now + COORDINATOR_RTT);
            (self.next_gain, self.next_probe, self.probe_pause) = (SLOW_GAIN, now, 0.0);
            tracing::debug!(rate = rate as u64, part, "the measured bandwidth replaces the stated one");
        }
    }

    /// A queue has overflowed at this delay.
    pub(super) fn fit_bursts(&mut self, delay: f64) {
        self.burst = (BURST_PER_QUEUE * self.burst.min(delay)).max(LEAST_BURST);
        tracing::debug!(burst = self.burst, "a queue has overflowed, so bursts shrink");
    }

    fn begin_sharing(&mut self, now: Instant, coordination: Coordination) {
        if !self.share.is_coordinated(now) {
            self.before_sharing = Some(self.estimate);
        }
        self.share.coordination = coordination;
    }

    /// Asks for shares for as long as a measurement takes, unless that was done recently.
    pub fn share_while_measuring(&mut self, now: Instant) {
        let is_due = match self.share.coordination {
            Coordination::Never => true,
            Coordination::Until(end) => now > self.after_rounds(end, MEASURING_PAUSE),
            Coordination::Always => false,
        };
        if is_due {
            let end = now + Duration::from_secs_f64(MEASURING_ROUNDS * (self.min_rtt + self.queue_delay));
            self.begin_sharing(now, Coordination::Until(end));
        }
    }

    /// Starts a transfer for which the rank asks the coordinator for a share.
    pub fn begin_transfer(&mut self, now: Instant) {
        // The transfer that overflowed a queue may have ended before the rank could ask, so its cuts are still open to
        // being undone.
        if let Some((_, cut_at)) = self.before_cuts.as_mut().filter(|_| !self.share.has_been_granted()) {
            *cut_at = now;
        }
        // A flood from before the ranks shared causes loss for as long as its data lasts, which may be all of a transfer.
        if let Some(estimate) = self.before_sharing.take_if(|_| self.share.has_been_granted())
            && self.share.at(now) < REDUCTION
        {
            self.estimate = estimate;
        }
        self.share.begin_transfer(self.after_rounds(now, 1.0));
    }

    pub fn on_allocation(&mut self, now: Instant, allocation: Allocation) {
        match allocation {
            Allocation::Share(share) => self.on_grant(now, share),
            Allocation::Measured(part) => self.on_measurement(now, part),
        }
    }

    fn on_grant(&mut self, now: Instant, share: f64) {
        let was_too_high = self.share.is_coordinated(now) && share < REDUCTION * self.share.at(now);
        self.share.grant(share);
        if was_too_high {
            // The other ranks hear of their shares no sooner, and what they have sent until then is lost a round later.
            self.recover_after_resending(self.after_rounds(now, 1.0));
            if let Some(estimate) = self.recent_estimate(now) {
                (self.estimate, self.before_cuts) = (estimate, None);
            }
        }
        tracing::trace!(share, rate = self.estimate.rate, "granted");
    }

    /// The estimate before a run of cuts that has only just ended.
    fn recent_estimate(&self, now: Instant) -> Option<Estimate> {
        let (estimate, cut_at) = self.before_cuts?;
        (now < self.after_rounds(cut_at, UNDO_ROUNDS) + COORDINATOR_RTT).then_some(estimate)
    }
}
