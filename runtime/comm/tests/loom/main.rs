//! Model checks of the ring and the doorbell: their own source, on loom's atomics and cells.

#[path = "../../src/link/shared/doorbell.rs"]
mod doorbell;
#[path = "../../src/link/shared/ring.rs"]
mod ring;

mod cells;

use loom::sync::Arc;
use loom::sync::atomic::{AtomicU32, AtomicU64};
use loom::thread;

use self::cells::SharedByte;
use self::doorbell::{Doorbell, Want};
use self::ring::{HEADER_BYTES, Payload, Reader, Ring, Slot, Writer};

struct Memory {
    consumed: AtomicU64,
    slots: Vec<Slot>,
    bulk: Vec<SharedByte>,
    doorbell: Doorbell,
}

impl Memory {
    fn new(slots: usize) -> Arc<Self> {
        let slot =
            |_| Slot { stamp: AtomicU32::new(0), body: std::array::from_fn(|_| SharedByte::default()) };
        Arc::new(Self {
            consumed: AtomicU64::new(0),
            slots: (0..slots).map(slot).collect(),
            bulk: (0..256).map(|_| SharedByte::default()).collect(),
            doorbell: Doorbell(AtomicU32::new(0)),
        })
    }

    fn ring(&self) -> Ring<'_> {
        Ring { consumed: &self.consumed, slots: &self.slots, bulk: &self.bulk }
    }

    /// Writes a frame whose every byte is `byte`.
    fn push(&self, writer: &mut Writer, byte: u8, len: usize) -> bool {
        writer.push(self.ring(), &[byte; HEADER_BYTES], (Payload::Data, len), |append| {
            append.run(&vec![byte; len / 2]);
            append.run_non_temporal(&vec![byte; len - len / 2]);
        })
    }
}

/// Sends payloads of these lengths. Loom fails the test if the two ends can ever race for a byte.
fn frames_arrive_whole_and_in_order(slots: usize, lengths: &'static [usize]) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let memory = Memory::new(slots);
        let writing = thread::spawn({
            let (memory, mut writer) = (memory.clone(), Writer::default());
            move || {
                for (number, &len) in (1..).zip(lengths) {
                    while !writer.has_room(memory.ring(), len) {
                        thread::yield_now();
                    }
                    assert!(memory.push(&mut writer, number, len));
                }
            }
        });
        let mut reader = Reader::default();
        for (number, &len) in (1..).zip(lengths) {
            let check = |header: &[u8], _, payload: &[u8]| {
                assert_eq!((header, payload), (&[number; HEADER_BYTES][..], &vec![number; len][..]));
                Some(())
            };
            reader.prefetch(memory.ring());
            while reader.pop_if(memory.ring(), check).is_none() {
                thread::yield_now();
            }
        }
        writing.join().unwrap();
    });
}

#[test]
fn slots_are_reused_only_when_read() {
    frames_arrive_whole_and_in_order(2, &[8, 0, 16]);
}

#[test]
fn bulk_bytes_are_reused_only_when_read() {
    frames_arrive_whole_and_in_order(4, &[17, 128, 100]);
}

#[test]
fn a_reader_never_sleeps_through_a_frame() {
    loom::model(|| {
        let memory = Memory::new(1);
        let writing = thread::spawn({
            let memory = memory.clone();
            move || memory.push(&mut Writer::default(), 0, 0) && memory.doorbell.must_ring(Want::Frames)
        });
        memory.doorbell.arm(Want::Frames);
        let saw_the_frame = Reader::default().has_frame(memory.ring());
        if saw_the_frame {
            memory.doorbell.disarm(Want::Frames);
        }
        assert!(writing.join().unwrap() || saw_the_frame);
    });
}

#[test]
fn a_writer_never_sleeps_through_room() {
    loom::model(|| {
        let (memory, mut writer) = (Memory::new(1), Writer::default());
        assert!(memory.push(&mut writer, 0, 0));
        let reading = thread::spawn({
            let memory = memory.clone();
            let pop = move |memory: &Memory| Reader::default().pop_if(memory.ring(), |_, _, _| Some(()));
            move || pop(&memory).is_some() && memory.doorbell.must_ring(Want::Room)
        });
        memory.doorbell.arm(Want::Room);
        let found_room = memory.push(&mut writer, 0, 0);
        assert!(reading.join().unwrap() || found_room);
    });
}
