//! A model of senders behind one bottleneck, in virtual time. It has what decides how bursty they are: hosts that are
//! scheduled late, quinn's own pacer, and acknowledgements of many packets. A coordinator grants equal shares.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quinn::congestion::Controller;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tierlink_control::Allocation;

use crate::quic::congestion::{self, CongestionController};
use crate::quic::endpoint::{MAX_ACK_DELAY, PACKETS_PER_ACK};
use crate::quic::uplink::PathHandle;

const STEP: f64 = 1e-4;
/// The parts of a packet on the wire that are UDP payload, and that are data.
const PAYLOAD: f64 = 1472.0 / 1500.0;
const DATA: f64 = 1441.0 / 1500.0;

#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    pub mbit: f64,
    pub rtt_ms: f64,
    pub queue_ms: f64,
    /// The queue is a token bucket, which drops the same packets but delays none.
    pub polices: bool,
    pub loss: f64,
    /// The topology's bandwidth, as a multiple of the real one.
    pub stated: f64,
    /// About 20 times a second, each host stands still for up to so long.
    pub stall_ms: f64,
    /// The round trip to the coordinator.
    pub control_ms: f64,
    pub seed: u64,
}

impl Default for Conditions {
    fn default() -> Self {
        let (mbit, rtt_ms, queue_ms) = (100.0, 20.0, 100.0);
        Self {
            mbit,
            rtt_ms,
            queue_ms,
            polices: false,
            loss: 0.0,
            stated: 1.0,
            stall_ms: 0.0,
            control_ms: 20.0,
            seed: 1,
        }
    }
}

struct Bottleneck {
    conditions: Conditions,
    /// The size of a packet on the wire. Fast paths get larger ones, to keep the tests quick.
    packet: f64,
    busy_until: f64,
    random: StdRng,
    offered: usize,
    overflows: usize,
}

impl Bottleneck {
    fn rate(&self) -> f64 {
        self.conditions.mbit * 1e6 / 8.0
    }

    fn rtt(&self) -> f64 {
        self.conditions.rtt_ms / 1e3
    }

    fn transmit(&mut self, now: f64) -> Packet {
        let start = self.busy_until.max(now);
        let overflows = start - now > self.conditions.queue_ms / 1e3;
        let arrives = !overflows && !self.random.random_bool(self.conditions.loss);
        self.offered += 1;
        self.overflows += usize::from(overflows);
        self.busy_until = start + if arrives { self.packet / self.rate() } else { 0.0 };
        Packet {
            sent: now,
            due: self.rtt() + if self.conditions.polices { now } else { self.busy_until },
            arrives,
        }
    }
}

struct Packet {
    sent: f64,
    /// When an immediate acknowledgement would reach the sender.
    due: f64,
    arrives: bool,
}

/// One connection. Its counts are in packets.
struct Flow {
    path: PathHandle,
    shared: Arc<congestion::Flow>,
    controller: CongestionController,
    unwritten: f64,
    /// In quinn's buffer, to be sent or resent.
    unsent: f64,
    in_flight: VecDeque<Packet>,
    /// quinn's pacer.
    tokens: f64,
    smoothed_rtt: f64,
}

impl Flow {
    fn is_busy(&self) -> bool {
        self.unwritten > 0.0 || self.unsent > 0.0 || !self.in_flight.is_empty()
    }

    /// How many packets the next acknowledgement covers and how long it was held back, if it has arrived by `now`.
    fn next_ack(&self, now: f64) -> Option<(usize, f64)> {
        let deadline = self.in_flight.iter().find(|packet| packet.arrives)?.due + MAX_ACK_DELAY.as_secs_f64();
        let (mut arrived, mut follows_gap, mut latest) = (0, false, None);
        for (index, packet) in
            self.in_flight.iter().enumerate().take_while(|(_, it)| it.due <= now.min(deadline))
        {
            if packet.arrives {
                arrived += 1;
                latest = Some((index + 1, deadline - packet.due));
                if follows_gap || arrived == PACKETS_PER_ACK {
                    return Some((index + 1, 0.0));
                }
            }
            follows_gap |= !packet.arrives;
        }
        latest.filter(|_| now >= deadline)
    }

