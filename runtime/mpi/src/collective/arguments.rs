//! Roots, and buffers that have a block for each rank.

use crate::comm::Comm;
use crate::datatype::{Buffer, Datatype};
use crate::error::{Class, Error, Result};
use crate::status::Peer;

/// The root of a collective, as one rank sees it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Root {
    /// This rank of an intracommunicator.
    Own,
    /// Another rank of an intracommunicator.
    Other(usize),
    /// This rank, which serves the remote group.
    Local,
    /// Another rank of the local group, so that this one takes no part.
    Absent,
    /// A rank of the remote group.
    Remote(usize),
}

impl Root {
    #[inline(always)]
    pub fn new(comm: &Comm, root: Peer) -> Result<Self> {
        match (root, comm.remote_group()) {
            (Peer::Rank(rank), None) if rank == comm.rank() => Ok(Self::Own),
            (Peer::Rank(rank), None) if rank < comm.size() => Ok(Self::Other(rank)),
            (Peer::Rank(rank), Some(remote)) if rank < remote.size() => Ok(Self::Remote(rank)),
            (Peer::Root, Some(_)) => Ok(Self::Local),
            (Peer::Null, Some(_)) => Ok(Self::Absent),
            _ => Err(refuse_root(comm, root)),
        }
    }

    /// Whether this rank has the root's buffer.
    #[inline(always)]
    pub fn is_here(self) -> bool {
        matches!(self, Self::Own | Self::Local)
    }

    /// Whether this rank gives the root a block, or gets one from it.
    #[inline(always)]
    pub fn serves_this_rank(self) -> bool {
        matches!(self, Self::Own | Self::Other(_) | Self::Remote(_))
    }

    /// The ranks that take part and the root's number among them, unless this rank is none of them.
    #[inline(always)]
    pub(super) fn with_team<T>(
        self,
        comm: &Comm,
        act: impl FnOnce(&tierlink::Comm, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        let rooted;
        let (team, root) = match self {
            Self::Own => (comm.local(), comm.rank()),
            Self::Other(root) => (comm.local(), root),
            Self::Absent => return Ok(None),
            Self::Local | Self::Remote(_) => {
                rooted = comm.rooted(if let Self::Remote(root) = self { Some(root) } else { None })?;
                (&rooted, 0)
            }
        };
        act(team, root).map(Some)
    }
}

#[cold]
fn refuse_root(comm: &Comm, root: Peer) -> Error {
    let (ranks, group) =
        (comm.peers().size(), comm.remote_group().map_or("communicator", |_| "remote group"));
    match root {
        Peer::Rank(rank) => {
            Error::new(Class::Root, format_args!("the root is {rank}, but the {group} has {ranks} ranks"))
        }
        _ => {
            Error::new(Class::Root, format_args!("the root must be one of the {ranks} ranks of the {group}"))
        }
    }
}

/// A block for each rank or neighbour.
#[derive(Debug, Clone)]
pub(crate) enum Blocks {
    /// So many blocks of one count, back to back.
    Even(Buffer, usize),
    Listed(Vec<Buffer>),
}

impl Blocks {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Even(_, blocks) => *blocks,
            Self::Listed(blocks) => blocks.len(),
        }
    }

    pub(super) fn get(&self, index: usize) -> Buffer {
        match self {
            Self::Even(all, blocks) => block_of(all, *blocks, index),
            Self::Listed(blocks) => blocks[index].clone(),
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Buffer> {
        (0..self.len()).map(|index| self.get(index))
    }
}

/// One of so many equal blocks.
pub(super) fn block_of(all: &Buffer, blocks: usize, index: usize) -> Buffer {
    let count = all.count() / blocks;
    all.slice(index * count, count)
}

/// Scratch memory for so many packed bytes.
pub(super) fn scratch(bytes: usize) -> Result<Buffer> {
    Buffer::scratch(bytes, &Datatype::BYTE)
}

/// A packed copy of a buffer's data.
pub(super) fn copy_of(buffer: &Buffer) -> Result<Buffer> {
    let copy = scratch(buffer.bytes())?;
    buffer.copy_to(&copy)?;
    Ok(copy)
}

/// A buffer's data in one piece, where it lies if it is that already.
pub(super) fn packed(buffer: &Buffer) -> Result<Buffer> {
    if buffer.contiguous().is_some() { Ok(buffer.clone()) } else { copy_of(buffer) }
}

/// Fails if two buffers are seen to overlap, which would spoil the result. Scattered ones may interleave, and pass.
#[inline(always)]
pub(super) fn check_apart(send: &Buffer, receive: &Buffer) -> Result<()> {
    let (Some(from), Some(to)) = (send.contiguous(), receive.contiguous()) else { return Ok(()) };
    let (from, to) = (from.addr(), to.addr());
    if from.max(to) < from.saturating_add(send.bytes()).min(to.saturating_add(receive.bytes())) {
        return Err(Error::new(Class::Buffer, "the send and receive buffers overlap; use MPI_IN_PLACE"));
    }
    Ok(())
}

/// Fails unless the communicator allows `MPI_IN_PLACE`.
#[inline(always)]
pub(super) fn check_in_place(comm: &Comm) -> Result<()> {
    match comm.remote_group() {
        None => Ok(()),
        Some(_) => Err(Error::new(Class::Buffer, "an intercommunicator does not take MPI_IN_PLACE")),
    }
}
