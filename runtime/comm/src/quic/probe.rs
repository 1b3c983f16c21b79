//! A short spell at a higher rate, and what its acknowledgements show.
//!
//! Packets that are sent faster than the bottleneck carries them are lost, or arrive further apart than they left. Both
//! show in the *efficiency*: the rate of arrival over that of sending.

use std::time::{Duration, Instant};

use super::round::{Ack, HEAVY_FRACTION, Sent};

pub(super) struct Probe {
    /// Its rate, as a multiple of the path's.
    pub gain: f64,
    pub began: Instant,
    pub ends: Instant,
    sent_before: Sent,
    /// The part of its rate that there was data for, once it has ended.
    utilisation: Option<f64>,
    delivered: f64,
    lost: f64,
    most_delay: f64,
    /// From the first third of the probe and from the last, when a packet was sent and its round trip. Each is the
    /// quickest there, since a peer that holds an acknowledgement back or is scheduled late can only add to that.
    samples: [Option<(Instant, Duration)>; 2],
}

pub(super) struct Finding {
    pub utilisation: f64,
    pub efficiency: f64,
    /// How much longer the queue was at its end than at its start.
    pub added_delay: f64,
    /// The longest delay that it met, if it lost more than chance explains.
    pub full_queue: Option<f64>,
}

impl Probe {
    pub fn new(now: Instant, gain: f64, length: f64, sent_before: Sent) -> Self {
        let ends = now + Duration::from_secs_f64(length);
        Self {
            gain,
            began: now,
            ends,
            sent_before,
            utilisation: None,
            delivered: 0.0,
            lost: 0.0,
            most_delay: 0.0,
            samples: [None; 2],
        }
    }

    /// Must be called before anything is sent, so that what follows the probe does not count towards it.
    pub fn note_sent(&mut self, now: Instant, sent: Sent) {
        if now >= self.ends && self.utilisation.is_none() {
            let length = (self.ends - self.began).as_secs_f64();
            self.utilisation = Some((sent.used_time_since(&self.sent_before) / length).min(1.0));
        }
    }

    pub fn on_ack(&mut self, now: Instant, ack: &Ack) {
        if !(self.began..self.ends).contains(&ack.sent) {
            return;
        }
        self.delivered += ack.bytes;
        self.most_delay = self.most_delay.max(ack.queue_delay);
        let sample = match (ack.sent - self.began).div_duration_f64(self.ends - self.began) {
            ..0.34 => &mut self.samples[0],
            0.66.. => &mut self.samples[1],
            _ => return,
        };
        if sample.is_none_or(|(_, rtt)| now - ack.sent < rtt) {
            *sample = Some((ack.sent, now - ack.sent));
        }
    }

    pub fn on_loss(&mut self, bytes: f64) {
        self.lost += bytes;
    }

    /// `None` if it had too little to send.
    pub fn finding(&self) -> Option<Finding> {
        let ((first_sent, first_rtt), (last_sent, last_rtt)) = self.samples[0].zip(self.samples[1])?;
        // How fast the queue grew, in seconds a second.
        let growth = last_rtt.saturating_sub(first_rtt).div_duration_f64(last_sent - first_sent);
        let lost_fraction = self.lost / (self.delivered + self.lost);
        Some(Finding {
            full_queue: (lost_fraction >= HEAVY_FRACTION).then_some(self.most_delay),
            utilisation: self.utilisation?,
            efficiency: (1.0 - lost_fraction) / (1.0 + growth),
            added_delay: growth * (self.ends - self.began).as_secs_f64(),
        })
    }
}
