//! One node's links, driven by one thread.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rustix::event::{EventfdFlags, eventfd};

use super::*;
use crate::connect::{SharedFiles, sealed_memory};
use crate::frame::{Header, Kind};
use crate::link::{Arrivals, Interest, MulticastId};
use crate::memory::{Block, Payload, SpanMut};

struct Rank {
    inlets: RingInlets,
    memory: Arc<OwnedFd>,
    bell: OwnedFd,
}

impl Rank {
    fn new() -> Self {
        let bell = eventfd(0, EventfdFlags::NONBLOCK).unwrap();
        Self { inlets: RingInlets::default(), memory: sealed_memory(sizes(2).rank).unwrap().into(), bell }
    }

    fn was_woken(&self) -> bool {
        rustix::io::read(&self.bell, &mut [0; 8]).is_ok()
    }

    fn read(&mut self) -> Vec<(usize, Vec<u8>)> {
        let mut frames = Frames::default();
        self.inlets.read(&mut frames);
        frames.0
    }
}

#[derive(Default)]
struct Frames(Vec<(usize, Vec<u8>)>);

impl Arrivals for Frames {
    fn frame(&mut self, peer: usize, _: &Header, payload: &[u8]) {
        self.0.push((peer, payload.to_vec()));
    }

    fn more(&mut self, _: usize, _: &[u8]) {
        panic!("a ring brings whole frames");
    }

    fn direct_buffer(&mut self, _: usize) -> Option<SpanMut<'_>> {
        None
    }

    fn written_directly(&mut self, _: usize, _: usize) {}

    fn broken(&mut self, _: usize, cause: io::Error) {
        panic!("{cause}");
    }

    fn has_enough(&self) -> bool {
        false
    }
}

/// One of a hub's peers, with the writing ends of their link.
struct Spoke {
    rank: Rank,
    to_hub: Outlet,
    from_hub: Outlet,
}

/// Links a hub to ranks `0..spokes`, on a node of so many `ranks`.
fn star(spokes: usize, ranks: usize) -> (Rank, Vec<Spoke>) {
    tierlink_control::sockets::raise_open_file_limit(8 * spokes as u64);
    let mut hub = Rank::new();
    let link = |spoke| {
        let (mut rank, pair) = (Rank::new(), sealed_memory(sizes(ranks).pair).unwrap());
        let files = |own: &Rank, peer: &Rank| SharedFiles {
            pair: pair.try_clone().unwrap(),
            own: own.memory.clone(),
            peer: peer.memory.try_clone().unwrap(),
            peer_bell: peer.bell.try_clone().unwrap(),
        };
        let (of_hub, of_spoke) = (files(&hub, &rank), files(&rank, &hub));
        let from_hub = hub.inlets.attach((spokes, spoke), ranks, of_hub).unwrap();
        let to_hub = rank.inlets.attach((spoke, spokes), ranks, of_spoke).unwrap();
        Spoke { rank, to_hub, from_hub }
    };
    let spokes = (0..spokes).map(link).collect();
    (hub, spokes)
}

fn write(outlet: &mut Outlet, payload: &[u8]) -> bool {
    outlet.write(&Header::about(Kind::Data, 0), payload)
}

#[test]
fn a_ranks_memory_is_bounded_on_nodes_of_up_to_256_ranks() {
    for ranks in 2..=256 {
        let SharedSizes { pair, rank } = sizes(ranks);
        let each = rank + pair.next_multiple_of(4096) * (ranks - 1) / 2;
        assert!(each < if ranks <= 128 { 4 << 20 } else { 5 << 20 }, "{each} bytes on {ranks} ranks");
    }
}

#[test]
fn frames_of_any_size_arrive_in_order_on_rings_of_any_size() {
    for ranks in [7, 20, 64, 128, 4096] {
        let mut random = StdRng::seed_from_u64(ranks as u64);
        let (mut hub, mut spokes) = star(6, ranks);
        let mut expected = vec![[VecDeque::new(), VecDeque::new()]; spokes.len()];
        for step in 0..6000 {
            let (index, is_draining) = (random.random_range(0..spokes.len()), step > 5000);
            let payload =
                vec![step as u8; random.random_range(0..=FRAME_BYTES) >> random.random_range(0..12)];
            let Spoke { rank, to_hub, from_hub } = &mut spokes[index];
            match random.random_range(if is_draining { 8..10 } else { 0..10 }) {
                0..4 => expected[index][0].extend(write(to_hub, &payload).then_some(payload)),
                4..8 => expected[index][1].extend(write(from_hub, &payload).then_some(payload)),
                8 => {
                    for (_, frame) in rank.read() {
                        assert_eq!(Some(frame), expected[index][1].pop_front());
                    }
                }
                _ => {
                    hub.inlets.arm();
                    for (from, frame) in hub.read() {
                        assert_eq!(Some(frame), expected[from][0].pop_front());
                    }
                    hub.inlets.disarm();
                }
            }
        }
        assert!(expected.iter().flatten().all(VecDeque::is_empty), "{ranks} ranks");
    }
}

