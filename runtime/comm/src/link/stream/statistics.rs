//! What a stream has carried and met, over all its connections.

use std::time::{Duration, Instant};

use tierlink_topology::measured::SiteTraffic;

use crate::connect::{Writer, WriterStatistics};

/// A longer gap between two writes is a pause of the program's, and does not count against the rate.
const LONGEST_GAP: Duration = Duration::from_millis(100);
/// Asking a connection takes a lock or a system call, so it is not done for each small message.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Statistics {
    pub traffic: SiteTraffic,
    /// Waits for credit overlap, and are counted up to here.
    credit_wait_end: Option<Instant>,
}

impl Statistics {
    /// A send that lacked credit at `since` may go now.
    pub fn on_credit_wait(&mut self, since: Instant) {
        let now = Instant::now();
        let since = self.credit_wait_end.replace(now).map_or(since, |counted| counted.max(since));
        self.traffic.credit_wait_seconds += (now - since).as_secs_f64();
    }
}

/// Adds one connection's writes to a stream's statistics.
#[derive(Default)]
pub(super) struct Meter {
    last_write: Option<Instant>,
    last_sample: Option<(Instant, WriterStatistics)>,
}

impl Meter {
    /// `writer` has taken so many bytes, which it was given at `began`. Bare acknowledgements count as none.
    pub fn on_write(&mut self, traffic: &mut SiteTraffic, writer: &Writer, began: Instant, bytes: usize) {
        let now = Instant::now();
        if bytes > 0 {
            let since =
                self.last_write.replace(now).filter(|&last| began - last < LONGEST_GAP).unwrap_or(began);
            traffic.sending_seconds += (now - since).as_secs_f64();
            traffic.bytes += bytes as u64;
        }
        if self.last_sample.is_none_or(|(at, _)| now - at >= SAMPLE_INTERVAL)
            && let Some(sample) = writer.statistics()
        {
            let before = self.last_sample.replace((now, sample)).map(|(_, it)| it).unwrap_or_default();
            traffic.packets += sample.packets.saturating_sub(before.packets);
            traffic.lost_packets += sample.lost_packets.saturating_sub(before.lost_packets);
            traffic.round_trip_seconds = Some(sample.round_trip.as_secs_f64());
        }
    }
}
