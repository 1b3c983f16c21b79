//! The collectives that only move data. Types are compared by their lengths in bytes, so any two of one signature match.

use std::iter::repeat_with;
use std::sync::Arc;

use tierlink_collectives::Operation;

use super::arguments::{Blocks, Root, block_of, check_apart, check_in_place, copy_of, scratch};
use super::even::Even;
use super::started::{Mode, Started};
use super::varied::{self, Varied};
use super::{Collective, inter};
use crate::comm::Comm;
use crate::datatype::Buffer;
use crate::error::Result;

pub(crate) struct Barrier;

impl Collective for Barrier {
    #[inline(always)]
    fn begin(&self, comm: &Arc<Comm>, mode: Mode) -> Result<Started> {
        Even::new(Operation::Barrier, 0).begin(comm.all(), mode)
    }
}

pub(crate) struct Broadcast {
    pub buffer: Buffer,
    pub root: Root,
}

impl Collective for Broadcast {
    #[inline(always)]
    fn begin(&self, comm: &Arc<Comm>, mode: Mode) -> Result<Started> {
        let begin = |team: &_, root| Even::broadcast(team, root, &self.buffer).begin(team, mode);
        Ok(self.root.with_team(comm, begin)?.unwrap_or(Started::Done))
    }
}

/// The buffers of a gather or a scatter.
struct Rooted {
    /// `None` at a root that works in place or serves another group, and on a rank that takes no part.
    own: Option<Buffer>,
    /// Only at the root.
    all: Option<Blocks>,
    root: Root,
    /// Whether the root's blocks are listed, which the other ranks cannot see.
    is_varied: bool,
}

impl Rooted {
    #[inline(always)]
    fn new(
        comm: &Comm,
        own: Option<Buffer>,
        all: Option<Blocks>,
        root: Root,
        is_varied: bool,
    ) -> Result<Self> {
        if let (Some(own), Some(all)) = (&own, &all) {
            check_own_block(own, all, comm.rank())?;
        }
        Ok(Self { own, all, root, is_varied })
    }

    #[inline(always)]
    fn begin(&self, comm: &Arc<Comm>, operation: Operation, mode: Mode) -> Result<Started> {
        let root = match self.root {
            Root::Own if !self.is_varied => comm.rank(),
            Root::Other(root) if !self.is_varied => root,
            _ => return self.begin_varied(comm, operation),
        };
        let (team, own) = (comm.local(), self.own.as_ref());
        let own_bytes = own.map(Buffer::bytes);
        let Some(Blocks::Even(all, blocks)) = &self.all else {
            let (input, output) = if operation == Operation::Gather { (own, None) } else { (None, own) };
            return Even { root, input, output, ..Even::new(operation, own_bytes.unwrap_or(0)) }
                .begin(team, mode);
        };
        let in_place = match own {
            Some(_) => Buffer::empty(),
            // The send buffer must not be written, not even with the same bytes.
            None if operation == Operation::Scatter && all.contiguous().is_none() => {
                scratch(all.bytes() / blocks)?
            }
            None => block_of(all, *blocks, root),
        };
        let own = own.unwrap_or(&in_place);
        let (input, output, bytes) = match operation {
            Operation::Gather => (own, all, own.bytes()),
            _ => (all, own, all.bytes() / blocks),
        };
        Even { root, input: Some(input), output: Some(output), ..Even::new(operation, bytes) }
            .begin(team, mode)
    }

    fn begin_varied(&self, comm: &Arc<Comm>, operation: Operation) -> Result<Started> {
        let tag = comm.next_private_tag();
        let stage = |team: &_, root| {
            let mut all: Vec<Buffer> = self.all.iter().flat_map(Blocks::iter).collect();
            match self.root {
                Root::Local => all.insert(root, Buffer::empty()),
                Root::Own if self.own.is_none() => all[root] = Buffer::empty(),
                _ => {}
            }
            let own = vec![self.own.clone().unwrap_or_else(Buffer::empty)];
            let (sends, receives) = if operation == Operation::Gather { (own, all) } else { (all, own) };
            Varied { operation, root, sends, receives }.stage(comm, team, tag)
        };
        Ok(self.root.with_team(comm, stage)?.map_or(Started::Done, Started::stages))
    }
}

/// Fails if a rank's own buffer overlaps the blocks, other than by being its own block.
#[inline(always)]
fn check_own_block(own: &Buffer, all: &Blocks, rank: usize) -> Result<()> {
    let result = match all {
        Blocks::Even(all, _) => check_apart(own, all),
        Blocks::Listed(blocks) => blocks.iter().try_for_each(|block| check_apart(own, block)),
    };
    let place = |buffer: &Buffer| (buffer.contiguous(), buffer.bytes());
    result.or_else(
        |error| if rank < all.len() && place(own) == place(&all.get(rank)) { Ok(()) } else { Err(error) },
    )
}

pub(crate) struct Gather(Rooted);

impl Gather {
    /// `send` is `None` in place, and where the root does not [serve this rank](Root::serves_this_rank).
    #[inline(always)]
    pub fn new(
        comm: &Comm,
        send: Option<Buffer>,
        receive: Option<Blocks>,
        root: Root,
        is_varied: bool,
    ) -> Result<Self> {
        Rooted::new(comm, send, receive, root, is_varied).map(Self)
    }
}