#[test]
fn payloads_arrive_whole_by_both_kinds_of_store() {
    let mut random = StdRng::seed_from_u64(1);
    let bytes: Vec<u8> = (0..FRAME_BYTES).map(|_| random.random()).collect();
    for ranks in [2, 128] {
        let (mut hub, mut spokes) = star(1, ranks);
        // A whole trial, with every source alignment and tail length of a 16-byte store.
        for start in (0..16).cycle().take(5 * store_choice::LAP_BYTES / FRAME_BYTES) {
            assert!(write(&mut spokes[0].to_hub, &bytes[start..]));
            assert_eq!(hub.read(), [(0, bytes[start..].to_vec())]);
        }
    }
}

#[test]
fn idle_rings_are_not_polled_and_yet_no_frame_is_missed() {
    // More than the ready set has bits.
    let (mut hub, mut spokes) = star(530, 531);
    (0..3000).for_each(|_| assert!(hub.read().is_empty()));
    assert_eq!(hub.inlets.polled_rings(), 4);
    for (index, spoke) in spokes.iter_mut().enumerate().rev().step_by(7) {
        hub.inlets.arm();
        assert!(hub.read().is_empty() && !hub.was_woken());
        assert!(write(&mut spoke.to_hub, b"frame") && hub.was_woken() && hub.inlets.have_unread());
        hub.inlets.disarm();
        assert_eq!(hub.read(), [(index, b"frame".to_vec())]);
        assert!(hub.inlets.polled_rings() <= 8);
    }
}

#[test]
fn buffers_come_back_from_their_readers_and_a_link_without_any_uses_its_ring() {
    let (hub, mut spokes) = star(6, 128);
    let fill =
        |spoke: &mut Spoke| (0..).take_while(|_| write(&mut spoke.from_hub, &[7; FRAME_BYTES])).count();
    assert_eq!(spokes.iter_mut().map(fill).collect::<Vec<_>>(), [8, 8, 8, 8, 0, 0]);
    assert_eq!([0, 4].map(|index| spokes[index].from_hub.piece_bytes(FRAME_BYTES)), [FRAME_BYTES, 4096]);
    assert!(write(&mut spokes[4].from_hub, &[7; 4096]));

    spokes[4].from_hub.watch(Interest::Room);
    assert!(!hub.was_woken());
    assert_eq!(spokes[0].rank.read().len(), 8);
    assert!(hub.was_woken());
    assert_eq!((fill(&mut spokes[4]), fill(&mut spokes[5])), (8, 0));

    // A rank that was given up for lost still reads its own bytes.
    let Spoke { mut rank, from_hub, .. } = spokes.remove(1);
    drop(from_hub);
    assert!(!write(&mut spokes[4].from_hub, &[8; FRAME_BYTES]));
    assert_eq!(rank.read(), vec![(6, vec![7; FRAME_BYTES]); 8]);
}

fn multicast(outlet: &mut Outlet, serial: u64, offset: usize, payload: &[u8]) -> bool {
    let (id, payload) =
        (MulticastId { serial, segment: 0, number: 0 }, Payload::from(Block::of_slice(payload)));
    outlet.write_multicast(&Header::about(Kind::Data, 0), &payload.part(0..payload.len()), (id, offset))
}

/// The later writers pass other bytes than the first, which shows whose the readers get.
#[test]
fn a_multicast_is_written_once_even_for_a_reader_that_is_behind() {
    for ranks in [7, 128] {
        let (_hub, mut spokes) = star(6, ranks);
        for (index, Spoke { rank, from_hub, .. }) in spokes.iter_mut().enumerate() {
            for piece in 0..32 {
                assert!(multicast(from_hub, 1, piece, &[(32 * index + piece) as u8; FRAME_BYTES]));
                assert!(rank.read() == [(6, vec![piece as u8; FRAME_BYTES])]);
            }
        }
        // The oldest piece makes room, and is written anew for a peer that has yet to get it.
        let Spoke { rank, from_hub, .. } = &mut spokes[0];
        assert!(multicast(from_hub, 2, 0, &[200; 9]) && multicast(from_hub, 1, 0, &[201; FRAME_BYTES]));
        assert!(rank.read() == [(6, vec![200; 9]), (6, vec![201; FRAME_BYTES])]);
    }
}

#[test]
fn a_multicast_neither_overwrites_nor_waits_for_readers_that_have_stopped() {
    for ranks in [7, 128] {
        let (_hub, mut spokes) = star(5, ranks);
        let (live, stopped) = spokes.split_last_mut().unwrap();
        for serial in 0..100 {
            let payload = vec![serial as u8; live.from_hub.piece_bytes(FRAME_BYTES)];
            multicast(&mut stopped[serial / 8 % 4].from_hub, serial as u64, 0, &payload);
            let payload = vec![serial as u8; live.from_hub.piece_bytes(FRAME_BYTES)];
            assert!(multicast(&mut live.from_hub, serial as u64, 0, &payload));
            assert!(live.rank.read() == [(5, payload)]);
        }
        for (index, spoke) in stopped.iter_mut().enumerate() {
            let expected = (8 * index..8 * index + 8).map(|serial| (5, vec![serial as u8; FRAME_BYTES]));
            assert!(spoke.rank.read().into_iter().take(8).eq(expected));
        }
    }
}

#[test]
fn short_multicasts_fill_the_ring_before_they_wait_for_their_reader() {
    let (_hub, mut spokes) = star(1, 4);
    let taken = (0..).take_while(|&serial| multicast(&mut spokes[0].from_hub, serial, 0, &[0; 4096])).count();
    assert_eq!(taken, 8 + 64);
}
