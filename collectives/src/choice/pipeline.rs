//! The time that a block takes, cut into segments, through a series of stages that work at the same time.

use super::levels::stages;
use super::stage::{MAX_SEGMENT_LOAD, Stage};
use super::traffic::Cost;
use crate::algorithm::{Algorithm, FINEST_SEGMENT, MAX_WINDOW_LOAD};
use crate::hierarchy::{Hierarchy, Medium};

/// Below this, a segment's messages are mostly headers. Only a lack of memory makes segments smaller.
const MIN_SEGMENT: usize = 1 << 10;
const MIN_WINDOW: f64 = 2.0;
const MAX_WINDOW: f64 = 512.0;
/// On a local network, a longer segment is preferred while it costs no more than this factor. Fewer messages leave the
/// cores more room, should they be slower than assumed.
const LONGER_SEGMENT_TOLERANCE: f64 = 1.01;
/// On loopback sockets the same cores do all the work, so segments cannot overlap as the estimate assumes.
const LOOPBACK_TOLERANCE: f64 = 1.1;
/// Segments queue behind each other, so in a full window each takes at least this many times as long as alone.
const QUEUEING: f64 = 1.25;

#[derive(Clone)]
pub(super) struct Pipeline {
    /// From the top down.
    stages: Vec<Stage>,
    /// Whether a rank's segment lasts until an answer comes back, so that the window limits the rate.
    is_round_trip: bool,
}

impl Pipeline {
    pub fn new(hierarchy: &Hierarchy, algorithm: Algorithm, root: usize) -> Self {
        let mut stages = stages(hierarchy, algorithm, root);
        stages.iter_mut().rev().fold(Cost::default(), |below, stage| stage.add_work_below(below));
        Self { stages, is_round_trip: algorithm.operation().is_round_trip() }
    }

    /// The top stage, if that is a local network.
    fn local_top(&self) -> Option<&Stage> {
        self.stages.first().filter(|top| top.overlaps())
    }

    /// The most ranks of a local network that one sends to at once.
    pub fn local_burst(&self) -> f64 {
        self.local_top().map_or(0.0, Stage::burst)
    }

    /// The same, if the links between sites had `factor` times their stated bandwidth.
    pub fn with_wide_area_bandwidth(mut self, factor: f64) -> Self {
        for stage in self.stages.iter_mut().filter(|stage| stage.medium == Medium::WideArea) {
            stage.scale_bandwidth(factor);
        }
        self
    }

    /// The blocks that pass through the busiest link between sites.
    pub fn wide_area_load(&self) -> f64 {
        self.most(|stage| if stage.medium == Medium::WideArea { stage.traffic.load } else { 0.0 })
    }

    /// One segment's trip through all stages, plus what the other segments add in the slowest.
    pub fn seconds(&self, bytes: usize, segment: usize) -> f64 {
        let count = bytes.div_ceil(segment.max(1)).max(1) as f64;
        let window = if count > 1.0 { count.min(self.window(segment) as f64) } else { 1.0 };
        let segment = bytes as f64 / count;
        let (trip, front) = (self.trip(segment), self.most(|stage| stage.traffic.front));
        let added = |stage: &Stage| {
            let overlapped = if stage.traffic.is_streamed { self.stages[0].trip(segment) } else { 0.0 };
            stage.seconds(segment, count, window) - stage.trip(segment) - overlapped
        };
        let flowing = trip + self.most(added) + (window - 1.0) * segment * front / Medium::COPY_RATE;
        match self.local_top() {
            Some(top) if self.is_round_trip && count > window => {
                // A window's segments end together, so those that are left over make a trip of their own.
                let left_over = count % window;
                let in_whole_windows = (count - left_over) * top.period(segment);
                let with_rest = in_whole_windows + if left_over > 0.0 { top.trip(segment) } else { 0.0 };
                flowing.max(count / window * QUEUEING * trip).max(with_rest)
            }
            _ => flowing,
        }
    }

    /// The power of two with the least time. If it is `bytes` or more, blocks stay whole.
    pub fn best_segment(&self, bytes: usize) -> usize {
        let affordable = self.max_bytes_in_flight() / MIN_WINDOW;
        let (limit, tolerance) = match self.local_top() {
            Some(top) => (top.longest_local_segment(), LONGER_SEGMENT_TOLERANCE),
            None => {
                let is_loopback = self.stages.iter().all(|stage| stage.medium == Medium::Loopback);
                let limit = self.stages.iter().map(Stage::segment_limit).fold(MAX_SEGMENT_LOAD, f64::min);
                (limit, if is_loopback { LOOPBACK_TOLERANCE } else { 1.0 })
            }
        };
        let mut segment = MIN_SEGMENT;
        while segment > FINEST_SEGMENT && segment as f64 > affordable {
            segment /= 2;
        }
        let mut best = (segment, self.seconds(bytes, segment));
        while segment < bytes && (2 * segment) as f64 <= limit.min(affordable) {
            segment *= 2;
            let seconds = self.seconds(bytes, segment);
            if seconds <= tolerance * best.1 {
                best = (segment, seconds.min(best.1));
            }
        }
        best.0
    }

    /// Enough segments to keep the slowest stage busy, with a margin for jitter.
    pub fn window(&self, segment: usize) -> usize {
        let segment = segment as f64;
        let wide_area = self.most(|stage| stage.in_flight);
        let to_fill = (2.0 * self.trip(segment)).max(wide_area) / self.most(|stage| stage.period(segment));
        let affordable = (self.max_bytes_in_flight() / segment).floor();
        to_fill.ceil().min(affordable).clamp(MIN_WINDOW, MAX_WINDOW) as usize
    }

    /// The most bytes of each block that may be in flight.
    fn max_bytes_in_flight(&self) -> f64 {
        MAX_WINDOW_LOAD as f64 / self.most(|stage| stage.traffic.held)
    }

    fn trip(&self, segment: f64) -> f64 {
        self.stages.iter().map(|stage| stage.trip(segment)).sum()
    }

    fn most(&self, measure: impl Fn(&Stage) -> f64) -> f64 {
        self.stages.iter().map(measure).fold(0.0, f64::max)
    }
}
