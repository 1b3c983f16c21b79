//! Collective reading and writing in two phases: ranks pass their small runs to one rank of each node, an *aggregator*,
//! which accesses the file in large pieces.
//!
//! The file is cut into aligned *stripes*, which are dealt to the aggregators in turn. In a round each aggregator has one
//! stripe. Before it, all ranks learn what span of the file each has left. That tells an aggregator whom to expect, lets
//! the round skip what nobody accesses, and spreads a failure.

use std::collections::HashSet;
use std::ops::Range;

use tierlink::Level;
use tierlink::untyped::Memory;

use super::access::Access;
use super::agreement::{exchange, finish};
use super::runs::{Coverage, Runs, joined};
use super::storage::Storage;
use super::{Direction, Hints, independent};
use crate::comm::{Comm, SplitType};
use crate::error::Result;

/// A rank whose runs are this long accesses them itself, since a file server takes no more in one request.
const LONG_RUN: usize = 1 << 20;
/// The same where all ranks write into one page cache. There only a system call is saved, which costs less than copying
/// so many bytes to the aggregator.
const LONG_LOCAL_RUN: usize = 32 << 10;

/// The first rank of each node.
pub(super) fn aggregators(comm: &Comm) -> Vec<usize> {
    let mut nodes = HashSet::new();
    (0..comm.size()).filter(|&rank| nodes.insert(comm.colour(SplitType::Level(Level::Node), rank))).collect()
}

/// Returns how many bytes of this rank's data have moved.
pub(super) async fn transfer(
    comm: &Comm,
    storage: &Storage,
    hints: Hints,
    access: Result<&Access>,
) -> Result<usize> {
    let access = match access {
        Ok(access) => access,
        Err(error) => return exchange::<2>(comm, Err(error)).await.map(|_| 0),
    };
    let mut aggregators = aggregators(comm);
    let long_run = if aggregators.len() == 1 && !storage.is_nfs() { LONG_LOCAL_RUN } else { LONG_RUN };
    aggregators.truncate(hints.nodes);
    let is_gathered = hints.is_buffered
        && comm.size() > 1
        // An atomic access must hold one lock over all its runs.
        && !access.is_atomic
        && access.view.is_ascending()
        && access.view.mean_run().min(access.positions.len()) < long_run;
    let (left, moved) = if is_gathered {
        (access.positions.clone(), Ok(0))
    } else {
        (0..0, independent::transfer(storage, access))
    };
    let mut transfer = Transfer {
        comm,
        storage,
        access,
        aggregators,
        stripe_size: hints.buffer_size,
        left,
        stripe: Vec::new(),
        written: Ok(()),
    };
    let mut spans = transfer.exchange_spans(moved.clone().map(drop)).await?;
    let mut moved = moved?;
    while let Some(round) = transfer.plan(&spans) {
        let (bytes, next) = match access.direction {
            Direction::Read => transfer.read(round).await?,
            Direction::Write => transfer.write(round).await?,
        };
        (moved, spans) = (moved + bytes, next);
    }
    Ok(moved)
}

struct Transfer<'a> {
    comm: &'a Comm,
    storage: &'a Storage,
    access: &'a Access,
    aggregators: Vec<usize>,
    stripe_size: usize,
    /// The positions that no round has taken yet.
    left: Range<usize>,
    /// At an aggregator, the bytes of its stripe from the first that is accessed.
    stripe: Vec<u8>,
    /// How the writes have gone, which the next exchange spreads.
    written: Result<()>,
}

/// For each rank, the range of the file that holds what it has left.
type Spans = Vec<Range<usize>>;

struct Round {
    /// What this rank accesses, for each aggregator that expects to hear from it.
    parts: Vec<Part>,
    /// If this rank is an aggregator, the other ranks that may access its stripe.
    clients: Vec<usize>,
    is_last: bool,
}

struct Part {
    aggregator: usize,
    runs: Runs,
    /// Where its bytes lie in the access's data.
    data: Range<usize>,
}

