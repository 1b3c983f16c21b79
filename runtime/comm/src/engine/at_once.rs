//! Blocking calls that need no request, since they finish as soon as they start or within microseconds.
//!
//! Opening a request, posting a receive and matching it cost as much as a small message's trip between two cores. So an
//! engine with nothing else to do takes the frame that a call expects straight from its sender's ring. Whatever is unusual,
//! such as another frame or a late one, is left to [`start`](super::start), with the same result.

use super::collective::{Place, SequentialStep};
use super::progress::Engine;
use super::start::{header_of, signature_of};
use super::task::{Blocks, Collective, Outcome, Receive, Send, Sink};
use crate::error::{CallSite, Result};
use crate::frame::Header;
use crate::link::Transfer;
use crate::memory::{Block, Span};

/// Copying a larger block takes far longer than a request does.
const MOST_BLOCK_BYTES: usize = 4 << 10;

impl Engine {
    /// Sends a small message if that needs no waiting.
    #[inline(always)]
    pub fn send_at_once(&mut self, context: u64, send: &Send<'_>) -> bool {
        if send.synchronous || self.synchronous_sends || self.core.faults.any() || self.has_mail() {
            return false;
        }
        let core = &mut self.core;
        core.messages.send_at_once(
            &mut core.requests,
            send.peer,
            header_of(context, send),
            &send.payload,
            Transfer::Copy,
        )
    }

    /// Receives a small message if it is the next frame from its source, and comes within so many polls.
    #[inline(always)]
    pub fn receive_at_once(&mut self, context: u64, receive: &Receive<'_>, polls: u32) -> Option<Outcome> {
        let (Some(source), Sink::Buffer(into)) = (receive.filter.source, &receive.sink) else { return None };
        if !self.is_idle() {
            return None;
        }
        let (core, signature) = (&mut self.core, signature_of(receive.element));
        self.inlets.take_next(source, polls, |header, data| {
            let matches = header.context() == context
                && receive.filter.tag.is_none_or(|tag| tag == header.tag)
                && header.signature == signature
                && data.len() <= into.len();
            (matches && core.messages.take_whole(&mut core.requests, source, header, data)).then(|| {
                into.write(Span::of(data));
                Outcome { source, tag: header.tag, bytes: data.len(), owned: None }
            })
        })
    }

