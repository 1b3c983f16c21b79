//! A rank's time as few enough pieces for a page. Short segments that follow one another are merged.

use rustc_hash::FxHashMap;

use crate::activity::{Activity, Segment, State};
use crate::model::{Kind, Label, Layer, NameId, Time, Trace};

/// The states that the page tells apart, numbered as in `model.js`.
#[derive(Clone, Copy)]
pub(super) enum Colour {
    Work,
    Call,
    Waiting,
    Transfer,
}

impl From<State> for Colour {
    fn from(state: State) -> Self {
        match state {
            State::Work => Self::Work,
            State::Call => Self::Call,
            State::AwaitingSender(_) | State::AwaitingReceiver(_) | State::Finishing => Self::Waiting,
            State::Latency(_) | State::Bandwidth(_) => Self::Transfer,
        }
    }
}

pub(super) enum Piece {
    Exact(Segment),
    Merged {
        /// By `Colour`.
        times: [Time; 4],
        /// The call with the most time.
        call: NameId,
    },
}

/// Short segments that wait to be merged.
#[derive(Default)]
struct Run {
    first: Option<Segment>,
    times: [Time; 4],
    calls: FxHashMap<NameId, Time>,
}

impl Run {
    fn add(&mut self, segment: Segment) {
        self.first.get_or_insert(segment);
        self.times[Colour::from(segment.state) as usize] += segment.length();
        if segment.state != State::Work {
            *self.calls.entry(segment.call).or_default() += segment.length();
        }
    }

    fn length(&self) -> Time {
        self.times.iter().sum()
    }

    fn take(&mut self) -> Option<Piece> {
        let (first, length) = (self.first.take()?, self.length());
        let call = self
            .calls
            .drain()
            .max_by_key(|&(call, time)| (time, call))
            .map_or(Label::NO_CALL, |(call, _)| call);
        let times = std::mem::take(&mut self.times);
        Some(if length == first.length() { Piece::Exact(first) } else { Piece::Merged { times, call } })
    }
}

/// `rank`'s segments, with neighbours that look the same joined.
pub(super) fn joined(activity: &Activity, rank: usize) -> impl Iterator<Item = Segment> {
    let look = |it: &Segment| (Colour::from(it.state) as u8, it.state.message(), it.call);
    let mut segments = activity.segments(rank).peekable();
    std::iter::from_fn(move || {
        let mut segment = segments.next()?;
        while let Some(next) = segments.next_if(|next| look(next) == look(&segment)) {
            segment.end = next.end;
        }
        Some(segment)
    })
}

/// Segments of at least `resolution` stay as they are. Any two pieces in a row are at least that long together.
pub(super) fn pieces(activity: &Activity, rank: usize, resolution: Time) -> Vec<Piece> {
    let (mut pieces, mut run) = (Vec::new(), Run::default());
    for segment in joined(activity, rank) {
        if segment.length() >= resolution {
            pieces.extend(run.take());
            pieces.push(Piece::Exact(segment));
        } else {
            run.add(segment);
            if run.length() >= resolution {
                pieces.extend(run.take());
            }
        }
    }
    pieces.extend(run.take());
    pieces
}

/// The start, end and name of each stretch in which one region is `rank`'s innermost.
pub(super) fn regions(trace: &Trace, rank: usize) -> impl Iterator<Item = (Time, Time, NameId)> {
    let (mut open, mut since) = (Vec::new(), 0);
    trace.timelines()[rank].iter().filter_map(move |event| {
        let innermost = open.last().copied();
        match event.kind {
            Kind::Begin(Layer::Region, name) => open.push(name),
            Kind::End(Layer::Region) => drop(open.pop()),
            _ => return None,
        }
        let start = std::mem::replace(&mut since, event.time);
        innermost.filter(|_| start < event.time).map(|name| (start, event.time, name))
    })
}