impl Transfer<'_> {
    async fn exchange_spans(&self, outcome: Result<()>) -> Result<Spans> {
        let span = self.access.view.span(&self.left);
        let all = exchange(self.comm, outcome.map(|()| [span.start, span.end])).await?;
        Ok(all.into_iter().map(|[start, end]| start..end).collect())
    }

    /// Takes the next round's positions. `None` if no rank has any left.
    fn plan(&mut self, spans: &Spans) -> Option<Round> {
        let first =
            spans.iter().filter(|span| !span.is_empty()).map(|span| span.start / self.stripe_size).min()?;
        let (own, view, indices) =
            (self.comm.rank(), &self.access.view, first..first + self.aggregators.len());
        let is_last = spans.iter().all(|span| span.end <= indices.end * self.stripe_size);
        let mut round = Round { parts: Vec::new(), clients: Vec::new(), is_last };
        for index in indices {
            let (start, end) = (index * self.stripe_size, (index + 1) * self.stripe_size);
            let aggregator = self.aggregators[index % self.aggregators.len()];
            let may_access = |rank: usize| spans[rank].start < end && spans[rank].end > start;
            if aggregator == own {
                round.clients = (0..spans.len()).filter(|&rank| rank != own && may_access(rank)).collect();
            }
            if may_access(own) {
                let taken = self.left.start..view.first_from(end, self.left.clone());
                self.left.start = taken.end;
                let data = taken.start - self.access.positions.start..taken.end - self.access.positions.start;
                round.parts.push(Part { aggregator, runs: view.runs(taken), data });
            }
        }
        Some(round)
    }

    /// The runs that each client has sent, its message, and where the data in that begins.
    async fn hear(&self, clients: &[usize], tag: u32) -> Result<Vec<(Runs, Vec<u8>, usize)>> {
        let receives: Result<Vec<_>> =
            clients.iter().map(|&client| self.comm.private_receive_vector(client, tag)).collect();
        let mut heard = Vec::new();
        for receive in receives? {
            let message = receive.await?;
            let (runs, start) = Runs::decode(&message);
            heard.push((runs, message, start));
        }
        Ok(heard)
    }

    /// Returns how many of this rank's bytes the round has moved, and the spans for the next.
    async fn write(&mut self, round: Round) -> Result<(usize, Spans)> {
        let (comm, data, tag) = (self.comm, &self.access.data, self.comm.next_private_tag());
        let moved = round.parts.iter().map(|part| part.data.len()).sum();
        let (own, others): (Vec<_>, Vec<_>) =
            round.parts.into_iter().partition(|part| part.aggregator == comm.rank());
        let mut sends = Vec::new();
        for part in others {
            let mut message = part.runs.encode(part.data.len());
            data.append_to(&mut message, part.data);
            sends.push(comm.private_send(part.aggregator, tag, Memory::owned(message))?);
        }
        let heard = self.hear(&round.clients, tag).await?;
        finish(sends).await?;

        // Where the spans are known early, the clients pack their next round while the aggregators write.
        let early = if round.is_last { None } else { Some(self.exchange_spans(self.written.clone()).await?) };
        let coverage =
            Coverage::of(own.iter().map(|part| &part.runs).chain(heard.iter().map(|(runs, ..)| runs)));
        let span = coverage.span();
        self.stripe.resize(span.len(), 0);
        let mut staging = Vec::new();
        let own = own.first().map(|part| (&part.runs, data.view(part.data.clone(), &mut staging)));
        for (runs, mut bytes) in
            own.into_iter().chain(heard.iter().map(|(runs, message, start)| (runs, &message[*start..])))
        {
            runs.iter().for_each(|run| {
                let next;
                (next, bytes) = bytes.split_at(run.len());
                self.stripe[run.start - span.start..run.end - span.start].copy_from_slice(next);
            });
        }
        let written = self.storage.access(span.clone(), Direction::Write, false, || {
            coverage.ranges().try_for_each(|range| {
                self.storage
                    .write(range.start, &self.stripe[range.start - span.start..range.end - span.start])
            })
        });
        self.written = self.written.clone().and(written);
        match early {
            Some(spans) => Ok((moved, spans)),
            None => Ok((moved, self.exchange_spans(self.written.clone()).await?)),
        }
    }

    /// As [`write`](Self::write).
    async fn read(&mut self, round: Round) -> Result<(usize, Spans)> {
        let (comm, data) = (self.comm, &self.access.data);
        let (request_tag, reply_tag) = (comm.next_private_tag(), comm.next_private_tag());
        let (own, others): (Vec<_>, Vec<_>) =
            round.parts.into_iter().partition(|part| part.aggregator == comm.rank());
        let (mut sends, mut replies) = (Vec::new(), Vec::new());
        for part in others {
            replies.push((part.data.start, comm.private_receive_vector(part.aggregator, reply_tag)?));
            sends.push(comm.private_send(
                part.aggregator,
                request_tag,
                Memory::owned(part.runs.encode(0)),
            )?);
        }
        let heard = self.hear(&round.clients, request_tag).await?;

        let coverage =
            Coverage::of(own.iter().map(|part| &part.runs).chain(heard.iter().map(|(runs, ..)| runs)));
        let found = self.read_stripe(&coverage);
        let (start, found_bytes) = (coverage.span().start, *found.as_ref().unwrap_or(&0));
        let gather = |runs: &Runs| {
            let mut bytes = Vec::with_capacity(runs.bytes());
            runs.iter().for_each(|run| {
                bytes.extend_from_slice(
                    &self.stripe[(run.start - start).min(found_bytes)..(run.end - start).min(found_bytes)],
                );
            });
            bytes
        };
        for (&client, (runs, ..)) in round.clients.iter().zip(&heard) {
            sends.push(comm.private_send(client, reply_tag, Memory::owned(gather(runs)))?);
        }

        let mut moved = 0;
        let mut store = |position, bytes: Vec<u8>| {
            data.write_at(position, &bytes);
            moved += bytes.len();
        };
        own.iter().for_each(|part| store(part.data.start, gather(&part.runs)));
        for (position, reply) in replies {
            store(position, reply.await?);
        }
        finish(sends).await?;
        Ok((moved, self.exchange_spans(found.map(drop)).await?))
    }

    /// Returns how much of the covered span lies before the end of the file.
    fn read_stripe(&mut self, coverage: &Coverage) -> Result<usize> {
        let span = coverage.span();
        self.stripe.resize(span.len(), 0);
        self.storage.access(span.clone(), Direction::Read, false, || {
            for (range, _) in joined(coverage.ranges(), span.len()) {
                let within = range.start - span.start..range.end - span.start;
                let found = self.storage.read(range.start, &mut self.stripe[within.clone()])?;
                if found < range.len() {
                    return Ok(within.start + found);
                }
            }
            Ok(span.len())
        })
    }
}
