//! What the page's script draws, as flat arrays of whole numbers. Times are nanoseconds, and `model.js` reads them.
//!
//! The limits keep a page under 20 MB: a piece takes up to 28 bytes, a message 50, and the others 30.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::pieces::{Colour, Piece, joined, pieces, regions};
use crate::activity::Activity;
use crate::model::{NameId, Time, Trace};
use crate::summary::Summary;

const MAX_PIECES: usize = 400_000;
const MAX_REGIONS: usize = 60_000;
const MAX_MESSAGES: usize = 50_000;
const MAX_STAYS: usize = 30_000;
/// In place of a `Colour`.
const MERGED: i64 = 4;
const NONE: i64 = -1;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Data<'a> {
    start: Time,
    end: Time,
    sites: Vec<&'a str>,
    ranks: Vec<Rank<'a>>,
    /// Each name and location.
    labels: Vec<[&'a str; 2]>,
    /// Anything shorter may have been merged with its neighbours. 0 if nothing has.
    resolution: Time,
    /// Shorter regions are left out.
    shortest_region: Time,
    /// For each: sender, receiver, departure, time under way, bytes, label.
    messages: Vec<i64>,
    /// How many there are, of which `messages` may be a sample.
    all_messages: usize,
    /// The critical path, earliest first. For each stay: rank, start, length.
    path: Vec<i64>,
    is_path_thinned: bool,
}

#[derive(Serialize)]
struct Rank<'a> {
    rank: usize,
    site: usize,
    node: &'a str,
    start: Time,
    /// For each: length, colour and label, then the peer and the bytes of the message that it waits for.
    /// A merged one has its percentages of the four colours instead, as the digits of a number to the base 101.
    pieces: Vec<i64>,
    /// For each: start, length, label.
    regions: Vec<i64>,
}

/// Numbers the labels that the page uses. A program may name a new region in every step.
struct Labels<'a> {
    trace: &'a Trace,
    numbers: FxHashMap<NameId, i64>,
    texts: Vec<[&'a str; 2]>,
}

impl Labels<'_> {
    fn number(&mut self, id: NameId) -> i64 {
        *self.numbers.entry(id).or_insert_with(|| {
            let label = &self.trace.labels()[id as usize];
            self.texts.push([&label.name, &label.location]);
            self.texts.len() as i64 - 1
        })
    }

    fn piece(&mut self, rank: usize, piece: Piece) -> [i64; 5] {
        match piece {
            Piece::Exact(segment) => {
                let message = segment.state.message().map(|id| self.trace.message(id));
                let peer = message
                    .map_or(NONE, |it| i64::from(if it.to as usize == rank { it.from } else { it.to }));
                let bytes = message.map_or(0, |it| it.bytes as i64);
                [segment.length(), Colour::from(segment.state) as i64, self.number(segment.call), peer, bytes]
            }
            Piece::Merged { times, call } => {
                let length: Time = times.iter().sum();
                let percents = times.map(|time| (100.0 * time as f64 / length as f64).round() as i64);
                [
                    length,
                    MERGED,
                    self.number(call),
                    percents.iter().rev().fold(0, |digits, it| 101 * digits + it),
                    0,
                ]
            }
        }
    }
}

impl<'a> Data<'a> {
    pub(super) fn new(activity: &Activity<'a>, summary: &Summary) -> Self {
        let (trace, placement) = (activity.trace, activity.trace.placement());
        let (start, end) = (trace.start(), trace.end());
        let present = trace.present_ranks().count();
        // The length of which each rank has its share of `limit`, or 0 if all of `count` fit.
        let grain = |count: usize, limit: usize| match count <= limit {
            true => 0,
            false => (end - start) / (limit / present).max(1) as Time + 1,
        };
        let segments = trace.present_ranks().flat_map(|rank| joined(activity, rank));
        let resolution = 2 * grain(segments.take(MAX_PIECES + 1).count(), MAX_PIECES);
        let shortest_region =
            grain(trace.present_ranks().flat_map(|rank| regions(trace, rank)).count(), MAX_REGIONS);

        let mut labels = Labels { trace, numbers: FxHashMap::default(), texts: Vec::new() };
        let mut ranks = Vec::new();
        for rank in trace.present_ranks() {
            let node = &placement.topology().nodes()[placement.nodes()[rank]];
            let regions = regions(trace, rank).filter(|(start, end, _)| end - start >= shortest_region);
            ranks.push(Rank {
                rank,
                site: node.site(),
                node: node.name(),
                start: trace.lifetime(rank).start,
                pieces: pieces(activity, rank, resolution)
                    .into_iter()
                    .flat_map(|it| labels.piece(rank, it))
                    .collect(),
                regions: regions
                    .flat_map(|(start, end, name)| [start, end - start, labels.number(name)])
                    .collect(),
            });
        }

        let delivered = || {
            (0..)
                .zip(trace.messages())
                .filter_map(|(id, it)| Some((it, trace.departure(id), trace.arrival(id)?)))
        };
        let all_messages = delivered().count();
        let sample = delivered().step_by(all_messages.div_ceil(MAX_MESSAGES).max(1));
        let messages = sample.flat_map(|(it, departure, arrival)| {
            [
                it.from.into(),
                it.to.into(),
                departure,
                arrival - departure,
                it.bytes as i64,
                labels.number(it.origin),
            ]
        });

        // Of the stays that start within one slice of time, the longest stands for all.
        let stays = &summary.critical_path.stays;
        let slice = if stays.len() > MAX_STAYS { (end - start) / MAX_STAYS as Time + 1 } else { 0 };
        let slices = stays.chunk_by(|(_, a), (_, b)| slice > 0 && a.start / slice == b.start / slice);
        let longest =
            slices.rev().filter_map(|stays| stays.iter().max_by_key(|(_, stay)| stay.end - stay.start));
        Self {
            start,
            end,
            sites: placement.topology().sites().iter().map(|site| site.name()).collect(),
            ranks,
            resolution,
            shortest_region,
            messages: messages.collect(),
            all_messages,
            path: longest
                .flat_map(|(rank, stay)| [*rank as i64, stay.start, stay.end - stay.start])
                .collect(),
            is_path_thinned: slice > 0,
            labels: labels.texts,
        }
    }
}
