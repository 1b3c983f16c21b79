//! Encodes timed events into blocks, in bounded memory.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use tierlink_topology::measured::SiteTraffic;
use tierlink_topology::{Level, Placement};

use super::format::{
    BLOCK_PREFIX, Collective, Event, MAGIC, MAX_NAME_BYTES, MAX_NAMES, Message, VERSION, kind, put_number,
    put_text,
};

/// A block is written once it is this long: rare enough to be cheap, small enough to stay in cache.
const BLOCK_BYTES: usize = 64 << 10;
/// Where the records start: after the block's prefix and its clock offset.
const RECORDS_START: usize = BLOCK_PREFIX + size_of::<i64>();

/// Writes one rank's trace. Dropping it marks the trace as complete.
pub struct Writer<W: Write> {
    out: W,
    block: Vec<u8>,
    names: FxHashMap<Box<str>, u32>,
    time: u64,
    clock_offset: i64,
    written_offset: i64,
    /// Nothing is written after the end, or after a failed write, so that the file stays readable up to there.
    is_closed: bool,
    unreported: Option<io::Error>,
}

impl<W: Write> Writer<W> {
    /// Writes the header of `rank`'s trace.
    ///
    /// # Errors
    /// If `out` cannot be written.
    pub fn new(mut out: W, rank: usize, placement: &Placement) -> io::Result<Self> {
        let mut header = vec![0; BLOCK_PREFIX];
        put_number(&mut header, rank as u64);
        put_number(&mut header, placement.size() as u64);
        for rank in 0..placement.size() {
            put_number(&mut header, placement.location(rank).index(Level::Node) as u64);
        }
        put_text(&mut header, &placement.topology().to_toml());
        seal(&mut header);
        out.write_all(&[MAGIC, &VERSION.to_le_bytes()[..], &header].concat())?;

        let mut block = Vec::with_capacity(BLOCK_BYTES + 3 * MAX_NAME_BYTES);
        block.resize(RECORDS_START, 0);
        Ok(Self {
            out,
            block,
            names: FxHashMap::default(),
            time: 0,
            clock_offset: 0,
            written_offset: 0,
            is_closed: false,
            unreported: None,
        })
    }

    /// Adds an event at `time`, in nanoseconds. A time in the past counts as that of the latest event.
    #[inline(always)]
    pub fn record(&mut self, time: u64, event: Event<'_>) {
        match event {
            Event::Enter(call) => self.put_named(kind::ENTER, time, [call.name, call.location]),
            Event::Leave => self.put_start(kind::LEAVE, time),
            Event::BeginRegion(name) => self.put_named(kind::BEGIN_REGION, time, [name]),
            Event::EndRegion => self.put_start(kind::END_REGION, time),
            Event::Sent(message) => self.put_message(kind::SENT, time, message),
            Event::Received(message) => self.put_message(kind::RECEIVED, time, message),
            Event::Started(request) => self.put_request(kind::STARTED, request),
            Event::Collected(request) => self.put_request(kind::COLLECTED, request),
            Event::Planned(collective) => self.put_collective(time, collective),
        }
        if self.block.len() >= BLOCK_BYTES {
            self.write_block();
        }
    }

    /// Adds the totals of what the rank has sent to another site.
    pub fn traffic(&mut self, traffic: &SiteTraffic) {
        let nanoseconds = |seconds: f64| (seconds * 1e9).round() as u64;
        self.block.push(kind::TRAFFIC);
        [&traffic.from, &traffic.to, &traffic.route]
            .into_iter()
            .for_each(|text| put_text(&mut self.block, text));
        for field in [
            traffic.bytes,
            nanoseconds(traffic.sending_seconds),
            traffic.round_trip_seconds.map_or(0, |seconds| nanoseconds(seconds) + 1),
            traffic.packets,
            traffic.lost_packets,
            traffic.reconnections,
            nanoseconds(traffic.credit_wait_seconds),
        ] {
            put_number(&mut self.block, field);
        }
    }

