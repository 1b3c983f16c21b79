//! Views of the timelines: calls and regions as intervals, and all events in the order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Event, Kind, NameId, Time, Trace};

/// Calls nest among themselves, and so do regions; with several threads the two may overlap freely.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layer {
    Call,
    Region,
}

/// One call or region from start to end.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span {
    pub name: NameId,
    pub start: Time,
    pub end: Time,
    /// How many others of its layer enclose it.
    pub depth: usize,
}

impl Trace {
    /// The spans of one rank and layer, in the order in which they end.
    pub(crate) fn spans(&self, rank: usize, layer: Layer) -> impl Iterator<Item = Span> {
        let mut open = Vec::new();
        self.timelines[rank].iter().filter_map(move |event| match event.kind {
            Kind::Begin(of, name) if of == layer => {
                open.push((name, event.time));
                None
            }
            Kind::End(of) if of == layer => {
                open.pop().map(|(name, start)| Span { name, start, end: event.time, depth: open.len() })
            }
            _ => None,
        })
    }

    /// Every event with its rank, earliest first.
    pub(crate) fn in_time_order(&self) -> impl Iterator<Item = (usize, &Event)> {
        let entry =
            |rank: usize, index: usize| Some(Reverse((self.timelines[rank].get(index)?.time, rank, index)));
        let mut next: BinaryHeap<_> = (0..self.ranks()).filter_map(|rank| entry(rank, 0)).collect();
        std::iter::from_fn(move || {
            let Reverse((_, rank, index)) = next.pop()?;
            next.extend(entry(rank, index + 1));
            Some((rank, &self.timelines[rank][index]))
        })
    }
}
