//! Assembles a trace from events as a file gives them, and pairs each receive with its send.

use rustc_hash::{FxHashMap, FxHashSet};
use tierlink_collectives::Operation;
use tierlink_topology::Placement;
use tierlink_trace_format::{self as format, Call};

use super::{Event, Kind, Label, Layer, Message, MessageId, NameId, Participation, Request, Time, Trace};

/// The latest time and the largest clock offset, about 18 years: sums of a few cannot overflow.
pub(crate) const MAX_TIME: Time = 1 << 59;
/// Events are indexed by 32 bits, with room to close what was left open.
const MAX_EVENTS: usize = 2_000_000_000;
const UNMATCHED: MessageId = MessageId::MAX;

/// Takes each rank's events in order, with times from 0 to [`MAX_TIME`] and ranks that the placement has.
pub(crate) trait Sink {
    fn record(&mut self, rank: usize, time: Time, event: format::Event<'_>);
}

/// A receive whose send has not been looked up yet.
struct Receive {
    from: u32,
    number: u64,
    request: Option<u32>,
    rendezvous: bool,
}

#[derive(Default)]
struct Rank {
    events: Vec<Event>,
    calls: Vec<NameId>,
    open_regions: usize,
    receives: Vec<Receive>,
    /// For each sender, the number and identity of its messages to this rank.
    incoming: FxHashMap<u32, Vec<(u64, MessageId)>>,
    requests: Vec<Request>,
    /// For each number that the file uses, the latest request's index and the call that started it.
    started: FxHashMap<u32, (u32, NameId)>,
}

impl Rank {
    fn push(&mut self, time: Time, kind: Kind) {
        let time = self.events.last().map_or(time, |last| last.time.max(time));
        self.events.push(Event { time, kind, after_call: !self.calls.is_empty() });
    }

    fn leave(&mut self, time: Time) {
        if !self.calls.is_empty() {
            self.push(time, Kind::End(Layer::Call));
            self.calls.pop();
        }
    }

    fn end_region(&mut self, time: Time) {
        if self.open_regions > 0 {
            self.push(time, Kind::End(Layer::Region));
            self.open_regions -= 1;
        }
    }

    fn current_call(&self) -> NameId {
        self.calls.last().copied().unwrap_or(Label::NO_CALL)
    }

    fn receive(&mut self, time: Time, message: format::Message, kind: Kind) {
        let request = self.started.get(&message.request).map(|&(index, _)| index);
        let format::Message { peer, number, rendezvous, .. } = message;
        self.receives.push(Receive { from: peer as u32, number, request, rendezvous });
        self.push(time, kind);
    }
}

pub(crate) struct Builder {
    ranks: Vec<Rank>,
    labels: Vec<Label>,
    /// By name and then by location.
    label_ids: FxHashMap<String, FxHashMap<String, NameId>>,
    messages: Vec<Message>,
    participations: Vec<Participation>,
    outside_departures: FxHashMap<MessageId, Time>,
}

impl Sink for Builder {
    fn record(&mut self, rank: usize, time: Time, event: format::Event<'_>) {
        match event {
            format::Event::Enter(call) => {
                let id = self.label(call);
                self.ranks[rank].push(time, Kind::Begin(Layer::Call, id));
                self.ranks[rank].calls.push(id);
            }
            format::Event::Leave => self.ranks[rank].leave(time),
            format::Event::BeginRegion(name) => {
                let id = self.label(Call { name, location: "" });
                self.ranks[rank].push(time, Kind::Begin(Layer::Region, id));
                self.ranks[rank].open_regions += 1;
            }
            format::Event::EndRegion => self.ranks[rank].end_region(time),
            format::Event::Sent(message) => {
                let sender = &self.ranks[rank];
                let (send, started) =
                    (sender.events.len() as u32, sender.started.get(&message.request).copied());
                let id =
                    self.add_message(rank, message, started.map_or(sender.current_call(), |(_, call)| call));
                self.messages[id as usize].send = Some(send);
                self.messages[id as usize].send_request = started.map(|(index, _)| index);
                self.ranks[rank].push(time, Kind::Send(id));
            }
            format::Event::Received(message) => {
                self.ranks[rank].receive(time, message, Kind::Receive(UNMATCHED))
            }
            format::Event::Started(number) => {
                let rank = &mut self.ranks[rank];
                rank.started.insert(number, (rank.requests.len() as u32, rank.current_call()));
                rank.requests.push(Request { started: rank.events.len() as u32, collected: None });
            }
            format::Event::Planned(planned) => {
                let format::Collective { context, first, sequence, size, member, root, block_bytes, .. } =
                    planned;
                if let Some(&(request, _)) = self.ranks[rank].started.get(&planned.request)
                    && let Some(operation) = Operation::named(planned.operation)
                {
                    let (collective, rank) = ((context, first, sequence), rank as u32);
                    self.participations.push(Participation {
                        collective,
                        size,
                        member,
                        rank,
                        request,
                        operation,
                        root,
                        block_bytes,
                    });
                }
            }
            format::Event::Collected(number) => {
                let rank = &mut self.ranks[rank];
                if let Some((index, _)) = rank.started.remove(&number) {
                    rank.requests[index as usize].collected = Some(rank.events.len() as u32);
                }
            }
        }
    }
}

impl Builder {
    pub(crate) fn new(placement: &Placement) -> Self {
        Self {
            ranks: (0..placement.size()).map(|_| Rank::default()).collect(),
            labels: vec![Label { name: "(no call)".to_owned(), location: String::new() }],
            label_ids: FxHashMap::default(),
            messages: Vec::new(),
            participations: Vec::new(),
            outside_departures: FxHashMap::default(),
        }
    }