    /// Writes out all events so far, with the nanoseconds to add to their times to get the job's clock.
    ///
    /// # Errors
    /// Once, after the first write that failed. Later events are discarded.
    pub fn flush(&mut self, clock_offset: i64) -> io::Result<()> {
        self.clock_offset = clock_offset;
        if self.block.len() > RECORDS_START || clock_offset != self.written_offset {
            self.write_block();
        }
        self.unreported.take().map_or(Ok(()), Err)
    }

    /// Writes out all events, marks the trace as complete, and returns where it went. Nothing more is written.
    ///
    /// # Errors
    /// As [`flush`](Self::flush), or if the mark cannot be written.
    pub fn finish(&mut self, clock_offset: i64) -> io::Result<&W> {
        self.flush(clock_offset)?;
        if !std::mem::replace(&mut self.is_closed, true) {
            self.out.write_all(&[0; BLOCK_PREFIX])?;
        }
        Ok(&self.out)
    }

    #[inline]
    fn put_start(&mut self, kind: u8, time: u64) {
        self.block.push(kind);
        put_number(&mut self.block, time.saturating_sub(self.time));
        self.time = self.time.max(time);
    }

    fn put_named<const N: usize>(&mut self, kind: u8, time: u64, names: [&str; N]) {
        // A program may make up a new region name in every step.
        if self.names.len() + N > MAX_NAMES {
            self.names.clear();
        }
        let ids = names.map(|name| {
            let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
            self.names.get(name).copied().unwrap_or_else(|| self.bind(name))
        });
        self.put_start(kind, time);
        ids.into_iter().for_each(|id| put_number(&mut self.block, id.into()));
    }

    fn put_message(&mut self, kind: u8, time: u64, message: Message) {
        let Message { peer, number, context, tag, bytes, collective, rendezvous, request } = message;
        let flags = (u8::from(collective) * kind::COLLECTIVE) | (u8::from(rendezvous) * kind::RENDEZVOUS);
        self.put_start(kind | flags, time);
        for field in [peer as u64, number, context, tag.into(), bytes as u64, request.into()] {
            put_number(&mut self.block, field);
        }
    }

    fn put_collective(&mut self, time: u64, collective: Collective<'_>) {
        let Collective { operation, request, context, sequence, size, first, member, root, block_bytes } =
            collective;
        self.put_named(kind::PLANNED, time, [operation]);
        let block = block_bytes.map_or(0, |bytes| bytes as u64 + 1);
        for field in [
            request.into(),
            context,
            sequence.into(),
            size.into(),
            first.into(),
            member.into(),
            root.into(),
            block,
        ] {
            put_number(&mut self.block, field);
        }
    }

    #[inline]
    fn put_request(&mut self, kind: u8, request: u32) {
        self.block.push(kind);
        put_number(&mut self.block, request.into());
    }

    #[cold]
    fn bind(&mut self, name: &str) -> u32 {
        let id = self.names.len() as u32;
        self.names.insert(name.into(), id);
        self.block.push(kind::NAME);
        put_number(&mut self.block, id.into());
        put_text(&mut self.block, name);
        id
    }

    #[cold]
    fn write_block(&mut self) {
        self.block[BLOCK_PREFIX..RECORDS_START].copy_from_slice(&self.clock_offset.to_le_bytes());
        seal(&mut self.block);
        if !self.is_closed {
            self.unreported = self.out.write_all(&self.block).err();
            self.is_closed = self.unreported.is_some();
        }
        self.written_offset = self.clock_offset;
        self.block.truncate(RECORDS_START);
    }
}

impl<W: Write> Drop for Writer<W> {
    fn drop(&mut self) {
        // If this fails, the reader reports the file as cut short.
        let _ = self.finish(self.clock_offset);
    }
}

/// Fills in the length and the checksum at the start of `block`.
fn seal(block: &mut [u8]) {
    let (prefix, payload) = block.split_at_mut(BLOCK_PREFIX);
    prefix[..4].copy_from_slice(&(payload.len() as u32).to_le_bytes());
    prefix[4..].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
}
