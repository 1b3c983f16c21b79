//! A whole job's trace in memory: what each rank did when, and the messages that tie ranks together.

mod builder;
mod clock;
mod part;
mod spans;

use rustc_hash::FxHashMap;
use tierlink_collectives::Operation;
use tierlink_topology::Placement;
use tierlink_topology::measured::SiteTraffic;

pub(crate) use builder::{Builder, MAX_TIME, Sink};
pub(crate) use clock::{align, remove_early_arrivals, shared_within_nodes};
pub(crate) use part::{Extent, Window};
pub use part::{Part, RankList};
pub(crate) use spans::Layer;

/// Nanoseconds since the job's first event.
pub(crate) type Time = i64;

pub(crate) fn seconds(time: Time) -> f64 {
    time as f64 / 1e9
}

/// The events of all ranks of a job on one clock, in which no message arrives before it left.
#[derive(Debug)]
pub struct Trace {
    placement: Placement,
    labels: Vec<Label>,
    /// For each rank, its events in order. Every call and region that begins also ends.
    timelines: Vec<Vec<Event>>,
    /// For each rank, its requests in the order of their starts. Traces of version 1 and Intel's have none.
    requests: Vec<Vec<Request>>,
    /// Every rank's part in every collective, where the trace says.
    pub(crate) participations: Vec<Participation>,
    messages: Vec<Message>,
    /// When the messages left whose sends are outside the part that was read.
    outside_departures: FxHashMap<MessageId, Time>,
    /// What the ranks measured between the sites, over the whole job.
    pub(crate) site_traffic: Vec<SiteTraffic>,
    pub(crate) warnings: Vec<String>,
    pub(crate) is_complete: bool,
    /// Whether the files say where the ranks ran.
    pub(crate) has_topology: bool,
    /// Whether only some times or ranks were read.
    pub(crate) is_part: bool,
}

/// A call at one place in the program, or a region.
#[derive(Debug)]
pub(crate) struct Label {
    pub name: String,
    /// Empty for a region, and where the trace does not say.
    pub location: String,
}

impl Label {
    pub(crate) const NO_CALL: NameId = 0;
}

/// One rank's part in a collective.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Participation {
    /// The communicator's context and first rank, and the collective's place in its order.
    pub collective: (u64, u32, u32),
    /// The communicator's size, and the rank's number in it.
    pub size: u32,
    pub member: u32,
    pub rank: u32,
    pub request: u32,
    pub operation: Operation,
    pub root: u32,
    pub block_bytes: Option<usize>,
}

/// A send, a receive or a collective. Each of its ends is given as the index of the event that follows.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Request {
    pub started: u32,
    pub collected: Option<u32>,
}

