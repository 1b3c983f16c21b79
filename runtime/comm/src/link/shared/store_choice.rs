//! Chooses between ordinary and non-temporal stores for a link's large payloads, by timing both.
//!
//! An ordinary store must first take its cache line back from the reader. That is quick where two cores share a cache,
//! and several times slower between chiplets or sockets. A non-temporal store goes to memory without that, but the reader
//! must then fetch the line from there. A virtual machine hides which cores share a cache and may move them, so every
//! *period* begins with a trial: two laps of the ring with the stores in use, and two with the others.

use std::time::{Duration, Instant};

use super::FRAME_BYTES;
use super::ring::Appender;

/// A shorter copy would not outweigh the fence that must follow non-temporal stores.
const LEAST_BYTES: usize = 8 << 10;
/// A lap is one pass over the largest ring. Of each kind's two laps only the second is timed, since the first finds the
/// cache lines as the other kind left them.
pub(super) const LAP_BYTES: usize = LAP_FRAMES * FRAME_BYTES;
const LAP_FRAMES: usize = 8;
/// Early trials run on cold memory, so periods start short and double. At the longest, trying stores that are three times
/// slower costs 3%.
const FIRST_PERIOD_LAPS: usize = 8;
const MOST_PERIOD_LAPS: usize = 128;
/// Non-temporal stores must take less than this part of the time, since the reader's fetch costs about as much again.
const MOST_RELATIVE_TIME: f32 = 0.5;

#[derive(Clone, Copy, PartialEq)]
enum Stores {
    Ordinary,
    NonTemporal,
}

pub(super) struct StoreChoice {
    stores: Stores,
    period_laps: usize,
    /// Since the period began.
    bytes: usize,
    /// For each kind, the seconds that a byte took at several places in its timed lap.
    times: [[f32; LAP_FRAMES]; 2],
}

impl Default for StoreChoice {
    fn default() -> Self {
        Self { stores: Stores::Ordinary, period_laps: FIRST_PERIOD_LAPS, bytes: 0, times: Default::default() }
    }
}

impl StoreChoice {
    #[inline(always)]
    pub fn copy(&mut self, append: &mut Appender<'_>, bytes: &[u8]) {
        if bytes.len() < LEAST_BYTES { append.run(bytes) } else { self.copy_large(append, bytes) }
    }

    #[inline(never)]
    fn copy_large(&mut self, append: &mut Appender<'_>, bytes: &[u8]) {
        let (stores, is_timed) = self.next();
        let began = is_timed.then(Instant::now);
        match stores {
            Stores::Ordinary => append.run(bytes),
            Stores::NonTemporal => append.run_non_temporal(bytes),
        }
        self.note(stores, bytes.len(), began.map(|began| began.elapsed()));
    }

    /// The stores for the next payload, and whether to time them.
    fn next(&self) -> (Stores, bool) {
        let other = if self.stores == Stores::Ordinary { Stores::NonTemporal } else { Stores::Ordinary };
        // Laps 0 and 1 use the current stores, laps 2 and 3 the others, and the rest the winner.
        match self.bytes / LAP_BYTES {
            lap @ (2 | 3) => (other, lap == 3),
            lap => (self.stores, lap == 1),
        }
    }

    fn note(&mut self, stores: Stores, bytes: usize, time: Option<Duration>) {
        if let Some(time) = time {
            let place = self.bytes / FRAME_BYTES % LAP_FRAMES;
            self.times[stores as usize][place] = time.as_secs_f32() / bytes as f32;
        }
        let was_last_lap_of_trial = self.bytes / LAP_BYTES == 3;
        self.bytes += bytes;
        if was_last_lap_of_trial && self.bytes / LAP_BYTES > 3 {
            let median = |mut times: [f32; LAP_FRAMES]| {
                *times.select_nth_unstable_by(LAP_FRAMES / 2, f32::total_cmp).1
            };
            let [ordinary, non_temporal] = self.times.map(median);
            let gains = non_temporal < MOST_RELATIVE_TIME * ordinary;
            self.stores = if gains { Stores::NonTemporal } else { Stores::Ordinary };
        } else if self.bytes >= self.period_laps * LAP_BYTES {
            (self.bytes, self.period_laps) = (0, MOST_PERIOD_LAPS.min(2 * self.period_laps));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The part of twenty periods' payloads that go by non-temporal stores, if those take `relative_time`. Every fifth copy is
    /// interrupted.
    fn non_temporal_part(choice: &mut StoreChoice, bytes: usize, relative_time: f32) -> f32 {
        let count = 20 * MOST_PERIOD_LAPS * LAP_BYTES / bytes;
        let is_non_temporal = |index: &usize| {
            let (stores, is_timed) = choice.next();
            let factor = if stores == Stores::NonTemporal { relative_time } else { 1.0 };
            let seconds = factor * bytes as f32 / 1e10 + if index.is_multiple_of(5) { 1e-3 } else { 0.0 };
            choice.note(stores, bytes, is_timed.then(|| Duration::from_secs_f32(seconds)));
            stores == Stores::NonTemporal
        };
        (0..count).filter(is_non_temporal).count() as f32 / count as f32
    }

    #[test]
    fn the_clearly_faster_stores_are_used_and_a_change_is_followed() {
        for bytes in [LEAST_BYTES, 20_000, FRAME_BYTES] {
            let mut choice = StoreChoice::default();
            for (relative_time, gains) in
                [(1.0, false), (0.3, true), (0.45, true), (0.7, false), (0.1, true), (3.0, false)]
            {
                let part = non_temporal_part(&mut choice, bytes, relative_time);
                assert!(if gains { part > 0.9 } else { part < 0.1 }, "{bytes} B, {relative_time} x: {part}");
            }
        }
    }
}
