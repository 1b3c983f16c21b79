//! Reads one rank's trace, a block at a time.

use std::io::{self, Read};

use tierlink_topology::measured::SiteTraffic;
use tierlink_topology::{Placement, Topology};

use super::format::{
    BLOCK_PREFIX, Call, Collective, Event, MAGIC, MAX_BLOCK, MAX_NAME_BYTES, MAX_NAMES, Message, VERSION,
    kind, take_number, take_text,
};

/// Why a trace file cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// It does not start as trace files do.
    #[error("not a tierlink trace file")]
    Foreign,
    /// A later tierlink wrote it.
    #[error(
        "the trace has format version {0}, but this tierlink reads up to {VERSION}; use a newer tierlink"
    )]
    Newer(u32),
    /// It ends before it says which job it is from.
    #[error("the file is truncated within its header")]
    Truncated,
    /// A checksum or a record is wrong.
    #[error("the file is damaged in the block at byte {0}")]
    Damaged(u64),
    /// The system could not read it.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What is known once all events have been read.
#[derive(Debug, Clone, PartialEq)]
pub struct Ending {
    /// False if the rank crashed, still runs, or the file was cut.
    pub complete: bool,
    /// The last estimate of the nanoseconds to add to this rank's times to get the job's clock.
    pub clock_offset: i64,
    /// What the rank has sent to other sites.
    pub traffic: Vec<SiteTraffic>,
}

/// One rank's trace, with its header read.
pub struct Reader<R> {
    blocks: Blocks<R>,
    version: u32,
    rank: usize,
    nodes: Vec<usize>,
    topology: String,
}

impl<R: Read> Reader<R> {
    /// Reads the header.
    ///
    /// # Errors
    /// If the input is not a trace of a known version, or has no sound header.
    pub fn new(mut input: R) -> Result<Self, ReadError> {
        let mut start = Vec::new();
        read_up_to(&mut input, MAGIC.len() + size_of::<u32>(), &mut start)?;
        if start.iter().zip(MAGIC).any(|(found, expected)| found != expected) {
            return Err(ReadError::Foreign);
        }
        let version = start.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk).ok_or(ReadError::Truncated)?;
        let version = u32::from_le_bytes(*version);
        match version {
            0 => return Err(ReadError::Foreign),
            1..=VERSION => {}
            newer => return Err(ReadError::Newer(newer)),
        }
        let mut blocks = Blocks { input, payload: Vec::new(), start: 0, end: start.len() as u64 };
        let header = blocks.next()?.ok_or(ReadError::Truncated)?;
        let (rank, nodes, topology) = parse_header(header).ok_or_else(|| blocks.damaged())?;
        Ok(Self { blocks, version, rank, nodes, topology })
    }

    /// The rank that wrote the file.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// Whether both files describe the same ranks on the same machines.
    pub fn same_placement<S>(&self, other: &Reader<S>) -> bool {
        self.nodes == other.nodes && self.topology == other.topology
    }

    /// Where the job's ranks ran.
    ///
    /// # Errors
    /// If the header does not describe a placement.
    pub fn placement(&self) -> Result<Placement, ReadError> {
        let damaged = || ReadError::Damaged((MAGIC.len() + size_of::<u32>()) as u64);
        let topology = Topology::parse(&self.topology).map_err(|_| damaged())?;
        Placement::new(topology, self.nodes.clone()).map_err(|_| damaged())
    }

    /// Passes each event to `visit`, with its time in nanoseconds on the rank's own clock.
    ///
    /// # Errors
    /// If a block is damaged. A file that is merely cut short is read up to its last whole block.
    pub fn read_events(mut self, mut visit: impl FnMut(u64, Event<'_>)) -> Result<Ending, ReadError> {
        let mut decoder = Decoder {
            version: self.version,
            ranks: self.nodes.len(),
            names: Vec::new(),
            time: 0,
            clock_offset: 0,
            traffic: Vec::new(),
        };
        let complete = loop {
            match self.blocks.next()? {
                None => break false,
                Some([]) => break true,
                Some(block) => decoder.block(block, &mut visit).ok_or_else(|| self.blocks.damaged())?,
            }
        };
        Ok(Ending { complete, clock_offset: decoder.clock_offset, traffic: decoder.traffic })
    }
}

fn parse_header(mut bytes: &[u8]) -> Option<(usize, Vec<usize>, String)> {
    let rank: usize = take_number(&mut bytes)?;
    let size: usize = take_number(&mut bytes)?;
    let nodes = (0..size).map(|_| take_number(&mut bytes)).collect::<Option<_>>()?;
    (rank < size).then_some((rank, nodes, take_text(&mut bytes)?.to_owned()))
}

fn take_traffic(bytes: &mut &[u8]) -> Option<SiteTraffic> {
    let seconds = |nanoseconds: u64| nanoseconds as f64 / 1e9;
    Some(SiteTraffic {
        from: take_text(bytes)?.to_owned(),
        to: take_text(bytes)?.to_owned(),
        route: take_text(bytes)?.to_owned(),
        bytes: take_number(bytes)?,
        sending_seconds: seconds(take_number(bytes)?),
        round_trip_seconds: take_number::<u64>(bytes)?.checked_sub(1).map(seconds),
        packets: take_number(bytes)?,
        lost_packets: take_number(bytes)?,
        reconnections: take_number(bytes)?,
        credit_wait_seconds: seconds(take_number(bytes)?),
    })
}

