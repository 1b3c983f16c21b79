//! Partitioned sends and receives.
//!
//! These match once, in the order in which they were made, and not each time that they start. So each pair of them gets
//! a context of its own.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tierlink::untyped::{self, Filter};

use super::{Destination, Source};
use crate::call;
use crate::comm::Comm;
use crate::datatype::Buffer;
use crate::error::{Class, Error, Result};
use crate::request::Request;
use crate::status::Status;

/// `data` holds all partitions.
pub(crate) fn partitioned_send(
    comm: &Arc<Comm>,
    to: Destination,
    data: Buffer,
    partitions: usize,
) -> Result<Request> {
    let request = match to.world_rank {
        Some(peer) => {
            let pair = comm.pairs.open(comm, [comm.own_world_rank(), peer], to.tag, true)?;
            Request::persistent(move || {
                Ok(Request::of_engine(untyped::start_send(
                    &pair,
                    call::current(),
                    peer,
                    to.tag,
                    data.memory(),
                    false,
                )?))
            })
        }
        None => Request::persistent(|| Ok(Request::done(Status::empty()))),
    };
    Ok(request.partitioned(partitions, true).on(comm))
}

pub(crate) fn partitioned_receive(
    comm: &Arc<Comm>,
    from: Source,
    into: Buffer,
    partitions: usize,
) -> Result<Request> {
    let request = match from.0 {
        Some(filter @ Filter { source: Some(peer), tag: Some(tag) }) => {
            let (pair, comm) =
                (comm.pairs.open(comm, [peer, comm.own_world_rank()], tag, false)?, comm.clone());
            Request::persistent(move || {
                Ok(Request::receiving(
                    &comm,
                    untyped::start_receive(&pair, call::current(), filter, into.memory())?,
                ))
            })
        }
        Some(Filter { source: None, .. }) => return Err(wildcard(Class::Rank, "MPI_ANY_SOURCE")),
        Some(Filter { tag: None, .. }) => return Err(wildcard(Class::Tag, "MPI_ANY_TAG")),
        None => Request::persistent(|| Ok(Request::done(Status::of_null_process()))),
    };
    Ok(request.partitioned(partitions, false).on(comm))
}

fn wildcard(class: Class, name: &str) -> Error {
    Error::new(class, format_args!("a partitioned receive cannot take {name}"))
}

/// The partitioned requests that have been made on one communicator.
#[derive(Default)]
pub(crate) struct Pairs(Mutex<FxHashMap<([usize; 2], u32), Channel>>);

/// Those with one sender, receiver and tag.
#[derive(Default)]
struct Channel {
    sends: u64,
    receives: u64,
    /// Where a rank sends to itself, the contexts whose second request is yet to be made.
    unpaired: VecDeque<tierlink::Comm>,
}

impl Pairs {
    /// The context of the next send or receive. `ends` are the world ranks of the sender and the receiver.
    fn open(&self, comm: &Comm, ends: [usize; 2], tag: u32, is_send: bool) -> Result<tierlink::Comm> {
        let mut channels = self.0.lock();
        let Channel { sends, receives, unpaired } = channels.entry((ends, tag)).or_default();
        let (count, of_other_side) = if is_send { (sends, *receives) } else { (receives, *sends) };
        *count += 1;
        if *count <= of_other_side
            && let Some(pair) = unpaired.pop_front()
        {
            return Ok(pair);
        }
        let members = if ends[0] == ends[1] { &ends[..1] } else { &ends };
        let id = comm.id().derive(("partitioned", ends, tag, *count));
        let pair = untyped::open(comm.all(), id, members, Some(comm.id()))?;
        if members.len() == 1 {
            unpaired.push_back(pair.clone());
        }
        Ok(pair)
    }
}
