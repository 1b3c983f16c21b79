//! The executor in virtual time: each rank runs a window of segments, one step at a time on its core.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::links::{Links, Transit};
use super::program::{CompiledStep, Program, Work};
use crate::hierarchy::{Medium, Network};

/// One end of a simulated message.
#[derive(Clone, Copy, Debug)]
pub enum MessageEvent {
    /// It is ready to leave.
    Sent {
        /// Differs between the messages of a call.
        id: u64,
        /// The sender and the receiver.
        ranks: [u32; 2],
        /// The size of its data.
        bytes: u64,
    },
    /// The message with this `id` is at its receiver.
    Arrived(u64),
}

/// A step of a segment.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Task {
    segment: u32,
    step: u32,
}

impl Task {
    /// A message goes by its receive.
    fn message_id(self) -> u64 {
        u64::from(self.segment) << 32 | u64::from(self.step)
    }
}

/// A time. For numbers that are not negative, the order of the bits is that of the values.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct VirtualTime(u64);

impl VirtualTime {
    fn at(seconds: f64) -> Self {
        Self(seconds.to_bits())
    }

    fn seconds(self) -> f64 {
        f64::from_bits(self.0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// A send's data is ready for the link.
    Departs,
    /// A send between sites has left, and the next of its flow may go.
    Left,
    /// A receive's first byte is at the receiver's port.
    Reaches {
        tail: VirtualTime,
    },
    /// A receive's last byte is through it.
    Arrives,
    Completes,
}

#[derive(Clone, Default)]
struct SimulatedRank {
    busy_until: f64,
    segments_started: usize,
}

struct Simulation<'a, N> {
    program: &'a Program,
    links: Links<'a, N>,
    sizes: &'a [usize],
    ranks: Vec<SimulatedRank>,
    /// By segment and step: the earlier steps, the segment's start, and a receive's message.
    waits: Vec<u32>,
    /// By segment and rank.
    unfinished: Vec<usize>,
    /// The sends of each pair of ranks in different sites, with their receives. Flows take turns at an uplink.
    flows: FxHashMap<(u32, u32), VecDeque<(Task, u32)>>,
    /// Events by their time. Ranks in similar places act at the same times, so there are far fewer keys than events.
    event_queue: BTreeMap<VirtualTime, SmallVec<[(Task, Event); 1]>>,
    now: f64,
    log: Option<&'a mut Vec<MessageEvent>>,
}

/// The time at which the last rank finishes segments of these sizes.
pub(super) fn run<'a>(
    program: &'a Program,
    links: Links<'a, impl Network>,
    sizes: &'a [usize],
    window: usize,
    log: Option<&'a mut Vec<MessageEvent>>,
) -> f64 {
    let waits =
        |step: &CompiledStep| step.waits_for + 1 + u32::from(matches!(step.work, Work::Receive { .. }));
    let mut simulation = Simulation {
        program,
        links,
        sizes,
        ranks: vec![SimulatedRank::default(); program.ranks.len()],
        waits: sizes.iter().flat_map(|_| program.steps.iter().map(waits)).collect(),
        unfinished: sizes.iter().flat_map(|_| program.ranks.iter().map(ExactSizeIterator::len)).collect(),
        flows: FxHashMap::default(),
        event_queue: BTreeMap::new(),
        now: 0.0,
        log,
    };
    for rank in 0..program.ranks.len() {
        for _ in 0..window.min(sizes.len()) {
            simulation.start_next_segment(rank);
        }
    }
    while let Some((time, mut events)) = simulation.event_queue.pop_first() {
        simulation.now = time.seconds();
        events.sort_unstable();
        for (task, event) in events {
            simulation.handle(task, event);
        }
    }
    debug_assert!(simulation.unfinished.iter().all(|&steps| steps == 0), "the plans deadlock");
    simulation.now
}