/// Replaces the contents of `buffer`; memory grows only with what the input really holds.
fn read_up_to(input: &mut impl Read, length: usize, buffer: &mut Vec<u8>) -> io::Result<usize> {
    buffer.clear();
    input.take(length as u64).read_to_end(buffer)
}

struct Blocks<R> {
    input: R,
    payload: Vec<u8>,
    /// The latest block's range in the file.
    start: u64,
    end: u64,
}

impl<R: Read> Blocks<R> {
    /// The next block's payload, or `None` if the input ends before the block does.
    fn next(&mut self) -> Result<Option<&[u8]>, ReadError> {
        self.start = self.end;
        read_up_to(&mut self.input, BLOCK_PREFIX, &mut self.payload)?;
        let (&[length, checksum], _) = self.payload.as_chunks() else { return Ok(None) };
        let length = u32::from_le_bytes(length) as usize;
        if length > MAX_BLOCK {
            return Err(self.damaged());
        }
        if read_up_to(&mut self.input, length, &mut self.payload)? < length {
            return Ok(None);
        }
        if crc32fast::hash(&self.payload) != u32::from_le_bytes(checksum) {
            return Err(self.damaged());
        }
        self.end += (BLOCK_PREFIX + length) as u64;
        Ok(Some(&self.payload))
    }

    fn damaged(&self) -> ReadError {
        ReadError::Damaged(self.start)
    }
}

/// The state that carries over from block to block. Its methods return `None` on a malformed record.
struct Decoder {
    version: u32,
    ranks: usize,
    names: Vec<String>,
    time: u64,
    clock_offset: i64,
    traffic: Vec<SiteTraffic>,
}

impl Decoder {
    fn block(&mut self, block: &[u8], visit: &mut impl FnMut(u64, Event<'_>)) -> Option<()> {
        let (clock_offset, mut bytes) = block.split_first_chunk()?;
        self.clock_offset = i64::from_le_bytes(*clock_offset);
        while let Some(&first) = bytes.split_off_first() {
            if first == kind::NAME {
                self.bind(&mut bytes)?;
                continue;
            }
            if first == kind::TRAFFIC {
                self.traffic.push(take_traffic(&mut bytes)?);
                continue;
            }
            if !matches!(first, kind::STARTED | kind::COLLECTED) {
                self.time = self.time.checked_add(take_number(&mut bytes)?)?;
            }
            let flags = first & (kind::COLLECTIVE | kind::RENDEZVOUS);
            let event = match first & !flags {
                kind::ENTER => Event::Enter(self.call(&mut bytes)?),
                kind::LEAVE => Event::Leave,
                kind::BEGIN_REGION => Event::BeginRegion(self.name(&mut bytes)?),
                kind::END_REGION => Event::EndRegion,
                kind::SENT => Event::Sent(self.message(&mut bytes, flags)?),
                kind::RECEIVED => Event::Received(self.message(&mut bytes, flags)?),
                kind::STARTED => Event::Started(take_number(&mut bytes)?),
                kind::COLLECTED => Event::Collected(take_number(&mut bytes)?),
                kind::PLANNED => Event::Planned(self.collective(&mut bytes)?),
                _ => return None,
            };
            visit(self.time, event);
        }
        Some(())
    }

    fn bind(&mut self, bytes: &mut &[u8]) -> Option<()> {
        let id: usize = take_number(bytes).filter(|&id| id <= self.names.len() && id < MAX_NAMES)?;
        let name = take_text(bytes).filter(|name| name.len() <= MAX_NAME_BYTES)?.to_owned();
        match self.names.get_mut(id) {
            Some(bound) => *bound = name,
            None => self.names.push(name),
        }
        Some(())
    }

    fn name(&self, bytes: &mut &[u8]) -> Option<&str> {
        self.names.get(take_number::<usize>(bytes)?).map(String::as_str)
    }

    fn collective(&self, bytes: &mut &[u8]) -> Option<Collective<'_>> {
        Some(Collective {
            operation: self.name(bytes)?,
            request: take_number(bytes)?,
            context: take_number(bytes)?,
            sequence: take_number(bytes)?,
            size: take_number(bytes)?,
            first: take_number(bytes)?,
            member: take_number(bytes)?,
            root: take_number(bytes)?,
            block_bytes: take_number::<usize>(bytes)?.checked_sub(1),
        })
    }

    fn call(&self, bytes: &mut &[u8]) -> Option<Call<'_>> {
        let name = self.name(bytes)?;
        Some(Call { name, location: if self.version == 1 { "" } else { self.name(bytes)? } })
    }

    #[inline]
    fn message(&self, bytes: &mut &[u8], flags: u8) -> Option<Message> {
        Some(Message {
            peer: take_number(bytes).filter(|&peer| peer < self.ranks)?,
            number: take_number(bytes)?,
            context: take_number(bytes)?,
            tag: take_number(bytes)?,
            bytes: take_number(bytes)?,
            request: if self.version == 1 { 0 } else { take_number(bytes)? },
            collective: flags & kind::COLLECTIVE != 0,
            rendezvous: flags & kind::RENDEZVOUS != 0,
        })
    }
}
