//! Entry points for the fuzz targets in `fuzz/` that need the crate's insides.
//!
//! Random bytes seldom get past an engine's first check. So [`frames`] lets two real engines hold a
//! conversation over sockets, and the fuzzer's input says how to damage it on the way.

#![allow(unsafe_code)]

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use tierlink_collectives::Operation;
use tierlink_topology::{Placement, Topology};

use crate::connect::PolledConnection;
use crate::element::ElementType;
use crate::engine::task::{Blocks, Collective, Filter, Operator, Options, Receive, Send, Sink};
use crate::engine::{Engine, Host, Mail, Mailbox};
use crate::error::CallSite;
use crate::group::{Group, Identity};
pub use crate::link::stream::envelopes;
use crate::link::{LinkEvent, NewLink, Poller};
use crate::memory::{Block, Span, SpanMut, allocate};
use crate::op::Sum;
use tierlink_control::Settings;

/// Turns of both engines, several times what the undamaged conversation takes.
const TURNS: usize = 40;
/// A send with this tag is cancelled as soon as it has started.
const CANCELLED: u32 = 9;

enum Task<'a> {
    Send(Send<'a>),
    Receive(Receive<'a>),
    Collective(Collective<'a>),
}

/// Every three bytes of `damage` are an offset in what rank 1 sends, and a byte to put there.
/// Returns what rank 0 received, if all its requests succeeded.
pub fn frames(damage: &[u8]) -> Option<[[u32; 4]; 3]> {
    converse(damage, &Settings::default(), conversation)
}

/// As [`frames`], under a budget so small that sends are held back, promoted and withdrawn.
pub fn frames_on_credit(damage: &[u8]) -> Option<[[u32; 4]; 3]> {
    let mut settings = Settings::default();
    settings.unexpected_budget = 1000;
    converse(damage, &settings, conversation_on_credit)
}

fn converse(
    damage: &[u8],
    settings: &Settings,
    conversation: fn(usize, &mut [[u32; 4]; 3]) -> Vec<Task<'_>>,
) -> Option<[[u32; 4]; 3]> {
    let mut buffers = [[[1; 4]; 3], [[2; 4]; 3]];
    let [ours, theirs] = &mut buffers;
    let mut ranks = [0, 1].map(|rank| Rank::new(rank, settings));
    let tasks = [(0, ours), (1, theirs)]
        .into_iter()
        .flat_map(|(rank, buffers)| conversation(rank, buffers).into_iter().map(move |task| (rank, task)));
    let mut requests = Vec::new();
    for (rank, task) in tasks {
        let is_cancelled = matches!(task, Task::Send(Send { tag: CANCELLED, .. }));
        // SAFETY: `buffers` is next touched after the engines have been dropped.
        let task = unsafe { std::mem::transmute::<Task<'_>, Task<'static>>(task) };
        let (engine, call) = (&mut ranks[rank].engine, CallSite::here("fuzz"));
        let request = match task {
            Task::Send(send) => engine.start_send(call, 0, send, true),
            Task::Receive(receive) => engine.start_receive(call, 0, receive),
            Task::Collective(mut collective) => engine.start_collective(call, 0, &mut collective),
        };
        let request = request.expect("the task is valid");
        if is_cancelled {
            ranks[rank].engine.abandon(&[request]);
        } else if rank == 0 {
            requests.push(request);
        }
    }

    let mut passed = 0;
    for _ in 0..TURNS {
        let [answers, mut sent] = ranks.each_mut().map(Rank::take_turn);
        for &[low, high, value] in damage.as_chunks().0 {
            let offset = usize::from(u16::from_le_bytes([low, high])).checked_sub(passed);
            offset.and_then(|offset| sent.get_mut(offset)).into_iter().for_each(|byte| *byte = value);
        }
        passed += sent.len();
        // An engine that has given up on its link no longer reads.
        let _ = (ranks[0].wire.write_all(&sent), ranks[1].wire.write_all(&answers));
    }
    let succeeded = requests.iter().all(|&id| matches!(ranks[0].engine.requests().collect(id), Some(Ok(_))));
    drop(ranks);
    succeeded.then_some(buffers[0])
}

/// Reads `message` as an object of a nested type, and returns whether it is one.
pub fn object(message: &[u8]) -> bool {
    type Nested = (Vec<Option<String>>, std::collections::BTreeMap<u16, Result<f64, char>>);
    crate::object::decode::<Nested>(message).map_err(|refusal| refusal.describe("rank 0", "rank 1")).is_ok()
}

/// Messages sent at once and on request, into each kind of sink.
fn conversation(rank: usize, [first, second, sums]: &mut [[u32; 4]; 3]) -> Vec<Task<'_>> {
    let (peer, element) = (1 - rank, ElementType::of::<u32>());
    let collective = move |operation, operator, blocks| {
        Task::Collective(Collective {
            operation,
            root: 0,
            element,
            operator,
            blocks,
            algorithm: None,
            options: Options::default(),
        })
    };
    let output = SpanMut::of(sums);
    let (input, block_bytes): (Span<'_>, _) = (output.read(), output.len());
    let varied = Blocks::Varied {
        input: vec![Block::of_vector(vec![7u32; 1 + rank])],
        output: vec![Block::empty(), Block::empty()],
        then: None,
    };
    vec![
        receive(Some(peer), Some(1), Sink::Buffer(SpanMut::of(first))),
        receive(None, Some(2), Sink::Buffer(SpanMut::of(second))),
        receive(Some(peer), Some(3), Sink::Allocate(allocate::<u32>)),
        send(rank, 1, false),
        send(rank, 2, true),
        send(rank, 3, true),
        // Nobody asks for this one.
        send(rank, 4, false),
        collective(
            Operation::Allreduce,
            Some(Operator::owned::<u32, _>(Sum)),
            Blocks::Even { block_bytes, input, output, in_place: true },
        ),
        collective(Operation::Allgather, None, varied),
    ]
}

/// Three messages use up the credit. Of those behind them one is withdrawn, one is promoted with no receive
/// posted, and one is both promoted and cleared to send.
fn conversation_on_credit(rank: usize, buffers: &mut [[u32; 4]; 3]) -> Vec<Task<'_>> {
    let receives = buffers
        .iter_mut()
        .zip([1, 2, 5])
        .map(|(buffer, tag)| receive(Some(1 - rank), Some(tag), Sink::Buffer(SpanMut::of(buffer))));
    receives.chain([1, 2, 3, CANCELLED, 4, 5].into_iter().map(|tag| send(rank, tag, false))).collect()
}

fn send<'a>(rank: usize, tag: u32, synchronous: bool) -> Task<'a> {
    let payload = Block::of_vector(vec![10 * rank as u32 + tag; 4]).into();
    Task::Send(Send { peer: 1 - rank, tag, element: ElementType::of::<u32>(), payload, synchronous })
}

fn receive(source: Option<usize>, tag: Option<u32>, sink: Sink<'_>) -> Task<'_> {
    Task::Receive(Receive { filter: Filter { source, tag }, element: ElementType::of::<u32>(), sink })
}

/// An engine, and the far end of its one link.
struct Rank {
    engine: Engine,
    wire: UnixStream,
}

impl Rank {
    fn new(rank: usize, settings: &Settings) -> Self {
        let topology = Topology::from_shape(&[vec![vec![1, 1]]]);
        let placement = Arc::new(Placement::new(topology, vec![0, 1]).expect("both nodes exist"));
        let poller = Arc::new(Poller::new().expect("there are descriptors to spare"));
        let mailbox = Arc::new(Mailbox::new(poller.clone()));
        let (socket, wire) = UnixStream::pair().expect("there are descriptors to spare");
        socket.set_nonblocking(true).and_then(|()| wire.set_nonblocking(true)).expect("they are sockets");
        mailbox.post(Mail::Link(LinkEvent::Connected {
            peer: 1 - rank,
            link: NewLink::Polled(PolledConnection::Tcp(Arc::new(socket.into()))),
        }));
        let mut engine =
            Engine::new(Identity::new(rank, placement), settings, Box::new(Linked), poller, mailbox);
        engine.open_context(0, Arc::new(Group::new(vec![0, 1], rank)));
        Self { engine, wire }
    }

    /// Returns what the engine has written.
    fn take_turn(&mut self) -> Vec<u8> {
        self.engine.progress();
        let mut written = Vec::new();
        // This ends in `WouldBlock`, keeping what came before.
        let _ = self.wire.read_to_end(&mut written);
        written
    }
}

/// The one link exists from the start.
struct Linked;

impl Host for Linked {
    fn connect(&self, _: usize) {}

    fn forget(&self, _: usize) {}

    fn unreachable(&self, _: usize, _: String) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_undamaged_conversation_succeeds() {
        assert_eq!(frames(&[]), Some([[11; 4], [12; 4], [3; 4]]));
        assert_eq!(frames_on_credit(&[]), Some([[11; 4], [12; 4], [15; 4]]));
    }

    #[test]
    fn no_single_damaged_byte_panics() {
        let edits =
            (0..900u16).map(u16::to_le_bytes).flat_map(|[low, high]| [[low, high, 0], [low, high, 0xff]]);
        for conversation in [frames, frames_on_credit] {
            let refused = edits.clone().filter(|edit| conversation(edit).is_none()).count();
            assert!(refused > 100, "only {refused} were noticed");
        }
    }

    #[test]
    fn the_other_entry_points_reach_their_code() {
        assert!(!object(b"no label"));
        assert_eq!(envelopes(&[&[0, 0, 0, 0, 1][..], &[0; 15]].concat()).unwrap(), 1);
    }
}