impl Collective for Gather {
    #[inline(always)]
    fn begin(&self, comm: &Arc<Comm>, mode: Mode) -> Result<Started> {
        self.0.begin(comm, Operation::Gather, mode)
    }
}

pub(crate) struct Scatter(Rooted);

impl Scatter {
    /// `receive` is `None` where a gather's `send` is.
    #[inline(always)]
    pub fn new(
        comm: &Comm,
        send: Option<Blocks>,
        receive: Option<Buffer>,
        root: Root,
        is_varied: bool,
    ) -> Result<Self> {
        Rooted::new(comm, receive, send, root, is_varied).map(Self)
    }
}

impl Collective for Scatter {
    #[inline(always)]
    fn begin(&self, comm: &Arc<Comm>, mode: Mode) -> Result<Started> {
        self.0.begin(comm, Operation::Scatter, mode)
    }
}

pub(crate) struct Allgather {
    send: Option<Buffer>,
    receive: Blocks,
}

impl Allgather {
    /// With nothing to `send`, it works in place.
    #[inline(always)]
    pub fn new(comm: &Comm, send: Option<Buffer>, receive: Blocks) -> Result<Self> {
        match &send {
            Some(send) => check_own_block(send, &receive, comm.rank())?,
            None => check_in_place(comm)?,
        }
        Ok(Self { send, receive })
    }
}

impl Collective for Allgather {
    #[inline(always)]
    fn begin(&self, comm: &Arc<Comm>, mode: Mode) -> Result<Started> {
        match (&self.send, &self.receive) {
            (Some(send), receive) if comm.remote_group().is_some() => inter::allgather(comm, send, receive),
            (send, Blocks::Listed(blocks)) => {
                let copied = send.as_ref().map_or(Ok(()), |send| send.copy_to(&blocks[comm.rank()]));
                varied::allgather(comm.local(), blocks, copied)
            }
            (send, Blocks::Even(all, blocks)) => {
                let in_place = send.is_none().then(|| block_of(all, *blocks, comm.rank()));
                let input = send.as_ref().or(in_place.as_ref());
                let even = Even::new(Operation::Allgather, input.map_or(0, Buffer::bytes));
                Even { input, output: Some(all), ..even }.begin(comm.local(), mode)
            }
        }
    }
}

pub(crate) struct Alltoall {
    send: Option<Blocks>,
    receive: Blocks,
}

impl Alltoall {
    /// With nothing to `send`, it works in place.
    #[inline(always)]
    pub fn new(comm: &Comm, send: Option<Blocks>, receive: Blocks) -> Result<Self> {
        match (&send, &receive) {
            (None, _) => check_in_place(comm)?,
            (Some(Blocks::Even(send, _)), Blocks::Even(receive, _)) => check_apart(send, receive)?,
            (Some(send), _) => {
                send.iter().zip(receive.iter()).try_for_each(|(from, to)| check_apart(&from, &to))?
            }
        }
        Ok(Self { send, receive })
    }

    fn begin_varied(&self, comm: &Arc<Comm>) -> Result<Started> {
        let sends = match &self.send {
            Some(send) => in_both_groups(comm, send),
            None => {
                let outgoing =
                    |(rank, block)| if rank == comm.rank() { Ok(Buffer::empty()) } else { copy_of(&block) };
                self.receive.iter().enumerate().map(outgoing).collect::<Result<_>>()?
            }
        };
        let varied = Varied {
            operation: Operation::Alltoall,
            root: 0,
            sends,
            receives: in_both_groups(comm, &self.receive),
        };
        varied.stage(comm, comm.all(), comm.next_private_tag()).map(Started::stages)
    }
}

impl Collective for Alltoall {
    #[inline(always)]
    fn begin(&self, comm: &Arc<Comm>, mode: Mode) -> Result<Started> {
        let (Blocks::Even(receive, blocks), None) = (&self.receive, comm.remote_group()) else {
            return self.begin_varied(comm);
        };
        fn even<'a>(send: &'a Buffer, receive: &'a Buffer, blocks: usize) -> Even<'a> {
            Even {
                input: Some(send),
                output: Some(receive),
                ..Even::new(Operation::Alltoall, send.bytes() / blocks)
            }
        }
        match &self.send {
            Some(Blocks::Even(send, _)) => even(send, receive, *blocks).begin(comm.local(), mode),
            Some(Blocks::Listed(_)) => self.begin_varied(comm),
            None => even(&copy_of(receive)?, receive, *blocks).stage(comm.local(), None).map(Started::stages),
        }
    }
}

/// A block for each rank of [`Comm::all`], of which those for an intercommunicator's local group are empty.
fn in_both_groups(comm: &Comm, blocks: &Blocks) -> Vec<Buffer> {
    let local = repeat_with(Buffer::empty).take(comm.all().size() - blocks.len());
    match comm.peers().contains(comm.all().world_rank(0)) {
        true => blocks.iter().chain(local).collect(),
        false => local.chain(blocks.iter()).collect(),
    }
}
