//! The time that segments take on one level.

use super::traffic::{Cost, Traffic};
use crate::hierarchy::{Link, Medium, Tier};

/// The most bytes that one segment may put through a link or a rank, so that they stay in the cache. On a local network
/// it is the most in one message, so a segment grows with the number of messages that it is cut into.
pub(super) const MAX_SEGMENT_LOAD: f64 = (1 << 20) as f64;
/// A wide-area link is idle while the first segment travels to it and the last from it, and hosts may be far slower
/// than their stated networks. So segments are kept small: one may occupy that link for its latency, or for this many
/// bytes if that is more. Smaller ones would cost the hosts more in messages than they save.
const WIDE_AREA_SEGMENT_LOAD: f64 = (64 << 10) as f64;
/// The data in flight on a wide-area link, in multiples of latency times bandwidth. It must last through a
/// retransmission, and fill a link that is several times faster than stated. With more, the short flows of an uneven
/// exchange take more than their share at first, and the long ones then finish on a link that they cannot fill.
const WIDE_AREA_LATENCIES: f64 = 5.0;
/// The penalty for forwarding between sites. A saturated link cannot catch up after a pause, and a link that forwards
/// data also pauses whenever the one before it does. It is charged this share of its time, and this many latencies
/// for each hop after the first. So a direct exchange wins over a ring that carries the same bytes.
const FORWARDING_LOSS: f64 = 0.03;
const FORWARDING_LATENCIES: f64 = 0.35;

/// Traffic on one level's links.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stage {
    pub traffic: Traffic,
    pub medium: Medium,
    latency: f64,
    /// Seconds to send a byte.
    byte_time: f64,
    /// Seconds that a segment's messages cost, whatever their size.
    overhead: f64,
    /// Where ranks share cores, each core's part of all their data. No path takes less.
    load_per_core: f64,
    /// The data that is kept in flight between sites, as the seconds that it takes to send.
    pub in_flight: f64,
    /// The work of the two busiest ranks, on this level and all below it.
    cores: [Cost; 2],
    /// The part of that work that is for the levels below.
    below: Cost,
}

impl Stage {
    pub fn new(tier: &Tier, link: Link, traffic: Traffic) -> Self {
        let messages_per_core = match (tier.medium, tier.shared_cores) {
            (Medium::SharedMemory, Some(cores)) => traffic.all_messages / cores as f64,
            _ => 0.0,
        };
        let messages = traffic.messages.max(messages_per_core);
        let load_per_message = traffic.load * (1.0 - traffic.multicast_saving) / traffic.messages.max(1.0);
        let latency = link.latency + tier.medium.host_delay() + tier.medium.overhead();
        let latencies =
            if tier.medium == Medium::WideArea { WIDE_AREA_LATENCIES * traffic.hops } else { 0.0 };
        Self {
            traffic,
            medium: tier.medium,
            latency,
            load_per_core: messages_per_core * load_per_message,
            in_flight: latencies * latency,
            byte_time: 1.0 / (link.bandwidth * tier.medium.efficiency()),
            overhead: messages * tier.medium.overhead(),
            cores: [traffic.head, traffic.inner].map(|work| work.cost(tier.medium)),
            below: Cost::default(),
        }
    }

    /// Adds the work that each member has as the head of the levels below, and returns that of this level's head.
    pub fn add_work_below(&mut self, below: Cost) -> Cost {
        self.below = below;
        self.cores = self.cores.map(|cost| cost + below);
        self.cores[0]
    }

    /// As if the links had `factor` times their stated bandwidth.
    pub fn scale_bandwidth(&mut self, factor: f64) {
        self.byte_time /= factor;
        self.in_flight /= factor;
    }

    /// Whether a network card moves the data while the cores go on. Between sites the hosts' share is too small to
    /// matter, and within a node the cores are the link.
    pub fn overlaps(&self) -> bool {
        self.medium == Medium::LocalNetwork
    }

    /// The messages that the busiest member has under way at once, for one segment.
    pub fn burst(&self) -> f64 {
        (self.traffic.messages / self.traffic.hops).max(1.0)
    }

    /// The time for the operands that wait for the last message, beyond that message's own.
    fn tail(&self, segment: f64) -> f64 {
        let Traffic { tail, head, .. } = self.traffic;
        let per_byte =
            if head.reduced > 0.0 { 1.0 / Medium::REDUCTION_RATE } else { 1.0 / Medium::COPY_RATE };
        segment * tail * per_byte * (1.0 - 1.0 / self.burst())
    }

    fn on_wire(&self, blocks: f64, segment: f64) -> f64 {
        segment * blocks * self.byte_time
    }

    /// The time to send this many blocks of a segment, with its fixed costs.
    fn busy(&self, blocks: f64, segment: f64) -> f64 {
        let blocks = blocks.max(self.load_per_core);
        self.overhead + segment * (blocks * self.byte_time + self.traffic.reduced / Medium::REDUCTION_RATE)
    }

