//! Lets the packets of a large frame gather before they are read.
//!
//! On a slow link packets come one at a time, and waking tokio's thread for each costs several times as much as
//! handling it. A frame is of no use until it is whole, so the thread sleeps through part of its arrival.

use std::cell::Cell;
use std::time::Duration;

use tierlink_topology::Figures;

/// A lull also holds up the rank's other connections, so it stays within this part of the link's latency,
const PART_OF_LATENCY: u32 = 16;
/// and within this time.
const LONGEST: Duration = Duration::from_millis(1);
/// A timer is not exact enough for less.
const SHORTEST: Duration = Duration::from_micros(150);

thread_local! {
    static LULL: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Notes that so many bytes of a frame have yet to come over a link. Zero takes that back.
pub(super) fn expect(missing_bytes: usize, link: Figures) {
    LULL.set(length(missing_bytes, link));
}

/// For tokio's thread, when it has run out of work.
pub(crate) fn sit_out() {
    let lull = LULL.take();
    if lull >= SHORTEST {
        std::thread::sleep(lull);
    }
}

fn length(missing_bytes: usize, link: Figures) -> Duration {
    let on_the_wire = Duration::try_from_secs_f64(missing_bytes as f64 / link.bandwidth).unwrap_or_default();
    on_the_wire.min(link.latency / PART_OF_LATENCY).min(LONGEST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lull_outlasts_neither_the_frame_nor_a_small_part_of_the_latency() {
        let link = |micros| Figures::new(Duration::from_micros(micros), 1e7);
        assert_eq!(length(2000, link(8000)), Duration::from_micros(200));
        assert_eq!(length(1 << 20, link(8000)), Duration::from_micros(500));
        assert_eq!(length(1 << 20, link(100_000)), LONGEST);
        assert!(length(1 << 20, link(200)) < SHORTEST);
    }
}
