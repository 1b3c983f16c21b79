//! Collectives with ranks as threads.

mod between_groups;
mod movement;
mod reduction;

use std::sync::Arc;

use tierlink::testing::World;
use tierlink_collectives::Operation;

use super::*;
use crate::datatype::{Buffer, Constructor, Datatype, Predefined};
use crate::error::Class;
use crate::op::{Builtin, Combiner, Op};
use crate::process::testing::run;
use crate::status::Peer;

/// Two sites, of which one has two nodes.
fn grid() -> World {
    World::sites(&[&[2, 1], &[2]])
}

fn ints(values: impl IntoIterator<Item = usize>) -> Buffer {
    Buffer::from_vec(values.into_iter().map(|value| value as u32).collect(), Predefined::Unsigned)
}

/// Numbers with a gap after each.
fn spaced(values: impl IntoIterator<Item = usize>) -> Buffer {
    let datatype = Constructor::Resized { old: Predefined::Unsigned.into(), lb: 0, extent: 12 };
    let values = values.into_iter().map(|value| value as u32).collect();
    Buffer::from_vec(values, Datatype::new(datatype).unwrap().committed())
}

fn zeros(count: usize) -> Buffer {
    ints(vec![0; count])
}

fn values(buffer: &Buffer) -> Vec<usize> {
    buffer.to_vec::<u32>().into_iter().map(|value| value as usize).collect()
}

fn root(comm: &Comm, rank: usize) -> Root {
    Root::new(comm, Peer::Rank(rank)).unwrap()
}

fn sum() -> Combiner {
    Op::Builtin(Builtin::Sum).on(&Predefined::Unsigned.into()).unwrap()
}

fn allreduce(comm: &Comm, send: &Buffer, receive: &Buffer, combiner: Combiner) -> Result<Reduction> {
    Reduction::new(comm, Operation::Allreduce, Some(send.clone()), Some(receive.clone()), combiner)
}

fn wait(request: &Request) -> Result<()> {
    request::wait_all([Some(request)].into_iter())?;
    request.take_result().map(drop)
}

/// Fails unless the communicator's collectives still work.
fn check_usable(comm: &Arc<Comm>) -> Result<()> {
    let (one, total) = (ints([1]), zeros(1));
    allreduce(comm, &one, &total, sum())?.run(comm)?;
    assert_eq!(values(&total), [comm.peers().size()]);
    Ok(())
}
