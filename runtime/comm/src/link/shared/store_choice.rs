//! Chooses between ordinary and non-temporal stores for a link's large payloads, by timing both.
//!
//! An ordinary store must first take its cache line back from the reader. That is quick where two cores share a cache,
//! and several times slower between chiplets or sockets. A non-temporal store goes to memory without that, but the reader
//! must then fetch the line from there. A virtual machine hides which cores share a cache and may move them. So the stores
//! in use are timed in every *lap*, one pass over the largest ring, and the others are tried now and then.

use std::time::{Duration, Instant};

use super::FRAME_BYTES;
use super::ring::Appender;

/// A shorter copy would not outweigh the fence that must follow non-temporal stores.
const LEAST_BYTES: usize = 8 << 10;
pub(super) const LAP_BYTES: usize = 8 * FRAME_BYTES;
/// The copies that are timed in a lap. Taking their median ignores one that was interrupted.
const SAMPLES: usize = 3;
/// Ordinary stores need no warm-up, so their trial lasts only for its samples.
const SHORT_TRIAL_BYTES: usize = SAMPLES * FRAME_BYTES;
/// The laps between trials double for as long as the choice holds. At the most, trying stores that are three times slower
/// costs up to 3%.
const LEAST_PAUSE: u32 = 8;
const MOST_PAUSE: u32 = 128;
/// Non-temporal stores must take less than this part of the time, since the reader's fetch costs about as much again.
const MOST_RELATIVE_TIME: f32 = 0.5;

#[derive(Clone, Copy, PartialEq)]
enum Stores {
    Ordinary,
    NonTemporal,
}

pub(super) struct StoreChoice {
    best: Stores,
    /// The latest seconds for a byte, by kind of store.
    times: [f32; 2],
    pause: u32,
    laps_to_trial: u32,
    lap: Lap,
}

struct Lap {
    stores: Stores,
    /// The first lap of non-temporal stores must evict what the ordinary ones left, so its time does not count.
    is_warm_up: bool,
    length: usize,
    bytes: usize,
    samples: [f32; SAMPLES],
    sampled: usize,
}

impl Lap {
    fn new(stores: Stores, length: usize) -> Self {
        Self { stores, is_warm_up: false, length, bytes: 0, samples: [0.0; SAMPLES], sampled: 0 }
    }

    fn warm_up(stores: Stores) -> Self {
        Self { is_warm_up: true, ..Self::new(stores, LAP_BYTES) }
    }

    fn wants_sample(&self) -> bool {
        self.bytes * SAMPLES >= self.sampled * self.length
    }
}

impl Default for StoreChoice {
    fn default() -> Self {
        let (best, times) = (Stores::Ordinary, [f32::INFINITY; 2]);
        Self { best, times, pause: LEAST_PAUSE, laps_to_trial: 0, lap: Lap::warm_up(best) }
    }
}

impl StoreChoice {
    #[inline(always)]
    pub fn copy(&mut self, append: &mut Appender<'_>, bytes: &[u8]) {
        if bytes.len() < LEAST_BYTES { append.run(bytes) } else { self.copy_large(append, bytes) }
    }

    #[inline(never)]
    fn copy_large(&mut self, append: &mut Appender<'_>, bytes: &[u8]) {
        let began = self.lap.wants_sample().then(Instant::now);
        match self.lap.stores {
            Stores::Ordinary => append.run(bytes),
            Stores::NonTemporal => append.run_non_temporal(bytes),
        }
        self.on_copied(bytes.len(), began.map(|began| began.elapsed()));
    }

    fn on_copied(&mut self, bytes: usize, time: Option<Duration>) {
        let lap = &mut self.lap;
        if let Some(time) = time {
            lap.samples[lap.sampled] = time.as_secs_f32() / bytes as f32;
            lap.sampled += 1;
        }
        lap.bytes += bytes;
        if lap.bytes < lap.length {
            return;
        }
        let (last, was_best) = (lap.stores, self.best);
        let next = if lap.is_warm_up { last } else { self.choose() };
        self.lap = match next {
            Stores::NonTemporal if last != next && was_best != next => Lap::warm_up(next),
            Stores::Ordinary if self.best != next => Lap::new(next, SHORT_TRIAL_BYTES),
            _ => Lap::new(next, LAP_BYTES),
        };
    }

    /// Takes note of the lap that has ended, and returns the stores for the next.
    fn choose(&mut self) -> Stores {
        self.lap.samples.sort_by(f32::total_cmp);
        self.times[self.lap.stores as usize] = self.lap.samples[SAMPLES / 2];
        let [ordinary, non_temporal] = self.times;
        let (best, other) = if non_temporal < MOST_RELATIVE_TIME * ordinary {
            (Stores::NonTemporal, Stores::Ordinary)
        } else {
            (Stores::Ordinary, Stores::NonTemporal)
        };
        if std::mem::replace(&mut self.best, best) != best {
            (self.pause, self.laps_to_trial) = (LEAST_PAUSE, LEAST_PAUSE);
        }
        if self.laps_to_trial > 0 {
            self.laps_to_trial -= 1;
            return best;
        }
        self.pause = MOST_PAUSE.min(2 * self.pause);
        self.laps_to_trial = self.pause;
        other
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The part of so many laps' payloads that go by non-temporal stores, if ordinary ones take `relative_time`. Every
    /// hundredth copy is interrupted.
    fn non_temporal_part(choice: &mut StoreChoice, laps: usize, bytes: usize, relative_time: f32) -> f32 {
        let count = laps * LAP_BYTES / bytes;
        let is_non_temporal = |index: &usize| {
            let stores = choice.lap.stores;
            let factor = if stores == Stores::Ordinary { relative_time } else { 1.0 };
            let seconds = factor * bytes as f32 / 1e10 + if index % 100 == 99 { 1e-3 } else { 0.0 };
            choice.on_copied(bytes, choice.lap.wants_sample().then(|| Duration::from_secs_f32(seconds)));
            stores == Stores::NonTemporal
        };
        (0..count).filter(is_non_temporal).count() as f32 / count as f32
    }

    #[test]
    fn the_clearly_faster_stores_are_used_and_a_change_is_followed() {
        for bytes in [LEAST_BYTES, 20_000, FRAME_BYTES] {
            let mut choice = StoreChoice::default();
            for (time, gains) in
                [(1.0, false), (3.0, true), (2.2, true), (1.5, false), (10.0, true), (0.3, false)]
            {
                let part = non_temporal_part(&mut choice, 2000, bytes, time);
                assert!(if gains { part > 0.9 } else { part < 0.1 }, "{bytes} B, {time} x: {part}");
            }
        }
    }

    #[test]
    fn ordinary_stores_that_turn_slow_are_left_at_once() {
        let mut choice = StoreChoice::default();
        non_temporal_part(&mut choice, 300, FRAME_BYTES, 1.0);
        assert!(non_temporal_part(&mut choice, 8, FRAME_BYTES, 3.0) > 0.7);
    }
}