    fn label(&mut self, Call { name, location }: Call<'_>) -> NameId {
        if let Some(&id) = self.label_ids.get(name).and_then(|ids| ids.get(location)) {
            return id;
        }
        let id = self.labels.len() as NameId;
        self.labels.push(Label { name: name.to_owned(), location: location.to_owned() });
        self.label_ids.entry(name.to_owned()).or_default().insert(location.to_owned(), id);
        id
    }

    fn add_message(&mut self, from: usize, message: format::Message, origin: NameId) -> MessageId {
        let format::Message { peer, number, context, tag, bytes, collective, rendezvous, .. } = message;
        let id = self.messages.len() as MessageId;
        self.messages.push(Message {
            from: from as u32,
            to: peer as u32,
            context,
            tag,
            bytes: bytes as u64,
            collective,
            rendezvous,
            promoted: false,
            one_sided: message.is_one_sided(),
            origin,
            send: None,
            receive: None,
            send_request: None,
            receive_request: None,
        });
        self.ranks[peer].incoming.entry(from as u32).or_default().push((number, id));
        id
    }

    /// Marks where a window cuts `rank`'s time, perhaps while it waits for a message.
    pub(super) fn cut(&mut self, rank: usize, time: Time, awaited: Option<format::Message>) {
        match awaited {
            Some(message) => self.ranks[rank].receive(time, message, Kind::Cut(Some(UNMATCHED))),
            None => self.ranks[rank].push(time, Kind::Cut(None)),
        }
    }

    /// The sender, receiver and number of each receive that has no send so far.
    pub(super) fn missing_sends(&mut self) -> FxHashSet<(usize, usize, u64)> {
        let mut missing = FxHashSet::default();
        for (to, rank) in self.ranks.iter_mut().enumerate() {
            rank.incoming.values_mut().for_each(|sends| sends.sort_unstable());
            let unmatched = rank.receives.iter().filter(|receive| find(&rank.incoming, receive).is_none());
            missing.extend(unmatched.map(|receive| (receive.from as usize, to, receive.number)));
        }
        missing
    }

    /// Adds a message that was sent outside the part that is being read.
    pub(super) fn add_outside_send(
        &mut self,
        from: usize,
        time: Time,
        message: format::Message,
        call: Option<Call<'_>>,
    ) {
        let origin = call.map_or(Label::NO_CALL, |call| self.label(call));
        let id = self.add_message(from, message, origin);
        self.outside_departures.insert(id, time);
    }

    /// The times are still those of the ranks' own clocks.
    pub(crate) fn finish(self, placement: Placement) -> Result<Trace, String> {
        let Self { mut ranks, labels, mut messages, participations, outside_departures, .. } = self;
        if ranks.iter().map(|rank| rank.events.len()).sum::<usize>() > MAX_EVENTS {
            return Err(format!("the trace has more than {MAX_EVENTS} events"));
        }
        if messages.iter().try_fold(0u64, |sum, message| sum.checked_add(message.bytes)).is_none() {
            return Err("the messages add up to more than 2^64 bytes".to_owned());
        }
        let mut orphans = 0;
        for rank in &mut ranks {
            (0..rank.calls.len()).for_each(|_| rank.leave(0));
            (0..rank.open_regions).for_each(|_| rank.end_region(0));
            orphans += match_receives(rank, &mut messages);
        }
        let warning = (orphans > 0).then(|| {
            format!("{orphans} received messages are left out, because the trace lacks their sends")
        });
        let (timelines, requests) = ranks.into_iter().map(|rank| (rank.events, rank.requests)).unzip();
        Ok(Trace {
            placement,
            labels,
            timelines,
            requests,
            participations,
            messages,
            outside_departures,
            site_traffic: Vec::new(),
            warnings: Vec::from_iter(warning),
            is_complete: orphans == 0,
            has_topology: true,
            is_part: false,
        })
    }
}

/// Each sender's messages must be sorted.
fn find(incoming: &FxHashMap<u32, Vec<(u64, MessageId)>>, receive: &Receive) -> Option<MessageId> {
    let sends = incoming.get(&receive.from)?;
    Some(sends[sends.binary_search_by_key(&receive.number, |&(number, _)| number).ok()?].1)
}

/// Links `rank`'s receives to their messages, and drops and counts those that have none.
fn match_receives(rank: &mut Rank, messages: &mut [Message]) -> usize {
    let mut incoming = std::mem::take(&mut rank.incoming);
    incoming.values_mut().for_each(|sends| sends.sort_unstable());
    let mut receives = std::mem::take(&mut rank.receives).into_iter();
    let mut next_match = || receives.next().and_then(|receive| Some((find(&incoming, &receive)?, receive)));
    let (mut kept, mut dropped) = (0, Vec::new());
    rank.events.retain_mut(|event| {
        match &mut event.kind {
            Kind::Send(id) => messages[*id as usize].send = Some(kept),
            Kind::Receive(id) => {
                let found = next_match().filter(|&(id, _)| messages[id as usize].receive.is_none());
                let Some((found, receive)) = found else {
                    dropped.push(kept + dropped.len() as u32);
                    return false;
                };
                *id = found;
                let message = &mut messages[found as usize];
                message.receive = Some(kept);
                message.receive_request = receive.request;
                message.promoted = message.rendezvous && !receive.rendezvous;
            }
            Kind::Cut(awaited @ Some(_)) => *awaited = next_match().map(|(id, _)| id),
            Kind::Begin(..) | Kind::End(_) | Kind::Cut(None) => {}
        }
        kept += 1;
        true
    });
    let renumber = |index: u32| index - dropped.partition_point(|&gone| gone < index) as u32;
    for request in &mut rank.requests {
        *request = Request { started: renumber(request.started), collected: request.collected.map(renumber) };
    }
    dropped.len()
}
