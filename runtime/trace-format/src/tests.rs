use std::fs::File;
use std::io::{self, Write};

use tierlink_topology::{Placement, Topology};

use super::format::{MAGIC, MAX_NAME_BYTES, MAX_NAMES};
use super::*;

const MESSAGE: Message = Message {
    peer: 2,
    number: 300,
    context: u64::MAX,
    tag: u32::MAX,
    bytes: 5 << 32,
    collective: true,
    rendezvous: true,
    request: 70_000,
};
const CALL: Call = Call { name: "send", location: "main.rs:4" };

fn placement() -> Placement {
    Placement::new(Topology::from_shape(&[vec![vec![2]], vec![vec![1]]]), vec![0, 1, 0]).unwrap()
}

fn written(write: impl FnOnce(&mut Writer<&mut Vec<u8>>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(&mut Writer::new(&mut bytes, 1, &placement()).unwrap());
    bytes
}

fn read(input: impl io::Read) -> Result<(Vec<(u64, String)>, Ending), ReadError> {
    let mut events = Vec::new();
    let ending = Reader::new(input)?.read_events(|time, event| events.push((time, format!("{event:?}"))))?;
    Ok((events, ending))
}

fn two_blocks() -> Vec<u8> {
    written(|writer| {
        writer.record(5, Event::Enter(CALL));
        writer.flush(7).unwrap();
        writer.record(6, Event::Sent(MESSAGE));
    })
}

#[test]
fn every_kind_of_event_survives_the_round_trip() {
    let events = [
        (1 << 50, Event::BeginRegion("étape <1>")),
        (1 << 50, Event::Enter(CALL)),
        (1 << 50, Event::Started(70_000)),
        (
            1 << 50,
            Event::Planned(Collective {
                operation: "scan",
                request: 1,
                context: 2,
                sequence: 3,
                size: 4,
                first: 5,
                member: 6,
                root: 7,
                block_bytes: Some(0),
            }),
        ),
        (1 << 51, Event::Sent(MESSAGE)),
        (1 << 52, Event::Received(Message { collective: false, ..MESSAGE })),
        (1 << 52, Event::Collected(70_000)),
        (1 << 53, Event::Leave),
        (u64::MAX, Event::EndRegion),
    ];
    let bytes = written(|writer| {
        events.iter().for_each(|&(time, event)| writer.record(time, event));
        writer.flush(-42).unwrap();
    });
    let reader = Reader::new(&bytes[..]).unwrap();
    assert_eq!(reader.rank(), 1);
    assert_eq!(reader.placement().unwrap().ranks_on(0), [0, 2]);
    let expected = events.iter().map(|(time, event)| (*time, format!("{event:?}"))).collect();
    assert_eq!(
        read(&bytes[..]).unwrap(),
        (expected, Ending { complete: true, clock_offset: -42, traffic: Vec::new() })
    );
}

#[test]
fn names_are_cut_and_their_table_is_reused() {
    let mut names: Vec<_> = (0..3 * MAX_NAMES).map(|step| format!("step {}", step % 5000)).collect();
    let bytes = written(|writer| {
        names.iter().for_each(|name| writer.record(0, Event::BeginRegion(name)));
        writer.record(0, Event::BeginRegion(&"€".repeat(1000)));
    });
    names.push("€".repeat(MAX_NAME_BYTES / 3));
    let expected: Vec<_> = names.iter().map(|name| (0, format!("{:?}", Event::BeginRegion(name)))).collect();
    assert_eq!(read(&bytes[..]).unwrap().0, expected);
}

#[test]
fn a_crash_loses_only_what_followed_the_last_flush() {
    let dir = tempfile::tempdir().unwrap();
    let mut recorder = Recorder::create(dir.path(), 1, &placement()).unwrap();
    recorder.sent(MESSAGE);
    recorder.flush(9).unwrap();
    recorder.received(MESSAGE);
    let (events, ending) = read(File::open(dir.path().join(file_name(1))).unwrap()).unwrap();
    assert!(events.last().unwrap().1.starts_with("Sent"));
    assert_eq!(ending, Ending { complete: false, clock_offset: 9, traffic: Vec::new() });
}

#[test]
fn a_file_cut_anywhere_is_never_taken_for_complete() {
    let bytes = two_blocks();
    let mut counts = Vec::new();
    for length in 0..bytes.len() {
        match read(&bytes[..length]) {
            Ok((events, ending)) => {
                assert!(!ending.complete);
                counts.push(events.len());
            }
            Err(error) => assert!(matches!(error, ReadError::Truncated) && counts.is_empty(), "{error}"),
        }
    }
    counts.dedup();
    assert_eq!(counts, [0, 1, 2]);
}

#[test]
fn a_flipped_bit_never_goes_unnoticed() {
    let sound = two_blocks();
    for bit in 0..8 * sound.len() {
        let mut bytes = sound.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(!read(&bytes[..]).is_ok_and(|(_, ending)| ending.complete), "bit {bit}");
    }
}

#[test]
fn foreign_and_newer_files_are_refused() {
    assert!(matches!(read(&b"digraph G {}"[..]), Err(ReadError::Foreign)));
    let mut bytes = two_blocks();
    bytes[MAGIC.len()] = VERSION as u8 + 1;
    assert!(matches!(read(&bytes[..]), Err(ReadError::Newer(version)) if version == VERSION + 1));
}

#[test]
fn a_full_disk_is_reported_once_and_leaves_a_readable_file() {
    let mut disk = vec![0; 100_000];
    let mut free = &mut disk[..];
    let mut writer = Writer::new(free.by_ref(), 1, &placement()).unwrap();
    (0..100_000).for_each(|time| writer.record(time, Event::Sent(MESSAGE)));
    assert!(writer.flush(0).is_err());
    assert!(writer.flush(1).is_ok());
    drop(writer);
    let (events, ending) = read(&disk[..]).unwrap();
    assert!(!events.is_empty() && !ending.complete);
}

#[test]
fn only_our_own_file_names_are_recognised() {
    assert_eq!(rank_of_file(&file_name(12)), Some(12));
    for name in ["rank-012.trace", "rank-+1.trace", "rank-.trace", "rank-1.trace.bak", "../rank-1.trace"] {
        assert_eq!(rank_of_file(name), None);
    }
}

#[test]
fn calls_of_two_threads_that_overlap_keep_their_own_times() {
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = Recorder::create(folder.path(), 1, &placement()).unwrap();
    recorder.enter("short", 1, || "a.rs:1".to_owned());
    std::thread::scope(|scope| drop(scope.spawn(|| recorder.enter("long", 2, || "a.rs:2".to_owned()))));
    recorder.leave();
    recorder.leave();
    recorder.finish(0, &[]).unwrap();

    let (events, _) = read(File::open(folder.path().join(file_name(1))).unwrap()).unwrap();
    let events: Vec<_> = events.iter().skip(2).map(|(_, event)| event.as_str()).collect();
    let [short, long] = [("short", "a.rs:1"), ("long", "a.rs:2")]
        .map(|(name, location)| format!("{:?}", Event::Enter(Call { name, location })));
    assert_eq!(events, [&short, &long, "Leave", "Leave", &long, "Leave"]);
}

#[test]
fn an_earlier_trace_stays_until_its_successor_is_stored() {
    let folder = tempfile::tempdir().unwrap();
    let [path, aside] = ["rank-1.trace", "rank-1.trace.earlier-1"].map(|name| folder.path().join(name));
    std::fs::write(&path, "earlier").unwrap();
    let recorder = Recorder::create(folder.path(), 1, &placement()).unwrap();
    assert_eq!(std::fs::read(&aside).unwrap(), b"earlier");
    recorder.finish(0, &[]).unwrap();
    assert!(!aside.exists() && read(File::open(path).unwrap()).unwrap().1.complete);
}

#[test]
fn polls_that_follow_at_once_are_one_call() {
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = Recorder::create(folder.path(), 1, &placement()).unwrap();
    const LATER: u64 = 1 << 62;
    // A loop of three, a poll after some work, one at another place, and two calls that are no polls.
    let loops =
        [(0, 1), (500, 1), (1000, 1), (9000, 1), (9500, 2)].map(|(time, key)| (time, key, "MPI_Test"));
    for (time, key, name) in loops.into_iter().chain([(10_000, 3, "send"), (10_500, 3, "send")]) {
        recorder.enter_at(LATER + time, name, key, String::new);
        recorder.leave_at(LATER + time + 100);
    }
    recorder.finish(0, &[]).unwrap();
    let (events, _) = read(File::open(folder.path().join(file_name(1))).unwrap()).unwrap();
    let times = Vec::from_iter(events[2..].iter().map(|(time, _)| time - LATER));
    assert_eq!(times, [0, 1100, 9000, 9100, 9500, 9600, 10_000, 10_100, 10_500, 10_600]);
}