    fn receive_acks(&mut self, start: Instant, now: f64, link: &Bottleneck) {
        let (at, bytes) = (|time| start + Duration::from_secs_f64(time), PAYLOAD * link.packet);
        loop {
            let ack = self.next_ack(now);
            // A lost tail is found by a probe after a timeout, whose answer takes another round trip.
            let tail_is_lost =
                self.in_flight.back().is_some_and(|last| now > last.sent + 2.5 * self.smoothed_rtt)
                    && self.in_flight.iter().all(|packet| !packet.arrives);
            let Some((count, held)) = ack.or(tail_is_lost.then_some((self.in_flight.len(), 0.0))) else {
                return;
            };
            let (arrived, lost): (Vec<_>, Vec<_>) = self.in_flight.drain(..count).partition(|it| it.arrives);
            if let Some(newest) = arrived.last() {
                self.smoothed_rtt += (now - newest.sent - held - self.smoothed_rtt) / 8.0;
                let acked = arrived.len() as f64 * bytes;
                self.controller.on_packet_acked(at(newest.sent), acked, link.rtt(), self.smoothed_rtt);
                let in_flight = (self.in_flight.len() as f64 * bytes) as u64;
                self.controller.on_end_acks(at(now), in_flight, self.unsent <= 0.0, None);
            }
            if let Some(newest) = lost.last() {
                self.unsent += lost.len() as f64;
                let lost_bytes = (lost.len() as f64 * bytes) as u64;
                self.controller.on_congestion_event(at(now), at(newest.sent), false, lost_bytes);
            }
        }
    }

    /// Writes one piece as `Writer::write` does, unless that would wait. Returns whether it did.
    fn write(&mut self, now: Instant, link: &Bottleneck) -> bool {
        let (path, data) = (&self.path, DATA * link.packet);
        let held = (self.unsent + self.in_flight.len() as f64) * data;
        if self.unwritten <= 0.0
            || held >= self.shared.send_window() as f64
            || self.shared.is_resending(now)
            || path.with(|path| path.wait(now)) > 0.0
            || path.uplink_wait(now) > 0.0
        {
            return false;
        }
        let bytes = path.with(|path| path.piece_bytes(now));
        let packets = (bytes as f64 / data).round().clamp(1.0, self.unwritten);
        path.on_send(now, packets * PAYLOAD * link.packet);
        self.unwritten -= packets;
        self.unsent += packets;
        true
    }

    fn send(&mut self, start: Instant, now: f64, link: &mut Bottleneck) {
        let window = self.controller.window() as f64 / (PAYLOAD * link.packet);
        let rate = window / self.smoothed_rtt;
        let scale = 1500.0 / link.packet;
        let depth = (0.002 * rate).clamp((10.0 * scale).max(1.0), 256.0 * scale);
        self.tokens = (self.tokens + 1.25 * rate * STEP).min(depth.max(1.25 * rate * STEP + 1.0));
        while self.unsent > 0.0 && self.tokens >= 1.0 && self.in_flight.len() as f64 + 1.0 < window {
            self.controller.on_sent(start + Duration::from_secs_f64(now), (PAYLOAD * link.packet) as u64, 0);
            self.in_flight.push_back(link.transmit(now));
            (self.unsent, self.tokens) = (self.unsent - 1.0, self.tokens - 1.0);
        }
    }
}

/// A TCP flow that always has data, with CUBIC's window as RFC 9438 gives it. Its counts are in packets.
#[derive(Default)]
struct Cubic {
    window: f64,
    /// The window before the latest loss, and when that was.
    latest_loss: Option<(f64, f64)>,
    reno_window: f64,
    in_flight: VecDeque<Packet>,
    delivered: usize,
}

