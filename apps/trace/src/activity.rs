//! What a rank was doing between each two of its events: working, waiting for another rank, or waiting for the network.
//!
//! A loop that sleeps between polls counts as working. With several threads, a rank is in a call while any
//! thread is.

use tierlink_trace_format::is_poll;

use crate::buffers::{Room, rooms};
use crate::model::{Event, Kind, Label, Layer, Message, MessageId, NameId, Time, Trace, seconds};
use crate::network::{Network, connecting_round_trips};

/// Taking delivery of a message that is already there costs at most this, and a nanosecond a byte.
const DELIVERY: Time = 10_000;
/// The sender of a smaller eager message waits for it only if earlier ones fill the link's buffer.
const BUFFERED_BYTES: u64 = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    /// Outside calls.
    Work,
    /// In a call that waits for no message.
    Call,
    /// The message has not been sent yet.
    AwaitingSender(MessageId),
    /// The message cannot move, since its receive has not been started.
    AwaitingReceiver(MessageId),
    /// The message's first byte is under way.
    Latency(MessageId),
    /// Its other bytes are, or they queue behind other traffic.
    Bandwidth(MessageId),
    /// In the last call, which waits for all ranks to get there.
    Finishing,
}

impl State {
    pub(crate) fn is_waiting(self) -> bool {
        matches!(self, Self::AwaitingSender(_) | Self::AwaitingReceiver(_) | Self::Finishing)
    }

    pub(crate) fn message(self) -> Option<MessageId> {
        match self {
            Self::AwaitingSender(id)
            | Self::AwaitingReceiver(id)
            | Self::Latency(id)
            | Self::Bandwidth(id) => Some(id),
            Self::Work | Self::Call | Self::Finishing => None,
        }
    }
}

/// A stretch of a rank's time in one state.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Segment {
    pub start: Time,
    pub end: Time,
    pub state: State,
    /// The innermost call.
    pub call: NameId,
}

impl Segment {
    pub(crate) fn length(&self) -> Time {
        self.end - self.start
    }
}

/// A trace, with what it takes to tell the states apart.
pub(crate) struct Activity<'a> {
    pub trace: &'a Trace,
    /// For each message, the part of its time under way that the topology puts down to latency.
    latency_shares: Vec<f32>,
    /// For each message, what its send needs of the link's buffer.
    pub rooms: Vec<Option<Room>>,
    /// For each label.
    looks: Vec<Looks>,
}

/// For what a call may wait without taking it.
#[derive(Clone, Copy, PartialEq)]
enum Looks {
    Never,
    ForMessage,
    /// A long poll is a loop of them.
    ForAnything,
}

impl Looks {
    fn of(label: &Label) -> Self {
        match &*label.name {
            "probe" | "matched_probe" | "MPI_Probe" | "MPI_Mprobe" => Self::ForMessage,
            name if is_poll(name) => Self::ForAnything,
            _ => Self::Never,
        }
    }
}

impl<'a> Activity<'a> {
    pub(crate) fn of(trace: &'a Trace) -> Self {
        let (placement, messages) = (trace.placement(), trace.messages());
        let mut latency_shares = Vec::with_capacity(messages.len());
        let share = |latency: f64, all: f64| if all > 0.0 { (latency / all).min(1.0) as f32 } else { 1.0 };
        // Between sites, even a small message may queue behind large ones for longer than its latency.
        let mut network =
            Network::new(placement.topology(), placement.nodes(), connecting_round_trips(trace));
        for (id, message) in (0..).zip(messages) {
            let (from, to) = (message.from as usize, message.to as usize);
            let path = placement.topology().between_nodes(placement.nodes()[from], placement.nodes()[to]);
            let latency = path.latency.as_secs_f64();
            latency_shares.push(share(latency, latency + message.bytes as f64 / path.bandwidth));
            if placement.shared_level(from, to).is_none() {
                network.send(
                    seconds(trace.departure(id).max(0)),
                    id,
                    [message.from, message.to],
                    message.bytes,
                );
            }
        }
        while let Some(arrival) = network.next_arrival() {
            let departure = seconds(trace.departure(arrival.id).max(0));
            let latency = arrival.latency + (arrival.connected_at - departure).max(0.0);
            latency_shares[arrival.id as usize] = share(latency, arrival.time - departure);
        }
        Self {
            trace,
            latency_shares,
            rooms: rooms(trace),
            looks: trace.labels().iter().map(Looks::of).collect(),
        }
    }

