//! A model of senders behind one bottleneck, in virtual time. It has what decides how bursty they are: the writer's
//! timer, hosts that are scheduled late, quinn's own pacer, and acknowledgements of many packets.

use std::collections::VecDeque;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::quic::pacer::TIMER_TICK;
use crate::quic::writer::{LEAST_PIECE_BYTES, send_window_for};

const STEP: f64 = 1e-4;
const FRAME_BYTES: f64 = 16384.0;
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
    pub seed: u64,
}

impl Default for Conditions {
    fn default() -> Self {
        let (mbit, rtt_ms, queue_ms) = (100.0, 20.0, 100.0);
        Self { mbit, rtt_ms, queue_ms, polices: false, loss: 0.0, stated: 1.0, stall_ms: 0.0, seed: 1 }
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
    rank: usize,
    controller: CongestionController,
    unwritten: f64,
    /// What the writer has reserved, and when that is due.
    piece: Option<(f64, Instant)>,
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
                self.controller.update_rtt(at(link.rtt()) - start, at(self.smoothed_rtt) - start);
                self.smoothed_rtt += (now - newest.sent - held - self.smoothed_rtt) / 8.0;
                self.controller.ack =
                    Some(Ack { newest_sent: at(newest.sent), bytes: arrived.len() as f64 * bytes });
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

    /// Does what `Writer::write` does, until it would wait.
    fn write(&mut self, now: Instant, timer_fires: bool, link: &Bottleneck) {
        let (path, data) = (&self.controller.path, DATA * link.packet);
        while self.unwritten > 0.0 {
            let is_new = self.piece.is_none();
            let (packets, due) = self.piece.get_or_insert_with(|| {
                let bytes = (path.piece_bytes().max(LEAST_PIECE_BYTES) as f64).min(FRAME_BYTES);
                let packets = (bytes / data).round().clamp(1.0, self.unwritten);
                (packets, path.reserve(now, (packets * data) as usize))
            });
            let held = (self.unsent + self.in_flight.len() as f64) * data;
            if *due > now
                || !(is_new || timer_fires)
                || held >= send_window_for(path.congestion_window()) as f64
            {
                return;
            }
            self.unwritten -= *packets;
            self.unsent += *packets;
            self.piece = None;
        }
    }

    fn send(&mut self, start: Instant, now: f64, link: &mut Bottleneck) {
        let window = self.controller.window() as f64 / (PAYLOAD * link.packet);
        let rate = window / self.smoothed_rtt;
        let scale = 1500.0 / link.packet;
        let depth = (0.002 * rate).clamp((10.0 * scale).max(1.0), 256.0 * scale);
        self.tokens = (self.tokens + 1.25 * rate * STEP).min(depth.max(1.25 * rate * STEP + 1.0));
        while self.unsent > 0.0 && self.tokens >= 1.0 && self.in_flight.len() as f64 + 1.0 < window {
            self.controller.on_sent(start + Duration::from_secs_f64(now), 0, 0);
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

pub struct Network {
    start: Instant,
    steps: u64,
    link: Bottleneck,
    flows: Vec<Flow>,
    /// For each rank.
    stalled_until: Vec<f64>,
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
    pub fn new(conditions: Conditions, ranks: usize, paths: usize) -> Self {
        let (start, random) = (Instant::now(), StdRng::seed_from_u64(conditions.seed));
        let packet = (15.0 * conditions.mbit).clamp(1500.0, 60_000.0);
        let link = Bottleneck { conditions, packet, busy_until: 0.0, random, offered: 0, overflows: 0 };
        let uplinks: Vec<_> = (0..ranks).map(|_| Arc::default()).collect();
        let flow = |index| {
            let (rank, rtt) = (index / paths, Duration::from_secs_f64(link.rtt()));
            let path = PathState::new(&uplinks[rank]);
            path.set_stated_bandwidths(conditions.stated * link.rate(), conditions.stated * link.rate());
            let mut controller = CongestionController::new(path, start, (PAYLOAD * packet) as u16);
            controller.update_rtt(rtt, rtt);
            controller.on_whole_ack(start + rtt, Ack { newest_sent: start, bytes: 100.0 }, false);
            controller.idle_since = Some(start);
            let (in_flight, smoothed_rtt) = (VecDeque::new(), link.rtt());
            Flow {
                rank,
                controller,
                unwritten: 0.0,
                piece: None,
                unsent: 0.0,
                in_flight,
                tokens: 0.0,
                smoothed_rtt,
            }
        };
        let flows = (0..ranks * paths).map(flow).collect();
        Self { start, steps: 0, link, flows, stalled_until: vec![0.0; ranks], neighbour: None }
    }

    pub fn start_neighbour(&mut self) {
        self.neighbour = Some(Cubic { window: 10.0, ..Cubic::default() });
    }

    fn now(&self) -> f64 {
        self.steps as f64 * STEP
    }

    pub fn queue_delay(&self) -> f64 {
        self.flows[0].smoothed_rtt - self.link.rtt()
    }

    pub fn pause(&mut self, seconds: f64) {
        (0..(seconds / STEP) as usize).for_each(|_| self.step());
    }

    /// After a pause, sends what the line carries in `seconds`, in equal parts on the first `flows`.
    pub fn burst(&mut self, flows: usize, seconds: f64) -> Outcome {
        self.pause(0.1 + 2.0 * self.link.rtt());
        let per_second = self.link.rate() / self.link.packet;
        let packets = (seconds * per_second / flows as f64).round();
        self.flows[..flows].iter_mut().for_each(|flow| flow.unwritten = packets);
        (self.link.offered, self.link.overflows) = (0, 0);
        self.neighbour.iter_mut().for_each(|neighbour| neighbour.delivered = 0);
        let began = self.now();
        while self.flows.iter().any(Flow::is_busy) {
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
        let (now, tick) = (self.now(), (TIMER_TICK.as_secs_f64() / STEP).round() as u64);
        let Bottleneck { random, conditions, .. } = &mut self.link;
        for until in &mut self.stalled_until {
            if random.random_bool(20.0 * STEP) {
                *until = now + random.random::<f64>() * conditions.stall_ms / 1e3;
            }
        }
        let (first, count) = (random.random_range(0..self.flows.len()), self.flows.len());
        for index in (first..count).chain(0..first) {
            let flow = &mut self.flows[index];
            if now >= self.stalled_until[flow.rank] && flow.is_busy() {
                let timer_fires = (self.steps + 3 * flow.rank as u64).is_multiple_of(tick);
                flow.receive_acks(self.start, now, &self.link);
                flow.write(self.start + Duration::from_secs_f64(now), timer_fires, &self.link);
                flow.send(self.start, now, &mut self.link);
            }
        }
        if let Some(neighbour) = &mut self.neighbour {
            neighbour.step(now, &mut self.link);
        }
    }
}