impl Cubic {
    fn step(&mut self, now: f64, link: &mut Bottleneck) {
        const C: f64 = 0.4;
        const BETA: f64 = 0.7;
        while let Some(packet) = self.in_flight.pop_front_if(|packet| packet.due <= now) {
            self.delivered += usize::from(packet.arrives);
            match (packet.arrives, self.latest_loss) {
                (true, None) => self.window += 1.0,
                (true, Some((peak, at))) => {
                    let cubic = peak + C * (now - at - (peak * (1.0 - BETA) / C).cbrt()).powi(3);
                    self.reno_window += 3.0 * (1.0 - BETA) / (1.0 + BETA) / self.window;
                    self.window = cubic.max(self.reno_window);
                }
                (false, Some((_, at))) if packet.sent < at => {}
                (false, _) => {
                    self.latest_loss = Some((self.window, now));
                    self.window = (BETA * self.window).max(2.0);
                    self.reno_window = self.window;
                }
            }
        }
        // A few packets at a time, as acknowledgements would release them.
        for _ in 0..((self.window as usize).saturating_sub(self.in_flight.len())).min(2) {
            self.in_flight.push_back(link.transmit(now));
        }
    }
}

struct Rank {
    path: PathHandle,
    /// The one whose turn it is to write comes first.
    flows: VecDeque<Flow>,
    stalled_until: f64,
    has_demand: bool,
    measured: Option<f64>,
}

pub struct Network {
    start: Instant,
    steps: u64,
    link: Bottleneck,
    ranks: Vec<Rank>,
    /// What the coordinator has said: when each arrives, and at which rank.
    grants: VecDeque<(f64, usize, Allocation)>,
    neighbour: Option<Cubic>,
}

/// How a burst went. Each figure is a fraction.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// Of the line's rate, in packets that arrived.
    pub used: f64,
    /// Of the packets that were offered.
    pub dropped: f64,
    /// Of the line's rate, for the TCP flow.
    pub neighbour: f64,
}

impl Network {
    /// So many ranks with so many connections each, which have shaken hands.
    pub fn new(conditions: Conditions, ranks: usize, connections: usize) -> Self {
        let (start, random) = (Instant::now(), StdRng::seed_from_u64(conditions.seed));
        let packet = (15.0 * conditions.mbit).clamp(1500.0, 60_000.0);
        let link = Bottleneck { conditions, packet, busy_until: 0.0, random, offered: 0, overflows: 0 };
        let (stated, rtt) = (conditions.stated * link.rate(), link.rtt());
        let flow = |path: &PathHandle| {
            let shared = Arc::<congestion::Flow>::default();
            shared.path.get_or_init(|| path.clone());
            let mut controller = CongestionController::new(shared.clone(), start, (PAYLOAD * packet) as u16);
            controller.on_packet_acked(start, 100.0, rtt, rtt);
            controller.on_end_acks(start + Duration::from_secs_f64(rtt), 0, true, None);
            let (path, in_flight) = (path.clone(), VecDeque::new());
            Flow {
                path,
                shared,
                controller,
                unwritten: 0.0,
                unsent: 0.0,
                in_flight,
                tokens: 0.0,
                smoothed_rtt: rtt,
            }
        };
        let rank = |_| {
            let path = PathHandle::add(&Arc::default(), start, stated, stated, rtt);
            Rank {
                flows: (0..connections).map(|_| flow(&path)).collect(),
                path,
                stalled_until: 0.0,
                has_demand: false,
                measured: None,
            }
        };
        let ranks = (0..ranks).map(rank).collect();
        Self { start, steps: 0, link, ranks, grants: VecDeque::new(), neighbour: None }
    }

    pub fn stop_neighbour(&mut self) {
        self.neighbour = None;
    }

    pub fn start_neighbour(&mut self) {
        self.neighbour = Some(Cubic { window: 10.0, ..Cubic::default() });
    }

    fn now(&self) -> f64 {
        self.steps as f64 * STEP
    }

    pub fn queue_delay(&self) -> f64 {
        self.ranks[0].flows[0].smoothed_rtt - self.link.rtt()
    }

    pub fn sharing_ranks(&self) -> usize {
        let now = self.start + Duration::from_secs_f64(self.now());
        self.ranks.iter().filter(|rank| rank.path.with(|path| path.share.is_coordinated(now))).count()
    }

    pub fn pause(&mut self, seconds: f64) {
        (0..(seconds / STEP) as usize).for_each(|_| self.step());
    }