    /// Each of `rank`'s events, with the segments since the one before. Some of them are empty.
    pub(crate) fn steps(&self, rank: usize) -> impl Iterator<Item = (Event, [Segment; 3])> {
        let (trace, events) = (self.trace, &self.trace.timelines()[rank]);
        let finishing = trace.finishing(rank);
        let mut calls = Vec::new();
        // The send that may hold this rank up the longest.
        let mut unfinished: Option<MessageId> = None;
        let mut next_receive = 0;
        events.iter().enumerate().map(move |(index, &event)| {
            let call = calls.last().copied().unwrap_or(Label::NO_CALL);
            let (start, end) = (events[index.saturating_sub(1)].time, event.time);
            let gap = Segment { start, end, state: State::Call, call };
            let segments = match event.kind {
                _ if !event.after_call => whole(Segment { state: State::Work, ..gap }),
                Kind::Receive(id) | Kind::Cut(Some(id)) if was_awaited(trace, id, start, end) => {
                    self.receiving(gap, id)
                }
                _ if index > finishing => whole(Segment { state: State::Finishing, ..gap }),
                _ if gap.length() <= DELIVERY => whole(gap),
                _ => {
                    let is_under_way = |&id: &_| trace.arrival(id).is_none_or(|arrival| arrival > start);
                    match (self.looks[call as usize], unfinished.filter(is_under_way)) {
                        (Looks::Never | Looks::ForAnything, Some(id)) => self.sending(gap, id),
                        (Looks::Never, None) => whole(gap),
                        (Looks::ForMessage, _) | (Looks::ForAnything, None) => {
                            next_receive = next_receive.max(index);
                            skip_to_receive(events, &mut next_receive)
                                .map_or(whole(gap), |id| self.receiving(gap, id))
                        }
                    }
                }
            };
            match event.kind {
                Kind::Begin(Layer::Call, name) => calls.push(name),
                Kind::End(Layer::Call) => drop(calls.pop()),
                Kind::Send(id) => {
                    // Of two, the later to arrive; and the newer if either never does.
                    let is_later = |&id: &MessageId| {
                        let arrivals =
                            unfinished.and_then(|earlier| trace.arrival(earlier)).zip(trace.arrival(id));
                        arrivals.is_none_or(|(earlier, this)| earlier < this)
                    };
                    unfinished = self.holds_up_send(id).filter(is_later).or(unfinished);
                }
                _ => {}
            }
            (event, segments)
        })
    }

    /// `rank`'s time from its first event to its last, without gaps.
    pub(crate) fn segments(&self, rank: usize) -> impl Iterator<Item = Segment> {
        self.steps(rank).flat_map(|(_, segments)| segments).filter(|segment| segment.length() > 0)
    }

    /// The message whose way the sender of this one may have to wait for.
    fn holds_up_send(&self, id: MessageId) -> Option<MessageId> {
        let Message { rendezvous, bytes, .. } = *self.trace.message(id);
        if rendezvous || bytes >= BUFFERED_BYTES { Some(id) } else { Some(self.rooms[id as usize]?.message) }
    }

    fn receiving(&self, gap: Segment, id: MessageId) -> [Segment; 3] {
        let (trace, message) = (self.trace, self.trace.message(id));
        // A target answers accesses while it computes. Until then, it is the access that is under way.
        let is_from_work = |send: u32| !trace.timelines()[message.from as usize][send as usize].after_call;
        let is_answer = message.one_sided && message.send.is_some_and(is_from_work);
        self.split(
            gap,
            id,
            if is_answer { State::Latency(id) } else { State::AwaitingSender(id) },
            trace.departure(id),
        )
    }

    fn sending(&self, gap: Segment, id: MessageId) -> [Segment; 3] {
        let (trace, message) = (self.trace, self.trace.message(id));
        let asked_for = trace.receive_started(message).filter(|_| message.rendezvous);
        let departure = trace.departure(id);
        self.split(
            gap,
            id,
            State::AwaitingReceiver(id),
            asked_for.map_or(departure, |(_, time)| time.max(departure)),
        )
    }

    /// Divides a gap into the wait until a message `moves`, its latency, and the rest of its way.
    fn split(&self, gap: Segment, id: MessageId, waiting: State, moves: Time) -> [Segment; 3] {
        let arrival = self.trace.arrival(id).unwrap_or(gap.end).max(moves);
        let latency = (arrival - moves) as f64 * f64::from(self.latency_shares[id as usize]);
        let [moves, flows] =
            [moves, moves + latency.round() as Time].map(|time| time.clamp(gap.start, gap.end));
        [
            Segment { end: moves, state: waiting, ..gap },
            Segment { start: moves, end: flows, state: State::Latency(id), ..gap },
            Segment { start: flows, state: State::Bandwidth(id), ..gap },
        ]
    }
}

fn whole(segment: Segment) -> [Segment; 3] {
    let empty = Segment { start: segment.end, ..segment };
    [segment, empty, empty]
}

/// Moves `index` on to the next receive, and returns its message.
fn skip_to_receive(events: &[Event], index: &mut usize) -> Option<MessageId> {
    loop {
        match events.get(*index)?.kind {
            Kind::Receive(id) | Kind::Cut(Some(id)) => return Some(id),
            _ => *index += 1,
        }
    }
}

/// Whether a receiver that did nothing else from `start` to `end` was held up by a message.
fn was_awaited(trace: &Trace, id: MessageId, start: Time, end: Time) -> bool {
    trace.departure(id) > start || (end - start - DELIVERY).max(0) as u64 > trace.message(id).bytes
}
