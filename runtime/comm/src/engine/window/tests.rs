//! A target under records that are cut anywhere, or that no origin of ours would write.

use std::sync::Arc;

use tierlink_control::Settings;
use tierlink_topology::{Placement, Topology};

use super::record::{Content, Record};
use super::*;
use crate::engine::message::{Event, Messages};
use crate::engine::request::Requests;
use crate::frame::Header;
use crate::group::{Group, Identity};

const WINDOW: u64 = 7;
const BYTES: usize = 64;
/// Around the part, in the same mapping.
const MARGIN: usize = 64;
const ADD_BYTES: Operators = Operators {
    element_bytes: |code| (code == 1).then_some(1),
    apply: |_, target, operand| {
        target.iter_mut().zip(operand).for_each(|(sum, term)| *sum = sum.wrapping_add(*term))
    },
};

/// Rank 0, whose link to rank 1 never takes a frame.
struct Target {
    windows: Windows,
    messages: Messages,
    requests: Requests,
    /// The part and its margins.
    whole: Part,
}

impl Target {
    fn new() -> Self {
        let placement = Arc::new(Placement::new(Topology::single_node("node", 2), vec![0; 2]).unwrap());
        let (identity, start) = (Identity::new(0, placement), Segment::memory_offset(1));
        let end = start + BYTES + 2 * MARGIN;
        let segment = Arc::new(Segment::create(None, end, 1).unwrap());
        let part = Part::within(segment.clone(), 0, start + MARGIN..end - MARGIN);
        let (mut windows, group) = (Windows::new(identity.clone()), Arc::new(Group::new(vec![0, 1], 0)));
        let exposure =
            Exposure { group, part, is_dynamic: false, operators: ADD_BYTES, has_failed: Arc::default() };
        windows.open(WINDOW, exposure);
        let (messages, whole) =
            (Messages::new(identity, &Settings::default()), Part::within(segment, 0, start..end));
        Self { windows, messages, requests: Requests::default(), whole }
    }

    fn receive(&mut self, frame: &[u8]) {
        let mut links = Links { messages: &mut self.messages, requests: &mut self.requests };
        self.windows.on_frame(&mut links, 1, &Header::window(frame.len(), 0), frame);
    }

    fn has_stopped(&self) -> bool {
        self.messages.events.iter().any(|event| matches!(event, Event::Failed(_)))
    }

    fn memory(&self) -> Vec<u8> {
        let mut memory = Vec::new();
        let view = self.whole.view(Blocks::contiguous(0, BYTES + 2 * MARGIN)).unwrap();
        view.for_each_run(0..BYTES + 2 * MARGIN, |run| memory.extend(run.bytes()));
        memory
    }
}

fn access(action: Action, blocks: Blocks, data: &[u8]) -> Vec<u8> {
    [bytemuck::bytes_of(&Record::new(WINDOW, Content::Access(action, blocks))), data].concat()
}

fn update(update: Update) -> Action {
    Action::Update { update, fetches: false }
}

#[test]
fn records_have_the_same_effect_wherever_frames_cut_them() {
    let stream = [
        access(Action::Put, Blocks { offset: 1, count: 3, bytes: 2, stride: 4 }, &[1, 2, 3, 4, 5, 6]),
        access(update(Update::Combine(1)), Blocks::contiguous(0, 3), &[10, 10, 10]),
        access(update(Update::Read), Blocks::contiguous(0, 3), &[]),
        access(update(Update::CompareAndSwap), Blocks::contiguous(5, 2), &[8, 9, 3, 4]),
    ]
    .concat();
    for frame_bytes in 1..=stream.len() {
        let mut target = Target::new();
        stream.chunks(frame_bytes).for_each(|frame| target.receive(frame));
        assert_eq!(target.memory()[MARGIN..][..12], [10, 11, 12, 0, 0, 8, 9, 0, 0, 5, 6, 0]);
    }
}

#[test]
fn blocks_outside_the_part_change_nothing_and_later_records_are_still_found() {
    let outside = [
        Blocks::contiguous(BYTES - 3, 4),
        Blocks::contiguous(usize::MAX - 1, 4),
        Blocks { offset: 0, count: 2, bytes: 2, stride: BYTES - 1 },
        Blocks { offset: 8, count: 2, bytes: 2, stride: usize::MAX - 8 },
    ];
    let mut target = Target::new();
    for blocks in outside {
        for action in [Action::Put, update(Update::Replace), update(Update::Combine(1))] {
            target.receive(&access(action, blocks, &[0xff; 4]));
        }
        target.receive(&access(Action::Get, blocks, &[]));
    }
    target.receive(&access(Action::Put, Blocks::contiguous(BYTES - 1, 1), &[1]));
    let mut expected = vec![0; BYTES + 2 * MARGIN];
    expected[MARGIN + BYTES - 1] = 1;
    assert_eq!(target.memory(), expected);
    assert!(!target.has_stopped());
}

#[test]
fn a_record_that_breaks_the_protocol_stops_the_engine() {
    let unasked_answer = Record::new(WINDOW, Content::Answer(None, Blocks::contiguous(0, 0)));
    for frame in [
        vec![0xee; Record::BYTES],
        bytemuck::bytes_of(&unasked_answer).to_vec(),
        access(update(Update::Combine(2)), Blocks::contiguous(0, 1), &[1]),
        access(update(Update::Replace), Blocks::contiguous(0, MOST_UPDATE_BYTES + 1), &[]),
    ] {
        let mut target = Target::new();
        target.receive(&frame);
        assert!(target.has_stopped());
    }
}

#[test]
fn an_abort_within_an_operand_discards_it() {
    let mut target = Target::new();
    target.receive(&access(update(Update::Replace), Blocks::contiguous(0, BYTES), &[9; BYTES - 1]));
    let mut links = Links { messages: &mut target.messages, requests: &mut target.requests };
    target.windows.on_frame(&mut links, 1, &Header::window(0, 1), &[]);
    target.receive(&access(Action::Put, Blocks::contiguous(0, 1), &[1]));
    assert_eq!(target.memory()[MARGIN..][..2], [1, 0]);
}

#[test]
fn an_origin_cannot_make_a_target_hold_answers_without_limit() {
    let (mut target, gets) =
        (Target::new(), access(Action::Get, Blocks::contiguous(0, BYTES), &[]).repeat(1000));
    let rounds = (0..200).take_while(|_| {
        target.receive(&gets);
        !target.has_stopped()
    });
    assert!((50..200).contains(&rounds.count()));
}
