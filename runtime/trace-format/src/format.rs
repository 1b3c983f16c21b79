//! The layout of a trace file, version 2.
//!
//! ```text
//! file    = "tierlink-trace\n\0" version:u32 block(header) block(events)* block()
//! block   = length:u32 crc32:u32 payload      the empty block marks a file that was closed
//! header  = rank size node{size} topology     the topology as the text of a topology file
//! events  = clock_offset:i64 record*          nanoseconds from this host's clock to the job's
//! record  = NAME id text                      binds `id` until it is bound again
//!         | ENTER elapsed id id               the call's name, and its place in the program
//!         | BEGIN_REGION elapsed id
//!         | (LEAVE | END_REGION) elapsed
//!         | (SENT | RECEIVED)[+ COLLECTIVE][+ RENDEZVOUS] elapsed peer number context tag bytes request
//!         | (STARTED | COLLECTED) request     at the time of the record before
//!         | PLANNED elapsed id request context sequence size first member root block_bytes+1
//!         | TRAFFIC text text text bytes sending round_trip+1 packets lost reconnections credit_wait
//! ```
//!
//! Fields with a width are little-endian, the other numbers are LEB128, and text is a length and
//! UTF-8. `elapsed` is in nanoseconds since the record before. A block is written in one call and
//! holds whole records, so a crash can cost only the block that had not been written.
//!
//! A frame of one-sided accesses is a message without a request, whose `number` counts such frames from 2^48.
//!
//! `TRAFFIC` sums up what the rank has sent from its site to another by one route, with times in nanoseconds. It comes at the end.
//!
//! Version 1 lacks a call's place, `RENDEZVOUS`, `TRAFFIC`, and everything about requests.

/// The format version that this build writes, and the newest that it reads.
pub const VERSION: u32 = 2;

pub(super) const MAGIC: &[u8; 16] = b"tierlink-trace\n\0";
/// The length and the checksum before a block's payload.
pub(super) const BLOCK_PREFIX: usize = 8;
/// Only the header of a very large job comes near this.
pub(super) const MAX_BLOCK: usize = 64 << 20;
/// Names bound at one time. A writer that needs more starts again from 0.
pub(super) const MAX_NAMES: usize = 4096;
/// Longer names are cut.
pub(super) const MAX_NAME_BYTES: usize = 256;

/// The number of a pair's first frame of one-sided accesses. No pair sends so many messages.
pub(super) const FIRST_ONE_SIDED: u64 = 1 << 48;

/// The first byte of a record.
pub(super) mod kind {
    pub const NAME: u8 = 0;
    pub const ENTER: u8 = 1;
    pub const LEAVE: u8 = 2;
    pub const BEGIN_REGION: u8 = 3;
    pub const END_REGION: u8 = 4;
    pub const SENT: u8 = 5;
    pub const RECEIVED: u8 = 6;
    pub const STARTED: u8 = 7;
    pub const COLLECTED: u8 = 8;
    pub const PLANNED: u8 = 9;
    pub const TRAFFIC: u8 = 10;
    pub const RENDEZVOUS: u8 = 0x40;
    pub const COLLECTIVE: u8 = 0x80;
}

/// One side's view of a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Message {
    /// The world rank at the other end.
    pub peer: usize,
    /// Counts the messages of this ordered pair, and is the same on both sides.
    pub number: u64,
    /// The communicator.
    pub context: u64,
    /// The program's tag, or the runtime's within a collective.
    pub tag: u32,
    /// The size of the payload.
    pub bytes: usize,
    /// Whether a collective sent it.
    pub collective: bool,
    /// Whether its data moves only once the receiver has asked for it.
    pub rendezvous: bool,
    /// The request on this side that it belongs to. It means nothing unless that has been [started](Event::Started).
    pub request: u32,
}

impl Message {
    /// Whether it is a frame of accesses to windows, or of their answers. No call of the program receives those.
    pub fn is_one_sided(&self) -> bool {
        self.number >= FIRST_ONE_SIDED && self.request == u32::MAX
    }
}

/// Whether a call of this name only looks whether something has happened, so that a program may wait by repeating it.
#[inline]
pub fn is_poll(call: &str) -> bool {
    call.starts_with("MPI_Test")
        || call.starts_with("MPI_Request_get_status")
        || matches!(call, "MPI_Iprobe" | "MPI_Improbe" | "MPI_Win_test" | "MPI_Parrived")
        || matches!(call, "test" | "try_probe" | "try_matched_probe")
}

/// A public call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Call<'a> {
    /// The method's or function's name.
    pub name: &'a str,
    /// Where the program made it, such as `src/main.rs:41`. Empty if that is unknown.
    pub location: &'a str,
}

/// One rank's part in a collective, with all that the choice of an algorithm depends on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Collective<'a> {
    /// The operation's name, such as `reduce-scatter`.
    pub operation: &'a str,
    /// The request that carries it out.
    pub request: u32,
    /// The communicator.
    pub context: u64,
    /// Its place among the communicator's collectives.
    pub sequence: u32,
    /// The communicator's size.
    pub size: u32,
    /// The world rank of the communicator's rank 0.
    pub first: u32,
    /// This rank within the communicator.
    pub member: u32,
    /// The root within the communicator, if the operation has one.
    pub root: u32,
    /// The size of a block, unless blocks vary.
    pub block_bytes: Option<usize>,
}

/// Something that a rank did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event<'a> {
    /// A public call began.
    Enter(Call<'a>),
    /// The latest call still open returned.
    Leave,
    /// A region that the program named began.
    BeginRegion(&'a str),
    /// The latest region still open ended.
    EndRegion,
    /// A message started to leave.
    Sent(Message),
    /// A message was delivered.
    Received(Message),
    /// The latest call started a request: a send, a receive or a collective. Its number may have been used before.
    Started(u32),
    /// The program took a finished request's result, so it could not have gone on before that had finished.
    Collected(u32),
    /// The request that was just started is a collective.
    Planned(Collective<'a>),
}

/// The name of `rank`'s file within a trace directory.
pub fn file_name(rank: usize) -> String {
    format!("rank-{rank}.trace")
}

/// The rank whose file has this name, if it is the name of a trace file.
pub fn rank_of_file(name: &str) -> Option<usize> {
    let rank = name.strip_prefix("rank-")?.strip_suffix(".trace")?.parse().ok()?;
    (file_name(rank) == name).then_some(rank)
}

#[inline]
pub(super) fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub(super) fn put_text(out: &mut Vec<u8>, text: &str) {
    put_number(out, text.len() as u64);
    out.extend_from_slice(text.as_bytes());
}

/// Takes a number off the front of `bytes`, unless it is cut short or too large for `N`.
#[inline]
pub(super) fn take_number<N: TryFrom<u64>>(bytes: &mut &[u8]) -> Option<N> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return number.try_into().ok();
        }
    }
    None
}

pub(super) fn take_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    let length: usize = take_number(bytes)?;
    str::from_utf8(bytes.split_off(..length)?).ok()
}
