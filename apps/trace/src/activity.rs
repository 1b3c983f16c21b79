//! What a rank was doing between each two of its events: working, waiting for another rank, or waiting for the network.

use crate::model::{Event, Kind, Label, Layer, Message, MessageId, NameId, Time, Trace, seconds};
use crate::network::{Network, connecting_round_trips};

/// Taking delivery of a message that is already there costs at most this, and a nanosecond a byte.
const DELIVERY: Time = 10_000;
/// A smaller eager message fits the buffers of any link, so its sender does not wait for it.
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
    /// For each label, whether it is a call that waits for a message and does not receive it.
    is_probe: Vec<bool>,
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
        let is_probe =
            |label: &Label| matches!(&*label.name, "probe" | "matched_probe" | "MPI_Probe" | "MPI_Mprobe");
        Self { trace, latency_shares, is_probe: trace.labels().iter().map(is_probe).collect() }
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
                _ if self.is_probe[call as usize] => {
                    let is_receive =
                        |index: usize| matches!(events[index].kind, Kind::Receive(_) | Kind::Cut(Some(_)));
                    next_receive = (next_receive.max(index)..events.len())
                        .find(|&it| is_receive(it))
                        .unwrap_or(events.len());
                    match events.get(next_receive).map(|event| event.kind) {
                        Some(Kind::Receive(id) | Kind::Cut(Some(id))) => self.receiving(gap, id),
                        _ => whole(gap),
                    }
                }
                _ => match unfinished.filter(|&id| trace.arrival(id).is_none_or(|arrival| arrival > start)) {
                    Some(id) => self.sending(gap, id),
                    None => whole(gap),
                },
            };
            match event.kind {
                Kind::Begin(Layer::Call, name) => calls.push(name),
                Kind::End(Layer::Call) => drop(calls.pop()),
                Kind::Send(id) if may_block(trace.message(id)) => {
                    let arrivals =
                        unfinished.and_then(|earlier| trace.arrival(earlier)).zip(trace.arrival(id));
                    if arrivals.is_none_or(|(earlier, this)| earlier < this) {
                        unfinished = Some(id);
                    }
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

    fn receiving(&self, gap: Segment, id: MessageId) -> [Segment; 3] {
        self.split(gap, id, State::AwaitingSender(id), self.trace.departure(id))
    }

    fn sending(&self, gap: Segment, id: MessageId) -> [Segment; 3] {
        let (trace, message) = (self.trace, self.trace.message(id));
        let asked_for = trace.receive_started(message).filter(|_| message.rendezvous);
        let departure = trace.departure(id);
        self.split(
            gap,
            id,
            State::AwaitingReceiver(id),
            asked_for.map_or(departure, |time| time.max(departure)),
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

fn may_block(message: &Message) -> bool {
    message.rendezvous || message.bytes >= BUFFERED_BYTES
}

/// Whether a receiver that did nothing else from `start` to `end` was held up by a message.
pub(crate) fn was_awaited(trace: &Trace, id: MessageId, start: Time, end: Time) -> bool {
    trace.departure(id) > start || (end - start - DELIVERY).max(0) as u64 > trace.message(id).bytes
}
