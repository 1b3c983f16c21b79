//! Model checks of the ring and the doorbell: their own source, on loom's atomics and cells.

#[path = "../../src/link/shared/doorbell.rs"]
mod doorbell;
#[path = "../../src/link/shared/ring.rs"]
mod ring;

mod cells;

use loom::sync::Arc;
use loom::sync::atomic::{AtomicU32, AtomicU64};
use loom::thread;

use self::cells::SharedBytes;
use self::doorbell::{Doorbell, Want};
use self::ring::{CachePadded, HEADER_BYTES, Reader, Ring, Slot, Writer};

fn ring<const SLOTS: usize>() -> Ring<SLOTS, 256> {
    let slots = std::array::from_fn(|_| Slot { stamp: AtomicU32::new(0), body: SharedBytes::new() });
    Ring { consumed: CachePadded(AtomicU64::new(0)), slots, bulk: SharedBytes::new() }
}

/// Sends payloads of these lengths. Loom fails the test if the two ends can ever race for a byte.
fn frames_arrive_whole_and_in_order<const SLOTS: usize>(lengths: &'static [usize]) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let ring = Arc::new(ring::<SLOTS>());
        let writing = thread::spawn({
            let (ring, mut writer) = (ring.clone(), Writer::default());
            move || {
                for (number, &len) in (1..).zip(lengths) {
                    while !writer.push(&ring, &[number; HEADER_BYTES], &vec![number; len]) {
                        thread::yield_now();
                    }
                }
            }
        });
        let mut reader = Reader::default();
        for (number, &len) in (1..).zip(lengths) {
            let check = |header: &[u8], payload: &[u8]| {
                assert_eq!((header, payload), (&[number; HEADER_BYTES][..], &vec![number; len][..]));
            };
            reader.prefetch(&ring);
            while !reader.pop(&ring, check) {
                thread::yield_now();
            }
        }
        writing.join().unwrap();
    });
}

#[test]
fn slots_are_reused_only_when_read() {
    frames_arrive_whole_and_in_order::<2>(&[8, 0, 16]);
}

#[test]
fn bulk_bytes_are_reused_only_when_read() {
    frames_arrive_whole_and_in_order::<4>(&[17, 128, 100]);
}

#[test]
fn a_reader_never_sleeps_through_a_frame() {
    loom::model(|| {
        let shared = Arc::new((ring::<1>(), Doorbell(AtomicU32::new(0))));
        let writing = thread::spawn({
            let shared = shared.clone();
            move || {
                Writer::default().push(&shared.0, &[0; HEADER_BYTES], &[]) && shared.1.must_ring(Want::Frames)
            }
        });
        shared.1.arm(Want::Frames);
        let saw_the_frame = Reader::default().peek(&shared.0).is_some();
        if saw_the_frame {
            shared.1.disarm();
        }
        assert!(writing.join().unwrap() || saw_the_frame);
    });
}

#[test]
fn a_writer_never_sleeps_through_room() {
    loom::model(|| {
        let (shared, mut writer) = (Arc::new((ring::<1>(), Doorbell(AtomicU32::new(0)))), Writer::default());
        assert!(writer.push(&shared.0, &[0; HEADER_BYTES], &[]));
        let reading = thread::spawn({
            let shared = shared.clone();
            move || Reader::default().pop(&shared.0, |_, _| {}) && shared.1.must_ring(Want::Room)
        });
        shared.1.arm(Want::Room);
        let found_room = writer.push(&shared.0, &[0; HEADER_BYTES], &[]);
        assert!(reading.join().unwrap() || found_room);
    });
}
