//! Reading a part of a trace, in memory that follows the part and not the files.
//!
//! The files are read three times. [`Extent`] finds when the job began, [`Window`] keeps the events of the part, and
//! [`OutsideSends`] looks up when the messages that enter the part were sent.
//!
//! Calls and regions are cut at the part's edges. A message counts if it is sent or received within the part.
//! A wait for a rank that is not chosen is charged to that rank, since what it was doing is not read.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use rustc_hash::FxHashSet;
use tierlink_trace_format::{Call, Event, Message};

use super::{Builder, Sink, Time, seconds};
use crate::text::{duration, excerpt};

/// Which times and ranks of a trace to read. The default is all of it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Part {
    /// Where it starts, counted from the job's first event.
    pub from: Option<Duration>,
    /// Where it ends, counted likewise.
    pub to: Option<Duration>,
    /// The ranks whose events it has.
    pub ranks: Option<RankList>,
}

/// Ranks and ranges of them, parsed from text such as `0-3,8`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RankList(Vec<RangeInclusive<usize>>);

impl FromStr for RankList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            match (first.trim().parse(), last.trim().parse()) {
                (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
                _ => Err(format!("expected ranks such as 0-3,8, found {}", excerpt(item))),
            }
        };
        text.split(',').map(range).collect::<Result<_, _>>().map(Self)
    }
}

/// The times of each rank's first and last events, on its own clock.
pub(crate) struct Extent(pub Vec<Option<(Time, Time)>>);

impl Sink for Extent {
    fn record(&mut self, rank: usize, time: Time, _: Event<'_>) {
        self.0[rank].get_or_insert((time, time)).1 = time;
    }
}

/// The calls and regions that a rank is in. Their text is kept in one buffer, so that most events allocate nothing.
#[derive(Default)]
struct Stack {
    text: String,
    /// Where each name starts, and where it ends and its location starts.
    starts: Vec<(usize, usize)>,
}

impl Stack {
    fn push(&mut self, Call { name, location }: Call<'_>) {
        self.starts.push((self.text.len(), self.text.len() + name.len()));
        self.text.extend([name, location]);
    }

    fn pop(&mut self) {
        self.text.truncate(self.starts.pop().map_or(0, |(start, _)| start));
    }

    fn iter(&self) -> impl DoubleEndedIterator<Item = Call<'_>> {
        self.starts.iter().enumerate().map(|(depth, &(start, middle))| {
            let end = self.starts.get(depth + 1).map_or(self.text.len(), |&(next, _)| next);
            Call { name: &self.text[start..middle], location: &self.text[middle..end] }
        })
    }
}

enum Phase {
    NotBegun,
    Before {
        calls: Stack,
        regions: Stack,
    },
    Inside,
    /// Past the window, or not among the chosen ranks.
    Ignored,
}

/// Passes the events of a part on to a builder, in the job's time.
pub(crate) struct Window {
    builder: Builder,
    times: RangeInclusive<Time>,
    /// What to add to each rank's times.
    shifts: Vec<Time>,
    phases: Vec<Phase>,
}

impl Window {
    /// Fails, with the cause, if the trace has no such part.
    pub(crate) fn new(
        builder: Builder,
        part: &Part,
        extent: &Extent,
        offsets: &[Time],
    ) -> Result<Self, String> {
        let lives = || {
            extent
                .0
                .iter()
                .zip(offsets)
                .filter_map(|(life, offset)| life.map(|(first, last)| (first + offset, last + offset)))
        };
        let start = lives().map(|(first, _)| first).min().unwrap_or(0);
        let length = lives().map(|(_, last)| last - start).max().unwrap_or(0);
        let nanoseconds = |time: Duration| Time::try_from(time.as_nanos()).unwrap_or(Time::MAX);
        let (from, to) = (part.from.map_or(0, nanoseconds), part.to.map_or(Time::MAX, nanoseconds));
        let show = |time| duration(seconds(time));
        if from >= to {
            return Err(format!(
                "the window must end after it starts, but is from {} to {}",
                show(from),
                show(to)
            ));
        }
        if from > length {
            return Err(format!(
                "the window starts at {}, but the trace ends at {}",
                show(from),
                show(length)
            ));
        }

        let is_whole = part.ranks.is_none();
        let mut phases: Vec<_> =
            offsets.iter().map(|_| if is_whole { Phase::NotBegun } else { Phase::Ignored }).collect();
        for range in part.ranks.iter().flat_map(|list| &list.0) {
            let missing =
                || format!("there is no rank {}; the ranks are 0 to {}", range.end(), offsets.len() - 1);
            phases.get_mut(range.clone()).ok_or_else(missing)?.fill_with(|| Phase::NotBegun);
        }
        Ok(Self {
            builder,
            times: from..=to,
            shifts: offsets.iter().map(|offset| offset - start).collect(),
            phases,
        })
    }

    pub(crate) fn into_search(mut self) -> OutsideSends {
        OutsideSends {
            wanted: self.builder.missing_sends(),
            calls: self.shifts.iter().map(|_| Stack::default()).collect(),
            builder: self.builder,
            shifts: self.shifts,
        }
    }
}

impl Sink for Window {
    fn record(&mut self, rank: usize, time: Time, event: Event<'_>) {
        let (time, phase, builder) = (time + self.shifts[rank], &mut self.phases[rank], &mut self.builder);
        let (from, to) = (*self.times.start(), *self.times.end());
        if let Phase::NotBegun = phase {
            *phase = match time {
                _ if time < from => Phase::Before { calls: Stack::default(), regions: Stack::default() },
                _ if time <= to => Phase::Inside,
                _ => Phase::Ignored,
            };
        }
        if let Phase::Before { calls, regions } = phase {
            if time < from {
                match event {
                    Event::Enter(call) => calls.push(call),
                    Event::Leave => calls.pop(),
                    Event::BeginRegion(name) => regions.push(Call { name, location: "" }),
                    Event::EndRegion => regions.pop(),
                    _ => {}
                }
                return;
            }
            builder.cut(rank, from, None);
            regions.iter().for_each(|region| builder.record(rank, from, Event::BeginRegion(region.name)));
            calls.iter().for_each(|call| builder.record(rank, from, Event::Enter(call)));
            *phase = Phase::Inside;
        }
        match (&phase, event) {
            (Phase::Inside, _) if time <= to => builder.record(rank, time, event),
            (Phase::Inside, event) => {
                builder.cut(
                    rank,
                    to,
                    if let Event::Received(message) = event { Some(message) } else { None },
                );
                *phase = Phase::Ignored;
            }
            _ => {}
        }
    }
}

/// Gives a builder the sends that its receives lack.
pub(crate) struct OutsideSends {
    pub builder: Builder,
    shifts: Vec<Time>,
    /// By sender, receiver and number.
    wanted: FxHashSet<(usize, usize, u64)>,
    calls: Vec<Stack>,
}

impl OutsideSends {
    pub(crate) fn is_done(&self) -> bool {
        self.wanted.is_empty()
    }
}

impl Sink for OutsideSends {
    fn record(&mut self, rank: usize, time: Time, event: Event<'_>) {
        match event {
            Event::Enter(call) => self.calls[rank].push(call),
            Event::Leave => self.calls[rank].pop(),
            Event::Sent(message @ Message { peer, number, .. })
                if self.wanted.remove(&(rank, peer, number)) =>
            {
                let call = self.calls[rank].iter().next_back();
                self.builder.add_outside_send(rank, time + self.shifts[rank], message, call);
            }
            _ => {}
        }
    }
}
