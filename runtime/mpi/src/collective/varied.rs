//! Plans on blocks that each have a length of their own.
//!
//! In a gather, a scatter or an alltoall, only a block's two ends know its length, so the ranks between them must hold it
//! whole. That pays for small blocks, which the plan bundles into few messages for each level. A large one gains nothing
//! by it, and goes straight from one buffer to the other while the plan carries an empty block in its place. A small
//! block ends in an extra byte, so that it is never empty.

use std::sync::Arc;

use tierlink::{Level, untyped};
use tierlink_collectives::Operation;

use super::arguments::{packed, scratch};
use super::started::{InFlight, Started, finish_all};
use crate::call;
use crate::comm::Comm;
use crate::datatype::Buffer;
use crate::error::{Class, Error, Result};

/// From these lengths on, copying a block costs more than a message of its own: on a node, and within a site.
const LARGE_ON_NODE: usize = 4 << 10;
const LARGE_IN_SITE: usize = 16 << 10;
/// Between sites, a block of this length fills the link for longer than a new connection takes to reach its rate.
const LARGE_BETWEEN_SITES: usize = 1 << 20;
/// The most that all small blocks of a call may add up to, which bounds the memory of the ranks that pass them on.
const MOST_RELAYED_BYTES: usize = 256 << 20;
/// A block below this length is never large, since a message's own records take as much.
const ALWAYS_SMALL: usize = 256;

/// A gather, a scatter or an alltoall. A block may be shorter than the room for it.
pub(super) struct Varied {
    pub operation: Operation,
    pub root: usize,
    /// As the plan numbers them: one for each rank of the team, or one for the root, or none.
    pub sends: Vec<Buffer>,
    pub receives: Vec<Buffer>,
}

/// A block that this rank expects from another.
struct Expected {
    slot: usize,
    world_rank: usize,
    buffer: Buffer,
    direct: Option<InFlight>,
}

impl Varied {
    /// Blocks that are not empty go between this rank and `comm`'s peers, which `team` holds.
    pub fn stage(
        self,
        comm: &Arc<Comm>,
        team: &tierlink::Comm,
        tag: u32,
    ) -> Result<impl Future<Output = Result<()>> + Send + use<>> {
        let Self { operation, root, sends, receives } = self;
        let is_large = |other, block: &Buffer| block.bytes() >= least_large(team, other, operation);
        let (mut expected, mut own_room) = (Vec::with_capacity(receives.len()), None);
        for (slot, buffer) in receives.into_iter().enumerate() {
            let from = if operation.has_output_per_rank() { slot } else { root };
            if from == team.rank() {
                own_room = Some(buffer);
                continue;
            }
            let world_rank = team.world_rank(from);
            let direct = is_large(from, &buffer)
                .then(|| InFlight::receive(comm, peer(comm, world_rank)?, tag, &buffer));
            expected.push(Expected { slot, world_rank, direct: direct.transpose()?, buffer });
        }

        let (mut data, mut ends) = (Vec::new(), Vec::with_capacity(sends.len()));
        let (mut transfers, mut own_block) = (Vec::new(), None);
        for (slot, block) in sends.into_iter().enumerate() {
            let to = if operation.has_input_per_rank() { slot } else { root };
            if to == team.rank() {
                own_block = Some(block);
            } else if is_large(to, &block) {
                transfers.push(InFlight::send(comm, peer(comm, team.world_rank(to))?, tag, &block)?);
            } else {
                let start = data.len();
                data.resize(start + block.bytes() + 1, 0);
                block.pack_into(&mut data[start..]);
            }
            ends.push(data.len());
        }
        let plan =
            InFlight::new(untyped::start_varied(team, call::current(), operation, root, data, &ends)?, ());
        let mut result = own_block.zip(own_room).map_or(Ok(()), |(block, room)| block.copy_to(&room));

        let comm = comm.clone();
        Ok(async move {
            let blocks = untyped::varied_blocks(plan.finish().await?);
            for Expected { slot, world_rank, buffer, direct } in expected {
                match (blocks[slot].split_last(), direct) {
                    (None, Some(direct)) => transfers.push(direct),
                    // It does not fit, but its sender waits for an answer.
                    (None, None) => {
                        transfers.push(InFlight::receive(&comm, peer(&comm, world_rank)?, tag, &buffer)?)
                    }
                    (Some((_, block)), _) if block.len() <= buffer.bytes() => buffer.unpack(block),
                    (Some((_, block)), _) => {
                        result = result.and(Err(truncation(&comm, world_rank, block, &buffer)))
                    }
                }
            }
            result.and(finish_all(transfers).await)
        })
    }
}

/// An allgather in place, in segments, since all ranks know all lengths. `result` is its result unless the plan fails.
pub(super) fn allgather(team: &tierlink::Comm, blocks: &[Buffer], result: Result<()>) -> Result<Started> {
    let start = |blocks: &[Buffer]| {
        untyped::start_uneven_allgather(team, call::current(), blocks.iter().map(Buffer::memory))
    };
    if result.is_ok() && blocks.iter().all(|block| block.contiguous().is_some()) {
        return Ok(Started::Engine(start(blocks)?));
    }
    let (mut pieces, mut staged) = (Vec::with_capacity(blocks.len()), Vec::new());
    for (rank, block) in blocks.iter().enumerate() {
        if rank == team.rank() || block.contiguous().is_some() {
            pieces.push(packed(block)?);
        } else {
            let piece = scratch(block.bytes())?;
            staged.push((piece.clone(), block.clone()));
            pieces.push(piece);
        }
    }
    let plan = InFlight::new(start(&pieces)?, pieces);
    Ok(Started::stages(async move {
        plan.finish().await?;
        staged.iter().try_for_each(|(piece, block)| piece.copy_to(block)).and(result)
    }))
}

/// The length from which a block goes straight between this rank and another.
fn least_large(team: &tierlink::Comm, other: usize, operation: Operation) -> usize {
    let (here, there) = (team.location(team.rank()), team.location(other));
    let shares = |level| here.index(level) == there.index(level);
    let by_distance = match (shares(Level::Node), shares(Level::Site)) {
        (true, _) => LARGE_ON_NODE,
        (false, true) => LARGE_IN_SITE,
        (false, false) => LARGE_BETWEEN_SITES,
    };
    let blocks = team.size() * if operation == Operation::Alltoall { team.size() } else { 1 };
    by_distance.min(MOST_RELAYED_BYTES / blocks).max(ALWAYS_SMALL)
}

fn peer(comm: &Comm, world_rank: usize) -> Result<usize> {
    let error =
        || Error::new(Class::Intern, format_args!("world rank {world_rank} is no peer of this communicator"));
    comm.peers().rank_of(world_rank).ok_or_else(error)
}

#[cold]
fn truncation(comm: &Comm, world_rank: usize, block: &[u8], room: &Buffer) -> Error {
    let (sender, sent, room) = (peer(comm, world_rank).unwrap_or(world_rank), block.len(), room.bytes());
    Error::new(
        Class::Truncate,
        format_args!("rank {sender} sent {sent} bytes, but this rank has room for only {room}"),
    )
}
