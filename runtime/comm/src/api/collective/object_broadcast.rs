//! The broadcast of a block whose length only the root knows, as a request of two stages.
//!
//! A *head* with the length goes first, by the plan for small blocks, and a small block travels in it. A large one follows
//! as the *body*: an ordinary broadcast in segments, by the plan for its length. The root sends the body straight after
//! the head, so this adds no round trip.

use bytemuck::{Pod, Zeroable};
use bytes::Bytes;
use tierlink_collectives::{Algorithm, Operation};

use crate::api::Comm;
use crate::element::ElementType;
use crate::engine::task::{Blocks, Collective, Options, Stage};
use crate::error::{Error, Result};
use crate::group::Identity;
use crate::memory::{Block, Vector, allocate};

/// The most that travels in the head: the size that plans for unknown lengths are chosen for.
const SMALL_BYTES: usize = 4096;

/// How a head starts; a small block follows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Head {
    len: u64,
    /// Zero, or one more than the index of the algorithm that the root's program insists on. All ranks must use one plan
    /// for the body, so they follow the root.
    forced: u8,
}

/// `data` is the block at the root, and `None` elsewhere. The outcome owns the block as a `Vec<u8>`.
pub(super) fn broadcast(
    comm: &Comm,
    root: usize,
    element: ElementType,
    data: Option<Vec<u8>>,
) -> Result<Collective<'static>> {
    let root_identity = Identity::new(comm.member(root)?, comm.session().placement().clone());
    let head = data.as_deref().map_or(Block::empty(), |data| head_of(data, comm.algorithm));
    let collective = move |blocks, algorithm| Collective {
        operation: Operation::Broadcast,
        root,
        element,
        operator: None,
        blocks,
        algorithm,
        options: Options::default(),
    };
    let plan_body = move |heads: Vec<Bytes>| {
        let who = || root_identity.who(root_identity.rank);
        let split = heads.first().and_then(|head| head.split_at_checked(size_of::<Head>()));
        let (head, small_block) =
            split.ok_or_else(|| Error::mismatch(format!("{} broadcast no length", who())))?;
        let Head { len, forced } = bytemuck::pod_read_unaligned(head);
        let len = len as usize;
        if len == small_block.len() {
            return Ok(Stage::Done(Box::new(small_block.to_vec())));
        }
        let vector: Box<dyn Vector> = match data {
            Some(data) => Box::new(data),
            None => allocate::<u8>(len).ok_or_else(|| {
                Error::out_of_memory(format_args!("the {len} bytes that {} broadcasts", who()))
            })?,
        };
        let algorithm =
            forced.checked_sub(1).and_then(|index| Algorithm::all(Operation::Broadcast).nth(index.into()));
        Ok(Stage::Then(collective(
            Blocks::Owned { block_bytes: len, vector: Some(vector) },
            algorithm.map(Algorithm::name),
        )))
    };
    Ok(collective(
        Blocks::Varied { input: Vec::new(), output: vec![head], then: Some(Box::new(plan_body)) },
        comm.algorithm,
    ))
}

fn head_of(data: &[u8], algorithm: Option<&str>) -> Block<'static> {
    let algorithm = algorithm.and_then(|name| Algorithm::named(Operation::Broadcast, name));
    let index = Algorithm::all(Operation::Broadcast).position(|other| Some(other) == algorithm);
    let head = Head { len: data.len() as u64, forced: index.map_or(0, |index| index as u8 + 1) };
    let small_block = if data.len() <= SMALL_BYTES { data } else { &[] };
    Block::Owned([bytemuck::bytes_of(&head), small_block].concat().into())
}
