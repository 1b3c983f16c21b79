//! When a path's rate is probed, and how it rises.

use std::time::{Duration, Instant};

use super::{
    BURST_PER_QUEUE, EMPTY_QUEUE, Estimate, FULL_UTILISATION, HEADROOM, LEAST_BURST, Overflow, Path,
};
use crate::quic::probe::{Finding, Probe};
use crate::quic::round::{self, Round, Sent};

/// Probes double the rate, as slow start does. After one has failed they have BBR's gain, until that succeeds.
pub(super) const FAST_GAIN: f64 = 2.0;
pub(super) const SLOW_GAIN: f64 = 1.25;
/// The gain beside other flows, with which two probes undo one cut.
const CONTENDED_GAIN: f64 = 1.125;
/// Long enough for the jitter of two hosts to be under the 7% by which a probe must fall short to have found the limit. A
/// fast probe falls short by far more, and takes half as long.
const PROBE_LENGTH: f64 = 0.040;
const LEAST_EFFICIENCY: f64 = 0.93;
const LEAST_FAST_EFFICIENCY: f64 = 0.83;
/// The round trips after a probe that found the limit. They grow fourfold for as long as the limit stays where it is.
const FIRST_PROBE_PAUSE: f64 = 32.0;
/// A policer lets a probe through and drops a whole round of what follows, which costs several times as much.
const POLICED_PROBE_PAUSE: f64 = 128.0;
const MOST_PROBE_PAUSE: f64 = 512.0;
/// Beside other flows, the pause is about what Reno needs to regain a cut at the same rate, within these (as in BBRv2).
const LEAST_CONTENDED_PAUSE: f64 = 8.0;
const MOST_CONTENDED_PAUSE: f64 = 64.0;
/// A rank that shares a link could mistake the others' pauses for room. So it probes beyond the rate that is known to be
/// there only after so many rounds in a row in which the queue ran empty.
const QUIET_ROUNDS: u32 = 32;
/// A rate that was measured behind a long queue may be too low, and that queue has room for a probe's mistake.
const QUIET_ROUNDS_IF_MEASURED: u32 = 6;
/// Such a rate stops limiting the probes after so many round trips, since other flows may have lowered it.
const MEASUREMENT_MEMORY: f64 = 1024.0;

impl Path {
    fn is_measured(&self) -> bool {
        self.believed < self.stated
    }

    pub(super) fn count_quiet_round(&mut self, round: &Round, is_full: bool) {
        let is_quiet = round.least_delay < if self.is_measured() { self.burst / 4.0 } else { EMPTY_QUEUE };
        self.quiet_rounds = if is_quiet { self.quiet_rounds + u32::from(is_full) } else { 0 };
    }

    pub(super) fn start_probe_if_due(&mut self, now: Instant, sent: Sent) {
        if now > self.after_rounds(self.believed_since, MEASUREMENT_MEMORY) {
            self.believed = self.stated;
        }
        let enough = if self.is_measured() { QUIET_ROUNDS_IF_MEASURED } else { QUIET_ROUNDS };
        let may_explore = self.share.at(now) > FULL_UTILISATION || self.quiet_rounds >= enough;
        let most_gain = if may_explore { FAST_GAIN } else { self.believed / self.estimate.rate };
        let gain =
            most_gain.min(if self.estimate.contention.is_some() { CONTENDED_GAIN } else { self.next_gain });
        if gain > 1.01 && now >= self.next_probe {
            let length = if gain == FAST_GAIN { PROBE_LENGTH / 2.0 } else { PROBE_LENGTH };
            let least_length = round::LEAST_PACKETS * self.mtu / (gain * self.pace(now).rate);
            self.probe = Some(Probe::new(now, gain, length.max(least_length), sent));
        }
    }

    pub(super) fn on_finding(&mut self, now: Instant, gain: f64, finding: &Finding, sent: Sent) {
        let Finding { utilisation, efficiency, added_delay, full_queue } = *finding;
        let Estimate { rate, floor, contention } = self.estimate;
        let arrived = rate * gain * utilisation * efficiency;
        tracing::debug!(rate = rate as u64, gain, utilisation, efficiency, "probe");
        if efficiency >= if gain == FAST_GAIN { LEAST_FAST_EFFICIENCY } else { LEAST_EFFICIENCY } {
            // A shortfall within the jitter is none. If it was real, a standing queue takes it back.
            let is_whole = efficiency > HEADROOM * HEADROOM && contention.is_none();
            self.estimate.rate = rate.max(if is_whole { arrived / efficiency } else { arrived });
            match contention {
                Some(Overflow { limit, .. }) if arrived < CONTENDED_GAIN * limit => {
                    self.next_probe = self.after_contended_pause(now)
                }
                // Well over the rate at which the link was full, so the other flows have gone.
                Some(_) => self.estimate.contention = None,
                None if arrived > gain.sqrt() * rate => {
                    self.next_gain = FAST_GAIN;
                    self.start_probe_if_due(now, sent);
                }
                None => self.next_probe = self.after_rounds(now, 1.0),
            }
            return;
        }
        if let Some(delay) = full_queue.filter(|&delay| BURST_PER_QUEUE * delay < self.burst) {
            self.fit_bursts(delay);
        }
        self.drain(now, added_delay.max(full_queue.unwrap_or(0.0)));
        self.recover_after_resending(now);
        if contention.is_some() {
            // What arrived may have been taken from the other flows.
            self.next_probe = self.after_contended_pause(now);
            return;
        }
        // A queue or a policer's bucket takes up some of the excess, so a small gain may be none.
        let has_risen = arrived > gain.cbrt() * rate;
        if has_risen {
            self.estimate.rate = HEADROOM * arrived;
        }
        let is_closing_in = has_risen || (gain == FAST_GAIN && rate > floor);
        if is_closing_in {
            (self.next_gain, self.probe_pause) = (SLOW_GAIN, 0.0);
            self.next_probe = self.after_rounds(now, 2.0);
        } else {
            self.put_off_probes(now, full_queue.is_some_and(|delay| delay <= LEAST_BURST));
        }
    }

    pub(super) fn after_contended_pause(&self, now: Instant) -> Instant {
        let window_packets = self.pace(now).rate * self.min_rtt / self.mtu;
        let is_doubtful = self.estimate.contention.is_some_and(|overflow| overflow.is_doubtful);
        let most = if is_doubtful { LEAST_CONTENDED_PAUSE } else { MOST_CONTENDED_PAUSE };
        let rounds = (window_packets / 2.0).clamp(LEAST_CONTENDED_PAUSE, most);
        self.after_rounds(now, rounds) + Duration::from_secs_f64(PROBE_LENGTH)
    }

    /// The limit has been found where it was.
    pub(super) fn put_off_probes(&mut self, now: Instant, is_policed: bool) {
        let least = if is_policed { POLICED_PROBE_PAUSE } else { FIRST_PROBE_PAUSE };
        (self.next_gain, self.probe_pause) =
            (SLOW_GAIN, (4.0 * self.probe_pause).clamp(least, MOST_PROBE_PAUSE));
        self.next_probe = now + Duration::from_secs_f64(self.probe_pause * self.min_rtt.max(PROBE_LENGTH));
    }
}