/// An index into [`Trace::labels`].
pub(crate) type NameId = u32;
/// An index into [`Trace::messages`].
pub(crate) type MessageId = u32;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Event {
    pub time: Time,
    pub kind: Kind,
    /// Whether the time since the previous event was spent within a call, as opposed to computing.
    pub after_call: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Begin(Layer, NameId),
    End(Layer),
    Send(MessageId),
    Receive(MessageId),
    /// An edge of the window that was read, with the message that the rank receives next if it is at the end.
    Cut(Option<MessageId>),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Message {
    pub from: u32,
    pub to: u32,
    pub context: u64,
    pub tag: u32,
    pub bytes: u64,
    pub collective: bool,
    pub rendezvous: bool,
    /// Whether it began as a rendezvous for want of credit, and then went without its receive after all.
    pub promoted: bool,
    /// Whether it is a frame of accesses to windows, or of their answers.
    pub one_sided: bool,
    /// The call that started it.
    pub origin: NameId,
    /// Its place in the sender's timeline, unless that is outside the part that was read.
    pub send: Option<u32>,
    /// Its place in the receiver's timeline, unless the trace ends first.
    pub receive: Option<u32>,
    /// Its requests among the sender's and the receiver's.
    pub send_request: Option<u32>,
    pub receive_request: Option<u32>,
}

impl Trace {
    /// The number of ranks in the job.
    pub fn ranks(&self) -> usize {
        self.timelines.len()
    }

    /// Where the ranks ran.
    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    /// What a user should know about this trace, such as files that were cut short.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether all events of all ranks are there. If not, the [warnings](Self::warnings) say what is missing.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// The time from the first event to the last.
    pub fn seconds(&self) -> f64 {
        seconds(self.end() - self.start())
    }

    /// The time that `rank` spent outside calls.
    ///
    /// # Panics
    /// If there is no such rank.
    pub fn compute_seconds(&self, rank: usize) -> f64 {
        let steps = self.timelines[rank].array_windows();
        seconds(
            steps
                .filter(|[_, event]| !event.after_call)
                .map(|[before, event]| event.time - before.time)
                .sum(),
        )
    }

    /// Later than 0 only in a part.
    pub(crate) fn start(&self) -> Time {
        self.timelines.iter().filter_map(|events| events.first()).map(|event| event.time).min().unwrap_or(0)
    }

    /// The ranks that have events.
    pub(crate) fn present_ranks(&self) -> impl Iterator<Item = usize> {
        (0..self.ranks()).filter(|&rank| !self.timelines[rank].is_empty())
    }

    /// The index of the event at which `rank` has done its work: where its last call begins if that ends the job, and
    /// otherwise its last.
    pub(crate) fn finishing(&self, rank: usize) -> usize {
        let events = &self.timelines[rank];
        let last_call = events.iter().enumerate().rev().find_map(|(index, event)| match event.kind {
            Kind::Begin(Layer::Call, name) => Some((index, self.name(name))),
            _ => None,
        });
        match last_call {
            Some((index, "finish" | "MPI_Finalize")) => index,
            _ => events.len().saturating_sub(1),
        }
    }

    /// The rank that was the last to do its work, and when it had.
    pub(crate) fn last_to_finish(&self) -> Option<(usize, Time)> {
        let ends = self.present_ranks().map(|rank| (rank, self.timelines[rank][self.finishing(rank)].time));
        ends.max_by_key(|&(_, time)| time)
    }

    pub(crate) fn end(&self) -> Time {
        self.timelines.iter().filter_map(|events| events.last()).map(|event| event.time).fold(0, Time::max)
    }

    /// The times of `rank`'s first and last events.
    pub(crate) fn lifetime(&self, rank: usize) -> std::ops::Range<Time> {
        let time = |event: Option<&Event>| event.map_or(0, |event| event.time);
        time(self.timelines[rank].first())..time(self.timelines[rank].last())
    }

    pub(crate) fn timelines(&self) -> &[Vec<Event>] {
        &self.timelines
    }

    pub(crate) fn labels(&self) -> &[Label] {
        &self.labels
    }

    pub(crate) fn name(&self, id: NameId) -> &str {
        &self.labels[id as usize].name
    }

    pub(crate) fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub(crate) fn message(&self, id: MessageId) -> &Message {
        &self.messages[id as usize]
    }

    pub(crate) fn requests(&self, rank: usize) -> &[Request] {
        &self.requests[rank]
    }

    pub(crate) fn departure(&self, id: MessageId) -> Time {
        let message = self.message(id);
        match message.send {
            Some(index) => self.timelines[message.from as usize][index as usize].time,
            // Its clock has not been corrected.
            None => self.outside_departures[&id].min(self.arrival(id).unwrap_or(Time::MAX)),
        }
    }

    pub(crate) fn arrival(&self, id: MessageId) -> Option<Time> {
        let message = self.message(id);
        message.receive.map(|index| self.timelines[message.to as usize][index as usize].time)
    }

    /// The index and the time of the receiver's last event before it asked for `message`.
    pub(crate) fn receive_started(&self, message: &Message) -> Option<(usize, Time)> {
        let request = self.requests[message.to as usize][message.receive_request? as usize];
        let index = (request.started as usize).saturating_sub(1);
        Some((index, self.timelines[message.to as usize][index].time))
    }

    /// The messages that were sent or received within the trace.
    pub(crate) fn recorded_messages(&self) -> impl Iterator<Item = (MessageId, &Message)> {
        (0..).zip(&self.messages).filter(|(_, message)| message.send.or(message.receive).is_some())
    }

    pub(crate) fn crosses_sites(&self, message: &Message) -> bool {
        self.placement.shared_level(message.from as usize, message.to as usize).is_none()
    }
}
