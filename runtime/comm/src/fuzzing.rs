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

use crate::control::Settings;
pub use crate::control::fuzzing::{environment, messages};
use crate::element::ElementType;
use crate::engine::task::{Blocks, Collective, Filter, Operator, Receive, Send, Sink, Task};
use crate::engine::{Engine, Host, Mail, Mailbox};
use crate::error::CallSite;
use crate::group::Group;
use crate::link::Poller;
use crate::memory::{Payload, Span, SpanMut, allocate};
pub use crate::net::envelopes;
use crate::net::{Connection, Event};
use crate::op::Sum;

/// Turns of both engines, several times what the undamaged conversation takes.
const TURNS: usize = 40;

/// Every three bytes of `damage` are an offset in what rank 1 sends, and a byte to put there.
/// Returns what rank 0 received, if all its requests succeeded.
pub fn frames(damage: &[u8]) -> Option<[[u32; 4]; 3]> {
    let mut buffers = [[[1; 4]; 3], [[2; 4]; 3]];
    let [ours, theirs] = &mut buffers;
    let mut ranks = [Rank::new(0), Rank::new(1)];
    let tasks =
        conversation(0, ours).map(|task| (0, task)).chain(conversation(1, theirs).map(|task| (1, task)));
    let mut requests = Vec::new();
    for (rank, mut task) in tasks {
        // SAFETY: `buffers` is next touched after the engines have been dropped.
        let task = unsafe { task.lend() };
        let request = ranks[rank].engine.start(CallSite::here("fuzz"), 0, task).expect("the task is valid");
        requests.extend((rank == 0).then_some(request));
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
    let succeeded =
        requests.iter().all(|&id| matches!(ranks[0].engine.core.requests.collect(id), Some(Ok(_))));
    drop(ranks);
    succeeded.then_some(buffers[0])
}

/// Reads `message` as an object of a nested type, and returns whether it is one.
pub fn object(message: &[u8]) -> bool {
    type Nested = (Vec<Option<String>>, std::collections::BTreeMap<u16, Result<f64, char>>);
    crate::object::decode::<Nested>(message).map_err(|refusal| refusal.describe("rank 0", "rank 1")).is_ok()
}

/// Messages sent at once and on request, into each kind of sink.
fn conversation(rank: usize, [first, second, sums]: &mut [[u32; 4]; 3]) -> impl Iterator<Item = Task<'_>> {
    let (peer, element) = (1 - rank, ElementType::of::<u32>());
    let send = move |tag, synchronous| {
        let payload = Payload::of_vector(vec![10 * rank as u32 + tag; 4]);
        Task::Send(Send { peer, tag, element, payload, synchronous })
    };
    let receive =
        move |source, tag, sink| Task::Receive(Receive { filter: Filter { source, tag }, element, sink });
    let collective = move |operation, operator, blocks| {
        Task::Collective(Collective { operation, root: 0, element, operator, blocks, algorithm: None })
    };
    let output = SpanMut::of(sums);
    let (input, block_bytes): (Span<'_>, _) = (output.read(), output.len());
    let varied = Blocks::Varied {
        input: vec![Payload::of_vector(vec![7u32; 1 + rank])],
        output: vec![Payload::empty(), Payload::empty()],
    };
    [
        receive(Some(peer), Some(1), Sink::Buffer(SpanMut::of(first))),
        receive(None, Some(2), Sink::Buffer(SpanMut::of(second))),
        receive(Some(peer), Some(3), Sink::Fresh(allocate::<u32>)),
        send(1, false),
        send(2, true),
        send(3, true),
        // Nobody asks for this one.
        send(4, false),
        collective(
            Operation::Allreduce,
            Some(Operator::owned::<u32>(Sum)),
            Blocks::Even { block_bytes, input, output, in_place: true },
        ),
        collective(Operation::Allgather, None, varied),
    ]
    .into_iter()
}

/// An engine, and the far end of its one link.
struct Rank {
    engine: Engine,
    wire: UnixStream,
}

impl Rank {
    fn new(rank: usize) -> Self {
        let topology = Topology::from_shape(&[vec![vec![1, 1]]]);
        let placement = Arc::new(Placement::new(topology, vec![0, 1]).expect("both nodes exist"));
        let poller = Arc::new(Poller::new().expect("there are descriptors to spare"));
        let mailbox = Arc::new(Mailbox::new(poller.clone()));
        let (socket, wire) = UnixStream::pair().expect("there are descriptors to spare");
        socket.set_nonblocking(true).and_then(|()| wire.set_nonblocking(true)).expect("they are sockets");
        mailbox.post(Mail::Net(Event::Connected {
            peer: 1 - rank,
            connection: Connection::Tcp(Arc::new(socket.into())),
        }));
        let mut engine =
            Engine::new(rank, placement, &Settings::default(), Box::new(Linked), poller, mailbox);
        engine.core.open_context(0, Arc::new(Group::new(vec![0, 1], rank)));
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
    }

    #[test]
    fn no_single_damaged_byte_panics() {
        let edits =
            (0..900u16).map(u16::to_le_bytes).flat_map(|[low, high]| [[low, high, 0], [low, high, 0xff]]);
        let refused = edits.filter(|edit| frames(edit).is_none()).count();
        assert!(refused > 100, "only {refused} were noticed");
    }

    #[test]
    fn the_other_entry_points_reach_their_code() {
        // Rank 0 joins, and then fails.
        assert!(!messages(b"\x04\0\0\0\0\0\0\0"));
        assert!(messages(b"\x04\0\0\0\0\0\0\0\x06\0\0\0\0\0\x08\x01\0\0"));
        assert!(environment("HOME=/\nTIERLINK_SIZE=2\nTIERLINK_RANK=1\nTIERLINK_ADDRESS=a:1"));
        assert!(!object(b"no label"));
        assert_eq!(envelopes(&[&[0, 0, 0, 0, 1][..], &[0; 31]].concat()).unwrap(), 1);
    }
}