impl<N: Network> Simulation<'_, N> {
    fn handle(&mut self, task: Task, event: Event) {
        let step = &self.program.steps[task.step as usize];
        match (event, step.work) {
            (Event::Departs, Work::Send { to, receive }) => {
                let pair = (step.rank, to);
                let (id, bytes) = (Task { step: receive, ..task }.message_id(), self.bytes(task) as u64);
                self.note(MessageEvent::Sent { id, ranks: pair.into(), bytes });
                if self.links.medium(pair.0, pair.1) != Medium::WideArea {
                    return self.depart(task, to, receive, Event::Completes);
                }
                let flow = self.flows.entry(pair).or_default();
                flow.push_back((task, receive));
                if flow.len() == 1 {
                    self.depart(task, to, receive, Event::Left);
                }
            }
            (Event::Left, Work::Send { to, .. }) => {
                let flow = self.flows.entry((step.rank, to)).or_default();
                flow.pop_front();
                if let Some(&(next, receive)) = flow.front() {
                    self.depart(next, to, receive, Event::Left);
                }
                self.handle(task, Event::Completes);
            }
            (Event::Reaches { tail }, Work::Receive { from }) => {
                let transit = Transit { head: self.now, tail: tail.seconds() };
                let arrival = self.links.arrive(from, step.rank, self.bytes(task), transit);
                self.follow_with(arrival, task, Event::Arrives);
            }
            (Event::Arrives, Work::Receive { from }) => {
                self.note(MessageEvent::Arrived(task.message_id()));
                self.occupy(step.core, self.links.medium(from, step.rank).overhead());
                self.release(task);
            }
            _ => {
                for &later in self.program.unblocked_by(step) {
                    self.release(Task { step: later, ..task });
                }
                let unfinished =
                    &mut self.unfinished[task.segment as usize * self.ranks.len() + step.core as usize];
                *unfinished -= 1;
                if *unfinished == 0 {
                    self.start_next_segment(step.core as usize);
                }
            }
        }
    }

    fn note(&mut self, event: MessageEvent) {
        if let Some(log) = &mut self.log {
            log.push(event);
        }
    }

    fn depart(&mut self, send: Task, to: u32, receive: u32, then: Event) {
        let from = self.program.steps[send.step as usize].rank;
        let (left, transit) = self.links.depart(from, to, self.bytes(send), self.now);
        let reaches = Event::Reaches { tail: VirtualTime::at(transit.tail) };
        self.schedule(transit.head, Task { step: receive, ..send }, reaches);
        self.follow_with(left, send, then);
    }

    fn start_next_segment(&mut self, rank: usize) {
        let segment = self.ranks[rank].segments_started;
        if segment < self.sizes.len() {
            self.ranks[rank].segments_started += 1;
            for step in self.program.ranks[rank].clone() {
                self.release(Task { segment: segment as u32, step: step as u32 });
            }
        }
    }

    /// Removes one thing that a task waits for, and after the last queues it on its rank's core.
    fn release(&mut self, task: Task) {
        let waits = &mut self.waits[task.segment as usize * self.program.steps.len() + task.step as usize];
        *waits -= 1;
        if *waits > 0 {
            return;
        }
        let step = &self.program.steps[task.step as usize];
        let done = self.occupy(step.core, step.seconds(&self.links, self.bytes(task)));
        self.schedule(
            done,
            task,
            if matches!(step.work, Work::Send { .. }) { Event::Departs } else { Event::Completes },
        );
    }

    /// Queues work on a rank's core, and returns when it will be done.
    fn occupy(&mut self, core: u32, seconds: f64) -> f64 {
        let busy_until = &mut self.ranks[core as usize].busy_until;
        *busy_until = self.now.max(*busy_until) + seconds;
        *busy_until
    }

    fn bytes(&self, task: Task) -> f64 {
        self.program.bytes(&self.program.steps[task.step as usize], self.sizes[task.segment as usize])
    }

    /// Events that take no time, as most within a node do, bypass the sorted queue.
    fn follow_with(&mut self, time: f64, task: Task, event: Event) {
        if time > self.now { self.schedule(time, task, event) } else { self.handle(task, event) }
    }

    fn schedule(&mut self, time: f64, task: Task, event: Event) {
        self.event_queue.entry(VirtualTime::at(time)).or_default().push((task, event));
    }
}
