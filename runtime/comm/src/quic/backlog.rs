//! Measures a link's real bandwidth while a long queue stands in front of it.
//!
//! A link that keeps a queue is busy, so what arrives meanwhile is what it carries. That holds however unevenly the rank
//! sends, as it does in a pipelined collective, where no single round gives a rate. So all its queued paths are summed. A queue
//! divides the link unevenly among ranks, so the coordinator averages what they measure.
//!
//! The queue must be the job's own. That kind comes suddenly and goes with the transfer, while a TCP flow's queue stays.
//! A queue on the return path looks the same, and may give too low a figure, which probes then correct.

use std::time::{Duration, Instant};

use super::path::MOST_BURST;
use super::round::Ack;

/// A queue is long if bursts cannot explain it, and counts until it is short again.
const LONG_DELAY: f64 = 2.0 * MOST_BURST;
pub(super) const SHORT_DELAY: f64 = MOST_BURST;
/// The queue of a TCP flow that is past its slow start grows far more slowly than this, in seconds a second.
const LEAST_GROWTH: f64 = 0.1;
/// A measurement lasts this many round trips, queue included, so that changes in the acknowledgements' delay average out.
const FULL_LENGTH: f64 = 1.5;
/// One that loss cuts short still counts if it has lasted this many round trips of the empty path.
const LEAST_LENGTH: f64 = 2.0;
/// A queue that stays longer than this after a measurement is another flow's, or stays long enough for loss to set the rate.
const MOST_ROUND_TRIPS_AFTER: f64 = 8.0;
/// A rank that gets less than this part of its share is more likely short of data.
const LEAST_CREDIBLE_PART: f64 = 1.0 / 16.0;

pub(super) enum Backlog {
    /// Not measuring. Holds when the queue was last short, or `None` if it must become short first.
    Unknown(Option<Instant>),
    Measuring(Sums),
    /// The part of its share that the rank got, which counts unless the queue is still seen after the deadline.
    Measured {
        part: f64,
        deadline: Instant,
    },
}

pub(super) struct Sums {
    last_ack: Instant,
    ends: Option<Instant>,
    seconds: f64,
    delivered: f64,
    expected: f64,
}

impl Default for Backlog {
    fn default() -> Self {
        Self::Unknown(None)
    }
}

impl Backlog {
    pub fn is_measuring(&self) -> bool {
        matches!(self, Self::Measuring(_))
    }

    /// Returns a measurement once its queue has gone.
    pub fn on_ack(&mut self, now: Instant, ack: &Ack) -> Option<f64> {
        if ack.queue_delay < SHORT_DELAY {
            return match std::mem::replace(self, Self::Unknown(Some(now))) {
                Self::Measured { part, .. } => Some(part),
                _ => None,
            };
        }
        match *self {
            Self::Unknown(Some(short)) if ack.queue_delay >= LONG_DELAY => {
                let is_sudden = ack.queue_delay - SHORT_DELAY >= LEAST_GROWTH * (now - short).as_secs_f64();
                let sums = Sums { last_ack: now, ends: None, seconds: 0.0, delivered: 0.0, expected: 0.0 };
                *self = if is_sudden { Self::Measuring(sums) } else { Self::default() };
            }
            Self::Measuring(Sums { last_ack, .. }) if (now - last_ack).as_secs_f64() > ack.rtt() => {
                *self = Self::default();
            }
            Self::Measured { deadline, .. } if now > deadline => *self = Self::default(),
            _ => {}
        }
        None
    }

    /// Counts an acknowledgement. `granted_rate` is the rank's share of the stated bandwidths, if it knows that.
    pub fn measure(&mut self, now: Instant, ack: &Ack, granted_rate: Option<f64>) {
        let Self::Measuring(sums) = self else { return };
        let elapsed = (now - std::mem::replace(&mut sums.last_ack, now)).as_secs_f64();
        let Some(granted_rate) = granted_rate else { return };
        sums.seconds += elapsed;
        sums.delivered += ack.bytes;
        sums.expected += elapsed * granted_rate;
        if sums.seconds >= FULL_LENGTH * ack.rtt() || sums.ends.is_some_and(|ends| now >= ends) {
            let part = sums.delivered / sums.expected;
            let deadline = now + Duration::from_secs_f64(MOST_ROUND_TRIPS_AFTER * ack.rtt());
            let is_credible = sums.seconds >= LEAST_LENGTH * ack.min_rtt && part >= LEAST_CREDIBLE_PART;
            *self = if is_credible { Self::Measured { part, deadline } } else { Self::default() };
        }
    }

    /// A rank that has slowed down no longer gets its share of a queue, so only what is already in there counts.
    pub fn on_cut(&mut self, now: Instant, ack: &Ack) {
        if let Self::Measuring(sums) = self {
            sums.ends.get_or_insert(now + Duration::from_secs_f64(ack.queue_delay));
        }
    }
}