    /// After a pause, sends what the line carries in `seconds`, in equal parts from the first so many `ranks`.
    pub fn burst(&mut self, ranks: usize, seconds: f64) -> Outcome {
        let flows = ranks * self.ranks[0].flows.len();
        self.pause(0.1 + 2.0 * self.link.rtt());
        let per_second = self.link.rate() / self.link.packet;
        let packets = (seconds * per_second / flows as f64).round();
        self.ranks[..ranks]
            .iter_mut()
            .flat_map(|rank| &mut rank.flows)
            .for_each(|flow| flow.unwritten = packets);
        (self.link.offered, self.link.overflows) = (0, 0);
        self.neighbour.iter_mut().for_each(|neighbour| neighbour.delivered = 0);
        let began = self.now();
        while self.ranks.iter().flat_map(|rank| &rank.flows).any(Flow::is_busy) {
            self.step();
            assert!(self.now() < began + 100.0 * seconds, "stuck under {:?}", self.link.conditions);
        }
        let could_carry = per_second * (self.now() - began - self.link.rtt());
        Outcome {
            used: packets * flows as f64 / could_carry,
            dropped: self.link.overflows as f64 / self.link.offered as f64,
            neighbour: self.neighbour.as_ref().map_or(0.0, |it| it.delivered as f64 / could_carry),
        }
    }

    fn step(&mut self) {
        self.steps += 1;
        let (now, link) = (self.now(), &mut self.link);
        let (at, count) = (self.start + Duration::from_secs_f64(now), self.ranks.len());
        let first = link.random.random_range(0..count);
        for index in (first..count).chain(0..first) {
            let rank = &mut self.ranks[index];
            if link.random.random_bool(20.0 * STEP) {
                rank.stalled_until = now + link.random.random::<f64>() * link.conditions.stall_ms / 1e3;
            }
            if now < rank.stalled_until {
                continue;
            }
            rank.flows.iter_mut().for_each(|flow| flow.receive_acks(self.start, now, link));
            while let Some(writer) = rank.flows.iter_mut().position(|flow| flow.write(at, link)) {
                rank.flows.rotate_left(writer + 1);
            }
            rank.flows.iter_mut().for_each(|flow| flow.send(self.start, now, link));
        }
        if let Some(neighbour) = &mut self.neighbour {
            neighbour.step(now, link);
        }
        self.coordinate(at);
    }

    /// Does what `Pacer::report_demand` and the coordinator do.
    fn coordinate(&mut self, at: Instant) {
        let (now, mut has_changed) = (self.now(), false);
        for Rank { path, flows, has_demand, .. } in &mut self.ranks {
            let has_data = flows.iter().any(|flow| flow.unwritten + flow.unsent > 0.0);
            path.with(|path| match (*has_demand, has_data && path.share.is_coordinated(at)) {
                (false, true) => {
                    path.begin_transfer(at);
                    (*has_demand, has_changed) = (true, true);
                }
                (true, false) if path.wait(at) == 0.0 => {
                    path.share.end_transfer();
                    (*has_demand, has_changed) = (false, true);
                }
                _ => {}
            });
        }
        if has_changed {
            let senders = || self.ranks.iter().enumerate().filter(|(_, rank)| rank.has_demand);
            let (due, share) = (now + self.link.conditions.control_ms / 1e3, 1.0 / senders().count() as f64);
            self.grants.extend(senders().map(|(index, _)| (due, index, Allocation::Share(share))));
        }
        self.average_measurements();
        while let Some((_, index, allocation)) = self.grants.pop_front_if(|(due, ..)| *due <= now) {
            self.ranks[index].path.with(|path| path.on_allocation(at, allocation));
        }
    }

    fn average_measurements(&mut self) {
        let mut has_news = false;
        for rank in &mut self.ranks {
            let part = rank.path.with(|path| path.measured.take());
            (rank.measured, has_news) = (part.or(rank.measured), has_news || part.is_some());
        }
        if has_news {
            let parts =
                || self.ranks.iter().enumerate().filter_map(|(index, rank)| Some((index, rank.measured?)));
            let mean = parts().map(|(_, part)| part).sum::<f64>() / parts().count() as f64;
            let due = self.now() + self.link.conditions.control_ms / 1e3;
            self.grants.extend(parts().map(|(index, _)| (due, index, Allocation::Measured(mean.min(1.0)))));
        }
    }
}
