//! Writes trace files from events with chosen times, in microseconds.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tierlink_topology::{MapBy, Placement, Topology};
use tierlink_trace::Trace;
use tierlink_trace_format::{Call, Event, Message, Writer, file_name};

/// Far enough from 0 for a clock to be set back.
const BOOT: i64 = 1_000_000_000_000;

pub struct Script {
    placement: Placement,
    events: Vec<Vec<(i64, Event<'static>)>>,
    numbers: HashMap<(usize, usize), u64>,
    /// For each rank, how far its clock is ahead, and how far it believes that it is.
    clocks: Vec<(i64, i64)>,
    /// The communicator of the collective that the next messages belong to.
    pub collective: Option<u64>,
    /// The sender's and the receiver's request that the next messages belong to.
    pub requests: [u32; 2],
    pub rendezvous: bool,
}

impl Script {
    pub fn new(placement: Placement) -> Self {
        let ranks = placement.size();
        Self {
            placement,
            events: vec![Vec::new(); ranks],
            numbers: HashMap::new(),
            clocks: vec![(0, 0); ranks],
            collective: None,
            requests: [0; 2],
            rendezvous: false,
        }
    }

    /// One rank on each of as many nodes.
    pub fn flat(ranks: usize) -> Self {
        Self::on(&[vec![vec![1; ranks]]])
    }

    pub fn on(shape: &[Vec<Vec<usize>>]) -> Self {
        Self::new(Placement::map(Topology::from_shape(shape), None, MapBy::Slot).unwrap())
    }

    pub fn event(&mut self, rank: usize, time: i64, event: Event<'static>) {
        self.events[rank].push((time, event));
    }

    /// `name` may be followed by ` at ` and a location.
    pub fn call(&mut self, rank: usize, name: &'static str, start: i64, end: i64) {
        let (name, location) = name.split_once(" at ").unwrap_or((name, ""));
        self.event(rank, start, Event::Enter(Call { name, location }));
        self.event(rank, end, Event::Leave);
    }

    /// A message outside any call, or within calls that were entered before and are left later.
    pub fn message(&mut self, (from, sent): (usize, i64), (to, received): (usize, i64), bytes: usize) {
        let number = self.numbers.entry((from, to)).and_modify(|number| *number += 1).or_insert(0);
        let (context, collective) = (self.collective.unwrap_or(0), self.collective.is_some());
        let message = Message {
            peer: to,
            number: *number,
            context,
            tag: 7,
            bytes,
            collective,
            rendezvous: self.rendezvous,
            request: self.requests[0],
        };
        self.event(from, sent, Event::Sent(message));
        self.event(
            to,
            received,
            Event::Received(Message { peer: from, request: self.requests[1], ..message }),
        );
    }

    pub fn set_clock(&mut self, rank: usize, ahead: i64, believed: i64) {
        self.clocks[rank] = (ahead, believed);
    }

    pub fn write(&self) -> TempDir {
        let dir = tempfile::tempdir().unwrap();
        self.write_to(dir.path());
        dir
    }

    pub fn write_to(&self, dir: &Path) {
        for (rank, (events, (ahead, believed))) in self.events.iter().zip(&self.clocks).enumerate() {
            let mut writer =
                Writer::new(File::create(dir.join(file_name(rank))).unwrap(), rank, &self.placement).unwrap();
            let mut events = events.clone();
            events.sort_by_key(|&(time, _)| time);
            events
                .into_iter()
                .for_each(|(time, event)| writer.record((BOOT + time + ahead) as u64 * 1000, event));
            writer.flush(-believed * 1000).unwrap();
        }
    }

    pub fn trace(&self) -> Trace {
        Trace::read(self.write().path()).unwrap()
    }
}

/// Rank 0 computes for 100 us and sends to rank 1, which has waited since 10 us and answers at 200 us.
pub fn ping_pong(mut script: Script) -> Script {
    (0..2).for_each(|rank| script.call(rank, "join", 0, 0));
    script.call(0, "send", 100, 105);
    script.call(1, "recv", 10, 131);
    script.message((0, 101), (1, 130), 1000);
    script.call(1, "send", 200, 205);
    script.call(0, "recv", 110, 241);
    script.message((1, 201), (0, 240), 24);
    script
}

/// Writes `text` to a file that lasts as long as the directory.
pub fn file(text: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("input");
    fs::write(&path, text).unwrap();
    (dir, path)
}

pub fn micros(seconds: f64) -> i64 {
    (seconds * 1e6).round() as i64
}

#[track_caller]
pub fn assert_fails<T>(result: tierlink_trace::Result<T>, expected: &str) {
    let message = result.err().expect("it fails").to_string();
    assert!(message.contains(expected), "{message}");
}