    /// Runs a small collective's steps one after another, for as long as none waits for over so many polls. Returns
    /// whether that was all of them. If not, `collective` says how far it has got, and must be started.
    #[inline(always)]
    pub fn run_collective_at_once(
        &mut self,
        call: CallSite,
        context: u64,
        collective: &mut Collective<'_>,
        polls: u32,
    ) -> Result<bool> {
        let Blocks::Even { block_bytes, input, output, .. } = collective.blocks else { return Ok(false) };
        if block_bytes > MOST_BLOCK_BYTES || self.synchronous_sends || !self.is_idle() {
            return Ok(false);
        }
        let core = &mut self.core;
        let Some((steps, mut header)) = core.collectives.begin_sequentially(call, context, collective) else {
            return Ok(false);
        };
        let (messages, requests) = (&mut core.messages, &mut core.requests);
        let kernel = collective.operator.as_ref().and_then(|operator| Some(operator.kernel.as_ref()?.get()));
        let write = |place: Place| output.slice(place.range(block_bytes));
        let read =
            |place: Place| if place.is_input { input } else { output.read() }.slice(place.range(block_bytes));
        for (done, &(_, step)) in steps.iter().enumerate() {
            let is_done = match step {
                SequentialStep::Send { to, message, from } => {
                    // A send waits for its cache line, and the line of the receive after it can travel meanwhile.
                    if let Some((_, SequentialStep::Receive { from, .. })) = steps.get(done + 1) {
                        self.inlets.rings.prefetch(*from);
                    }
                    header.step = message;
                    messages.send_at_once(
                        requests,
                        to,
                        header,
                        &Block::Borrowed(read(from)).into(),
                        Transfer::Copy,
                    )
                }
                SequentialStep::Receive { from, message, into, operand } => {
                    (header.step, header.length) = (message, write(into).len() as u64);
                    let (expected, into) = (header, write(into));
                    let take = |header: &Header, data: &[u8]| {
                        if *header != expected || !messages.take_whole(requests, from, header, data) {
                            return None;
                        }
                        let received = Span::of(data);
                        Some(match operand.zip(kernel) {
                            Some(((local, true), kernel)) => kernel.try_apply(read(local), received, into),
                            Some(((local, false), kernel)) => kernel.try_apply(received, read(local), into),
                            None => {
                                into.write(received);
                                Ok(())
                            }
                        })
                    };
                    self.inlets.take_next(from, polls, take).transpose()?.is_some()
                }
                SequentialStep::Copy { from, into } => {
                    write(into).write(read(from));
                    true
                }
            };
            if !is_done {
                collective.options.steps_done = done;
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether no other request, message or fault has a claim on the next frame, and no trace must show it.
    #[inline(always)]
    fn is_idle(&self) -> bool {
        let core = &self.core;
        !(self.has_work()
            || core.messages.has_unexpected()
            || core.faults.any()
            || core.requests.recorder.is_some()
            || self.has_mail())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use crate::element::ElementType;
    use crate::engine::task::{Filter, Receive, Sink};
    use crate::memory::SpanMut;
    use crate::testing::World;
    use crate::{Comm, Sum};

    const WORLD_CONTEXT: u64 = 0;

    /// Rank 0's next message, if a receive with this tag and so much room takes it at once.
    fn takes(world: &Comm, tag: u32, room: usize) -> Option<Vec<u8>> {
        let (mut buffer, rank) = (vec![0u8; room], world.shared_rank());
        let (filter, element) = (Filter { source: Some(0), tag: Some(tag) }, ElementType::of::<u8>());
        let receive = Receive { filter, element, sink: Sink::Buffer(SpanMut::of(&mut buffer)) };
        let outcome = rank.driver.lock().unwrap().receive_at_once(WORLD_CONTEXT, &receive, 1)?;
        Some(buffer[..outcome.bytes].to_vec())
    }

    #[test]
    fn a_receive_takes_only_the_frame_that_matching_would_give_it() {
        let both = Barrier::new(2);
        World::flat(2).run(|world| {
            world.barrier()?;
            both.wait();
            if world.rank() == 0 {
                for (tag, byte) in [(1, 10u8), (2, 20), (3, 30), (2, 21)] {
                    world.send(1, tag, &[byte; 2])?;
                }
                both.wait();
                return Ok(());
            }
            both.wait();
            assert_eq!(takes(world, 2, 8), None, "another tag");
            assert_eq!(takes(world, 1, 1), None, "too little room");
            assert_eq!(takes(world, 1, 8), Some(vec![10; 2]));
            assert_eq!(world.recv::<u8>(0, 3)?.0, [30; 2]);
            assert_eq!(takes(world, 2, 8), None, "an earlier message waits");
            assert_eq!(world.recv::<u8>(0, 2)?.0, [20; 2]);
            assert_eq!(takes(world, 2, 8), Some(vec![21; 2]));
            Ok(())
        });
    }

    #[test]
    fn a_collective_goes_on_from_any_step_at_which_it_had_to_wait() {
        for ranks in 2..=6 {
            World::flat(ranks).run(|world| {
                let mut random = StdRng::seed_from_u64(world.rank() as u64);
                for round in 0..200 {
                    if random.random_bool(0.3) {
                        std::thread::sleep(std::time::Duration::from_micros(random.random_range(0..200)));
                    }
                    let (mut sum, mut value) = ([(round + world.rank()) as u64, 1], [world.rank() as u64]);
                    world.allreduce(&mut sum, Sum)?;
                    world.broadcast(round % ranks, &mut value)?;
                    assert_eq!(
                        (sum.map(|sum| sum as usize), value.map(|value| value as usize)),
                        ([ranks * round + ranks * (ranks - 1) / 2, ranks], [round % ranks])
                    );
                }
                Ok(())
            });
        }
    }
}