    /// The largest segment that suits it.
    pub fn segment_limit(&self) -> f64 {
        let load = match self.medium {
            Medium::WideArea => {
                // A segment that is passed on is stored at each leader, where it also waits behind another.
                let stored = (self.traffic.path / self.traffic.load.max(1.0)).clamp(1.0, 2.0);
                (self.latency / self.byte_time / (stored * stored))
                    .clamp(WIDE_AREA_SEGMENT_LOAD / stored, MAX_SEGMENT_LOAD)
            }
            _ => MAX_SEGMENT_LOAD,
        };
        load / self.traffic.load.max(1.0)
    }

    /// The same, for the top stage on a local network.
    pub fn longest_local_segment(&self) -> f64 {
        let Traffic { messages, load, spread, .. } = self.traffic;
        MAX_SEGMENT_LOAD * messages / (load * (1.0 - spread)).max(1.0)
    }

    /// The time for one segment alone.
    pub fn trip(&self, segment: f64) -> f64 {
        let Traffic { hops, path, messages, spread, head, within, .. } = self.traffic;
        if !self.overlaps() {
            return hops * self.latency + self.busy(path, segment);
        }
        let per_byte =
            2.0 * path * (1.0 - spread) / Medium::COPY_RATE + head.reduced / Medium::REDUCTION_RATE;
        let wire = (1.0 - within) * self.on_wire(path, segment);
        let core = (1.0 - within) * messages.max(hops) * self.medium.overhead() + segment * per_byte;
        let latency = (1.0 - within) * self.latency
            + within * (Medium::MEMORY.latency + 2.0 * Medium::SharedMemory.overhead());
        // The messages of one hop overlap, so the faster resource delays only one of them.
        hops * latency + wire.max(core) + wire.min(core) / self.burst() + self.tail(segment)
    }

    /// The time between segments at full flow.
    pub fn period(&self, segment: f64) -> f64 {
        if !self.overlaps() {
            return self.busy(self.traffic.load * (1.0 - self.traffic.multicast_saving), segment);
        }
        let wire = self.on_wire(self.traffic.load, segment);
        let core = self.cores[0].seconds(segment).max(self.cores[1].seconds(segment));
        if self.traffic.waits_for_levels_below {
            return (wire + self.below.seconds(segment)).max(core);
        } else if self.traffic.series == 0.0 {
            return wire.max(core);
        }
        // One message is half of a segment, and the link and the core then often wait for each other. This norm is within
        // 2% of the slower one if that takes twice as long as the other, and 19% over it if they are equal.
        let fourth_power = |seconds: f64| (seconds * seconds) * (seconds * seconds);
        (fourth_power(wire) + fourth_power(core)).sqrt().sqrt()
    }

    /// The time for `count` segments: that of the last to start, or of the busiest link if that is longer.
    pub fn seconds(&self, segment: f64, count: f64, window: f64) -> f64 {
        if self.overlaps() {
            return self.overlapped_seconds(segment, count, window);
        }
        let lead = self.traffic.lead * (1.0 - self.traffic.multicast_saving);
        let last = (count - 1.0) * self.busy(lead, segment) + self.trip(segment);
        let mut flowing = count * self.period(segment);
        let last_window = count.min(self.in_flight / self.period(segment));
        let drained = flowing + last_window * segment * self.traffic.backlog * self.byte_time;
        if self.medium == Medium::WideArea && self.traffic.hops > 1.0 {
            flowing +=
                FORWARDING_LOSS * flowing + FORWARDING_LATENCIES * (self.traffic.hops - 1.0) * self.latency;
        }
        last.max(flowing.max(drained) + self.latency)
    }

    fn overlapped_seconds(&self, segment: f64, count: f64, window: f64) -> f64 {
        let Traffic { load, lead, spread, .. } = self.traffic;
        let period = self.period(segment);
        let last = (count - 1.0) * period * if load > 0.0 { lead / load } else { 1.0 } + self.trip(segment);
        // A link waits for the first message to be copied, and the last is copied after it. A core waits for neither.
        let copies = 2.0 * segment * lead * (1.0 - spread) / self.burst() / Medium::COPY_RATE;
        let on_wire =
            count * self.on_wire(load, segment) + copies + self.tail(segment) + self.medium.overhead();
        let idle = (count / window * self.idle_per_window(segment, window)).max(self.latency);
        last.max(on_wire.max(count * period - self.medium.overhead()) + idle)
    }

    /// The segments of a window go through the rounds together. Where the messages halve, those of the last rounds are
    /// too short to keep the link busy for a latency.
    fn idle_per_window(&self, segment: f64, window: f64) -> f64 {
        let Traffic { hops, series, shortest, .. } = self.traffic;
        if series == 0.0 {
            return 0.0;
        }
        let (hop, others) =
            (self.latency + self.medium.overhead(), (window - 1.0) * self.on_wire(shortest, segment));
        let idle = (0..(hops / series) as u32).map(|round| (hop - others * (1u64 << round) as f64).max(0.0));
        series * idle.sum::<f64>()
    }
}
